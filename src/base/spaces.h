/* White space as Python sees it, for code that must agree with a Python program. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* As str.isspace. */
bool hp_is_python_space(gunichar c);
/* As str.strip, on valid UTF-8. */
char *hp_python_stripped_dup(const char *text);
