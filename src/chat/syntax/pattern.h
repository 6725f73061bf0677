/* A stranger's regular expression in Python's dialect, in which a dot matches any character. All
 * searches in one text draw on one budget of steps. */
#pragma once

#include "base/json.h"

typedef struct HpPattern HpPattern;

HpPattern *hp_pattern_new(const char *source, GError **error);
void hp_pattern_free(HpPattern *pattern);
bool hp_pattern_has_group(const HpPattern *pattern, const char *name);

typedef struct {
    size_t start, end;
    json_t *groups; /* a new object of the named groups that took part; NULL for no match */
} HpPatternMatch;

/* The first match from `from` on, in `size` bytes of valid UTF-8 that end with a NUL. There is none
 * once *steps_left is below 0, which a search that takes too much memory also makes it. */
HpPatternMatch hp_pattern_search(const HpPattern *pattern, const char *text, size_t size,
                                 size_t from, long long *steps_left);
