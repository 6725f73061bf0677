/* A repository of a few lines for swe:PATH, whose add() subtracts. Its tests run on unittest, as
 * Django's do. */
#pragma once

#include "base/json.h"

#define TOY_FIX "sed -i 's/a - b/a + b/' calc.py"

/* A scratch folder with the tree toy-1, an empty runtime, and instances.jsonl, whose tasks are
 * named after their splits. Without bubblewrap, git or Python, skips the test and returns NULL. */
char *toy_repo_new(void);
/* Writes the instances again, with the keys of `changes`, in JSON that has ' for ". */
void toy_repo_edit(const char *folder, const char *changes);
/* What follows "swe:" in its spec. */
char *toy_repo_argument_dup(const char *folder, const char *settings);

/* Runs a line of the shell in a folder, outside any sandbox. It must succeed. */
void toy_shell(const char *folder, const char *line);
