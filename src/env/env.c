/* What all environments share: the catalogue of tasks, and the calls into their HpEnvOps. */
#include "base/halt.h"
#include "base/secrets.h"
#include "env/backend.h"
#include "env/repeats.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

typedef struct {
    const char *kind;
    const void *data;
} Task;

struct HpEnv {
    const HpEnvOps *ops;
    void *world;
    HpEnvSettings settings;
    unsigned traits;
    const char *instruction, *why_no_dup;
    unsigned turn_limit;
    GStringChunk *strings;
    GHashTable *tasks;      /* id -> Task */
    GHashTable *splits;     /* name -> GPtrArray of ids */
    GPtrArray *split_names; /* the three that every environment has come first */
    GPtrArray *notes;
    HpRepeats *repeats;    /* NULL unless it has effects */
    _Atomic(char *) fault; /* see hp_env_check_sound */
};

struct HpEnvState {
    const HpEnv *env;
    const HpEnvOps *ops;
    void *inner;
    HpHistory history;
    bool ended;   /* done, or broken */
    char *masked; /* the last observation, if it held a secret */
};

static const char *const STANDARD_SPLITS[HP_ENV_N_STANDARD_SPLITS] = {"train", "validation",
                                                                      "test"};

static GPtrArray *ensure_split(HpEnv *env, const char *name)
{
    GPtrArray *ids = g_hash_table_lookup(env->splits, name);
    if (!ids) {
        char *copy = g_string_chunk_insert(env->strings, name);
        ids = g_ptr_array_new_null_terminated(1, NULL, TRUE);
        g_hash_table_insert(env->splits, copy, ids);
        g_ptr_array_add(env->split_names, copy);
    }
    return ids;
}

void hp_env_describe(HpEnv *env, const char *instruction, unsigned turn_limit)
{
    env->instruction = g_string_chunk_insert(env->strings, instruction);
    env->turn_limit = turn_limit;
}

void hp_env_add_task(HpEnv *env, const char *split, const char *task, const char *kind,
                     const void *task_data)
{
    char *id = g_string_chunk_insert(env->strings, task);
    Task entry = {g_string_chunk_insert_const(env->strings, kind), task_data};
    g_hash_table_insert(env->tasks, id, g_memdup2(&entry, sizeof entry));
    g_ptr_array_add(ensure_split(env, split), id);
}

bool hp_check_task_count(size_t n_tasks, GError **error)
{
    return n_tasks <= HP_MAX_TASKS ||
           hp_fail(error, HP_ERROR_LIMIT, "it has more than %d tasks, which is the limit",
                   HP_MAX_TASKS);
}

int hp_compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void sort_catalogue(HpEnv *env)
{
    size_t n_standard = HP_ENV_N_STANDARD_SPLITS;
    qsort(env->split_names->pdata + n_standard, env->split_names->len - n_standard, sizeof(char *),
          hp_compare_strings);
    for (unsigned i = 0; i < env->split_names->len; i++)
        g_ptr_array_sort(ensure_split(env, env->split_names->pdata[i]), hp_compare_strings);
}

HpEnv *hp_env_new(const HpEnvOps *ops, const char *argument, GError **error)
{
    return hp_env_new_with(ops, argument, NULL, error);
}

HpEnv *hp_env_new_with(const HpEnvOps *ops, const char *argument, const HpEnvSettings *settings,
                       GError **error)
{
    g_autoptr(HpEnv) env = g_new0(HpEnv, 1);
    env->ops = ops;
    env->traits = ops->has_distinct_tasks ? HP_ENV_HAS_DISTINCT_TASKS : 0;
    env->settings = settings ? *settings : (HpEnvSettings){.timeout_seconds = 60};
    env->strings = g_string_chunk_new(1 << 16);
    env->tasks = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    env->splits =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    env->split_names = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    env->notes = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    for (size_t i = 0; i < HP_ENV_N_STANDARD_SPLITS; i++)
        ensure_split(env, STANDARD_SPLITS[i]);
    env->world = ops->open(env, argument, error);
    if (!env->world)
        return NULL;
    if (!hp_check_task_count(g_hash_table_size(env->tasks), error)) {
        g_prefix_error(error, "%s: ", ops->name);
        return NULL;
    }
    sort_catalogue(env);
    /* With snapshots, attempts share their start, and a time stamp in a reply does no harm. One
     * that is shown its record finds the differences itself. */
    if (hp_env_has(env, HP_ENV_HAS_EFFECTS) && !ops->step_again)
        env->repeats = hp_repeats_new(!hp_env_can_dup(env));
    return g_steal_pointer(&env);
}

void hp_env_free(HpEnv *env)
{
    if (!env)
        return;
    if (env->world)
        env->ops->close(env->world);
    hp_repeats_free(env->repeats);
    g_free(env->fault);
    g_ptr_array_unref(env->notes);
    g_ptr_array_unref(env->split_names);
    g_hash_table_unref(env->splits);
    g_hash_table_unref(env->tasks);
    g_string_chunk_free(env->strings);
    g_free(env);
}

const HpEnvSettings *hp_env_get_settings(const HpEnv *env)
{
    return &env->settings;
}

void hp_env_settings_withhold_keys(HpEnvSettings *settings, const char *spec)
{
    static const char option[] = "key=";
    for (const char *at = spec ? strchr(spec, '#') : NULL; at && (at = strstr(at, option));) {
        bool is_option = at[-1] == '#' || at[-1] == ',';
        at += strlen(option);
        g_autofree char *name = g_strndup(at, strcspn(at, "=, \t\n"));
        g_autofree char *names = g_strjoin(" ", name, settings->withheld_variables, NULL);
        if (is_option)
            settings->withheld_variables = g_intern_string(names);
    }
}

void hp_env_add_traits(HpEnv *env, unsigned traits)
{
    env->traits |= traits;
}

bool hp_env_has(const HpEnv *env, HpEnvTrait trait)
{
    return env->traits & trait;
}

void hp_env_disable_dup(HpEnv *env, const char *reason)
{
    env->traits |= HP_ENV_CANNOT_DUP;
    env->why_no_dup = g_string_chunk_insert(env->strings, reason);
}

void hp_env_add_note(HpEnv *env, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_ptr_array_add(env->notes, g_strdup_vprintf(format, values));
    va_end(values);
}

const char *const *hp_env_get_notes(const HpEnv *env)
{
    return (const char *const *)env->notes->pdata;
}

size_t hp_env_max_states(const HpEnv *env)
{
    return env->ops->max_states ? env->ops->max_states(env->world) : SIZE_MAX;
}

bool hp_env_check_branching(const HpEnv *env, GError **error)
{
    if (!hp_env_has(env, HP_ENV_HAS_EFFECTS) || hp_env_can_dup(env) || env->settings.replay)
        return true;
    if (hp_env_has(env, HP_ENV_OWNS_LOOP))
        return hp_fail(error, HP_ERROR_USAGE,
                       "going back to an earlier turn means running the agent on its task again, "
                       "and its tools may have real effects. If they are safe to repeat, set "
                       "replay=true");
    return hp_fail(error, HP_ERROR_USAGE,
                   "going back to an earlier turn would repeat the actions before it, which may "
                   "have real effects, and this %s environment offers no snapshots. %s%sIf its "
                   "actions are safe to repeat, set replay=true",
                   env->ops->name, env->why_no_dup ? env->why_no_dup : "",
                   env->why_no_dup ? "\n" : "");
}

const char *hp_env_get_instruction(const HpEnv *env)
{
    return env->instruction;
}

unsigned hp_env_turn_limit(const HpEnv *env)
{
    return env->turn_limit;
}

const char *const *hp_env_get_splits(const HpEnv *env)
{
    return (const char *const *)env->split_names->pdata;
}

const char *const *hp_env_get_tasks(const HpEnv *env, const char *split, size_t *n_tasks,
                                    GError **error)
{
    const GPtrArray *ids = g_hash_table_lookup(env->splits, split);
    if (!ids) {
        g_autofree char *known = g_strjoinv(", ", (char **)env->split_names->pdata);
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s has no split \"%s\"; its splits are %s",
                    env->ops->name, split, known);
        return NULL;
    }
    if (ids->len == 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s has no tasks in the split \"%s\"",
                    env->ops->name, split);
        return NULL;
    }
    if (n_tasks)
        *n_tasks = ids->len;
    return (const char *const *)ids->pdata;
}

const char *hp_env_get_kind(const HpEnv *env, const char *task)
{
    const Task *entry = g_hash_table_lookup(env->tasks, task);
    return entry ? entry->kind : NULL;
}

bool hp_env_check_sound(const HpEnv *env, GError **error)
{
    const char *fault = env->fault;
    return !fault || hp_fail(error, HP_ERROR_INPUT, "%s", fault);
}

char *hp_env_divergence_dup(const HpEnv *env)
{
    return env->repeats ? hp_repeats_describe_dup(env->repeats) : NULL;
}

/* Consumes `failure`, and returns false. */
static bool fail_episode(const HpEnvState *state, GError *failure, GError **error)
{
    if (g_error_matches(failure, HP_ERROR, HP_ERROR_UNSUPPORTED)) {
        char *fault = g_strdup_printf("task %s: %s", state->history.task, failure->message);
        char *none = NULL;
        if (!atomic_compare_exchange_strong(&((HpEnv *)state->env)->fault, &none, fault))
            g_free(fault);
    }
    g_propagate_error(error, failure);
    return false;
}

/* `action` is for `repeats`, and NULL for a reset. */
static bool accept_step(HpEnvState *state, const char *action, HpStep *step, GError **error)
{
    if (fabs(step->reward) > HP_MAX_REWARD)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the environment gave a reward of %g; scale rewards to within ±%g",
                       step->reward, (double)HP_MAX_REWARD);
    /* Before the model reads it, since a run stores the ids of its prompts. */
    if (step->observation && hp_secrets_occur(step->observation)) {
        g_free(state->masked);
        step->observation = state->masked = hp_secrets_mask_dup(step->observation);
    }
    if (state->env->repeats && step->observation)
        hp_repeats_add(state->env->repeats, &state->history, action, step);
    state->ended = step->done;
    return true;
}

static bool check_not_halted(GError **error)
{
    return !hp_halt_cuts() || hp_fail(error, HP_ERROR_IO, "interrupted");
}

HpEnvState *hp_env_reset(const HpEnv *env, const char *task, uint64_t seed, HpStep *first,
                         GError **error)
{
    return hp_env_reset_again(env, task, seed, NULL, first, error);
}

HpEnvState *hp_env_reset_again(const HpEnv *env, const char *task, uint64_t seed,
                               const char *recorded, HpStep *first, GError **error)
{
    const char *id = NULL;
    const Task *entry = NULL;
    if (!g_hash_table_lookup_extended(env->tasks, task, (void **)&id, (void **)&entry)) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s has no task \"%s\"", env->ops->name, task);
        return NULL;
    }
    *first = (HpStep){0};
    if (!check_not_halted(error))
        return NULL;
    GError *failure = NULL;
    const HpEnvOps *ops = env->ops;
    void *inner = recorded && ops->reset_again
                      ? ops->reset_again(env->world, task, entry->data, recorded, first, &failure)
                      : ops->state_new(env->world, task, entry->data, seed, first, &failure);
    HpEnvState state = {env, ops, inner, .history = hp_history_start(id, seed)};
    if (state.inner && accept_step(&state, NULL, first, &failure))
        return g_memdup2(&state, sizeof state);
    if (state.inner)
        env->ops->state_free(state.inner);
    fail_episode(&state, failure, error);
    return NULL;
}

bool hp_env_step(HpEnvState *state, const char *action, HpStep *step, GError **error)
{
    return hp_env_step_again(state, action, NULL, step, error);
}

static bool take_step(HpEnvState *state, const char *action, const char *recorded, HpStep *step,
                      GError **error)
{
    return recorded && state->ops->step_again
               ? state->ops->step_again(state->inner, action, recorded, step, error)
               : state->ops->step(state->inner, action, step, error);
}

bool hp_env_step_again(HpEnvState *state, const char *action, const char *recorded, HpStep *step,
                       GError **error)
{
    if (state->ended)
        return hp_fail(error, HP_ERROR_USAGE, "the episode has ended; reset to start another");
    *step = (HpStep){0};
    /* The action may be one of the state's own list, which the step replaces. */
    g_autofree char *kept = state->env->repeats ? g_strdup(action) : NULL;
    GError *failure = NULL;
    if (check_not_halted(&failure) && take_step(state, action, recorded, step, &failure) &&
        accept_step(state, kept, step, &failure))
        return true;
    state->ended = true;
    return fail_episode(state, failure, error);
}

bool hp_env_can_dup(const HpEnv *env)
{
    return env->ops->state_dup && !hp_env_has(env, HP_ENV_CANNOT_DUP);
}

HpEnvState *hp_env_state_dup(const HpEnvState *state, GError **error)
{
    if (!state->ops->state_dup) {
        g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED, "%s can't copy its states",
                    state->ops->name);
        return NULL;
    }
    HpEnvState copy = *state;
    copy.masked = NULL;
    copy.inner = state->ops->state_dup(state->inner, error);
    return copy.inner ? g_memdup2(&copy, sizeof copy) : NULL;
}

void hp_env_state_free(HpEnvState *state)
{
    if (!state)
        return;
    state->ops->state_free(state->inner);
    g_free(state->masked);
    g_free(state);
}

const char *hp_env_get_goal(const HpEnvState *state)
{
    return state->ops->get_goal(state->inner);
}

const char *const *hp_env_get_actions(HpEnvState *state)
{
    return state->ops->get_actions ? state->ops->get_actions(state->inner) : NULL;
}

bool hp_env_has_unlisted_actions(const HpEnv *env)
{
    return env->ops->has_unlisted_actions || hp_env_has(env, HP_ENV_HAS_UNLISTED_ACTIONS);
}

const char *const *hp_env_get_expert(HpEnvState *state)
{
    return state->ops->get_expert ? state->ops->get_expert(state->inner) : NULL;
}

int hp_env_distance(HpEnvState *state)
{
    return state->ops->distance ? state->ops->distance(state->inner) : HP_DISTANCE_UNKNOWN;
}
