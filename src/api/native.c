#include "api/native.h"

#include "env/outside/answer.h"
#include "env/registry.h"

#include <math.h>

enum { MAX_TURN_LIMIT = 10000 };

/* name -> HairpinEnv */
static GHashTable *natives;

typedef struct {
    const HairpinEnv *own;
    void *inner;
    HpEnvReply *first, *last;
} State;

/* ---- States ---- */

static void state_free(void *data)
{
    State *state = data;
    if (state->inner)
        state->own->release(state->inner);
    hp_answer_unref(state->first);
    hp_answer_unref(state->last);
    g_free(state);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(State, state_free)

static json_t *texts_new(const char *const *texts)
{
    json_t *list = json_array();
    for (; texts && *texts; texts++)
        json_array_append_new(list, hp_json_string_new(*texts));
    return list;
}

/* Read as a program's reply is, so that both are held to the same rules. */
static bool take_step(State *state, const HairpinStep *own, HpStep *step, GError **error)
{
    const char *fault = own->error               ? own->error
                        : !state->inner          ? "reset gave no state"
                        : !own->observation      ? "the observation is NULL"
                        : !isfinite(own->reward) ? "the reward is not finite"
                                                 : NULL;
    if (fault) {
        g_autofree char *text = g_utf8_make_valid(fault, -1);
        return hp_fail(error, HP_ERROR_INPUT, "%s broke: %s", state->own->name, text);
    }
    g_autoptr(json_t) reply = json_pack("{s:o, s:f, s:b, s:b, s:o, s:o}", "observation",
                                        hp_json_string_new(own->observation), "reward", own->reward,
                                        "done", own->done, "success", own->success, "actions",
                                        texts_new(own->actions), "expert", texts_new(own->expert));
    HpEnvReply *answer = hp_answer_new(NULL, reply, state->last, false, error);
    if (!answer)
        return false;
    hp_answer_unref(state->last);
    state->last = answer;
    *step = (HpStep){answer->observation, answer->reward, answer->done, answer->success};
    return true;
}

static void *state_new(const void *world, G_GNUC_UNUSED const char *task, const void *task_data,
                       uint64_t seed, HpStep *first, GError **error)
{
    const HairpinEnv *own = world;
    g_autoptr(State) state = g_new0(State, 1);
    HairpinStep step = {0};
    state->own = own;
    state->inner = own->reset(own->data, (const HairpinTask *)task_data - own->tasks, seed, &step);
    if (!take_step(state, &step, first, error))
        return NULL;
    state->first = hp_answer_ref(state->last);
    return g_steal_pointer(&state);
}

static bool play(void *data, const char *action, HpStep *step, GError **error)
{
    State *state = data;
    HairpinStep own = {0};
    /* It outlives the call, since an observation may point into it. */
    g_autofree char *text = g_utf8_make_valid(action, -1);
    state->own->step(state->inner, text, &own);
    return take_step(state, &own, step, error);
}

static void *state_dup(const void *data, GError **error)
{
    const State *state = data;
    void *inner = state->own->copy(state->inner);
    if (!inner) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s broke: copy gave no state",
                    state->own->name);
        return NULL;
    }
    State copy = {state->own, inner, hp_answer_ref(state->first), hp_answer_ref(state->last)};
    return g_memdup2(&copy, sizeof copy);
}

static const char *get_goal(const void *state)
{
    return ((const State *)state)->first->goal;
}

static const char *const *get_actions(void *state)
{
    return (const char *const *)((State *)state)->last->actions;
}

static const char *const *get_expert(void *state)
{
    return (const char *const *)((State *)state)->last->expert;
}

static int distance(void *data)
{
    const State *state = data;
    int n_turns = state->own->distance(state->inner);
    return MAX(n_turns, HP_DISTANCE_DEAD_END);
}

/* ---- The environment ---- */

static void *open_native(HpEnv *env, const char *spec, GError **error)
{
    HairpinEnv *own = g_hash_table_lookup(natives, spec);
    if (!own) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "%s: this environment takes no argument",
                    spec);
        return NULL;
    }
    hp_env_describe(env, own->instruction, own->max_turns);
    if (!own->copy)
        hp_env_add_traits(env, HP_ENV_HAS_EFFECTS);
    for (const HairpinTask *task = own->tasks; task < own->tasks + own->n_tasks; task++)
        hp_env_add_task(env, task->split, task->id, task->kind ? task->kind : "task", task);
    return own;
}

static void close_native(G_GNUC_UNUSED void *world)
{
}

static bool is_text(const char *text)
{
    return text && *text && g_utf8_validate(text, -1, NULL);
}

static bool check_tasks(const HairpinEnv *own, GError **error)
{
    static const char *const splits[] = {"train", "validation", "test", NULL};
    g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < own->n_tasks; i++) {
        const HairpinTask *task = &own->tasks[i];
        if (!is_text(task->id) || (task->kind && !is_text(task->kind)))
            return hp_fail(error, HP_ERROR_USAGE,
                           "%s: the id or kind of tasks[%zu] is empty or not UTF-8", own->name, i);
        if (!task->split || !g_strv_contains(splits, task->split))
            return hp_fail(error, HP_ERROR_USAGE,
                           "%s: the split of tasks[%zu] is not train, validation or test",
                           own->name, i);
        if (!g_hash_table_add(ids, (char *)task->id))
            return hp_fail(error, HP_ERROR_USAGE, "%s: tasks[%zu] repeats the id \"%s\"", own->name,
                           i, task->id);
    }
    return true;
}

static bool check_fields(const HairpinEnv *own, GError **error)
{
    if (!own || !is_text(own->name) ||
        own->name[strspn(own->name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_")])
        return hp_fail(error, HP_ERROR_USAGE,
                       "an environment needs a name of letters, digits, - and _");
    const char *missing = !is_text(own->instruction)     ? "an instruction in UTF-8"
                          : !own->tasks || !own->n_tasks ? "tasks and n_tasks"
                          : !own->reset || !own->step    ? "reset and step"
                          : !own->release                ? "release"
                                                         : NULL;
    if (missing)
        return hp_fail(error, HP_ERROR_USAGE, "%s needs %s", own->name, missing);
    if (own->max_turns < 1 || own->max_turns > MAX_TURN_LIMIT)
        return hp_fail(error, HP_ERROR_USAGE, "%s needs max_turns from 1 to %d", own->name,
                       MAX_TURN_LIMIT);
    return true;
}

bool hp_native_register(const HairpinEnv *own, GError **error)
{
    if (!check_fields(own, error) || !check_tasks(own, error))
        return false;
    HpEnvOps ops = {
        .name = own->name,
        .usage = own->name,
        .open = open_native,
        .close = close_native,
        .state_new = state_new,
        .step = play,
        .state_free = state_free,
        .get_goal = get_goal,
        .state_dup = own->copy ? state_dup : NULL,
        .get_actions = get_actions,
        .get_expert = get_expert,
        .distance = own->distance ? distance : NULL,
    };
    if (!hp_env_register(&ops, error))
        return false;
    if (!natives)
        natives = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(natives, (char *)own->name, (HairpinEnv *)own);
    return true;
}
