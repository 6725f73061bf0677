/* Completion for shells, from the tables of commands and options. */
#pragma once

/* `words` are those after the program's name, up to the cursor, so the last may be empty. Returns
 * what that one could become, a line each. An empty line says that it could also be a path. */
char *hp_completions_dup(char **words);
