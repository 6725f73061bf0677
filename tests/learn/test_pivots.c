/* Which turns are pivotal, how recoveries go on from them, and why some are dropped. */
#include "agent/prompt.h"
#include "agent/script.h"
#include "learn/pivots.h"
#include "learn/recovery.h"
#include "learn/stage_rig.h"
#include "teacher/expert.h"

/* Three scripted episodes, of which the teacher has found the pivots. */
typedef struct {
    Stage *stage;
    HpRecoverySettings recovery;
    GPtrArray *episodes, *pivots;
    HpStepResult *result;
} Scene;

/* Each letter is a turn: r takes the right action, and w a wrong one. */
static const char *const SCRIPTS[] = {"wrw", "rr", "rww"};

static void play(const Rig *rig, HpEpisode *episode, const char *script)
{
    g_autoptr(HpEnvState) state = hp_turn_restore(episode->from, NULL);
    for (; *script; script++) {
        const char *right = cues_right_action(hp_episode_get_last(episode)->observation);
        HpTurn *turn = hp_script_turn(rig->agent, episode, *script == 'r' ? right : "wait");
        g_assert_true(hp_turn_play(turn, state, true));
    }
}

static Scene *scene_new(RigOptions options, const HpTeacherOps *teacher)
{
    Scene *scene = g_new(Scene, 1);
    Stage *stage = stage_new("pivotopd", options);
    hp_teacher_free(stage->context.teacher);
    stage->context.teacher = hp_teacher_new(teacher, "test", stage->rig->agent);
    scene->stage = stage;
    scene->recovery = (HpRecoverySettings){.n_turns = 2, .max_recoveries = 64};
    scene->result = hp_step_result_new();
    for (size_t i = 0; i < G_N_ELEMENTS(SCRIPTS); i++) {
        HpTree *tree = hp_tree_new(stage->rig->env, "cues-02", hp_random_seed(i));
        play(stage->rig, hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT), SCRIPTS[i]);
        g_ptr_array_add(scene->result->trees, tree);
    }
    scene->episodes = hp_trees_list(scene->result->trees, HP_EPISODE_ROLLOUT);
    scene->pivots =
        hp_pivots_find(&stage->context, (HpPivotSettings){"teacher", .max_candidates = 5},
                       scene->episodes, &(HpPivotCounts){0}, scene->result, NULL);
    return scene;
}

static void scene_free(Scene *scene)
{
    g_ptr_array_unref(scene->pivots);
    g_ptr_array_unref(scene->episodes);
    hp_step_result_free(scene->result);
    stage_free(scene->stage);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

static GPtrArray *recover(const Scene *scene)
{
    return hp_pivots_recover(&scene->stage->context, scene->recovery, scene->pivots, &(HpMean){0},
                             scene->result, NULL);
}

static HpTurn *turn_at(const Scene *scene, size_t episode, size_t depth)
{
    return ((const HpEpisode *)scene->episodes->pdata[episode])->turns->pdata[depth - 1];
}

static void test_first_pivots_come_first(void)
{
    g_autoptr(Scene) scene = scene_new((RigOptions){0}, &hp_expert_teacher);
    const HpTurn *expected[] = {turn_at(scene, 0, 1), turn_at(scene, 2, 2), turn_at(scene, 0, 3),
                                turn_at(scene, 2, 3)};
    g_assert_cmpmem(scene->pivots->pdata, scene->pivots->len * sizeof(void *), expected,
                    sizeof expected);
    g_assert_cmpfloat(metric(scene->result, "pivot_rate"), ==, 0.5);
}

/* A teacher that names every turn, in its own words, and talks nonsense about third turns. */
static bool review_loosely(G_GNUC_UNUSED const HpTeacher *teacher, GArray *reviews,
                           G_GNUC_UNUSED GError **error)
{
    for (size_t i = 0; i < reviews->len; i++) {
        HpReview *review = &g_array_index(reviews, HpReview, i);
        for (size_t j = 0; j < review->episode->turns->len; j++) {
            HpTurn *turn = review->episode->turns->pdata[j];
            const char *named = j == 2 ? "sing" : cues_right_action(turn->parent->observation);
            g_autofree char *words = g_strdup_printf("dance|The %s!", named);
            HpAdvice advice = {turn, .actions = g_strsplit(words, "|", -1)};
            g_array_append_val(review->candidates, advice);
        }
    }
    return true;
}

static bool advise_nothing(G_GNUC_UNUSED const HpTeacher *teacher, G_GNUC_UNUSED GArray *advice,
                           G_GNUC_UNUSED GError **error)
{
    return true;
}

static void test_teacher_in_its_own_words(void)
{
    static const HpTeacherOps loose = {review_loosely, .advise = advise_nothing};
    g_autoptr(Scene) scene = scene_new((RigOptions){0}, &loose);
    g_assert_cmpuint(scene->pivots->len, ==, 2);
    const HpTurn *first = turn_at(scene, 0, 1);
    g_assert_cmpstr(first->gold, ==, cues_right_action(first->parent->observation));
    g_assert_cmpfloat(metric(scene->result, "candidates_unresolved"), ==, 2);

    g_autoptr(GPtrArray) kept = recover(scene);
    g_assert_cmpuint(kept->len, ==, 0);
    g_assert_cmpfloat(metric(scene->result, "dropped_unresolved"), ==, 2);
}

static void test_recoveries(void)
{
    g_autoptr(Scene) scene = scene_new((RigOptions){.quirks = "long"}, &hp_expert_teacher);
    scene->recovery.max_recoveries = 3;
    g_autoptr(GPtrArray) kept = recover(scene);
    g_assert_cmpuint(kept->len, ==, 6);
    double n_followed = 0;
    for (size_t i = 0; i < kept->len; i++) {
        const HpTurn *turn = kept->pdata[i];
        g_assert_true(turn->parent == (i < 3 ? scene->pivots->pdata[i] : kept->pdata[i - 3]));
        g_assert_cmpstr(turn->hint, ==, cues_right_action(turn->parent->observation));
        /* The game answered the reply's action, not the hinted one. */
        bool followed = g_str_equal(turn->action, turn->hint);
        g_assert_true(g_str_has_prefix(turn->observation, followed ? "On" : "Nothing"));
        n_followed += followed;
    }
    g_assert_cmpfloat(n_followed, <, 6);
    g_assert_cmpfloat(metric(scene->result, "hints_followed"), ==, n_followed / 6);
    g_assert_cmpfloat(metric(scene->result, "recoveries"), ==, 3);
    g_assert_cmpfloat(metric(scene->result, "dropped_cap"), ==, 1);
}

static void test_turn_limit(void)
{
    g_autoptr(Scene) scene = scene_new((RigOptions){0}, &hp_expert_teacher);
    g_autoptr(GPtrArray) kept = recover(scene);
    g_assert_cmpuint(kept->len, ==, 3); /* turns 2 and 3 of one episode, and 3 of the other */
    g_assert_cmpfloat(metric(scene->result, "dropped_ended"), ==, 2);
}

static void test_replay_leaves_the_record(void)
{
    g_autoptr(Scene) scene = scene_new((RigOptions){.quirks = "replay"}, &hp_expert_teacher);
    turn_at(scene, 0, 1)->observation[0] = '?';
    g_autoptr(GPtrArray) kept = recover(scene);
    g_assert_cmpuint(kept->len, ==, 1);
    g_assert_cmpfloat(metric(scene->result, "dropped_replay"), ==, 1);
}

/* The context is just large enough for a second turn without a hint. */
static void test_no_room(void)
{
    g_autoptr(Rig) roomy = rig_new((RigOptions){0});
    g_autoptr(HpTree) tree = rig_script(roomy, (const char *const[]){"open", "open", NULL});
    const HpTurn *second = hp_episode_get_last(tree->episodes->pdata[0]);
    size_t max_context = second->prompt->len + second->reply->ids->len;
    g_autoptr(Stage) stage = stage_new("pivotopd", (RigOptions){.max_context = max_context});
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "recoveries"), ==, 0);
    g_assert_cmpfloat(metric(result, "dropped_context"), ==, metric(result, "pivots"));
    g_assert_cmpfloat(metric(result, "notes_unscored"), >, 0);
    g_assert_cmpfloat(metric(result, "updates"), ==, 1);
}

/* A student that has learnt to write `reply` whatever it is shown. */
static const struct ParrotCase {
    const char *path, *reply, *dropped;
} parrot_cases[] = {
    {"/pivots/dropped/no-action", "You see", "dropped_no_action"},
    {"/pivots/dropped/mention", "hint\nAction: open", "dropped_mention"},
};

static float imitate(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                     G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return -1;
}

static void teach_reply(const Rig *rig, const GArray *prompt, const char *reply)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode(rig->model->tokenizer, reply, ids);
    HpToken end = hp_chat_end_of_turn(rig->model->chat);
    g_array_append_val(ids, end);
    HpSequence sequence = {(const HpToken *)prompt->data, (const HpToken *)ids->data, prompt->len,
                           .n_response = ids->len};
    for (uint64_t step = 1; step <= 40; step++) {
        hp_engine_backward(rig->engine, &sequence, 1, imitate, NULL);
        double norm = 0;
        g_assert_true(hp_engine_step(rig->engine, &(HpAdamW){0.01, 0.9, 0.99, 1e-8, 0, 1, step},
                                     &norm, NULL));
    }
}

static void test_parrot(gconstpointer data)
{
    const struct ParrotCase *c = data;
    g_autoptr(Scene) scene = scene_new(
        (RigOptions){
            .quirks = "free", .style = "react", .max_reply_tokens = 16, .temperature = 0.2},
        &hp_expert_teacher);
    scene->recovery.max_recoveries = 1;
    const HpTurn *pivot = scene->pivots->pdata[0];
    g_autoptr(GArray) prompt = hp_prompt_new_hinted(scene->stage->rig->agent, pivot,
                                                    cues_right_action(pivot->observation));
    teach_reply(scene->stage->rig, prompt, c->reply);
    g_autoptr(GPtrArray) kept = recover(scene);
    g_assert_cmpuint(kept->len, ==, 0);
    g_assert_cmpfloat(metric(scene->result, c->dropped), ==, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/pivots/first-pivots-come-first", test_first_pivots_come_first);
    g_test_add_func("/pivots/teacher-in-its-own-words", test_teacher_in_its_own_words);
    g_test_add_func("/pivots/recoveries", test_recoveries);
    g_test_add_func("/pivots/dropped/turn-limit", test_turn_limit);
    g_test_add_func("/pivots/dropped/replay", test_replay_leaves_the_record);
    g_test_add_func("/pivots/dropped/no-room", test_no_room);
    for (size_t i = 0; i < G_N_ELEMENTS(parrot_cases); i++)
        g_test_add_data_func(parrot_cases[i].path, &parrot_cases[i], test_parrot);
    return g_test_run();
}
