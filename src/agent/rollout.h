/* Batched play: the policy continues many episodes at once. What it plays depends on each episode's
 * random streams alone, never on the order in which replies finish. */
#pragma once

#include "agent/agent.h"
#include "agent/episode.h"

/* Follows progress. `report`, if set, is called after every turn with the episodes through so far,
 * out of n_episodes. It cancels the work by setting *error and returning false. */
typedef struct {
    bool (*report)(void *data, const char *phase, const HpTally *through, size_t n_episodes,
                   GError **error);
    void *data;
} HpWatcher;

bool hp_watcher_report(HpWatcher watcher, const char *phase, const HpTally *through,
                       size_t n_episodes, GError **error);

/* What comes after each episode of a rollout, once any reward model has scored it. The episodes
 * that the follower puts out join the rollout, with this phase and limit on turns. */
typedef struct {
    HpFollower follower;
    const char *phase;
    size_t n_turns;
} HpFollowUp;

typedef struct {
    const char *phase; /* for the watcher, such as "rollout" */
    double temperature;
    size_t n_turns;   /* leave each episode open after this many more turns; 0 plays to the end */
    bool keep_states; /* keep a clone at every turn, to branch from later */
    HpWatcher watcher;
    HpFollowUp follow_up; /* zeroed for none */
} HpRollout;

/* Continues each open episode from its last turn. What goes wrong in an episode ends that episode
 * alone, so this fails only when it is cancelled, a hosted model is of no use, or a follower or
 * hp_env_check_sound fails. No reply is then left under way. */
bool hp_rollout(const HpAgent *agent, const GPtrArray *episodes, const HpRollout *rollout,
                GError **error);

/* An array that owns an unplayed HpTree for each task of this rank's share, in order. A task's
 * streams depend on the seed and its id alone, so that evaluations pair up. */
GPtrArray *hp_evaluation_trees_new(const HpEnv *env, const char *const *tasks, size_t n_tasks,
                                   uint64_t seed);

/* Those trees, each with one HP_EPISODE_ROLLOUT played at the evaluation temperature; NULL if
 * the rollout fails. */
GPtrArray *hp_evaluate(const HpAgent *agent, const char *const *tasks, size_t n_tasks,
                       uint64_t seed, HpWatcher watcher, GError **error);
