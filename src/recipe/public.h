/* What may be shared: the one rule for the report, model cards and all JSON output.
 *
 * These are withheld: a command, the folder of an absolute path, a URL's user, path, query and
 * request fields, a child's error output, and secrets (base/secrets.h). In the place of each of the
 * first three stands "<withheld:DIGEST>", so that two values can still be seen to be the same or
 * not. What is already public stays as it is. */
#pragma once

#include "base/json.h"
#include "base/key.h"

/* In a result's settings, it marks the value that a run trained with, where that was another. */
#define HP_TRAINED_PREFIX "trained."

/* The public form of a key's text. Of an HP_KEY_SECRET there is not even a digest, against which a
 * guess could be checked. */
char *hp_public_value_dup(HpKeyType type, const char *value);
/* The same by the key's name in a recipe, such as "stages.0.data". */
char *hp_public_setting_dup(const char *key, const char *value);

/* A copy in which settings, names and messages are public. What was said in an episode is the
 * result itself, so there only secrets are masked. Those are known by their keys, and any other
 * string is treated as a message. */
json_t *hp_public_json_new(const json_t *value);

/* Whether the text has something withheld. */
bool hp_has_withheld(const char *text);
