/* The operations on text that WebShop's rules take from Python. Text is valid UTF-8, and the caller
 * frees each result. */
#pragma once

#include <glib.h>

char *hp_shop_lower_dup(const char *text);

/* The shortest decimal that reads back as `value`, with at least one place: 100.0, 10.52. */
char *hp_shop_number_dup(double value);
