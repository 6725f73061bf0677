/* Reads values that are spelt as in JSON, as in Python or as Gemma does, in any mixture. Each
 * function moves *at past what it has read, even if it then fails. The text is valid UTF-8. */
#pragma once

#include "chat/syntax/notation.h"

/* Skips white space, and then `text` if that comes next. White space around `text` is ignored. */
bool hp_literal_skip(const char **at, const char *text);

/* A new value, or NULL. The notation adds its own kind of string and of key to the usual ones. */
json_t *hp_literal_read(const char **at, const HpNotation *notation);
/* The value that is the whole text, or NULL. */
json_t *hp_literal_parse(const char *text);

/* A bare key, and the byte that closes it. NULL if there is none. */
char *hp_literal_key_dup(const char **at, const HpObjectNotation *object);
