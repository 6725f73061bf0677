/* Environments that are registered through the public header. */
#include "api/native.h"
#include "env/checkup.h"
#include "support/files.h"

#include <math.h>

/* It counts turns and echoes each action. A few of them make it misbehave. */
static void *reset(void *data, size_t task, uint64_t seed, HairpinStep *first)
{
    static const char *const expert[] = {"win", "win", NULL};
    *(uint64_t *)data = task * 1000 + seed;
    *first = (HairpinStep){.observation = "Say win. \xff", .expert = expert};
    return seed == 13 ? NULL : g_new0(int, 1);
}

static void step(void *state, const char *action, HairpinStep *next)
{
    static const char *const expert[] = {"win", NULL};
    next->observation = g_str_equal(action, "nothing") ? NULL : action;
    next->reward = g_str_equal(action, "nan") ? NAN : (double)++*(int *)state;
    next->error = g_str_equal(action, "break") ? "the pipe burst" : NULL;
    next->success = g_str_has_prefix(action, "win");
    next->done = g_str_equal(action, "win") || g_str_equal(action, "lose");
    next->expert = expert;
}

static void *copy(const void *state)
{
    return g_memdup2(state, sizeof(int));
}

static uint64_t last_reset;
static const HairpinTask TASKS[] = {
    {"z", "train", "far"}, {"a", "train", NULL}, {"v", "validation", NULL}, {"t", "test", NULL}};
static const HairpinEnv ECHO = {
    "echo", "Talk.", 4, TASKS, G_N_ELEMENTS(TASKS), &last_reset, reset, step, g_free, copy, NULL};

static void test_episode(void)
{
    g_autoptr(HpEnv) env = hp_env_open("echo", NULL);
    g_assert_cmpstrv(hp_env_get_tasks(env, "train", NULL, NULL),
                     ((const char *[]){"a", "z", NULL}));
    g_assert_cmpstr(hp_env_get_kind(env, "z"), ==, "far");
    HpStep seen;
    g_autoptr(HpEnvState) state = hp_env_reset(env, "a", 7, &seen, NULL);
    g_assert_cmpuint(last_reset, ==, 1007);
    g_assert_cmpstr(seen.observation, ==, "Say win. \xef\xbf\xbd");
    g_assert_cmpstrv(hp_env_get_expert(state), ((const char *[]){"win", NULL}));
    g_assert_null(hp_env_get_actions(state));
    g_assert_cmpint(hp_env_distance(state), ==, HP_DISTANCE_UNKNOWN);

    g_assert_true(hp_env_step(state, "winning", &seen, NULL));
    g_assert_cmpstr(seen.observation, ==, "winning");
    g_assert_false(seen.success);
    g_autoptr(HpEnvState) twin = hp_env_state_dup(state, NULL);
    g_assert_true(hp_env_step(state, "lose", &seen, NULL));
    g_assert_true(seen.done && !seen.success);
    g_assert_true(hp_env_step(twin, "win", &seen, NULL));
    g_assert_true(seen.success);
    g_assert_cmpfloat(seen.reward, ==, 2);
}

static void test_checkup(void)
{
    g_autoptr(HpEnv) env = hp_env_open("echo", NULL);
    g_autoptr(json_t) report = hp_env_checkup_new(env, 2, 4, 1);
    g_autofree char *faults = json_dumps(json_object_get(report, "faults"), 0);
    g_assert_cmpstr(faults, ==, "[]");
}

static void test_breaks(void)
{
    static const char *const faults[][2] = {{"nothing", "echo broke: the observation is NULL"},
                                            {"nan", "not finite"},
                                            {"break", "the pipe burst"}};
    g_autoptr(HpEnv) env = hp_env_open("echo", NULL);
    HpStep seen;
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(HpEnvState) state = hp_env_reset(env, "a", 0, &seen, NULL);
        g_assert_false(hp_env_step(state, faults[i][0], &seen, &error));
        hp_test_assert_says(error, faults[i][1]);
    }
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_env_reset(env, "a", 13, &seen, &error));
    hp_test_assert_says(error, "reset gave no state");
}

static void test_specs(void)
{
    static HairpinEnv plain;
    plain = ECHO;
    plain.name = "plain";
    plain.copy = NULL;
    g_assert_true(hairpin_register(&plain));
    g_autoptr(HpEnv) env = hp_env_open("plain", NULL);
    g_assert_false(hp_env_check_branching(env, NULL));

    g_autoptr(GError) argument = NULL;
    g_autoptr(GError) unknown = NULL;
    g_assert_null(hp_env_open("echo:loud", &argument));
    hp_test_assert_says(argument, "takes no argument");
    g_assert_null(hp_env_open("ecco", &unknown));
    hp_test_assert_says(unknown, ", echo, plain");
}

#define ASSERT_REFUSED(change, message)                                                            \
    do {                                                                                           \
        HairpinEnv env = ECHO;                                                                     \
        env.name = "other";                                                                        \
        change;                                                                                    \
        g_autoptr(GError) error = NULL;                                                            \
        g_assert_false(hp_native_register(&env, &error));                                          \
        hp_test_assert_says(error, message);                                                       \
    } while (0)

static void test_refusals(void)
{
    static const HairpinTask leaky[4] = {{"a", "train", NULL}, {"a", "test", NULL}};
    static const HairpinTask misspelt[4] = {{"a", "valid", NULL}}, blank[4] = {{0}};
    ASSERT_REFUSED(env.name = "household", "the name household is taken");
    ASSERT_REFUSED(env.name = "echo", "the name echo is taken");
    ASSERT_REFUSED(env.name = "a:b", "needs a name");
    ASSERT_REFUSED(env.name = NULL, "needs a name");
    ASSERT_REFUSED(env.instruction = NULL, "an instruction");
    ASSERT_REFUSED(env.max_turns = 0, "max_turns");
    ASSERT_REFUSED(env.n_tasks = 0, "n_tasks");
    ASSERT_REFUSED(env.step = NULL, "step");
    ASSERT_REFUSED(env.release = NULL, "release");
    ASSERT_REFUSED(env.tasks = leaky, "tasks[1] repeats the id \"a\"");
    ASSERT_REFUSED(env.tasks = misspelt, "the split of tasks[0]");
    ASSERT_REFUSED(env.tasks = blank, "the id or kind of tasks[0]");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_assert_true(hairpin_register(&ECHO));
    g_test_add_func("/native/episode", test_episode);
    g_test_add_func("/native/checkup", test_checkup);
    g_test_add_func("/native/breaks", test_breaks);
    g_test_add_func("/native/specs", test_specs);
    g_test_add_func("/native/refusals", test_refusals);
    return g_test_run();
}
