/* Runs a compiled template by walking its tree. */
#pragma once

#include "chat/jinja/syntax.h"

/* The variables of one run of a scope. */
typedef struct Frame {
    struct Frame *parent;
    int level;
    Value slots[];
} Frame;

struct Macro {
    const Node *node;
    Frame *frame; /* in which it was defined */
};

typedef enum { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } Flow;

/* ---- evaluate.c ---- */

Value expression_evaluate(Context *cx, Frame *frame, const Node *node);

/* ---- execute.c ---- */

Frame *frame_new(Context *cx, Frame *parent, const Scope *scope);
void frame_assign(Context *cx, Frame *frame, const Node *target, Value value);
Flow body_execute(Context *cx, Frame *frame, const Node *body);
/* What an N_CAPTURE or a macro writes, as a string. */
Value block_capture(Context *cx, Frame *frame, const Node *node);
Value macro_call(Context *cx, const Macro *macro, const Arguments *args);

/* ---- loop.c ---- */

Flow loop_execute(Context *cx, Frame *frame, const Node *node);
