/* The ",NAME=VALUE" settings at the end of a browser environment's spec. */
#pragma once

#include "base/error.h"

typedef struct {
    char *path;         /* what comes before them; perhaps "" */
    bool is_short;      /* from `pages`, which all take */
    GHashTable *values; /* by name */
} HpWebSettings;

/* `names` are those that it takes besides, NULL-terminated. Errors are HP_ERROR_USAGE, and quote
 * `usage`. Clear the settings either way. */
bool hp_web_settings_read(HpWebSettings *settings, const char *argument, const char *const *names,
                          const char *usage, GError **error);
void hp_web_settings_clear(HpWebSettings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpWebSettings, hp_web_settings_clear)
