/* An environment at the other end of links. A backend makes the links, and takes the rest of its
 * HpEnvOps from here. */
#pragma once

#include "env/backend.h"
#include "env/outside/links.h"

typedef struct {
    HpLinks *links;
    json_t *tasks; /* id -> the string or number that the other side knows it by */
    bool chats;
    size_t max_states; /* the backend's to set */
} HpOutside;

/* Takes `peer`. Reads the tasks, and resets one to learn whether it chats and offers snapshots. */
HpOutside *hp_outside_open(HpEnv *env, const HpLinkOps *ops, void *peer, GError **error);

void hp_outside_close(void *world);
void *hp_outside_state_new(const void *world, const char *task, const void *task_data,
                           uint64_t seed, HpStep *first, GError **error);
bool hp_outside_step(void *data, const char *action, HpStep *step, GError **error);
void hp_outside_state_free(void *data);
const char *hp_outside_get_goal(const void *state);
void *hp_outside_state_dup(const void *data, GError **error);
const char *const *hp_outside_get_actions(void *state);
const char *const *hp_outside_get_expert(void *state);
int hp_outside_distance(void *state);

#define HP_OUTSIDE_OPS                                                                             \
    .close = hp_outside_close, .state_new = hp_outside_state_new, .step = hp_outside_step,         \
    .state_free = hp_outside_state_free, .get_goal = hp_outside_get_goal,                          \
    .state_dup = hp_outside_state_dup, .get_actions = hp_outside_get_actions,                      \
    .get_expert = hp_outside_get_expert, .distance = hp_outside_distance

/* Asks for each split, holds out from `train` those that are missing, and describes `env`. */
bool hp_outside_read_catalogue(HpEnv *env, HpOutside *outside, GError **error);
