/* Every environment passes the conformance suite, and environments with planted faults fail it. */
#include "env/backend.h"
#include "env/conformance.h"
#include "kitchen.h"
#include "play.h"
#include "shop.h"

#include <math.h>

static char *short_shop_spec(void)
{
    g_autofree char *spec = hp_test_shop_spec();
    return g_strconcat(spec, ",pages=short,results=2,values=2", NULL);
}

static const struct Environment {
    const char *path;
    const char *spec;
    char *(*make_spec)(void); /* for an environment that needs files */
    unsigned n_episodes;
} environments[] = {
    {"/conformance/household", "household", NULL, 25},
    {"/conformance/household-easy", "household:easy", NULL, 25},
    {"/conformance/household-hard", "household:hard", NULL, 25},
    {"/conformance/alfworld", NULL, hp_test_kitchens_spec, 25},
    {"/conformance/webshop", NULL, hp_test_shop_spec, 5},
    {"/conformance/webshop-short", NULL, short_shop_spec, 25},
};

static void check_environment(gconstpointer data)
{
    const struct Environment *row = data;
    g_autofree char *spec = row->spec ? g_strdup(row->spec) : row->make_spec();
    g_autoptr(HpEnv) env = hp_test_env_open(spec);
    g_autoptr(GError) error = NULL;
    hp_env_check(env, row->n_episodes, 1, &error);
    g_assert_no_error(error);
}

/* A ladder to be climbed, which has the fault that its argument names. */
typedef struct {
    const char *fault;
    int rung, n_questions;
    char text[32];
} Ladder;

enum { TOP = 4 };

static bool has(const Ladder *ladder, const char *fault)
{
    return g_str_equal(ladder->fault, fault);
}

static void *ladder_open(HpEnv *env, const char *fault, G_GNUC_UNUSED GError **error)
{
    hp_env_describe(env, g_str_equal(fault, "long-instruction") ? "Climb.\nNow." : "Climb.", 10);
    hp_env_add_task(env, "train", "a", "ladder", NULL);
    hp_env_add_task(env, "test", g_str_equal(fault, "leaky-split") ? "a" : "b", "ladder", NULL);
    if (!g_str_equal(fault, "no-validation"))
        hp_env_add_task(env, "validation", "c", "ladder", NULL);
    return g_strdup(fault);
}

static void *ladder_new(const void *fault, G_GNUC_UNUSED const char *task,
                        G_GNUC_UNUSED const void *data, G_GNUC_UNUSED uint64_t seed, HpStep *first,
                        G_GNUC_UNUSED GError **error)
{
    Ladder ladder = {.fault = fault};
    first->observation = has(&ladder, "hidden-goal") ? "Hello." : "Hello. Reach the top.";
    return g_memdup2(&ladder, sizeof ladder);
}

static bool ladder_step(void *state, const char *action, HpStep *step, GError **error)
{
    static int n_steps_ever;
    Ladder *ladder = state;
    bool up = g_str_equal(action, "up");
    if (has(ladder, "fragile") && !up && !g_str_equal(action, "wait"))
        return hp_fail(error, HP_ERROR_INPUT, "no such action");
    ladder->rung += up;
    int noise = has(ladder, "global-state") ? n_steps_ever++ : 0;
    noise += has(ladder, "nosy") ? MIN(ladder->n_questions, 1) : 0;
    g_snprintf(ladder->text, sizeof ladder->text, "%d %d", ladder->rung, noise);
    step->observation = has(ladder, "echo") ? action : ladder->text;
    step->reward = has(ladder, "nan") ? NAN : 0;
    step->success = ladder->rung == TOP;
    step->done = step->success && !has(ladder, "endless");
    return true;
}

static void *ladder_dup(const void *state, G_GNUC_UNUSED GError **error)
{
    Ladder *copy = g_memdup2(state, sizeof *copy);
    if (has(copy, "forgetful-clone"))
        copy->rung = 0;
    return copy;
}

static const char *ladder_goal(G_GNUC_UNUSED const void *state)
{
    return "Reach the top.";
}

static const char *const *ladder_actions(void *state)
{
    static const char *const actions[] = {"up", "up", "wait", NULL};
    return has(state, "twin-actions") ? actions : actions + 1;
}

static const char *const *ladder_expert(void *state)
{
    static const char *const advice[] = {"jump", "up", NULL};
    Ladder *ladder = state;
    ladder->n_questions++;
    if (has(ladder, "silent-expert"))
        return advice + 2;
    return has(ladder, "wild-expert") ? advice : advice + 1;
}

static int ladder_distance(void *state)
{
    const Ladder *ladder = state;
    int distance = TOP - ladder->rung;
    if (has(ladder, "false-dead-end") && ladder->rung == 1)
        return HP_DISTANCE_DEAD_END;
    if (has(ladder, "low-distance"))
        return MIN(distance, 1);
    return has(ladder, "high-distance") ? 2 * distance : distance;
}

static const HpEnvOps LADDER = {
    .name = "ladder",
    .open = ladder_open,
    .close = g_free,
    .state_new = ladder_new,
    .step = ladder_step,
    .state_free = g_free,
    .get_goal = ladder_goal,
    .state_dup = ladder_dup,
    .get_actions = ladder_actions,
    .get_expert = ladder_expert,
    .distance = ladder_distance,
};

static const struct Fault {
    const char *name, *message;
} faults[] = {
    {"long-instruction", "*one-line instruction*"},
    {"leaky-split", "task a is in both train and test"},
    {"no-validation", "*no tasks in the split \"validation\""},
    {"hidden-goal", "task a, turn 0: the first observation lacks the goal"},
    {"fragile", "task *, turn *: no such action"},
    {"global-state", "task a, turn 1: a replay of the same actions differs: \"* became \"*"},
    {"nosy", "*asking for*changes the episode: *"},
    {"echo", "*the observation is missing or is not UTF-8"},
    {"nan", "*the reward is not finite"},
    {"endless", "*success without done"},
    {"forgetful-clone", "*a clone differs*"},
    {"twin-actions", "*actions has \"up\" twice"},
    {"silent-expert", "*expert actions is empty"},
    {"wild-expert", "*\"jump\" is not admissible"},
    {"false-dead-end", "*the distance went from -1 to 2*"},
    {"low-distance", "*no action lowers the distance of 1"},
    {"high-distance", "*the distance went from 8 to 6*"},
};

static void check_fault(gconstpointer data)
{
    const struct Fault *fault = data;
    g_autoptr(HpEnv) env = hp_env_new(&LADDER, fault->name, NULL);
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_env_check(env, 50, 1, &error));
    if (!g_pattern_match_simple(fault->message, error->message))
        g_test_fail_printf("got: %s", error->message);
}

static void test_sound_ladder(void)
{
    g_autoptr(HpEnv) env = hp_env_new(&LADDER, "none", NULL);
    g_assert_true(hp_env_check(env, 50, 1, NULL));
}

static void test_optional_parts(void)
{
    HpEnvOps bare = LADDER;
    bare.state_dup = NULL;
    bare.get_actions = bare.get_expert = NULL;
    bare.distance = NULL;
    g_autoptr(HpEnv) env = hp_env_new(&bare, "none", NULL);
    g_assert_true(hp_env_check(env, 5, 1, NULL));
    HpStep first;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "a", &first);
    g_assert_null(hp_env_get_actions(state));
    g_assert_null(hp_env_get_expert(state));
    g_assert_cmpint(hp_env_distance(state), ==, HP_DISTANCE_UNKNOWN);
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_env_state_dup(state, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    hp_test_use_scratch_cache();
    for (size_t i = 0; i < G_N_ELEMENTS(environments); i++)
        g_test_add_data_func(environments[i].path, &environments[i], check_environment);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autofree char *path = g_strconcat("/conformance/catches/", faults[i].name, NULL);
        g_test_add_data_func(path, &faults[i], check_fault);
    }
    g_test_add_func("/conformance/passes-the-ladder-without-a-fault", test_sound_ladder);
    g_test_add_func("/conformance/optional-parts-may-be-absent", test_optional_parts);
    return g_test_run();
}
