/* One offline HTML page about runs: their curves, results, costs and episodes. It is made of the
 * runs' stores alone, so it needs neither the model nor the environment. */
#pragma once

#include "base/json.h"

enum { HP_REPORT_MEGABYTES = 20 }; /* the usual limit */

/* Writes a page of under limit_bytes to `path`, where only an earlier report may stand. `folders`
 * ends with NULL, and its runs may be under way.
 *
 * Returns {"out", "bytes", "runs"}. A run has "run", "finished", its number of "episodes", how many
 * of them were "kept", and "left_out", which gives those two numbers for each "stage" and "part"
 * ("training" or "evaluation") that the page doesn't hold whole. */
json_t *hp_report_write(const char *const *folders, const char *path, size_t limit_bytes,
                        GError **error);
