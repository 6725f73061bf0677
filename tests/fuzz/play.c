#include "play.h"

#include "fuzz.h"

#include <math.h>

enum { MAX_TURNS = 8, MAX_COMPARED = 64 };

static void check_list(const char *const *actions)
{
    g_assert_true(!actions || *actions);
    for (size_t i = 0; actions && actions[i]; i++) {
        g_assert_true(g_utf8_validate(actions[i], -1, NULL));
        for (size_t j = 0; j < i && i < MAX_COMPARED; j++)
            g_assert_cmpstr(actions[i], !=, actions[j]);
    }
}

static char *action_dup(HpEnvState *state, const char *given, HpRandom *random)
{
    const char *const *actions = hp_env_get_actions(state);
    const char *const *expert = hp_env_get_expert(state);
    check_list(actions);
    g_assert_true(!expert || *expert);
    g_assert_cmpint(hp_env_distance(state), >=, HP_DISTANCE_UNKNOWN);
    if (given && strcmp(given, "expert") != 0 && strcmp(given, "any") != 0)
        return g_strdup(given);
    bool is_any = given ? *given == 'a' : hp_random_below(random, 4) == 0;
    if (actions && (is_any || !expert))
        return g_strdup(actions[hp_random_below(random, g_strv_length((char **)actions))]);
    return g_strdup(expert ? *expert : "<tool_call>{\"name\": \"f\"}</tool_call>");
}

static bool check_step(const HpEnv *env, HpEnvState *state, const char *action, HpStep *step)
{
    GError *error = NULL;
    g_autoptr(HpEnvState) twin = hp_env_can_dup(env) ? hp_env_state_dup(state, NULL) : NULL;
    if (!hp_fuzz_outcome(hp_env_step(state, action, step, &error), &error, NULL)) {
        g_assert_true(hp_env_has(env, HP_ENV_WAITS));
        return false;
    }
    g_assert_true(g_utf8_validate(step->observation, -1, NULL));
    g_assert_true(isfinite(step->reward) && (step->done || !step->success));
    HpStep same;
    if (twin && hp_env_step(twin, action, &same, NULL)) {
        g_assert_cmpstr(same.observation, ==, step->observation);
        g_assert_true(same.reward == step->reward && same.done == step->done);
    }
    return true;
}

static void play_task(const HpEnv *env, const char *task, char *const *script)
{
    GError *error = NULL;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_env_reset(env, task, 1, &step, &error);
    if (!hp_fuzz_outcome(state, &error, NULL)) {
        g_assert_true(hp_env_has(env, HP_ENV_WAITS));
        return;
    }
    g_assert_true(g_utf8_validate(step.observation, -1, NULL));
    g_assert_true(g_utf8_validate(hp_env_get_goal(state), -1, NULL));
    HpRandom random = hp_random_fork_text(hp_random_seed(0), step.observation);
    for (size_t i = 0; !step.done && (script ? script[i] && i < 4 * MAX_TURNS : i < MAX_TURNS);
         i++) {
        g_autofree char *action = action_dup(state, script ? script[i] : NULL, &random);
        if (!check_step(env, state, action, &step))
            return;
    }
}

void hp_fuzz_play(const HpEnv *env, char *const *script)
{
    for (const char *const *split = hp_env_get_splits(env); *split; split++) {
        const char *const *tasks = hp_env_get_tasks(env, *split, NULL, NULL);
        if (!tasks)
            continue;
        g_assert_nonnull(hp_env_get_kind(env, *tasks));
        play_task(env, *tasks, script);
        if (script)
            return;
    }
}

bool hp_fuzz_open_and_play(const char *spec, const char *place)
{
    GError *error = NULL;
    g_autoptr(HpEnv) env = hp_env_open(spec, &error);
    if (!hp_fuzz_outcome(env, &error, place))
        return false;
    hp_fuzz_play(env, NULL);
    return true;
}
