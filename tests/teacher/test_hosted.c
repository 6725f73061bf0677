/* A hosted teacher's answers, good and bad, from a mock that always gives the same. */
#include "agent/rig.h"
#include "support/files.h"
#include "support/mock_chat.h"
#include "teacher/critic.h"
#include "teacher/factory.h"

#include <string.h>

typedef struct {
    const char *answer; /* with ' for " */
    GPtrArray *questions;
    Rig *rig;
    MockChat *chat;
    HpAccount account;
    HpTeacher *teacher;
    HpTree *tree; /* its episode has three turns */
} Scene;

static void answer(void *data, const MockRequest *request, MockResponse *response)
{
    Scene *scene = data;
    g_ptr_array_add(scene->questions, g_strdup(mock_last_message(request)));
    bool wants_action = strstr(mock_last_message(request), "allowed_next");
    mock_reply_tagged_take(request, response,
                           hp_test_json(wants_action ? "{'action': 'move'}" : scene->answer));
}

static Scene *scene_new(const char *quoted, const char *quirks)
{
    Scene *scene = g_new(Scene, 1);
    *scene = (Scene){quoted, g_ptr_array_new_with_free_func(g_free),
                     rig_new((RigOptions){.quirks = quirks}), mock_chat_new(answer, scene),
                     .account = {.settings = {4, 0, 30, .max_tokens = 99}}};
    scene->teacher = hp_teacher_open(mock_chat_get_spec(scene->chat), scene->rig->agent,
                                     &(HpTeacherFactory){.account = &scene->account}, NULL);
    scene->tree = rig_script(scene->rig, (const char *[]){"wait", "wait", "wait", NULL});
    return scene;
}

static void scene_free(Scene *scene)
{
    hp_tree_free(scene->tree);
    hp_teacher_free(scene->teacher);
    mock_chat_free(scene->chat);
    rig_free(scene->rig);
    g_ptr_array_unref(scene->questions);
    g_free(scene);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

static void test_review(void)
{
    g_autoptr(Scene) scene = scene_new(
        "{'lesson': 'Look first.', 'mistakes': [{'turn': 4, 'action': 'open'}, {'turn': 0}, 7,"
        " {'turn': '3', 'action': 'Take!'}, {'turn': 3, 'action': 'open'},"
        " {'turn': 1, 'action': 'fly'}, {'turn': 2, 'action': 'open'}]}",
        "forge");
    g_autoptr(GArray) reviews = hp_teacher_review(scene->teacher, scene->tree->episodes, 2, NULL);
    const HpReview *review = &g_array_index(reviews, HpReview, 0);
    g_assert_cmpstr(review->lesson, ==, "Look first.");
    g_assert_cmpuint(review->n_misplaced, ==, 3);
    g_assert_cmpuint(review->candidates->len, ==, 2);
    const HpAdvice *candidates = (const HpAdvice *)review->candidates->data;
    g_assert_cmpuint(candidates[0].turn->depth, ==, 3);
    g_assert_cmpstr(candidates[0].actions[0], ==, "Take!");
    g_assert_cmpuint(candidates[1].turn->depth, ==, 1);
    g_assert_cmpstr(candidates[1].actions[0], ==, "move"); /* asked again, as "fly" is no action */
    g_assert_cmpuint(scene->questions->len, ==, 2);

    const char *question = scene->questions->pdata[0];
    g_autoptr(json_t) record = json_loadb(question, strcspn(question, "\n"), 0, NULL);
    const HpTurn *last = hp_episode_get_last(review->episode);
    g_assert_cmpstr(
        hp_json_get_string(json_array_get(json_object_get(record, "turns"), 2), "result"), ==,
        last->observation);
}

static void test_review_of_another_shape(void)
{
    g_autoptr(Scene) scene = scene_new("{'lesson': 3, 'mistakes': 'turn 1'}", NULL);
    g_autoptr(GArray) reviews = hp_teacher_review(scene->teacher, scene->tree->episodes, 2, NULL);
    g_assert_true(g_array_index(reviews, HpReview, 0).failed);
    g_assert_null(g_array_index(reviews, HpReview, 0).lesson);
}

static const struct Order {
    const char *name, *answer;
    size_t places[3]; /* all 0 if it is unreadable */
} orders[] = {
    {"whole", "{'order': [3, 1, 2]}", {1, 2, 0}},
    {"best-alone", "{'order': [2]}", {1, 0, 1}},
    {"repeats", "{'order': [2, 2, 1]}", {2, 0, 3}},
    {"out-of-range", "{'order': [4, 1, 2]}", {0}},
    {"empty", "{'order': []}", {0}},
    {"prose", "{'order': 'the first'}", {0}},
};

static void test_rank(const void *data)
{
    const struct Order *order = data;
    g_autoptr(Scene) scene = scene_new(order->answer, NULL);
    size_t places[3] = {0};
    HpSearch search = {0};
    HpRanking ranking = {&search, scene->tree->root,
                         ((HpEpisode *)scene->tree->episodes->pdata[0])->turns, .places = places};
    g_autoptr(GArray) rankings = g_array_new(FALSE, FALSE, sizeof ranking);
    g_array_append_val(rankings, ranking);
    g_assert_true(scene->teacher->ops->rank(scene->teacher, rankings, NULL));
    bool is_readable = order->places[0] + order->places[1] > 0;
    g_assert_cmpint(g_array_index(rankings, HpRanking, 0).answered, ==, is_readable);
    if (is_readable)
        g_assert_cmpmem(places, sizeof places, order->places, sizeof places);
    g_assert_cmpuint(search.n_tokens, ==, MOCK_TOKENS);
}

static void test_judge(void)
{
    g_autoptr(Scene) scene = scene_new("{'done': true}", NULL);
    g_autoptr(GArray) sure = hp_teacher_judge(scene->teacher, scene->tree->episodes, NULL);
    g_assert_true(g_array_index(sure, HpVerdict, 0).answered &&
                  g_array_index(sure, HpVerdict, 0).won);
    g_assert_null(strstr(scene->questions->pdata[0], "outcome"));
    scene->answer = "{'done': 'maybe'}";
    g_autoptr(GArray) unsure = hp_teacher_judge(scene->teacher, scene->tree->episodes, NULL);
    g_assert_false(g_array_index(unsure, HpVerdict, 0).answered);
}

int main(int argc, char **argv)
{
    g_unsetenv("OPENAI_API_KEY");
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/hosted/review", test_review);
    g_test_add_func("/hosted/review-of-another-shape", test_review_of_another_shape);
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++) {
        g_autofree char *path = g_strconcat("/hosted/rank/", orders[i].name, NULL);
        g_test_add_data_func(path, &orders[i], test_rank);
    }
    g_test_add_func("/hosted/judge", test_judge);
    return g_test_run();
}
