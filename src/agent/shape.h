/* What a schema is compiled to, for schema.c and schema_reader.c. */
#pragma once

#include "agent/schema.h"

enum { MAX_PROPERTIES = 64 }; /* one bit each; an object with more may have any keys */

typedef enum { LITERAL, STRING, INTEGER, NUMBER, ARRAY, OBJECT, MAP, LABELLED, CHOICE } Kind;

struct HpShape {
    Kind kind;
    GPtrArray *labels; /* the literals, or what comes before each part */
    GPtrArray *parts;  /* HpShape: properties, alternatives, the items, or a map's key and value */
    uint64_t required;
    const HpShape *fallback; /* any value: for a choice that its first byte doesn't settle */
};
