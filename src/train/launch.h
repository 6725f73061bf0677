/* All that `train` does before it makes the run's folder, so that `check` can do the same. */
#pragma once

#include "train/driver.h"
#include "train/model_pool.h"

/* Zeroed at first, and never moved once open. */
typedef struct {
    bool only_checks; /* set by `check`, which compares the splits at greater length itself */
    HpRecipe recipe;
    HpTarget *source; /* the run that `from` names; else NULL */
    HpModelPool *pool;
    HpDriver *driver;
    json_t *warnings; /* what it has found so far, for the plan */
    json_t *plan;     /* for hp_store_create */
} HpLaunch;

/* Reads the recipe at `path`, if that is not NULL, opens all that it names, and writes nothing.
 * `out` is the folder that must be unused, or NULL. The launch is to be cleared either way. */
bool hp_launch_open(HpLaunch *launch, const char *path, GStrv overrides, const char *out,
                    GError **error);
void hp_launch_clear(HpLaunch *launch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpLaunch, hp_launch_clear)
