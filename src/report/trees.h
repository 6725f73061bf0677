/* Which episodes a report keeps, and what it holds of them. Trees are kept or left out whole. */
#pragma once

#include "report/tree_index.h"

typedef struct {
    HpStore *store;
    GArray *trees; /* HpStoredTree */
} HpReportRun;

/* Appends trees to `text` as JSON values with commas between, in at most max_bytes, and sets
 * is_kept in each of them. A tree has "run" (an index), and
 * the rows of its "episodes" and "turns" without their nulls, zeros and token ids. Only the first
 * episode has the columns that all share.
 *
 * If not all fit, the room is shared evenly by the evaluations and, in each stage, by the trees
 * that were cut short, have a pivot, were won, were lost, or both. Training trees are spread over
 * the steps, and evaluations keep the same tasks as each other. */
bool hp_report_trees_append(const HpReportRun *runs, size_t n_runs, size_t max_bytes, GString *text,
                            GError **error);
