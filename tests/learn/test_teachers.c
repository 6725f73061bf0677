/* Learning from a second model, PivotOPD's choices of turns, and steps that teach nothing. */
#include "learn/stage_rig.h"
#include "learn/stored.h"
#include "support/files.h"

#include <math.h>

/* ---- A second model ---- */

static void test_local_teacher_finds_the_mistakes(void)
{
    g_autoptr(Stage) master = stage_new("sft", (RigOptions){.model = "qwen3"});
    g_assert_cmpfloat(stage_warm_up(master, 400, 0), ==, 1);
    g_autoptr(Stage) stage = stage_new("pivotopd", (RigOptions){.style = "react"});
    stage_hire(stage, master->rig);
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_ROLLOUT);
    size_t n_mistakes = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        const char *right = cues_right_action(turn->parent->observation);
        n_mistakes += !g_str_equal(turn->action, right);
        /* It was never shown a mistake, so it is sure only where none came before. */
        if (turn->depth == 1)
            g_assert_cmpstr(turn->gold, ==, g_str_equal(turn->action, right) ? NULL : right);
    }
    g_assert_cmpuint(n_mistakes, >, 10);
    g_assert_cmpfloat(metric(result, "resolved"), ==, 1);
}

/* On-policy distillation can raise only what the student samples. At a temperature of 1, a third of
 * the seeds stop sampling one of the three actions before they have learnt when it is right. */
static void test_opd_learns(void)
{
    g_autoptr(Stage) master = stage_new("sft", (RigOptions){.max_turns = 2});
    g_assert_cmpfloat(stage_warm_up(master, 400, 0), ==, 1);
    for (uint64_t seed = 1; seed <= 3; seed++) {
        g_autoptr(Stage) stage = stage_new("opd", (RigOptions){.max_turns = 2, .temperature = 4});
        stage_hire(stage, master->rig);
        g_assert_cmpfloat(rig_success(stage->rig), <, 0.4);
        stage->context.seed = seed;
        stage->settings.steps = 40;
        stage->settings.optimiser.lr = 3e-3;
        stage_run(stage);
        g_assert_cmpfloat(rig_success(stage->rig), >, 0.8);
    }
}

static void check_scorer(const char *model, const char *refusal)
{
    g_autoptr(Rig) other = rig_new((RigOptions){.model = model});
    g_autoptr(Stage) stage = stage_new("opd", (RigOptions){.model = "qwen3"});
    stage_hire(stage, other);
    g_autoptr(GError) error = NULL;
    g_assert_cmpint(hp_teacher_check_scores(stage->context.teacher, &error), ==, !refusal);
    if (refusal)
        hp_test_assert_says(error, refusal);
}

static void test_padding_is_no_other_vocabulary(void)
{
    g_autoptr(Rig) padded = rig_new((RigOptions){.model = "qwen3"});
    g_autoptr(Rig) plain = rig_new((RigOptions){.model = "qwen2"});
    g_assert_cmpuint(padded->model->config.vocab, !=, plain->model->config.vocab);
    check_scorer("qwen2", NULL);
}

static void test_swapped_ids_are(void)
{
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/qwen2");
    g_autofree char *path = g_build_filename(folder, "tokenizer.json", NULL);
    g_autoptr(json_t) tokenizer = hp_json_load(path, 0, NULL);
    json_t *vocabulary = json_object_get(json_object_get(tokenizer, "model"), "vocab");
    json_t *a = json_incref(json_object_get(vocabulary, "a"));
    json_object_set(vocabulary, "a", json_object_get(vocabulary, "b"));
    json_object_set_new(vocabulary, "b", a);
    g_assert_true(hp_json_save(tokenizer, path, NULL));
    check_scorer(folder, "vocabularies differ");
}

/* ---- Which turns ---- */

static size_t count_pivots(const HpEpisode *episode)
{
    size_t n = 0;
    for (size_t i = 0; i < episode->turns->len; i++)
        n += ((const HpTurn *)episode->turns->pdata[i])->gold != NULL;
    return n;
}

static void test_random_turns(void)
{
    g_autoptr(Stage) aimed = stage_new("pivotopd", (RigOptions){.quirks = "long"});
    g_autoptr(Stage) blind = stage_new("pivotopd", (RigOptions){.quirks = "long"});
    stage_set(aimed, "candidates", 2);
    stage_set(blind, "candidates", 2);
    stage_set_text(blind, "pivots", "random");
    g_autoptr(HpStepResult) first = stage_step(aimed);
    g_autoptr(HpStepResult) second = stage_step(blind);
    g_autoptr(GPtrArray) named = hp_trees_list(first->trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) drawn = hp_trees_list(second->trees, HP_EPISODE_ROLLOUT);
    for (size_t i = 0; i < named->len; i++)
        g_assert_cmpuint(count_pivots(drawn->pdata[i]), ==, count_pivots(named->pdata[i]));
    g_autoptr(GPtrArray) turns = rig_list_turns(second->trees, HP_EPISODE_ROLLOUT);
    size_t n_right = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        if (turn->gold)
            g_assert_cmpstr(turn->gold, ==, cues_right_action(turn->parent->observation));
        n_right += g_strcmp0(turn->gold, turn->action) == 0;
    }
    g_assert_cmpuint(n_right, >, 5);
}

static void test_last_turns(void)
{
    g_autoptr(Stage) stage = stage_new("pivotopd", (RigOptions){0});
    stage_set_text(stage, "pivots", "last");
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) episodes = hp_trees_list(result->trees, HP_EPISODE_ROLLOUT);
    const HpTree *served = NULL;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpTurn *last = hp_episode_get_last(episodes->pdata[i]);
        bool chosen = !last->success && last->tree != served;
        served = chosen ? last->tree : served;
        bool wrong = !g_str_equal(last->action, cues_right_action(last->parent->observation));
        g_assert_cmpuint(count_pivots(episodes->pdata[i]), ==, chosen && wrong);
        g_assert_cmpint(last->gold != NULL, ==, chosen && wrong);
    }
    g_assert_cmpfloat(metric(result, "pivots"), >, 0);
}

/* ---- Nothing learnt ---- */

static void test_ignored_hints(void)
{
    g_autoptr(Stage) deaf = stage_new("pivotopd", (RigOptions){0});
    stage_set(deaf, "group", 1);
    deaf->settings.tasks = 24;
    stage_set(deaf, "rehearsal", 0.5);
    deaf->settings.steps = 1; /* too few to spend any on teaching hints */
    g_autoptr(HpStepResult) ignored = stage_step(deaf);
    g_assert_cmpfloat(metric(ignored, "updates"), ==, 1);
    g_assert_true(ignored->is_idle);
    assert_note(ignored, "rewards were equal, and the student ignores hints");
}

/* The teacher is not paid until its hints can be followed. */
static void test_hints_are_taught_first(void)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        g_autoptr(Stage) stage = stage_new("pivotopd", (RigOptions){0});
        stage->context.seed = seed;
        stage_set(stage, "group", 1);
        stage->settings.tasks = 24;
        stage->settings.updates = 8;
        stage_set(stage, "rehearsal", 0.03);
        stage->settings.optimiser.lr = 1e-2;
        g_autoptr(HpStepResult) result = stage_step(stage);
        assert_note(result, "doesn't follow hints yet");
        while (isnan(metric_or_nan(result, "pivots"))) {
            g_assert_cmpuint(json_object_size(stage->context.teacher->spent), ==, 0);
            hp_step_result_free(result);
            result = stage_step(stage);
        }
        g_assert_cmpfloat(metric(result, "hint_surprise"), <, 0.05);
    }
}

static bool review_in_riddles(G_GNUC_UNUSED const HpTeacher *teacher, GArray *reviews,
                              G_GNUC_UNUSED GError **error)
{
    for (size_t i = 0; i < reviews->len; i++) {
        HpReview *review = &g_array_index(reviews, HpReview, i);
        hp_review_add_take(review, review->episode->turns->pdata[0], g_strsplit("fly", " ", 0));
    }
    return true;
}

static void test_unresolved_actions(void)
{
    static const HpTeacherOps riddler = {.review = review_in_riddles};
    g_autoptr(Stage) stage = stage_new("pivotopd", (RigOptions){0});
    hp_teacher_free(stage->context.teacher);
    stage->context.teacher = hp_teacher_new(&riddler, "riddler", stage->rig->agent);
    stage_set(stage, "group", 1);
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "resolved"), ==, 0);
    assert_note(result, "none of the teacher's actions is an allowed one");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/teachers/learning/local-finds-the-mistakes",
                    test_local_teacher_finds_the_mistakes);
    g_test_add_func("/teachers/learning/opd", test_opd_learns);
    g_test_add_func("/teachers/vocabulary/padding", test_padding_is_no_other_vocabulary);
    g_test_add_func("/teachers/vocabulary/swapped-ids", test_swapped_ids_are);
    g_test_add_func("/teachers/turns/random", test_random_turns);
    g_test_add_func("/teachers/turns/last", test_last_turns);
    g_test_add_func("/teachers/hints-are-taught-first", test_hints_are_taught_first);
    g_test_add_func("/teachers/idle/ignored-hints", test_ignored_hints);
    g_test_add_func("/teachers/idle/unresolved-actions", test_unresolved_actions);
    return g_test_run();
}
