/* What the tables of commands and options say, as --help and as the reference page. */
#pragma once

#include "cli/command.h"
#include "recipe/keys.h"

/* The list of commands if `command` is NULL. */
char *hp_help_dup(const HpCommand *command);
/* docs/reference.md. */
char *hp_reference_dup(void);

/* Parts of them, which the man page has too. */
char *hp_usage_dup(const HpCommand *command);
char *hp_flag_usage_dup(const HpFlag *flag);
bool hp_recipe_key_starts_group(size_t index);
