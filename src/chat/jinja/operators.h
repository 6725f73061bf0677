/* Python's operators, and the lookups of Jinja's sandbox. */
#pragma once

#include "chat/jinja/builtins.h"

typedef enum {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_CONCATENATE,
    /* These give a boolean. */
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN,
    OP_NOT_IN,
} Operator;

/* ---- operators.c ---- */

Value operator_apply(Context *cx, Operator op, Value a, Value b);
bool operator_holds(Context *cx, Operator op, Value a, Value b);

/* ---- lookup.c ---- */

/* A name, with all that it can mean besides a key. Compiling works this out where it can. */
typedef struct {
    Value name;
    const Builtin *method; /* or NULL */
    int loop_field;
} Attribute;

Attribute attribute_named(Context *cx, Value name);
/* `object.name` prefers a method, and `object['name']` a key. What is missing is undefined. */
Value value_get_attribute(Context *cx, Value object, const Attribute *attribute, bool prefers_key);
Value value_get_item(Context *cx, Value object, Value key);
/* Bounds that are left out are UNSET or none. */
Value value_slice(Context *cx, Value object, Value start, Value stop, Value step);

/* ---- loop.c ---- */

/* For Attribute.loop_field. */
int loop_field_named(Value name);
Value loop_get_field(Context *cx, Loop *loop, const Attribute *attribute);
Value loop_cycle(Context *cx, Value loop, const Arguments *args);
Value loop_changed(Context *cx, Value loop, const Arguments *args);
