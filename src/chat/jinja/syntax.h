/* A compiled template: a tree in which names are already resolved. */
#pragma once

#include "chat/jinja/operators.h"

typedef struct Variable Variable;
typedef struct Scope Scope;
typedef struct Node Node;

/* A name that a scope sets. Until it does, the name means what it does further out. */
struct Variable {
    Value name;
    int level;     /* of its scope */
    uint32_t slot; /* in that scope's frame */
    Variable *outer;
    Variable *next; /* of the same scope */
};

/* The template, a loop's body, a macro or another block. `if` has none. The template's own scope
 * also has every name that comes from the input. */
struct Scope {
    Scope *parent;
    int level;
    uint32_t n_slots;
    Variable *variables;
};

/* Each comment names the fields that are used. Those in brackets may be NULL. */
typedef enum {
    N_CONSTANT,    /* value */
    N_NAME,        /* variable */
    N_LIST,        /* items */
    N_TUPLE,       /* items */
    N_DICT,        /* items: keys and values in turn */
    N_ATTRIBUTE,   /* subject.attribute */
    N_KEY,         /* subject['attribute'] */
    N_ITEM,        /* subject[items] */
    N_SLICE,       /* subject[items], of which there are three */
    N_CALL,        /* subject(items) */
    N_FILTER,      /* subject | [builtin](items), whose name is in value */
    N_TEST,        /* subject is [builtin](items), likewise */
    N_NOT,         /* subject */
    N_SIGN,        /* subject times value, which is 1 or -1 */
    N_AND,         /* items */
    N_OR,          /* items */
    N_ARITHMETIC,  /* items, each but the first with the op before it */
    N_COMPARISON,  /* likewise */
    N_CONDITIONAL, /* subject if condition else [otherwise] */
    N_CAPTURE,     /* the text that body writes in scope */

    N_OUTPUT, /* subject */
    N_IF,     /* items, each an N_BRANCH */
    N_BRANCH, /* [condition], body */
    N_FOR,    /* target in subject if [condition]: body in scope, with variable as `loop`, else
                 the N_BLOCK [otherwise] */
    N_SET,    /* target = subject */
    N_MACRO,  /* target(items): body in scope. Each item is an N_SET with a [subject]. */
    N_BLOCK,  /* body in scope, after the N_SETs in items, whose subjects are outside it */
    N_BREAK,
    N_CONTINUE,
} NodeKind;

struct Node {
    NodeKind kind;
    Operator op;
    int line;
    uint32_t n_items;
    Node *next; /* among items, or in a body */
    Node *subject, *items, *condition, *otherwise, *target, *body;
    Value value;
    const Value *keyword; /* if this is a named argument */
    int n_stars;          /* 1 for the argument *list, and 2 for **dict */
    Variable *variable;
    Scope *scope;
    const Builtin *builtin;
    const Attribute *attribute;
};

/* The whole template, as an N_BLOCK in the arena. */
Node *template_parse(Context *cx, const char *source);
