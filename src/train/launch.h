/* From a command's recipe or run to a driver that is ready to train. */
#pragma once

#include "train/driver.h"
#include "train/model_pool.h"

/* Zeroed at first, and never moved once open. */
typedef struct {
    bool only_checks; /* set by `check`, which compares the splits at greater length itself */
    HpRecipe recipe;
    HpTarget *source; /* the run that holds the first weights, if one does */
    HpModelPool *pool;
    HpDriver *driver;
    json_t *warnings; /* what it has found so far, for the plan */
    json_t *plan;     /* of a new run */
    HpStore *store;   /* NULL until there is a run */
} HpLaunch;

/* Reads the recipe at `path`, if that is not NULL, opens all that it names, and writes nothing.
 * `out` is the folder that must be unused, or NULL. The launch is to be cleared either way. */
bool hp_launch_open(HpLaunch *launch, const char *path, GStrv overrides, const char *out,
                    GError **error);
/* Collective. Then makes the new run's folder. */
bool hp_launch_create_run(HpLaunch *launch, const char *folder, GError **error);

enum { HP_KEYS_OF_RESUME = HP_KEYS_BASE_MODEL | HP_KEYS_MACHINE | HP_KEYS_HOSTED };
/* Collective. In place of both: opens a run for writing, with the settings that it stored.
 * `overrides` may set those keys. */
bool hp_launch_resume(HpLaunch *launch, const char *folder, GStrv overrides, GError **error);

void hp_launch_clear(HpLaunch *launch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpLaunch, hp_launch_clear)
