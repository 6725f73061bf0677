/* Runs hairpin in a scratch folder, as a user would. */
#pragma once

#include "support/files.h"

/* A new folder that holds `model`, a link to a tiny checkpoint, and this recipe as r.yaml. */
char *desk_new(const char *recipe);

typedef struct {
    int status; /* of its exit, or minus the signal that ended it */
    char *out, *err;
} Outcome;

void outcome_free(Outcome *outcome);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Outcome, outcome_free)

/* Runs a line of the shell in which `hairpin` is this build's program. */
Outcome *shell(const char *desk, const char *line);
/* The line must succeed. Returns its standard output. */
char *shell_text(const char *desk, const char *line);
json_t *shell_json(const char *desk, const char *line);
void shell_ok(const char *desk, const char *line);

void assert_contains(const char *text, const char *part);
void assert_status(const Outcome *outcome, int status);
/* It ended with that status, and the last line of its standard error contains `part`. */
void assert_refused(const Outcome *outcome, int status, const char *part);

/* The value at a path such as "stages.0.history", which must be there. */
json_t *at(const json_t *value, const char *path);
double number_at(const json_t *value, const char *path);

/* Runs SQL on the store of a run. */
void change_run(const char *desk, const char *run, const char *sql);

/* Whether two checkpoints, such as "a/checkpoints/stage-0", hold the same bytes of weights. */
bool same_weights(const char *desk, const char *first, const char *second);

/* Whether Open MPI is installed. If not, marks the test as skipped. */
bool has_mpi(void);
/* A line of the shell that runs hairpin as that many ranks. */
char *job_dup(int n_ranks, const char *arguments);
