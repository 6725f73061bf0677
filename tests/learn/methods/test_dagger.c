/* DAgger against its definition. */
#include "learn/stage_rig.h"

static void test_loss(void)
{
    g_autoptr(Stage) stage = stage_new("dagger", (RigOptions){.quirks = "long"});
    g_autoptr(Rig) untrained = rig_new((RigOptions){.quirks = "long"});
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) played = rig_list_turns(result->trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) shown = rig_list_turns(result->trees, HP_EPISODE_DEMONSTRATION);
    g_assert_cmpuint(shown->len, ==, played->len);
    double sum = 0, n_tokens = 0, n_right = 0;
    for (size_t i = 0; i < shown->len; i++) {
        const HpTurn *own = played->pdata[i], *turn = shown->pdata[i];
        g_assert_true(arrays_equal(turn->prompt, own->prompt));
        g_assert_cmpstr(turn->action, ==, cues_right_action(own->parent->observation));
        g_autofree float *logp = rig_score(untrained, turn->prompt, turn->reply);
        for (size_t j = 0; j < turn->reply->ids->len; j++)
            sum -= logp[j];
        n_tokens += turn->reply->ids->len;
        n_right += g_str_equal(own->action, turn->action);
    }
    g_assert_cmpfloat(n_right, <, played->len);
    g_assert_cmpfloat(metric(result, "agreement"), ==, n_right / played->len);
    g_assert_cmpfloat_with_epsilon(metric(result, "loss"), sum / n_tokens, 1e-9);
}

static void test_teacher_plays(gconstpointer quirks)
{
    g_autoptr(Stage) stage = stage_new("dagger", (RigOptions){.quirks = quirks});
    stage_set_text(stage, "demonstrate", "true");
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) shown = hp_trees_list(result->trees, HP_EPISODE_DEMONSTRATION);
    g_autoptr(GPtrArray) played = hp_trees_list(result->trees, HP_EPISODE_ROLLOUT);
    HpTally own = hp_tally(played);
    size_t n_wins = 0, n_tokens = 0;
    for (size_t i = 0; i < shown->len; i++) {
        const HpEpisode *episode = shown->pdata[i];
        if (episode->end == HP_END_DONE) {
            g_assert_true(episode->from == episode->from->tree->root);
            g_assert_cmpuint(episode->turns->len, ==, 6);
            n_wins += hp_episode_get_last(episode)->success;
        }
        for (size_t j = 0; j < episode->turns->len; j++)
            n_tokens += ((const HpTurn *)episode->turns->pdata[j])->reply->ids->len;
    }
    g_assert_cmpuint(n_wins, ==, stage->settings.tasks);
    g_assert_cmpuint(shown->len, ==, own.turns + n_wins);
    g_assert_cmpfloat(metric(result, "trained_tokens"), ==, n_tokens);
    g_assert_cmpfloat(metric(result, "success"), ==, (double)own.successes / played->len);
}

static void test_broken_tasks_are_passed_over(void)
{
    g_autoptr(Stage) stage = stage_new("dagger", (RigOptions){.quirks = "flaky"});
    stage_set_text(stage, "demonstrate", "true");
    stage->settings.tasks = CUES_N_TASKS;
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) shown = hp_trees_list(result->trees, HP_EPISODE_DEMONSTRATION);
    g_assert_cmpuint(hp_tally(shown).errors, ==, CUES_N_TASKS / 2);
    g_assert_cmpfloat(metric(result, "updates"), ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/dagger/loss", test_loss);
    g_test_add_data_func("/dagger/teacher-plays/copies", "long", test_teacher_plays);
    g_test_add_data_func("/dagger/teacher-plays/replays", "long replay", test_teacher_plays);
    g_test_add_func("/dagger/broken-tasks-are-passed-over", test_broken_tasks_are_passed_over);
    return g_test_run();
}
