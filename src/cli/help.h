/* What the tables of commands and keys say: as --help, the reference page, the man page and
 * completions for shells. */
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
/* The titles of the groups of keys that the command takes; nothing if it takes none. */
void hp_append_key_groups(GString *text, const HpCommand *command, const char *opening,
                          const char *separator, const char *closing);
bool hp_recipe_key_starts_group(size_t index);

/* `words` are those after the program's name, up to the cursor, so the last may be empty. Returns
 * what that one could become, a line each. An empty line says that it could also be a path. */
char *hp_completions_dup(char **words);

/* hairpin(1), in roff. */
char *hp_man_page_dup(void);
