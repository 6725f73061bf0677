/* SWE-bench's records. */
#pragma once

#include "base/error.h"
#include "env/swe/runner.h"

typedef struct {
    char *id, *repo;
    const char *split;
    bool is_drawn;   /* into its split by a hash, as the record names none */
    char *tree_name; /* PACKAGE-RELEASE for a record that has them, else its id */
    char *issue;     /* without carriage returns */
    char *patch, *test_patch;
    char **test_files;
    char **must_fix, **must_keep; /* FAIL_TO_PASS and PASS_TO_PASS */
    const HpSweRunner *runner;
} HpSweInstance;

/* A new array that owns the instances in a file of JSON lines. There is at least one. */
GPtrArray *hp_swe_instances_load(const char *path, GError **error);
