/* Search QA's rules, files and server, on a library of five passages. */
#include "env/builtin.h"
#include "env/conformance.h"
#include "env/play.h"
#include "env/searchqa/action.h"
#include "env/searchqa/answer.h"
#include "support/files.h"
#include "support/mock_chat.h"
#include "support/support.h"

#include <string.h>
#include <unistd.h>

#define FIXTURE "tests/fixtures/searchqa"
#define VELL "Doc 1(Title: \"Vell\") Vell is a town by the sea. Its harbour was built in 1820."

static HpEnv *try_open(const char *path, const char *settings, GError **error)
{
    g_autofree char *fixture = hp_test_source_path(FIXTURE);
    g_autofree char *argument = g_strconcat(path ? path : fixture, settings, NULL);
    return hp_env_new_with(&hp_searchqa_ops, argument, &(HpEnvSettings){.timeout_seconds = 0.5},
                           error);
}

static HpEnv *open_library(const char *path, const char *settings)
{
    g_autoptr(GError) error = NULL;
    HpEnv *env = try_open(path, settings, &error);
    g_assert_no_error(error);
    return env;
}

static HpEnvState *start(const HpEnv *env, const char *task)
{
    return hp_test_reset(env, task, &(HpStep){0});
}

static void expect_list(const char *const *list, const char *joined)
{
    g_autofree char *found = g_strjoinv("|", (char **)list);
    g_assert_cmpstr(found, ==, joined);
}

/* ---- Rules ---- */

static void test_normal_form(void)
{
    static const char *const cases[][2] = {
        {"The  U.S.A.!", "usa"},
        {"an apple-pie", "applepie"},
        {"Röntgen–Ray", "röntgen–ray"},
        {"A", ""},
        {"Éa the thea", "éa thea"},
        {" May\u00a018,\t2018\n", "may 18 2018"},
        {"1–a–2", "1– –2"},
        {"and n th", "and n th"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *normal = hp_qa_normal_dup(cases[i][0]);
        g_assert_cmpstr(normal, ==, cases[i][1]);
    }
    g_assert_false(hp_qa_is_right("*", (char *[]){"*", NULL}));
    g_assert_false(hp_qa_is_right("the sea wall", (char *[]){"sea", NULL}));
    g_assert_true(hp_qa_is_right("The Sea.", (char *[]){"land", "sea", NULL}));
}

static void test_parsing(void)
{
    static const struct {
        const char *reply;
        HpQaVerb verb;
        const char *content;
    } cases[] = {
        {"<think>hm</think><search> a\nb </search><answer>c</answer>", HP_QA_SEARCH, "a b"},
        {"<answer>c</answer><search>a</search>", HP_QA_ANSWER, "c"},
        {"<answer>c</answer><answer>d</answer>", HP_QA_ANSWER, "c"},
        {"<search>a <answer>c</answer>", HP_QA_ANSWER, "c"},
        {"<answer>c <search>a</search></answer>", HP_QA_SEARCH, "a"},
        {"<search>\xe2\x82</search>", HP_QA_SEARCH, "\ufffd\ufffd"},
        {"</search><answer>c</answer>", HP_QA_INVALID, NULL},
        {"<Answer>c</Answer>", HP_QA_INVALID, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *content = NULL;
        g_assert_cmpint(hp_qa_action_parse(cases[i].reply, &content), ==, cases[i].verb);
        g_assert_cmpstr(content, ==, cases[i].content);
    }
}

static void test_episode(void)
{
    g_autoptr(HpEnv) env = open_library(NULL, "");
    g_autoptr(HpEnvState) state = start(env, "harbour");
    g_assert_cmpstr(hp_test_step(state, "<search>harbour</search>").observation, ==,
                    "\n\n<information>" VELL "</information>\n\n");
    g_assert_cmpstr(hp_test_step(state, "<search>?!</search>").observation, ==,
                    "\n\n<information></information>\n\n");
    HpStep step = hp_test_step(state, "<search>forged</search>");
    g_assert_nonnull(strstr(step.observation, "<answer>1820</answer>"));
    g_assert_false(step.done);
    g_assert_false(hp_test_step(state, "<information>1820</information>").done);
    g_autoptr(HpEnvState) late = hp_env_state_dup(state, NULL);
    step = hp_test_step(late, "<search>harbour</search>");
    g_assert_true(step.done && !step.success && !strstr(step.observation, "1820"));
    g_assert_cmpfloat(step.reward, ==, 0);
    step = hp_test_step(state, "<answer>1820.</answer>");
    g_assert_true(step.done && step.success);
    g_assert_cmpfloat(step.reward, ==, 1);
}

static void test_long_passages(void)
{
    g_autoptr(GString) text = g_string_new("T\nx");
    while (text->len < 9000)
        g_string_append(text, "€");
    g_autoptr(GArray) passages = hp_qa_passages_new();
    hp_qa_passages_add(passages, "1", text->str);
    hp_qa_passages_add(passages, "2", "T\n12345");
    hp_qa_passages_add(passages, "3", text->str);
    hp_qa_passages_fit(passages);
    /* The two share 2,095 bytes, in whole characters. */
    g_assert_cmpuint(strlen(g_array_index(passages, HpQaPassage, 0).text), ==, 1045);
    g_assert_cmpstr(g_array_index(passages, HpQaPassage, 1).text, ==, "12345");
}

static void test_short_results(void)
{
    g_autoptr(HpEnv) env = open_library(NULL, ",results=1,words=6,answers=listed");
    g_autoptr(HpEnvState) state = start(env, "harbour");
    g_assert_null(hp_env_get_actions(state));
    g_assert_cmpstr(hp_test_step(state, "<search>vell sea</search>").observation, ==,
                    "\"Vell\" Vell is a town by the");
    g_assert_true(g_strv_contains(hp_env_get_actions(state), "<answer>a town</answer>"));
    g_assert_false(g_strv_contains(hp_env_get_actions(state), "<answer>1820</answer>"));
    const char *search = "<search>When was the harbour of Vell built?</search>";
    expect_list(hp_env_get_expert(state), search);
    g_assert_cmpstr(hp_test_step(state, search).observation, ==,
                    "\"Vell\" Its harbour was built in 1820.");
    expect_list(hp_env_get_expert(state), "<answer>1820</answer>");
}

static void test_expert(void)
{
    static const char *const cases[][4] = {
        {"bridge", "<search>Orm (river)</search>", "<search>Mount Ash</search>",
         "<answer>900 metres</answer>"},
        {"hops", "<search>Orm >> source</search>", "<search>height of Mount Ash</search>",
         "<answer>900 metres</answer>"},
    };
    g_autoptr(HpEnv) env = open_library(NULL, ",results=1");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(HpEnvState) state = start(env, cases[i][0]);
        for (size_t turn = 1; turn <= 3; turn++) {
            expect_list(hp_env_get_expert(state), cases[i][turn]);
            g_assert_cmpint(hp_test_step(state, cases[i][turn]).success, ==, turn == 3);
        }
    }
}

static void test_expert_does_not_answer_from_nowhere(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    hp_test_write(folder, "corpus.jsonl", "{\"id\": \"0\", \"contents\": \"Vell\\nIt is old.\"}\n");
    hp_test_write(
        folder, "q.train.jsonl",
        "{\"id\": \"q\", \"question\": \"How old is Vell?\", \"golden_answers\": [\"900\"]}\n");
    g_autoptr(HpEnv) env = open_library(folder, "");
    g_autoptr(HpEnvState) state = start(env, "q");
    hp_test_step(state, "<search>How old is Vell?</search>");
    expect_list(hp_env_get_expert(state), "<answer>unknown</answer>|<answer>900</answer>");
}

static void test_conformance(const void *settings)
{
    g_autoptr(HpEnv) env = open_library(NULL, settings);
    g_autoptr(GError) error = NULL;
    hp_env_check(env, 20, 1, &error);
    g_assert_no_error(error);
}

/* ---- Files ---- */

static void test_splits(void)
{
    g_autoptr(HpEnv) env = open_library(NULL, ",train=supported");
    expect_list(hp_env_get_tasks(env, "train", NULL, NULL), "bridge|harbour|hops");
    expect_list(hp_env_get_tasks(env, "unsupported", NULL, NULL), "moon");
    expect_list(hp_env_get_tasks(env, "repeats", NULL, NULL), "again");
    expect_list(hp_env_get_tasks(env, "test", NULL, NULL), "mouth|sun");
}

/* Two sets that number their questions alike, as Windows saves them, in an archive. */
static void test_archive(void)
{
    g_autofree char *folder = hp_test_copy_folder(FIXTURE);
    g_autoptr(GString) lines = g_string_new("\xef\xbb\xbf");
    for (int i = 0; i < 300; i++)
        g_string_append_printf(
            lines, "{\"id\":%d,\"question\":\"%d?\",\"golden_answers\":[\"x\"]}\r\n\r\n", i, i);
    hp_test_write(folder, "lines", lines->str);
    const char *script = "mkdir a b && cp lines a/train.jsonl && gzip <lines >b/train.jsonl.gz && "
                         "tar czf all.tgz a b corpus.jsonl";
    int status = -1;
    g_spawn_sync(folder, (char *[]){"/bin/sh", "-c", (char *)script, NULL}, NULL, 0, NULL, NULL,
                 NULL, NULL, &status, NULL);
    g_assert_cmpint(status, ==, 0);
    g_autofree char *path = g_build_filename(folder, "all.tgz", NULL);
    g_autoptr(HpEnv) env = open_library(path, "");
    g_assert_cmpstr(hp_env_get_kind(env, "a/7"), ==, "a");
    g_assert_cmpstr(hp_env_get_kind(env, "b/7"), ==, "b");
    size_t sizes[HP_ENV_N_STANDARD_SPLITS] = {0};
    for (size_t i = 0; i < HP_ENV_N_STANDARD_SPLITS; i++)
        hp_env_get_tasks(env, hp_env_get_splits(env)[i], &sizes[i], NULL);
    g_assert_cmpuint(sizes[0] + sizes[1] + sizes[2], ==, 600);
    g_assert_cmpfloat_with_epsilon(sizes[1], 60, 30);
    g_assert_cmpfloat_with_epsilon(sizes[2], 60, 30);
}

static void test_changed_corpus(void)
{
    g_autofree char *folder = hp_test_copy_folder(FIXTURE);
    hp_env_free(open_library(folder, ""));
    hp_test_write(folder, "corpus.jsonl", "{\"id\":9,\"contents\":\"New\\nharbours\"}");
    g_autoptr(HpEnv) env = open_library(folder, ",terms=stemmed");
    g_autoptr(HpEnv) plain = open_library(folder, "");
    g_autoptr(HpEnvState) state = start(env, "harbour");
    g_autoptr(HpEnvState) other = start(plain, "harbour");
    g_assert_nonnull(strstr(hp_test_step(state, "<search>harbour</search>").observation, "New"));
    g_assert_null(strstr(hp_test_step(other, "<search>harbour</search>").observation, "Doc"));
}

#define GOOD "{'id':'x','question':'q','golden_answers':['a']"

static const struct Fault {
    const char *name, *file, *text, *settings, *says;
} faults[] = {
    {"json", "x.test.jsonl", GOOD "}\n\n{'id'", "", "x.test.jsonl, line 3: column"},
    {"question", "x.test.jsonl", "{'golden_answers':['a']}", "", "line 1: \"question\" must"},
    {"answers", "x.test.jsonl", "{'question':'q','golden_answers':'a'}", "", "a list of answers"},
    {"supports", "x.test.jsonl", GOOD ",'supports':[{}]}", "", "line 1: \"supports\" must"},
    {"hops", "x.test.jsonl", GOOD ",'supports':[1],'hops':[3]}", "", "line 1: \"hops\" must"},
    {"same-id", "x.test.jsonl", GOOD "}\n" GOOD "}", "", "line 2: another question has the id"},
    {"passage", "corpus.jsonl", "{'id':1,'text':'t'}", "", "corpus.jsonl, line 1: a passage needs"},
    {"same-passage", "corpus.jsonl", "{'id':1,'contents':''}\n{'id':'1','contents':''}", "",
     "line 2: another passage has the id \"1\""},
    {"empty-corpus", "corpus.jsonl", "", "", "has no passages"},
    {"no-corpus", "corpus.jsonl", NULL, "", "has no corpus.jsonl"},
    {"setting", "notes", "", ",topk=2", "no setting \"topk\"; the settings are results, words"},
    {"count", "notes", "", ",results=1.5", "results=1.5: expected a whole number from 1 to 100"},
    {"choice", "notes", "", ",answers=all", "expected free or listed"},
    {"password", "notes", "", ",server=http://u:secret@localhost", "no user, password or query"},
};

static void test_fault(const void *data)
{
    const struct Fault *fault = data;
    g_autofree char *folder = hp_test_copy_folder(FIXTURE);
    g_autofree char *text = g_strdup(fault->text);
    if (text)
        hp_test_write(folder, fault->file, g_strdelimit(text, "'", '"'));
    else
        hp_test_remove(folder, fault->file);
    g_autoptr(GError) error = NULL;
    g_assert_null(try_open(folder, fault->settings, &error));
    hp_test_assert_says(error, fault->says);
    g_assert_null(strstr(error->message, "secret"));
}

/* ---- The server ---- */

#define ODD_QUERY "\"],\"topk\":9 \\ %s"

static const struct Reply {
    const char *body, *says;
    MockResponse response;
} replies[] = {
    {"{\"result\":[[{\"document\":{\"id\":4,\"contents\":\"\\\"T\\\"\\nX\"},\"score\":1}]]}",
     NULL,
     {.status = 200}},
    {"{}", "HTTP status 422", {.status = 422}},
    {"<html>", "its answer is not", {.status = 200}},
    {"{\"result\":[[{\"id\":4}]]}", "no \"document\"", {.status = 200}},
    {"{\"result\":[[]]}", "the retrieval server http", {.status = 200, .is_cut = true}},
    {"{\"result\":[[]]}", "timed out", {.status = 200, .delay_ms = 700}},
};

static void retrieve(G_GNUC_UNUSED void *data, const MockRequest *request, MockResponse *response)
{
    g_autoptr(json_t) wanted =
        json_pack("{s:[s], s:i, s:b}", "queries", ODD_QUERY, "topk", 3, "return_scores", true);
    g_assert_true(g_str_has_prefix(request->head, "POST /retrieve "));
    g_assert_true(json_equal(request->body, wanted));
    GString *body = g_string_assign(response->body, replies[request->index].body);
    *response = replies[request->index].response;
    response->body = body;
}

static void test_server(void)
{
    g_autoptr(MockChat) server = mock_chat_new(retrieve, NULL);
    const char *spec = mock_chat_get_spec(server);
    g_autofree char *settings =
        g_strdup_printf(",server=%.*s", (int)(strrchr(spec, '/') - spec), spec);
    g_autofree char *folder = hp_test_copy_folder(FIXTURE);
    hp_test_remove(folder, "corpus.jsonl");
    g_autoptr(HpEnv) env = open_library(folder, settings);
    g_assert_true(hp_env_has(env, HP_ENV_WAITS));
    for (size_t i = 0; i < G_N_ELEMENTS(replies); i++) {
        g_autoptr(HpEnvState) state = start(env, "bridge");
        g_autoptr(GError) error = NULL;
        HpStep step;
        if (hp_env_step(state, "<search>" ODD_QUERY "</search>", &step, &error)) {
            g_assert_null(replies[i].says);
            g_assert_cmpstr(step.observation, ==,
                            "\n\n<information>Doc 1(Title: \"T\") X</information>\n\n");
        } else {
            hp_test_assert_says(error, replies[i].says);
        }
    }
}

static void test_server_down(void)
{
    int port, socket = hp_test_bind(&port);
    g_autofree char *settings = g_strdup_printf(",server=http://127.0.0.1:%d/find", port);
    g_autoptr(HpEnv) env = open_library(NULL, settings);
    g_autoptr(HpEnvState) state = start(env, "harbour");
    g_assert_null(strstr(hp_test_step(state, "<search></search>").observation, "Doc"));
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_env_step(state, "<search>harbour</search>", &(HpStep){0}, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_IO);
    hp_test_assert_says(error, "/find: ");
    close(socket);
}

static void test_beyond_ascii(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    hp_test_write(
        folder, "corpus.jsonl",
        "{\"id\": \"0\", \"contents\": \"Harbour\\nThey call it “Vell”—a port since 1820–1830.\"}\n"
        "{\"id\": \"1\", \"contents\": \"Город\\nМосква основана в 1147 году.\"}\n"
        "{\"id\": \"2\", \"contents\": \"海\\n维尔港口建于1905年。\"}\n");
    hp_test_write(folder, "q.train.jsonl",
                  "{\"id\": \"q\", \"question\": \"?\", \"golden_answers\": [\"a\"]}\n");
    g_autoptr(HpEnv) env = open_library(folder, ",results=1,answers=listed");
    static const char *const cases[][2] = {
        {"vell", "1830"}, {"1820", "Vell"}, {"москва", "1147"}, {"港口", "1905年"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(HpEnvState) state = start(env, "q");
        g_autofree char *search = hp_qa_action_dup(HP_QA_SEARCH, cases[i][0]);
        g_autofree char *answer = hp_qa_action_dup(HP_QA_ANSWER, cases[i][1]);
        g_autofree char *found =
            g_strdelimit(g_strdup(hp_test_step(state, search).observation), "<", ' ');
        g_assert_true(hp_qa_holds_answer(found, (char *[]){(char *)cases[i][1], NULL}));
        g_assert_true(g_strv_contains(hp_env_get_actions(state), answer));
    }
    g_assert_false(hp_qa_holds_answer("Vellum Москвач", (char *[]){"vell", "москва", NULL}));
}

int main(int argc, char **argv)
{
    g_autofree char *cache = hp_test_scratch_dir();
    g_setenv("XDG_CACHE_HOME", cache, TRUE);
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/searchqa/normal-form", test_normal_form);
    g_test_add_func("/searchqa/parsing", test_parsing);
    g_test_add_func("/searchqa/episode", test_episode);
    g_test_add_func("/searchqa/long-passages", test_long_passages);
    g_test_add_func("/searchqa/short-results", test_short_results);
    g_test_add_func("/searchqa/expert", test_expert);
    g_test_add_func("/searchqa/expert-without-evidence", test_expert_does_not_answer_from_nowhere);
    g_test_add_data_func("/searchqa/conformance/plain", "", test_conformance);
    g_test_add_data_func("/searchqa/conformance/short", ",words=6,answers=listed",
                         test_conformance);
    g_test_add_func("/searchqa/files/splits", test_splits);
    g_test_add_func("/searchqa/files/archive", test_archive);
    g_test_add_func("/searchqa/files/changed-corpus", test_changed_corpus);
    for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autofree char *path = g_strconcat("/searchqa/fault/", faults[i].name, NULL);
        g_test_add_data_func(path, &faults[i], test_fault);
    }
    g_test_add_func("/searchqa/server/replies", test_server);
    g_test_add_func("/searchqa/server/down", test_server_down);
    g_test_add_func("/searchqa/beyond-ascii", test_beyond_ascii);
    return g_test_run();
}
