/* What an environment implements. To add one, write its HpEnvOps and list it in builtin.h.
 * docs/contributing.md shows how. */
#pragma once

#include "env/env.h"

/* `world` is what `open` returned, and `state` is what `state_new` or `state_dup` returned.
 * env.h gives each function's contract. */
typedef struct {
    const char *name;
    const char *usage;         /* how a spec is written, such as "alfworld:PATH" */
    bool takes_path;           /* the argument starts with a path */
    bool has_unlisted_actions; /* see hp_env_has_unlisted_actions */
    bool has_distinct_tasks;   /* see HP_ENV_HAS_DISTINCT_TASKS */

    /* Reads `argument`, the text after the spec's colon or NULL, and describes the environment
     * with hp_env_describe and hp_env_add_task. */
    void *(*open)(HpEnv *env, const char *argument, GError **error);
    void (*close)(void *world);

    /* `task` is one that `open` added, and `task_data` is what it was added with. */
    void *(*state_new)(const void *world, const char *task, const void *task_data, uint64_t seed,
                       HpStep *first, GError **error);
    /* Never called once the episode is done. `step` starts zeroed, as does `first` above. */
    bool (*step)(void *state, const char *action, HpStep *step, GError **error);
    void (*state_free)(void *state);
    const char *(*get_goal)(const void *state);

    /* Each of these may be NULL. */
    void *(*state_dup)(const void *state, GError **error);
    const char *const *(*get_actions)(void *state);
    const char *const *(*get_expert)(void *state);
    int (*distance)(void *state);
    size_t (*max_states)(void *world);
    char *(*absolute_dup)(const char *argument); /* where takes_path is not enough */
    /* For hp_env_reset_again and hp_env_step_again. `recorded` is never NULL. */
    void *(*reset_again)(const void *world, const char *task, const void *task_data,
                         const char *recorded, HpStep *first, GError **error);
    bool (*step_again)(void *state, const char *action, const char *recorded, HpStep *step,
                       GError **error);
} HpEnvOps;

/* Opens an environment that need not be in the registry. */
HpEnv *hp_env_new(const HpEnvOps *ops, const char *argument, GError **error);
/* With NULL settings, it is the same. */
HpEnv *hp_env_new_with(const HpEnvOps *ops, const char *argument, const HpEnvSettings *settings,
                       GError **error);

/* For `open`. `traits` are bits of HpEnvTrait. */
const HpEnvSettings *hp_env_get_settings(const HpEnv *env);
void hp_env_add_traits(HpEnv *env, unsigned traits);
/* Adds HP_ENV_CANNOT_DUP. The reason is a sentence for the user. */
void hp_env_disable_dup(HpEnv *env, const char *reason);
void hp_env_add_note(HpEnv *env, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* For `open`. Both copy their strings. A task may be added to several splits, in any order, with
 * the same kind and data. The world owns `task_data`, which may be NULL. */
void hp_env_describe(HpEnv *env, const char *instruction, unsigned turn_limit);
void hp_env_add_task(HpEnv *env, const char *split, const char *task, const char *kind,
                     const void *task_data);

/* Fails past HP_MAX_TASKS. Call it while reading tasks, so that a huge file is refused at once. */
bool hp_check_task_count(size_t n_tasks, GError **error);

/* Bytewise order, for qsort and g_ptr_array_sort on an array of strings. */
int hp_compare_strings(const void *a, const void *b);
