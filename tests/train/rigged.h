/* Runs a command in a child of the test itself, where a mishap can strike at an exact place.
 *
 * A test that uses this plays the game of coins.c, whatever environment its recipe names. */
#pragma once

#include "cli/program.h"

typedef struct {
    const char *cue; /* `signal` is raised as a line of progress that has this text is written */
    int signal;
    unsigned fail_nth;     /* see hp_file_fail_nth */
    size_t max_file_bytes; /* 0 for no limit */
} Mishap;

/* `line` is what follows the program's name, with one space between its words. */
GPid rigged_start(const char *desk, const char *line, Mishap mishap);
Outcome *rigged_finish(const char *desk, GPid child);
Outcome *rigged_run(const char *desk, const char *line, Mishap mishap);
/* With no mishap, and it must succeed. */
void rigged_ok(const char *desk, const char *line);

/* The runs hold the same steps, episodes, evaluations, lines of metrics and weights, and no stray
 * file. */
void assert_same_runs(const char *desk, const char *first, const char *second);
