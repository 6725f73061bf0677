/* Settings as they were written, in a YAML file or as overrides: flat keys such as
 * "stages.1.steps", each with its text and the place that it came from. */
#pragma once

#include "base/error.h"

enum { HP_MAX_RECIPE_BYTES = 64 * 1024, HP_MAX_RECIPE_DEPTH = 3 };
enum { HP_MAX_RECIPE_KEYS = 4096, HP_MAX_KEY_BYTES = 200 }; /* a list's items count as keys */

typedef struct {
    char *key;
    char *value; /* NULL for an empty mapping or list */
    char *place; /* "FILE:LINE", or the override itself */
} HpEntry;

/* An array of HpEntry, in the order written. */
GPtrArray *hp_entries_new(void);
/* Replaces any entry of the same key, and lends the new one. Secrets that a run masked in the value
 * are put back. */
const HpEntry *hp_entries_set(GPtrArray *entries, const char *key, const char *value,
                              const char *place);
void hp_entries_remove(GPtrArray *entries, const char *key);
const HpEntry *hp_entries_find(const GPtrArray *entries, const char *key);

/* Adds the leaves of a YAML mapping. A key that is written twice is an error. */
bool hp_entries_read_yaml(GPtrArray *entries, const char *path, GError **error);
/* Sets each `key=value`, of which no two may have the same key. */
bool hp_entries_override(GPtrArray *entries, GStrv overrides, GError **error);

/* Replaces the entry `key`, which names a text file, by KEY_text with what that holds, unless
 * KEY_text was set later. So a run stores the text, and outlives the file. */
bool hp_entries_inline_file(GPtrArray *entries, const char *key, GError **error);
