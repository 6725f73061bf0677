/* The expert teacher, against the rules of the game. */
#include "agent/rig.h"
#include "teacher/factory.h"
#include "teacher/teacher.h"

static void check_review(const HpReview *review, size_t max_candidates)
{
    size_t n_found = 0;
    for (size_t i = 0; i < review->episode->turns->len && n_found < max_candidates; i++) {
        const HpTurn *turn = review->episode->turns->pdata[i];
        const char *right = cues_right_action(turn->parent->observation);
        if (g_str_equal(turn->action, right))
            continue;
        g_assert_cmpuint(n_found, <, review->candidates->len);
        const HpAdvice *candidate = &g_array_index(review->candidates, HpAdvice, n_found++);
        g_assert_true(candidate->turn == turn);
        g_assert_cmpstr(candidate->actions[0], ==, right);
    }
    g_assert_false(review->failed);
    g_assert_cmpuint(review->candidates->len, ==, n_found);
    g_assert_cmpint(review->lesson != NULL, ==, n_found > 0);
}

static void test_review(gconstpointer quirks)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = quirks});
    g_autoptr(HpTeacher) teacher = hp_teacher_open("expert", rig->agent, NULL, NULL);
    g_autoptr(GPtrArray) trees = rig_play(rig, 8, 2, 1);
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GArray) reviews = hp_teacher_review(teacher, episodes, 2, NULL);
    g_assert_cmpuint(reviews->len, ==, 16);
    for (size_t i = 0; i < reviews->len; i++)
        check_review(&g_array_index(reviews, HpReview, i), 2);
}

static GArray *ask_after(const HpTree *tree)
{
    GArray *advice = hp_advice_array_new();
    HpAdvice question = {.turn = hp_episode_get_last(tree->episodes->pdata[0])};
    return g_array_append_val(advice, question);
}

static const char *const TWO_MISTAKES[] = {"a", "b", NULL};

static void test_advice(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "replay"});
    g_autoptr(HpTeacher) teacher = hp_teacher_open("expert", rig->agent, NULL, NULL);
    g_autoptr(HpTree) tree = rig_script(rig, TWO_MISTAKES);
    g_autoptr(GArray) advice = ask_after(tree);
    g_assert_true(hp_teacher_advise(teacher, advice, NULL));
    const HpAdvice *answer = &g_array_index(advice, HpAdvice, 0);
    g_assert_cmpstr(answer->actions[0], ==, cues_right_action(answer->turn->observation));
}

static void test_drifting_replay(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "replay drift"});
    g_autoptr(HpTeacher) teacher = hp_teacher_open("expert", rig->agent, NULL, NULL);
    g_autoptr(HpTree) tree = rig_script(rig, TWO_MISTAKES);
    g_autoptr(GArray) reviews = hp_teacher_review(teacher, tree->episodes, 5, NULL);
    g_assert_true(g_array_index(reviews, HpReview, 0).failed);
    g_autoptr(GArray) advice = ask_after(tree);
    g_assert_true(hp_teacher_advise(teacher, advice, NULL));
    g_assert_true(g_array_index(advice, HpAdvice, 0).failed);
}

static void test_no_expert(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "untaught"});
    g_autoptr(HpTeacher) teacher = hp_teacher_open("expert", rig->agent, NULL, NULL);
    g_autoptr(HpTree) tree = rig_script(rig, TWO_MISTAKES);
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_teacher_review(teacher, tree->episodes, 5, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/expert/review/clone", "", test_review);
    g_test_add_data_func("/expert/review/replay", "replay", test_review);
    g_test_add_func("/expert/advice", test_advice);
    g_test_add_func("/expert/drifting-replay", test_drifting_replay);
    g_test_add_func("/expert/missing", test_no_expert);
    return g_test_run();
}
