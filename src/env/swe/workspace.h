/* An agent's files. Between commands they are just their changes from the tree, so a state is cheap
 * to copy and leaves nothing behind. Only the sandbox ever unpacks such changes. */
#pragma once

#include "env/swe/instance.h"
#include "env/swe/sandbox.h"

typedef struct {
    HpSandbox *sandbox;
    const char *tree, *runtime;
    double command_seconds, test_seconds;
} HpSweWorkspace;

enum { HP_SWE_MAX_OUTPUT_MB = 4 };

/* Fails if the tree has a history, which could hold the fix, or if its tests can't start. */
bool hp_swe_check_tree(const HpSweWorkspace *workspace, const HpSweRunner *runner, GError **error);

/* Runs a command on the tree with *changes, which is empty for the tree itself. If the result is
 * done, sets *status and replaces *changes. Equal files give equal changes. */
HpSandboxResult *hp_swe_run(const HpSweWorkspace *workspace, const char *command, GBytes **changes,
                            int *status, GError **error);

/* The changes as a patch in UTF-8. It is "" if there are none, or too many for the output. */
char *hp_swe_patch_dup(const HpSweWorkspace *workspace, GBytes *changes, GError **error);

/* Runs the instance's tests on a fresh tree with the patch, less what it does to tests. Beside the
 * first test file it adds CONTROL.py, whose tests have CONTROL in their names and must all fail.
 * The result's output is a report, as in report.h. */
HpSandboxResult *hp_swe_run_tests(const HpSweWorkspace *workspace, const HpSweInstance *instance,
                                  const char *patch, const char *control, GError **error);
