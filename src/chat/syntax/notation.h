/* How a syntax spells values: as JSON, as Python does, or in a way of its own. */
#pragma once

#include "base/json.h"

typedef enum {
    HP_ESCAPE_JSON,
    HP_ESCAPE_REPR,  /* as Python's repr does */
    HP_ESCAPE_LINES, /* only the quote, the backslash and the ends of lines */
    HP_ESCAPE_NONE,  /* so a string can't hold what closes it */
} HpEscaping;

typedef struct {
    /* The first byte of `close` occurs in it only once. With no `open`, a string is written bare,
     * and its `close` is the `after_value` of the object that holds it. */
    const char *open, *close;
    HpEscaping escaping;
    /* If set, `close` ends the string only before one of these bytes. */
    const char *followers;
} HpStringNotation;

typedef struct {
    const char *open, *colon, *after_value, *comma, *close;
    /* If `key_close` is 0, keys are strings. Otherwise a key stands bare between these two, and
     * holds no control byte and none of `not_in_key`. */
    const char *key_open;
    char key_close;
    const char *not_in_key;
    bool is_sorted; /* by key, whatever its case, as Jinja's dictsort does */
} HpObjectNotation;

typedef struct HpNotation HpNotation;
struct HpNotation {
    const char *true_word, *false_word, *null_word;
    const HpStringNotation *string;
    const HpObjectNotation *object;
    const char *array_comma;
    const HpNotation *item, *member; /* of the values in an array, and in an object */
};

extern const HpStringNotation hp_json_string_notation;
extern const HpObjectNotation hp_json_object_notation;
extern const HpNotation hp_json_notation;

char *hp_notation_text_dup(const HpNotation *notation, const json_t *value);
/* A key with what opens and closes it. */
char *hp_notation_key_dup(const HpNotation *notation, const char *key);

/* The next two are for bare keys. One can't be empty, or start with a space. */
bool hp_notation_allows_in_key(const HpObjectNotation *object, char byte, bool is_first);
bool hp_notation_allows_key(const HpObjectNotation *object, const char *key);

/* A new array that lends the object's keys, in the order in which they are written. */
GPtrArray *hp_notation_keys_new(const HpNotation *notation, const json_t *object);
