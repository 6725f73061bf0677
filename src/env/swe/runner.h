/* How a repository's tests are run, and how their output is read. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *repo;             /* NULL in the runner of all other repositories */
    const char *probe;            /* a command that fails if the runtime can't run the tests */
    const char *command;          /* runs the test files in "$@" */
    const char *const *own_files; /* git pathspecs of the runner's code within the tree */
    void (*read_line)(char *line, char **open_test, GHashTable *passed);
} HpSweRunner;

const HpSweRunner *hp_swe_runner_find(const char *repo);

/* How many of `tests` passed, each time that they ran. `output` is valid UTF-8. */
size_t hp_swe_runner_count_passed(const HpSweRunner *runner, const char *output,
                                  char *const *tests);
