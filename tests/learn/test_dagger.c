/* DAgger against its definition. */
#include "learn/stage.h"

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

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/dagger/loss", test_loss);
    return g_test_run();
}
