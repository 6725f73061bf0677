/* The state of reading one record. A reader takes each key that it understands out of the record,
 * so that whatever is left at the end can be named to the user as not read. */
#pragma once

#include "chat/entry.h"

typedef struct {
    HpLogEntry *entry;
    json_t *taken;      /* a list that keeps those values alive */
    bool is_plain_text; /* see HpLogOptions */
    bool is_padded;     /* see chat/padding.h */
} HpReading;

/* Removes a key from an object, and lends its value for the rest of the reading. NULL if it is
 * missing or null. */
json_t *hp_reading_take(HpReading *reading, json_t *object, const char *key);
/* The same for the first of the keys, which end with NULL, that has a value. */
json_t *hp_reading_take_any(HpReading *reading, json_t *object, const char *const *keys);
#define HP_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Columns and span attributes often hold JSON as a string. Lends the list or object that such a
 * string spells, or else the value itself. */
json_t *hp_reading_decode(HpReading *reading, json_t *value);

/* Moves the keys of the object under `key`, if there is one, up into `object`, which keeps its own.
 */
void hp_reading_flatten(HpReading *reading, json_t *object, const char *key);

/* Names the object's remaining keys as not read, unless they are empty or mere bookkeeping. */
void hp_reading_note_rest(HpReading *reading, json_t *object);

/* Null, "", [] or {}; or NULL. */
bool hp_json_is_empty(const json_t *value);
