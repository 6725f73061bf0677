/* Reads the argument of a spec that is written "PATH,NAME=VALUE,...". */
#pragma once

#include "env/backend.h"

/* Exactly one of `count`, `number`, `choice` and `text` says where the value goes. */
typedef struct {
    const char *name;
    size_t *count;
    double *number;
    double low, high; /* the bounds of either */
    bool *choice;     /* whether the value is the second of `words` */
    const char *words[2];
    char **text; /* owned by the caller, also after an error */
} HpArgumentSetting;

/* Returns the path. `settings` ends with a zeroed row, and one that isn't named keeps its value.
 * Errors are HP_ERROR_USAGE. They never quote a text, which could hold a password. */
char *hp_argument_read(const HpEnvOps *ops, const char *argument, const HpArgumentSetting *settings,
                       GError **error);
