/* The secrets among this process's environment variables, and how they are kept out of text.
 *
 * A variable is secret if a word of its name says so, as in SHOP_KEY, HF_TOKEN or PGPASSWORD. So is
 * the password in any variable that is a URL. Each is masked as "[secret:NAME]", also where it is
 * escaped for a URL or for JSON. The variables are read once, and any thread may call these. */
#pragma once

#include "base/json.h"

/* Whether a variable or a setting of that name holds a credential. */
bool hp_is_secret_name(const char *name);
/* Whether a key is a stand-in such as "none" or "EMPTY". Ordinary text may well hold one, so it is
 * never masked. */
bool hp_is_placeholder(const char *key);

bool hp_secrets_occur(const char *text);
char *hp_secrets_mask_dup(const char *text);
/* A new reference to the value, or to a copy whose strings are masked. */
json_t *hp_secrets_mask_json_new(const json_t *value);

/* Puts back the values of those masks whose variables are set. It is for the user's own settings,
 * and never for a model's or an environment's text, which could ask for any secret this way. */
char *hp_secrets_unmask_dup(const char *setting);
/* Fails with HP_ERROR_USAGE, naming the variable, if a mask is left in the setting. */
bool hp_secrets_check_unmasked(const char *setting, GError **error);
