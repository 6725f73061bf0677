/* The method that teaches a model to keep to the constraint unaided. */
#include "learn/allowed.h"
#include "learn/stage_rig.h"

#include <math.h>

/* It writes allowed actions afterwards, with the odds that it gave them under the constraint. */
static void test_teaches_the_form_alone(void)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        g_autoptr(Stage) stage = stage_new("form", (RigOptions){0});
        const Rig *rig = stage->rig;
        g_autoptr(GPtrArray) trees = rig_play(rig, 16, 2, seed);
        g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
        g_assert_cmpfloat(hp_turn_measure_allowed(rig->engine, turns->pdata[0]), <, 0.01);
        stage->context.seed = seed;
        stage->settings.steps = 40;
        stage->settings.optimiser.lr = 5e-3;
        stage_run(stage);

        double allowed = 0, divergence = 0;
        for (size_t i = 0; i < turns->len; i++) {
            const HpTurn *turn = turns->pdata[i];
            g_autofree float *logp = rig_score(rig, turn->prompt, turn->reply);
            allowed += hp_turn_measure_allowed(rig->engine, turn) / turns->len;
            divergence += log(hp_reply_prob(turn->reply, (const float *)turn->reply->logp->data) /
                              hp_reply_prob(turn->reply, logp)) /
                          turns->len;
        }
        g_test_message("allowed %.2f, at a KL divergence of %.3f", allowed, divergence);
        g_assert_cmpfloat(allowed, >, 0.8);
        g_assert_cmpfloat(divergence, <, 0.2);
    }
}

static void test_the_first_weights_play(void)
{
    g_autoptr(Stage) stage = stage_new("form", (RigOptions){0});
    g_autoptr(Rig) first = rig_new((RigOptions){0});
    stage->settings.optimiser.lr = 1e-2;
    g_autoptr(HpStepResult) earlier = stage_step(stage);
    g_autoptr(HpStepResult) later = stage_step(stage);
    g_assert_cmpfloat(metric(later, "loss"), <, metric(earlier, "loss"));
    g_autoptr(GPtrArray) turns = rig_list_turns(later->trees, HP_EPISODE_ROLLOUT);
    g_assert_cmpuint(turns->len, >, 0);
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        g_autofree float *logp = rig_score(first, turn->prompt, turn->reply);
        g_assert_cmpmem(logp, turn->reply->logp->len * sizeof *logp, turn->reply->logp->data,
                        turn->reply->logp->len * sizeof *logp);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/form/teaches-the-form-alone", test_teaches_the_form_alone);
    g_test_add_func("/form/the-first-weights-play", test_the_first_weights_play);
    return g_test_run();
}
