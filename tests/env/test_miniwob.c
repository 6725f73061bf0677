/* The pages of the miniwob package, played in Chromium. */
#include "env/builtin.h"
#include "play.h"
#include "support/browser.h"
#include "support/support.h"
#include "web.h"

static HpEnv *shared;

static const HpEnv *get_env(void)
{
    g_autofree char *path = hp_test_miniwob_path();
    if (path && !shared)
        shared = hp_test_web_open(&hp_miniwob_ops, path);
    return shared;
}

/* These are what the package's own pages ask for at those seeds. */
static void test_seeds(void)
{
    const HpEnv *env = get_env();
    if (!env)
        return;
    HpStep step;
    g_autoptr(HpEnvState) zero = hp_test_reset(env, "click-button-000", &step);
    g_assert_cmpstr(hp_env_get_goal(zero), ==, "Click on the \"okay\" button.");
    g_autoptr(HpEnvState) other = hp_test_reset(env, "click-button-042", &step);
    g_assert_cmpstr(hp_env_get_goal(other), ==, "Click on the \"Yes\" button.");
    g_assert_cmpuint(hp_test_follow_expert(other, 1), ==, 1);
}

/* One seed of each of the other pages. bench_browser plays all 20. */
static void test_experts(void)
{
    static const char *const tasks[] = {"choose-list-001", "click-dialog-002",   "click-option-003",
                                        "enter-text-004",  "enter-password-005", "focus-text-006"};
    const HpEnv *env = get_env();
    for (size_t i = 0; env && i < G_N_ELEMENTS(tasks); i++) {
        HpStep step;
        g_autoptr(HpEnvState) state = hp_test_reset(env, tasks[i], &step);
        g_assert_cmpuint(hp_test_follow_expert(state, 3), >, 0);
    }
}

static void test_links_without_a_role(void)
{
    const HpEnv *env = get_env();
    if (!env)
        return;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "click-link-001", &step);
    hp_test_assert_list(hp_env_get_actions(state), "click justo.; click nam; click scelerisque");
    hp_test_assert_list(hp_env_get_expert(state), "click nam");
    step = hp_test_step(state, "click justo.");
    g_assert_true(step.done && !step.success && step.reward == 0);
}

static void test_login(void)
{
    const HpEnv *env = get_env();
    if (!env)
        return;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "login-user-001", &step);
    hp_test_assert_step(state, "type Password: vina",
                        "Username: \"\"\nPassword: \"vina\"\n[Login]");
    hp_test_assert_list(hp_env_get_expert(state), "type Username: vina; type Password: US");
    g_assert_true(g_str_has_prefix(hp_test_step(state, "goto click-button.html").observation,
                                   "The task is on this page.\nUsername"));
    g_assert_cmpuint(hp_test_follow_expert(state, 5), ==, 3);
}

/* The page scores each box, from -1 to 1 in all. */
static void test_partial_credit(void)
{
    const HpEnv *env = get_env();
    if (!env)
        return;
    HpStep step;
    g_autoptr(HpEnvState) state = hp_test_reset(env, "click-checkboxes-003", &step);
    double n_boxes = g_strv_length((char **)hp_env_get_actions(state)) - 1;
    while (!g_str_equal(hp_env_get_expert(state)[0], "click Submit"))
        hp_test_step(state, hp_env_get_expert(state)[0]);
    g_autofree char *first = g_strdup(hp_env_get_actions(state)[0]);
    hp_test_step(state, first);
    hp_test_assert_list(hp_env_get_expert(state), first);
    step = hp_test_step(state, "click Submit");
    g_assert_cmpfloat(n_boxes, >, 2);
    g_assert_cmpfloat_with_epsilon(step.reward, (n_boxes - 2) / n_boxes, 1e-9);
    g_assert_true(step.done && !step.success);
}

static void test_conformance(void)
{
    g_autofree char *path = hp_test_miniwob_path();
    if (path)
        hp_test_check_web(&hp_miniwob_ops, path, 3);
}

static void test_bad_specs(void)
{
    g_autofree char *empty = hp_test_scratch_dir();
    hp_test_assert_refused(&hp_miniwob_ops, NULL, "needs the folder or wheel");
    hp_test_assert_refused(&hp_miniwob_ops, empty, "has no html/core/core.js");
    g_autofree char *path = hp_test_miniwob_path();
    if (!path)
        return;
    g_autofree char *spec = g_strconcat(path, ",tasks=click-tab+clik-button", NULL);
    hp_test_assert_refused(&hp_miniwob_ops, spec, "has no page html/miniwob/clik-button.html");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/miniwob/seeds", test_seeds);
    g_test_add_func("/miniwob/experts", test_experts);
    g_test_add_func("/miniwob/links-without-a-role", test_links_without_a_role);
    g_test_add_func("/miniwob/login", test_login);
    g_test_add_func("/miniwob/partial-credit", test_partial_credit);
    g_test_add_func("/miniwob/conformance", test_conformance);
    g_test_add_func("/miniwob/bad-specs", test_bad_specs);
    int status = g_test_run();
    hp_env_free(shared);
    return status;
}
