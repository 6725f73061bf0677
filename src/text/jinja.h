/* hairpin's own Jinja template: ChatML with Qwen's convention for tools, for the exports of models
 * whose template has none. */
#pragma once

#include <stdbool.h>

/* `default_system` may be NULL. */
char *hp_jinja_dup(const char *default_system);

/* Whether `source` is that template. If so, *default_system becomes a new string, or NULL. */
bool hp_jinja_read(const char *source, char **default_system);
