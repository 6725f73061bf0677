/* Reads JSON a byte at a time, and takes only what a JSON schema allows, spelt as
 * hp_json_spaced_dup spells it. It follows type, properties, required, items, enum, const, anyOf,
 * oneOf and local $ref. Other keywords, such as pattern and minimum, are left to the model, and
 * so is a value whose first byte fits several alternatives. */
#pragma once

#include "base/json.h"

#include <stdint.h>

typedef struct HpShape HpShape;

/* An empty array that owns the shapes made in it. */
GPtrArray *hp_shapes_new(void);
/* A NULL schema allows any object. */
const HpShape *hp_shape_add_object(GPtrArray *shapes, const json_t *schema);
/* One of the texts, then a value of the shape at the same index, then `ending`. No text may start
 * with another. */
const HpShape *hp_shape_add_labelled(GPtrArray *shapes, const char *const *labels,
                                     const HpShape *const *values, const char *ending);

enum { HP_MAX_NESTING = 16 };

typedef struct {
    const HpShape *shape;
    uint64_t used; /* an object's properties so far */
    uint32_t phase, label, n_matched;
} HpFrame;

/* Holds no resource, so a copy tries a byte out. The shapes must outlive it. */
typedef struct {
    size_t depth; /* 0 once the value is whole */
    HpFrame frames[HP_MAX_NESTING];
} HpReader;

HpReader hp_reader_start(const HpShape *shape);
/* After a refusal the reader is of no use. */
bool hp_reader_take(HpReader *reader, char byte);
/* Whether it is inside a string that may hold any text, and not in an escape. */
bool hp_reader_is_in_text(const HpReader *reader);
