/* What a unified diff touches. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    char *path;                   /* before the change, or after it for a new file */
    unsigned first_line, n_lines; /* before the change; both 0 in a new file */
    char *heading;                /* the enclosing function, where the diff names it; else "" */
} HpHunk;

/* A new array of HpHunk, which owns their strings. */
GArray *hp_diff_hunks_new(const char *diff);
/* The files, each once. */
char **hp_diff_paths_new(const char *diff);
