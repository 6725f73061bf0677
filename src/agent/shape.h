/* What a schema is compiled to, for the files that make shapes and those that read by them. */
#pragma once

#include "agent/schema.h"

/* An object's properties may come in any order while each has a bit in a frame. With more of them,
 * they come in the schema's order. */
enum { MAX_UNORDERED_PROPERTIES = 64 };

typedef enum {
    LITERAL,
    STRING,
    INTEGER,
    NUMBER,
    ARRAY,
    OBJECT,
    BARE_KEY, /* one that no schema declares, where keys are not strings */
    LABELLED, /* the longest label that matches, then its part, and then `rest` if there is one */
    CALL_ID,  /* `most` letters and digits, and then `rest` */
    CHOICE,
} Kind;

typedef struct {
    char *text;
    uint32_t part; /* the index of the shape that follows it */
} Label;

struct HpShape {
    Kind kind;
    GArray *labels;   /* Label, sorted by text: the literals, or what comes before each part */
    GPtrArray *parts; /* HpShape: properties, an array's first items, or alternatives */
    /* An array's further items, an object's other properties, or the end of a labelled shape. NULL
     * where there are none. */
    const HpShape *rest;
    const HpShape *other_key; /* any key, for an object that has a `rest` */
    GArray *required;         /* uint32_t: the parts that an object must have, ascending */
    /* Inclusive bounds: of a number, of a string's characters, or of an array's items. */
    double least, most;
    const HpNotation *notation;
};

/* A new shape in JSON's notation, with no labels, parts or bounds. */
HpShape *hp_shape_add(GPtrArray *shapes, Kind kind);
/* `part` may be NULL. */
void hp_shape_add_label_take(HpShape *shape, char *text, const HpShape *part);
void hp_shape_sort_labels(HpShape *shape);
