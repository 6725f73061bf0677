/* Comparing a replay with its record, apart from ids and timestamps.
 *
 * A program that makes up an id makes up another in a replay, while the recorded replies name the
 * first. So each pair of ids that stood in the same place is remembered. The program is then told
 * its own ids, and the model goes on seeing those of the record. */
#pragma once

#include "base/json.h"

typedef struct HpAliases HpAliases;

/* What occurs in `task`, which is lent, was not made up, and so must be the same each time. */
HpAliases *hp_aliases_new(const char *task);
void hp_aliases_free(HpAliases *aliases);

/* Whether the two are alike. If so, their ids are paired. If not, *difference, which may be NULL,
 * is set to a new phrase that quotes where they part. */
bool hp_aliases_match(HpAliases *aliases, const json_t *recorded, const json_t *live,
                      char **difference);

/* Each returns a new reference, to a copy if any id has to be replaced. */
json_t *hp_aliases_to_live_new(const HpAliases *aliases, const json_t *recorded);
json_t *hp_aliases_to_record_new(const HpAliases *aliases, const json_t *live);

/* The same for all values that are alike, as 16 hexadecimal digits. */
char *hp_aliases_digest_dup(const HpAliases *aliases, const json_t *value);
