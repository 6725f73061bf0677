/* Search QA on real questions and passages. */
#include "env/builtin.h"
#include "env/conformance.h"
#include "env/searchqa/expert.h"
#include "support/support.h"

/* What a plain BM25 with no stemming or stop list finds in its top 3, counted apart from hairpin.
 */
static const struct Recall {
    const char *kind;
    unsigned n_questions, question_finds_one, question_finds_all, expert_finds_all;
} recalls[] = {
    {"nq", 2655, 2196, 2196, 2196},
    {"hotpotqa", 100, 89, 36, 97},
    {"musique", 100, 78, 10, 65},
};

static unsigned count_found(const HpQaLibrary *library, const HpQaQuestion *question,
                            char **queries)
{
    HpQaSession session = {.library = library, .question = question};
    for (; *queries; queries++)
        g_assert_true(hp_qa_session_search(&session, *queries, NULL));
    unsigned n_found = 0;
    for (char **id = question->supports; *id; id++)
        n_found += hp_qa_session_has_seen(&session, *id);
    hp_qa_session_clear(&session);
    return n_found;
}

static void check_recall(const HpQaLibrary *library, const GPtrArray *questions,
                         const struct Recall *wanted)
{
    struct Recall ours = {0};
    for (unsigned i = 0; i < questions->len; i++) {
        const HpQaQuestion *question = questions->pdata[i];
        if (!g_str_equal(question->kind, wanted->kind))
            continue;
        unsigned n_supports = g_strv_length(question->supports);
        unsigned n_found = count_found(library, question, (char *[]){question->text, NULL});
        g_auto(GStrv) queries = hp_qa_expert_queries_new(library, question);
        ours.n_questions++;
        ours.question_finds_one += n_found > 0;
        ours.question_finds_all += n_found == n_supports;
        ours.expert_finds_all += count_found(library, question, queries) == n_supports;
    }
    g_test_message("%s: %u questions; found one %u, all %u, and with the expert's queries %u",
                   wanted->kind, ours.n_questions, ours.question_finds_one, ours.question_finds_all,
                   ours.expert_finds_all);
    g_assert_cmpuint(ours.n_questions, ==, wanted->n_questions);
    g_assert_cmpuint(ours.question_finds_one, ==, wanted->question_finds_one);
    g_assert_cmpuint(ours.question_finds_all, ==, wanted->question_finds_all);
    g_assert_cmpuint(ours.expert_finds_all, ==, wanted->expert_finds_all);
}

static void test_recall(void)
{
    g_autofree char *path = hp_test_data_path("searchqa");
    if (!path)
        return;
    g_autoptr(HpQaSource) source = hp_qa_source_new(path, NULL);
    g_autoptr(GPtrArray) questions = hp_qa_questions_load(source, NULL);
    HpQaLibrary library = {hp_qa_corpus_open(source, false, (HpBm25Settings){0.9F, 0.4F}, NULL),
                           .n_results = 3};
    for (size_t i = 0; i < G_N_ELEMENTS(recalls); i++)
        check_recall(&library, questions, &recalls[i]);
    hp_qa_corpus_free(library.corpus);
}

static void test_conformance(const void *settings)
{
    g_autofree char *path = hp_test_data_path("searchqa");
    if (!path)
        return;
    g_autofree char *argument = g_strconcat(path, settings, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEnv) env = hp_env_new(&hp_searchqa_ops, argument, &error);
    g_assert_no_error(error);
    hp_env_check(env, 10, 1, &error);
    g_assert_no_error(error);
    size_t n_tasks;
    hp_env_get_tasks(env, "test", &n_tasks, NULL);
    g_assert_cmpuint(n_tasks, ==, 534 + 23 + 22);
}

int main(int argc, char **argv)
{
    g_autofree char *cache = hp_test_scratch_dir();
    g_setenv("XDG_CACHE_HOME", cache, TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/searchqa/recall", test_recall);
    g_test_add_data_func("/searchqa/conformance/plain", "", test_conformance);
    g_test_add_data_func("/searchqa/conformance/short", ",results=2,words=25,answers=listed",
                         test_conformance);
    return g_test_run();
}
