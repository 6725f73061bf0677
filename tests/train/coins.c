#include "train/coins.h"

enum { N_TASKS = 10 };

static const char *const words[] = {"open", "take", NULL};

typedef struct {
    const char *expert[2];
    size_t n_turns;
} State;

static void *open_coins(HpEnv *env, const char *argument, G_GNUC_UNUSED GError **error)
{
    static const char *const splits[] = {"train", "validation", "test"};
    hp_env_describe(env, "Say it.", 2);
    for (size_t i = 0; i < G_N_ELEMENTS(splits) * N_TASKS; i++) {
        g_autofree char *task = g_strdup_printf("coin-%02zu", i);
        hp_env_add_task(env, splits[i / N_TASKS], task, words[i % 2], GSIZE_TO_POINTER(i));
    }
    return g_strdup(argument ? argument : "");
}

static void *state_new(const void *world, G_GNUC_UNUSED const char *task, const void *task_data,
                       G_GNUC_UNUSED uint64_t seed, HpStep *first, GError **error)
{
    size_t side = GPOINTER_TO_SIZE(task_data) % 2;
    if (side == 1 && g_str_equal(world, "flaky")) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "the coin rolled away");
        return NULL;
    }
    State *state = g_new0(State, 1);
    first->observation = state->expert[0] = words[side];
    return state;
}

static bool step(void *data, const char *action, HpStep *out, G_GNUC_UNUSED GError **error)
{
    State *state = data;
    out->observation = state->expert[0];
    out->done = ++state->n_turns == 2;
    out->success = out->done && g_str_equal(action, state->expert[0]);
    out->reward = out->success;
    return true;
}

static const char *get_goal(const void *state)
{
    return ((const State *)state)->expert[0];
}

static const char *const *get_actions(G_GNUC_UNUSED void *state)
{
    return words;
}

static const char *const *get_expert(void *state)
{
    return ((State *)state)->expert;
}

const HpEnvOps coins_ops = {
    .name = "coins",
    .usage = "coins[:flaky]",
    .open = open_coins,
    .close = g_free,
    .state_new = state_new,
    .step = step,
    .state_free = g_free,
    .get_goal = get_goal,
    .get_actions = get_actions,
    .get_expert = get_expert,
};
