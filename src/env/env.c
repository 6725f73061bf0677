/* What all environments share: the catalogue of tasks, and the calls into their HpEnvOps. */
#include "base/halt.h"
#include "env/backend.h"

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
};

struct HpEnvState {
    const HpEnvOps *ops;
    void *inner;
    bool ended; /* done, or broken */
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
    sort_catalogue(env);
    return g_steal_pointer(&env);
}

void hp_env_free(HpEnv *env)
{
    if (!env)
        return;
    if (env->world)
        env->ops->close(env->world);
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

void hp_env_add_traits(HpEnv *env, unsigned traits)
{
    env->traits |= traits;
}

bool hp_env_has(const HpEnv *env, HpEnvTrait trait)
{
    return env->traits & trait;
}

void hp_env_forgo_dup(HpEnv *env, const char *reason)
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

static HpEnvState *wrap_state(const HpEnvOps *ops, void *inner, bool ended)
{
    HpEnvState state = {ops, inner, ended};
    return inner ? g_memdup2(&state, sizeof state) : NULL;
}

static bool check_not_halted(GError **error)
{
    return !hp_halt_cuts() || hp_fail(error, HP_ERROR_IO, "interrupted");
}

HpEnvState *hp_env_reset(const HpEnv *env, const char *task, uint64_t seed, HpStep *first,
                         GError **error)
{
    const Task *entry = g_hash_table_lookup(env->tasks, task);
    if (!entry) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s has no task \"%s\"", env->ops->name, task);
        return NULL;
    }
    *first = (HpStep){0};
    if (!check_not_halted(error))
        return NULL;
    void *inner = env->ops->state_new(env->world, task, entry->data, seed, first, error);
    return wrap_state(env->ops, inner, first->done);
}

bool hp_env_step(HpEnvState *state, const char *action, HpStep *step, GError **error)
{
    if (state->ended)
        return hp_fail(error, HP_ERROR_USAGE, "the episode has ended; reset to start another");
    *step = (HpStep){0};
    bool ok = check_not_halted(error) && state->ops->step(state->inner, action, step, error);
    state->ended = !ok || step->done;
    return ok;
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
    return wrap_state(state->ops, state->ops->state_dup(state->inner, error), state->ended);
}

void hp_env_state_free(HpEnvState *state)
{
    if (state)
        state->ops->state_free(state->inner);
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
