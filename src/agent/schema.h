/* Reads a value a byte at a time, and takes only what a JSON schema allows, spelt as its notation
 * spells it. docs/tools.md lists the keywords that it enforces. */
#pragma once

#include "chat/syntax/notation.h"

#include <stdint.h>

typedef struct HpShape HpShape;

/* An empty array that owns the shapes made in it. */
GPtrArray *hp_shapes_new(void);
/* A NULL schema allows any object. The work is at most proportional to the schema's size. */
const HpShape *hp_shape_add_object(GPtrArray *shapes, const json_t *schema);
/* The same in another notation than JSON's. */
const HpShape *hp_shape_add_object_in(GPtrArray *shapes, const json_t *schema,
                                      const HpNotation *notation);
/* JSON of whatever type the schema allows. */
const HpShape *hp_shape_add_value(GPtrArray *shapes, const json_t *schema);

/* A new object whose keys are those keywords of the schema that its shape leaves to the model. */
json_t *hp_schema_unenforced_new(const json_t *schema);

enum { HP_MAX_NESTING = 16, HP_MAX_READINGS = 32 };

/* A place in one value. The readers say what each kind of shape keeps in the numbers. */
typedef struct {
    const HpShape *shape;
    uint64_t used;
    uint32_t phase, label, n_matched, count;
} HpFrame;

/* One way to read the text so far. Alternatives that start alike are followed side by side. */
typedef struct {
    size_t depth;
    HpFrame frames[HP_MAX_NESTING];
} HpParseStack;

/* Holds no resource, so a copy tries a byte out. The shapes must outlive it. */
typedef struct {
    size_t depth; /* 0 once the value is whole */
    size_t n_readings;
    HpParseStack readings[HP_MAX_READINGS];
} HpSchemaReader;

HpSchemaReader hp_reader_start(const HpShape *shape);
/* Like an assignment, but it copies only the part that is in use. */
void hp_reader_copy(HpSchemaReader *to, const HpSchemaReader *from);
/* After a refusal the reader is of no use. */
bool hp_reader_take(HpSchemaReader *reader, char byte);
/* Whether it is inside a string that may hold any text, and not in an escape; or where
 * such a string or key may start without a quote. */
bool hp_reader_is_in_text(const HpSchemaReader *reader);
/* The next byte of what would end that string; 0 if it is in none, if the string is too short,
 * or if several bytes would do. */
char hp_reader_find_closing_byte(const HpSchemaReader *reader);
/* Whether the text so far is a whole value, even if it may go on as a number does. */
bool hp_reader_may_end(const HpSchemaReader *reader);
