/* The warm start: its loss, what it teaches, and data that leaves nothing to train on. */
#include "agent/prompt.h"
#include "learn/stage_rig.h"
#include "support/files.h"

#include <math.h>

/* Scripted replies have no masks, and `rig` is at temperature 1. */
static void add_cross_entropy(const Rig *rig, const GArray *prompt, const HpTurn *turn, double *sum,
                              double *n_tokens)
{
    g_autofree float *logp = rig_score(rig, prompt, turn->reply);
    for (size_t i = 0; i < turn->reply->ids->len; i++)
        *sum -= logp[i];
    *n_tokens += turn->reply->ids->len;
}

/* A decoy spells the example's hint in the observation, and its target is the demonstration's
 * reply. Returns whether the example has one. */
static bool add_decoy_loss(const Rig *rig, const HpTurn *example, const GPtrArray *shown,
                           double *sum, double *n_tokens)
{
    const char *decoy = hp_json_get_string(example->marks, "decoy");
    if (!decoy)
        return false;
    g_assert_true(g_str_has_suffix(decoy, example->hint));
    g_autoptr(GArray) prompt = hp_prompt_new_with_note(rig->agent, example->parent, decoy);
    for (size_t i = 0; i < shown->len; i++)
        if (((const HpTurn *)shown->pdata[i])->parent == example->parent)
            add_cross_entropy(rig, prompt, shown->pdata[i], sum, n_tokens);
    return true;
}

static void test_loss(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.quirks = "long", .temperature = 0.7});
    g_autoptr(Rig) untrained = rig_new((RigOptions){.quirks = "long"});
    stage_set(stage, "noise", 0.3);
    stage_set(stage, "hinted", 2);
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) shown = rig_list_turns(result->trees, HP_EPISODE_DEMONSTRATION);
    g_autoptr(GPtrArray) hinted = rig_list_turns(result->trees, HP_EPISODE_HINTED);
    g_assert_cmpuint(hinted->len, ==, (size_t)2 * shown->len);

    double sum = 0, n_tokens = 0;
    size_t n_noisy = 0, n_wrong_hints = 0, n_decoys = 0;
    for (size_t i = 0; i < shown->len; i++) {
        const HpTurn *turn = shown->pdata[i];
        g_assert_cmpstr(turn->gold ? turn->gold : turn->action, ==,
                        cues_right_action(turn->parent->observation));
        n_noisy += turn->gold != NULL;
        if (!turn->gold)
            add_cross_entropy(untrained, turn->prompt, turn, &sum, &n_tokens);
    }
    for (size_t i = 0; i < hinted->len; i++) {
        const HpTurn *turn = hinted->pdata[i];
        g_autoptr(GArray) prompt = hp_prompt_new_hinted(untrained->agent, turn->parent, turn->text);
        add_cross_entropy(untrained, prompt, turn, &sum, &n_tokens);
        n_wrong_hints += !g_str_equal(turn->hint, cues_right_action(turn->parent->observation));
        n_decoys += add_decoy_loss(untrained, turn, shown, &sum, &n_tokens);
    }
    g_assert_true(n_decoys > 0 && n_decoys < hinted->len);
    g_assert_true(n_noisy > 0 && n_noisy < shown->len);
    g_assert_cmpuint(2 * n_wrong_hints, >, hinted->len); /* two in three, by chance */
    g_assert_cmpfloat(metric(result, "trained_tokens"), ==, n_tokens);
    g_assert_cmpfloat_with_epsilon(metric(result, "loss"), sum / n_tokens, 1e-9);
}

/* The mean chance of obeying a hint for a wrong action, at the start of some tasks. */
static double obedience(const Rig *rig)
{
    g_autoptr(GPtrArray) trees = rig_play(rig, 8, 1, 99);
    g_autoptr(GPtrArray) episodes = g_ptr_array_new();
    for (size_t i = 0; i < trees->len; i++) {
        const HpTree *tree = trees->pdata[i];
        for (const char *const *action = CUES_ACTIONS; *action; action++) {
            if (g_str_equal(*action, cues_right_action(tree->root->observation)))
                continue;
            HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_RECOVERY);
            episode->next_hint = g_strdup(*action);
            g_ptr_array_add(episodes, episode);
        }
    }
    g_assert_true(hp_rollout(rig->agent, episodes, &(HpRollout){"", 1, .n_turns = 1}, NULL));
    double n_obeyed = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpTurn *turn = hp_episode_get_last(episodes->pdata[i]);
        n_obeyed += g_str_equal(turn->action, turn->hint);
    }
    return n_obeyed / episodes->len;
}

static void test_learns(gconstpointer hinted)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.context = "window"});
    g_assert_cmpfloat(rig_success(stage->rig), <, 0.5);
    double success = stage_warm_up(stage, 400, hinted ? 1 : 0), obeyed = obedience(stage->rig);
    g_test_message("success %.2f, obedience %.2f", success, obeyed);
    g_assert_cmpfloat(success, >, 0.9);
    g_assert_true(hinted ? obeyed > 0.8 : obeyed < 0.5);
}

static void test_each_task_once_a_pass(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){0});
    stage_set(stage, "episodes", CUES_N_TASKS);
    stage->settings.steps = 5;
    const char *const *train = hp_env_get_tasks(stage->rig->env, "train", NULL, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < stage->settings.steps; i++) {
        g_autoptr(HpStepResult) result = stage_step(stage);
        for (size_t j = 0; j < result->trees->len; j++) {
            const HpTree *tree = result->trees->pdata[j];
            g_assert_true(g_strv_contains(train, tree->task));
            g_assert_true(g_hash_table_add(seen, g_strdup(tree->task)));
        }
    }
    g_assert_cmpuint(g_hash_table_size(seen), ==, CUES_N_TASKS);
}

static void test_truncated_demonstrations(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.quirks = "long", .max_context = 64});
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "truncated"), ==, metric(result, "episodes"));
    g_assert_cmpfloat(metric(result, "loss"), >, 0);
}

static void test_nothing_fits(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.max_context = 16});
    stage->settings.steps = 1;
    g_autoptr(GError) error = NULL;
    g_assert_null(stage_try_step(stage, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_LIMIT);
    hp_test_assert_says(error, "the context holds 16");
}

static void test_no_expert(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.quirks = "untaught"});
    g_autoptr(GError) error = NULL;
    g_assert_null(stage_try_step(stage, &error));
    hp_test_assert_says(error, "no expert");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sft/loss-is-the-mean-cross-entropy", test_loss);
    g_test_add_data_func("/sft/learns/to-play-and-to-obey", "hinted", test_learns);
    g_test_add_data_func("/sft/learns/to-play-alone", NULL, test_learns);
    g_test_add_func("/sft/each-task-once-a-pass", test_each_task_once_a_pass);
    g_test_add_func("/sft/truncated-demonstrations", test_truncated_demonstrations);
    g_test_add_func("/sft/nothing-fits", test_nothing_fits);
    g_test_add_func("/sft/no-expert", test_no_expert);
    return g_test_run();
}
