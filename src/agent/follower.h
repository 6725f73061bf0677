/* Work on the episodes that a rollout has played, which goes on while the others play: a judge
 * scores them, or a teacher reviews them. The rollout's thread makes every call. */
#pragma once

#include "agent/episode.h"

/* Zeroed for none. Episodes come in an order that depends on timing, and what a follower makes of
 * them must not. */
typedef struct {
    /* Takes an episode that has ended or paused. `place` is its index among the rollout's. */
    void (*add)(void *data, HpEpisode *episode, size_t place);
    /* Whether `poll` has more to do. */
    bool (*is_waiting)(const void *data);
    /* Makes progress, and may append episodes to `out`. Only with is_idle, which means that nothing
     * more can come unless it does, may it wait a little, use the engine or open a state. */
    bool (*poll)(void *data, bool is_idle, GPtrArray *out, GError **error);
    void *data;
    GDestroyNotify free; /* of `data`, as the rollout ends; may be NULL */
} HpFollower;
