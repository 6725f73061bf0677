/* An option's values: reading one from text, and saying which are allowed. */
#pragma once

#include "recipe/options.h"

/* Sets the option's field of `settings`. Text is interned, so it never needs to be freed. */
bool hp_option_set(const HpOption *option, const char *text, void *settings, GError **error);

/* Such as "a number from 0 to 1" or "lora or full"; NULL if it may be any text. */
char *hp_option_values_dup(const HpOption *option);
