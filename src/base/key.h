/* Keys: tables that describe the fields of a struct of settings, so that a recipe can set them from
 * text and the manual can list them. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef enum {
    HP_KEY_COUNT,  /* the field is a size_t */
    HP_KEY_REAL,   /* a double */
    HP_KEY_SWITCH, /* a bool */
    HP_KEY_TEXT,   /* a const char *, as are all that follow */
    /* The type of a text decides how a run stores it, and how much of it may be shared
     * (recipe/public.h). */
    HP_KEY_PATH,    /* stored as an absolute path */
    HP_KEY_MODEL,   /* a hub name, a hosted model's address, or a folder, which is made absolute */
    HP_KEY_TEACHER, /* a model, a run or a word such as "expert"; a run is pinned to its stage */
    HP_KEY_ENV,     /* an environment's spec, whose argument may hold paths and credentials */
    HP_KEY_SECRET,  /* withheld whole from all that may be shared */
    HP_KEY_PROSE,   /* the user's own sentences */
    HP_KEY_PROSE_FILE, /* a file of those; its text is stored under the key NAME_text */
} HpKeyType;

/* A row of a table, which ends with a row of zeros. A row starts with one of the macros below:
 *
 *     {HP_KEY(Settings, beta), "0.1", "How sharply DPO tells a winner from a loser.", .max = 100}
 */
typedef struct HpKey HpKey;
struct HpKey {
    const char *name;
    HpKeyType type;
    size_t offset;            /* of its field */
    const char *default_text; /* as a recipe would write it; NULL for none */
    const char *help;
    double min, max; /* of a number. A max of 0 is a limit too, so every number needs one. */
    /* The texts that are allowed: a list that ends with NULL, or a function that gives them by
     * index and NULL past the last. With neither, any text is. */
    const char *const *choices;
    const char *(*choice)(size_t index);
    const HpKey *included; /* see HP_INCLUDE_KEYS */
};

#define HP_KEY_TYPE_OF(field)                                                                      \
    _Generic((field), const char *: HP_KEY_TEXT, size_t: HP_KEY_COUNT, double: HP_KEY_REAL,        \
             bool: HP_KEY_SWITCH)
#define HP_KEY_NAMED(Struct, field, key_name)                                                      \
    .name = (key_name), HP_KEY_TYPE_OF(((Struct *)NULL)->field), offsetof(Struct, field)
/* A key with the name and the type of its field. */
#define HP_KEY(Struct, field) HP_KEY_NAMED(Struct, field, #field)
/* A text of a special type, such as HP_KEY_PATH. */
#define HP_TEXT_KEY(Struct, field, key_name, key_type)                                             \
    .name = (key_name), _Generic(((Struct *)NULL)->field, const char *: (key_type)),               \
    offsetof(Struct, field)
/* Stands for all the keys of another table, which describes `field`. */
#define HP_INCLUDE_KEYS(Struct, field, table) .offset = offsetof(Struct, field), .included = (table)
#define HP_CHOICES(...)                                                                            \
    .choices = (const char *const[])                                                               \
    {                                                                                              \
        __VA_ARGS__, NULL                                                                          \
    }

/* Copies the table's key of that index, counting those that it includes. Its offset is then from
 * the start of the outermost struct. Returns false past the last. `table` may be NULL. */
bool hp_keys_at(const HpKey *table, size_t index, HpKey *key);

/* The allowed texts, by index; NULL past the last. */
const char *hp_key_choice(const HpKey *key, size_t index);
/* Such as "a number from 0 to 1" or "lora or full"; NULL if it may be any text. */
char *hp_key_values_dup(const HpKey *key);

/* Sets the key's field of `settings`. Text is interned, so it never needs to be freed. An error is
 * an HP_ERROR_USAGE that names the key. */
bool hp_key_set(const HpKey *key, const char *text, void *settings, GError **error);
/* The field as text, with one spelling for each value; NULL for a text that is not set. */
char *hp_key_get_dup(const HpKey *key, const void *settings);
/* That spelling of `text`. Fails as hp_key_set does. */
char *hp_key_respell_dup(const HpKey *key, const char *text, GError **error);
