/* How a repository's tests are run.
 *
 * The patched code runs in the tests' process, so nothing that is printed can be believed. A driver
 * in Python starts before any code of the tree, and hears each result from the test framework
 * itself. Its standard output is the report that report.h reads, and all other printing goes to
 * standard error. */
#pragma once

typedef struct {
    const char *repo;             /* NULL in the runner of all other repositories */
    const char *probe;            /* a command that fails if the runtime can't run the tests */
    const char *const *own_files; /* git pathspecs of the runner's code within the tree */
    const char *main;             /* its part of the driver */
} HpSweRunner;

const HpSweRunner *hp_swe_runner_find(const char *repo);

/* The driver's source. Run it without PYTHONPATH. Its arguments are that path, and the test files.
 */
char *hp_swe_driver_dup(const HpSweRunner *runner);
