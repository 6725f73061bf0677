/* A teacher that is wrong on purpose is so as often as it is told to be. */
#include "agent/rig.h"
#include "teacher/factory.h"
#include "teacher/teacher.h"

#include <math.h>

enum { N_ATTEMPTS = 16 };

static void assert_share(size_t n_wrong, size_t n, double rate)
{
    double deviation = sqrt(rate * (1 - rate) / (double)n);
    g_assert_cmpfloat_with_epsilon((double)n_wrong / (double)n, rate, 3 * deviation + 1e-9);
}

static void test_share(gconstpointer rate)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){0});
    g_autoptr(HpTeacher) teacher = hp_teacher_open("expert", rig->agent, NULL, NULL);
    teacher->error_rate = g_ascii_strtod(rate, NULL);
    g_autoptr(GPtrArray) trees = rig_play(rig, CUES_N_TASKS, N_ATTEMPTS, 1);

    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GArray) reviews = hp_teacher_review(teacher, episodes, 1, NULL);
    size_t n_wrong = 0;
    for (size_t i = 0; i < reviews->len; i++) {
        const GArray *candidates = g_array_index(reviews, HpReview, i).candidates;
        if (candidates->len == 0)
            continue;
        const HpAdvice *named = &g_array_index(candidates, HpAdvice, 0);
        g_assert_cmpstr(named->actions[0], !=, named->turn->action);
        n_wrong +=
            !g_str_equal(named->actions[0], cues_right_action(named->turn->parent->observation));
    }
    assert_share(n_wrong, reviews->len, teacher->error_rate);

    g_autoptr(GArray) advice = hp_advice_array_new();
    for (size_t i = 0; i < episodes->len; i++) {
        HpAdvice question = {.turn = ((HpEpisode *)episodes->pdata[i])->turns->pdata[0]};
        g_array_append_val(advice, question);
    }
    g_assert_true(hp_teacher_advise(teacher, advice, NULL));
    n_wrong = 0;
    for (size_t i = 0; i < advice->len; i++) {
        const HpAdvice *one = &g_array_index(advice, HpAdvice, i);
        g_assert_true(g_strv_contains(CUES_ACTIONS, one->actions[0]));
        n_wrong += !g_str_equal(one->actions[0], cues_right_action(one->turn->observation));
    }
    assert_share(n_wrong, advice->len, teacher->error_rate);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/errors/never", "0", test_share);
    g_test_add_data_func("/errors/sometimes", "0.3", test_share);
    g_test_add_data_func("/errors/always", "1", test_share);
    return g_test_run();
}
