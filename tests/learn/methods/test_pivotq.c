/* Which of the teacher's corrections pivotq learns, against the rules of the game. */
#include "learn/pair.h"
#include "learn/stored.h"
#include "learn/wins.h"

#include <math.h>

static bool is_right(const HpTurn *turn)
{
    return g_str_equal(turn->action, cues_right_action(turn->parent->observation));
}

static bool is_paired(const HpTurn *turn)
{
    return json_object_get(turn->marks, "chosen") != NULL;
}

/* With one attempt and one candidate, the teacher's turn begins a tree's second episode. */
static GPtrArray *list_advised(const GPtrArray *trees)
{
    GPtrArray *turns = g_ptr_array_new();
    for (size_t i = 0; i < trees->len; i++) {
        const GPtrArray *episodes = ((const HpTree *)trees->pdata[i])->episodes;
        if (episodes->len > 1)
            g_ptr_array_add(turns, ((const HpEpisode *)episodes->pdata[1])->turns->pdata[0]);
    }
    return turns;
}

/* The student's turn that the teacher's stands in for. */
static const HpTurn *find_pivot(const HpTurn *advised)
{
    const HpEpisode *played = advised->tree->episodes->pdata[0];
    const HpTurn *pivot = played->turns->pdata[advised->depth - 1];
    g_assert_cmpstr(pivot->gold, ==, advised->action);
    return pivot;
}

/* The share that were won, of the finished episodes that go through the turn. */
static double mean_worth(const HpTurn *turn, size_t n_expected)
{
    double sum = 0;
    size_t n = 0;
    for (size_t i = 0; i < turn->tree->episodes->len; i++) {
        const HpEpisode *episode = turn->tree->episodes->pdata[i];
        const HpTurn *last = hp_episode_get_last(episode), *at = last;
        while (at && at != turn)
            at = at->parent;
        if (at && episode->end != HP_END_OPEN) {
            sum += last->success;
            n++;
        }
    }
    g_assert_cmpuint(n, ==, turn->done || turn->depth == 3 ? 1 : n_expected);
    return sum / (double)n;
}

static Stage *pivotq_new(const char *quirks, size_t n_trials, double error_rate)
{
    Stage *stage = stage_new("pivotq", (RigOptions){.quirks = quirks, .temperature = 8});
    stage->settings.tasks = CUES_N_TASKS;
    stage_set(stage, "group", 1);
    stage_set(stage, "candidates", 1);
    stage_set(stage, "trials", n_trials);
    stage->context.teacher->error_rate = error_rate;
    return stage;
}

static void test_outcomes_decide(gconstpointer quirks)
{
    g_autoptr(Stage) stage = pivotq_new(quirks, 12, 0.75);
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    g_autoptr(GPtrArray) advised = list_advised(result->trees);
    g_assert_cmpfloat(metric(result, "pivots"), ==, advised->len);
    double n_better = 0, n_worse = 0;
    for (size_t i = 0; i < advised->len; i++) {
        const HpTurn *turn = advised->pdata[i];
        double gain = mean_worth(turn, 12) - mean_worth(find_pivot(turn), 12);
        g_assert_cmpint(is_paired(turn), ==, gain > 1e-6);
        n_better += gain > 1e-6;
        n_worse += gain < -1e-6;
    }
    g_assert_cmpfloat(n_better, >, 0);
    g_assert_cmpfloat(n_worse, >, 0);
    g_assert_cmpfloat(n_better + n_worse, <, advised->len);
    g_assert_cmpfloat(metric(result, "pairs"), ==, n_better);
    g_assert_cmpfloat(metric(result, "overruled"), ==, n_worse / advised->len);
    /* Both sides' references are the policy's own log-probs. */
    g_assert_cmpfloat_with_epsilon(metric(result, "loss"), log(2), 1e-5);
}

/* The pairs that prefer a wrong action to the right one. */
static size_t count_harmful(size_t n_trials)
{
    g_autoptr(Stage) stage = pivotq_new("", n_trials, 1);
    stage_set(stage, "w_wins", 1);
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    g_autoptr(GPtrArray) advised = list_advised(result->trees);
    size_t n = 0;
    for (size_t i = 0; i < advised->len; i++) {
        const HpTurn *turn = advised->pdata[i];
        g_assert_false(is_right(turn));
        g_assert_true(is_paired(turn) || !json_object_get(turn->marks, "rehearsed"));
        n += is_paired(turn) && is_right(find_pivot(turn));
    }
    return n;
}

static void test_a_wrong_teacher_is_overruled(void)
{
    g_assert_cmpuint(count_harmful(0), >, 2);
    g_assert_cmpuint(count_harmful(32), ==, 0);
}

/* The expert is never wrong, and the game can be won from its start whatever the policy does next.
 */
static void test_repairs_go_on_until_a_win(void)
{
    g_autoptr(Stage) stage = pivotq_new("", 1, 0);
    stage_set(stage, "repairs", 3);
    stage_set(stage, "w_wins", 1);
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    g_assert_cmpfloat(metric(result, "success"), <, 0.6);
    g_assert_cmpfloat(metric(result, "solved"), ==, 1);
    double n_lost = 0;
    for (size_t i = 0; i < result->trees->len; i++) {
        const GPtrArray *episodes = ((const HpTree *)result->trees->pdata[i])->episodes;
        for (size_t j = 0; j < episodes->len; j++)
            g_assert_cmpint(hp_episode_get_last(episodes->pdata[j])->success, ==,
                            j + 1 == episodes->len);
        n_lost += episodes->len - 1;
    }
    const json_t *reviews = json_object_get(stage->context.teacher->spent, "review");
    g_assert_cmpfloat(hp_json_get_number(reviews, "calls"), ==, n_lost);
}

static void test_calls_keep_to_their_limit(void)
{
    g_autoptr(Stage) stage = pivotq_new("", 1, 0);
    stage_set(stage, "repairs", 3);
    stage->context.teacher->max_calls = 5;
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    g_assert_cmpfloat(metric(result, "pivots"), ==, 5);
    g_assert_cmpuint(hp_teacher_count_calls_left(stage->context.teacher), ==, 0);
}

/* Only wins that needed the teacher are kept, and they come back whole. */
static void test_repaired_wins_are_replayed(void)
{
    g_autoptr(Stage) stage = pivotq_new("", 1, 0);
    stage_set(stage, "repairs", 3);
    stage_set(stage, "w_wins", 1);
    stage_set(stage, "replay_wins", 2);
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) first = stage_step_stored(stage);
    g_autoptr(GPtrArray) kept = hp_wins_draw(store, 0, 1, CUES_N_TASKS, hp_random_seed(1), NULL);
    g_assert_cmpfloat_with_epsilon(kept->len, (1 - metric(first, "success")) * CUES_N_TASKS, 1e-9);
    g_autoptr(GPtrArray) none = hp_wins_draw(store, 0, 0, CUES_N_TASKS, hp_random_seed(1), NULL);
    g_assert_cmpuint(none->len, ==, 0);

    /* With no task of its own, a step trains on those alone. */
    g_autoptr(GPtrArray) no_trees = hp_trees_new();
    g_autoptr(GPtrArray) replayed = hp_wins_new(
        &stage->context, (HpWinsSettings){.w_wins = 1, .discount = 0.95, .replay_wins = 2},
        no_trees, NULL, NULL);
    g_assert_cmpuint(replayed->len, ==, 2);
    for (size_t i = 0; i < replayed->len; i++) {
        const HpPair *win = replayed->pdata[i];
        g_assert_cmpuint(win->sides[HP_CHOSEN]->len, >=, 2);
        g_assert_cmpfloat_with_epsilon(win->weight, 1,
                                       0.06); /* a discount of 0.95, a turn at most */
    }
}

static void test_broken_tasks_are_passed_over(void)
{
    g_autoptr(Stage) stage = pivotq_new("flaky", 2, 0);
    stage_set(stage, "w_wins", 1);
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    g_assert_cmpfloat(metric(result, "errors"), ==, CUES_N_TASKS / 2.0);
    g_assert_cmpfloat(metric(result, "updates"), ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/pivotq/outcomes-decide/copies", "", test_outcomes_decide);
    g_test_add_data_func("/pivotq/outcomes-decide/replays", "replay", test_outcomes_decide);
    g_test_add_func("/pivotq/a-wrong-teacher-is-overruled", test_a_wrong_teacher_is_overruled);
    g_test_add_func("/pivotq/repairs-go-on-until-a-win", test_repairs_go_on_until_a_win);
    g_test_add_func("/pivotq/calls-keep-to-their-limit", test_calls_keep_to_their_limit);
    g_test_add_func("/pivotq/repaired-wins-are-replayed", test_repaired_wins_are_replayed);
    g_test_add_func("/pivotq/broken-tasks-are-passed-over", test_broken_tasks_are_passed_over);
    return g_test_run();
}
