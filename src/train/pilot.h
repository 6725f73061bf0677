/* A few training tasks, played before any training to see where the agent stands. No teacher is
 * asked, nothing is stored, and the training that follows is the same as without it. */
#pragma once

#include "train/driver.h"

typedef struct {
    size_t n_episodes; /* 0 if none was played; the next four are means over them */
    double success, turns, seconds, computed_tokens;
    double allowed; /* the mean over their first turns of hp_turn_measure_allowed */
    bool has_expert;
} HpPilot;

/* Collective. The recipe must name an environment. */
bool hp_driver_play_pilot(HpDriver *driver, HpWatcher watcher, HpPilot *pilot, GError **error);
