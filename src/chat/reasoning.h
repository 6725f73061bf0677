/* Reasoning that stands in a reply's text, between tags. */
#pragma once

#include <stddef.h>

#define HP_THINK_OPEN "<think>"
#define HP_THINK_CLOSE "</think>"

/* Returns where the answer starts in `text`, and sets *reasoning to a new string, or to NULL if the
 * text has none or only white space. Reasoning comes first. Its opening tag may be missing, since
 * many prompts end with it, and so may its closing tag, in a reply that was cut short. */
const char *hp_reasoning_split(const char *text, const char *open, const char *close,
                               char **reasoning);

/* The first `size` bytes without the line breaks at their ends; NULL if they are all white space.
 */
char *hp_reasoning_trim_dup(const char *text, size_t size);
