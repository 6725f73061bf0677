/* What models write: replies, tool calls and actions, and a hosted model's answers. */
#include "fuzz.h"
#include "play.h"

#include "agent/resolve.h"
#include "agent/rig.h"
#include "agent/style.h"
#include "chat/calls.h"
#include "chat/conversation.h"
#include "chat/syntax/response_template.h"
#include "chat/syntax/syntax.h"
#include "env/kitchen.h"
#include "env/searchqa/action.h"
#include "env/shop.h"
#include "env/swe/report.h"
#include "env/swe/turn.h"
#include "net/hosted/client.h"
#include "net/hosted/completion.h"
#include "support/support.h"
#include "teacher/factory.h"

#define CALL                                                                                       \
    "<tool_call>\n{'name': 'f', 'arguments': {'a': [1, 0.5, '</tool_call>']}}\n</tool_call>"

/* ---- Replies ---- */

static bool check_reply(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autoptr(json_t) message = hp_reply_parse(text);
    g_autoptr(json_t) read = hp_message_read(message, NULL);
    hp_fuzz_assert_same(read, message);
    /* An action is kept as text, and parsed again by whoever carries it out. */
    g_autofree char *action = hp_reply_canonical_dup(text);
    g_autoptr(json_t) again = hp_reply_parse(action);
    hp_fuzz_assert_same(again, message);
    return json_object_get(message, "tool_calls");
}

static bool check_syntax(const HpCallSyntax *syntax, const char *text)
{
    g_autoptr(json_t) message = hp_call_syntax_parse(syntax, text, NULL);
    g_autoptr(json_t) read = hp_message_read(message, NULL);
    hp_fuzz_assert_same(read, message);
    /* Content holds no call, and starts with whatever streaming has let through. */
    const char *content = hp_message_get_content(message);
    g_autoptr(json_t) again = hp_call_syntax_parse(syntax, content, NULL);
    g_assert_null(json_object_get(again, "tool_calls"));
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    valid[hp_call_syntax_count_content(syntax, valid, strlen(valid))] = '\0';
    const char *end = hp_call_syntax_end(syntax);
    g_assert_true(g_str_has_prefix(content, g_strstrip(valid)) || (end && strstr(text, end)));
    return json_object_get(message, "tool_calls");
}

static bool check_syntaxes(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    bool has_calls = false;
    for (size_t i = 0; hp_call_syntax_at(i); i++)
        has_calls |= check_syntax(hp_call_syntax_at(i), text);
    return has_calls;
}

static void add_syntax_seeds(GPtrArray *seeds)
{
    for (size_t i = 0; hp_call_syntax_at(i); i++) {
        g_autoptr(json_t) probe = hp_call_syntax_probe_new(1);
        g_autofree char *text =
            hp_call_syntax_text_dup(hp_call_syntax_at(i), json_object_get(probe, "tool_calls"));
        g_ptr_array_add(seeds, g_string_new(text));
    }
}

/* The input holds a template, a reply and tools. */
static bool check_response_template(const char *text, size_t size_bytes)
{
    g_autoptr(json_t) input = json_loadb(text, size_bytes, 0, NULL);
    const char *reply = hp_json_get_string(input, "reply");
    GError *error = NULL;
    g_autoptr(HpResponseTemplate) template =
        hp_response_template_new(json_object_get(input, "template"), &error);
    if (!hp_fuzz_outcome(template, &error, "response_template"))
        return false;
    g_autoptr(json_t) message =
        hp_response_template_parse(template, reply ? reply : text, json_object_get(input, "tools"));
    json_object_del(message, "reasoning_content");
    g_autoptr(json_t) read = hp_message_read(message, NULL);
    hp_fuzz_assert_same(read, message);
    return true;
}

#define RESPONSE(reply, parser)                                                                    \
    "{'reply': '" reply "', 'tools': [{'function': {'name': 'f', 'parameters': {'properties': "    \
    "{'a': {'type': ['integer', 'array']}}}}}], "                                                  \
    "'template': {'defaults': {}, 'fields': {'content': {'close': ['.', '!'], 'repeats': true, "   \
    "'join': ' '}, "                                                                               \
    "'tool_calls': {'open_pattern': '<(?P<name>[a-z]+)>', 'close_pattern': '</>|$', 'repeats': "   \
    "true, "                                                                                       \
    "'transform': {'function': {'name': '{name}', 'arguments': '{content}'}}, " parser "}}}}"

/* ---- Actions ---- */

static bool check_styles(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1), *found = hp_find_action(valid);
    g_assert_true(!found || (*found && !strchr(found, '\n') && strstr(valid, found)));
    for (size_t i = 0; hp_style_name(i); i++) {
        const HpStyle *style = hp_style_find(hp_style_name(i));
        g_autofree char *action = hp_style_parse(style, valid);
        if (!action || style->chats)
            continue;
        g_autofree char *written = hp_style_write(style, valid, action, true);
        g_autofree char *again = hp_style_parse(style, written);
        g_assert_cmpstr(again, ==, action);
    }
    g_autofree char *content = NULL, *again = NULL;
    HpQaVerb verb = hp_qa_action_parse(text, &content);
    if (verb != HP_QA_INVALID && !strchr(content, '<')) {
        g_autofree char *written = hp_qa_action_dup(verb, content);
        g_assert_cmpint(hp_qa_action_parse(written, &again), ==, verb);
        g_assert_cmpstr(again, ==, content);
    }
    size_t n_blocks = 0;
    g_autofree char *command = hp_swe_command_dup(text, &n_blocks);
    g_assert_true(!command || (n_blocks <= 1 && strstr(text, command)));
    return found;
}

/* The first line names one of the others. */
static bool check_resolving(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_auto(GStrv) lines = g_strsplit(valid, "\n", 8);
    if (!*lines)
        return false;
    const char *const *actions = (const char *const *)lines + 1;
    const char *action = hp_action_resolve(*lines, actions);
    size_t n = g_strv_length(lines) - 1, n_same = 0;
    const char *reversed[8] = {0};
    for (size_t i = 0; i < n; i++) {
        reversed[i] = actions[n - 1 - i];
        n_same += g_str_equal(actions[i], *lines);
        g_assert_true(hp_action_equal(actions[i], *lines) == hp_action_equal(*lines, actions[i]));
    }
    g_assert_true(hp_action_resolve(*lines, reversed) == action);
    if (n_same == 1 && !hp_action_equal(*lines, ""))
        g_assert_cmpstr(action, ==, *lines);
    return action;
}

static bool check_playing(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    static HpEnv *envs[4];
    if (!*envs) {
        hp_test_use_scratch_cache();
        g_autofree char *shop = hp_test_shop_spec(), *kitchen = hp_test_kitchens_spec();
        g_autofree char *folder = hp_test_source_path("tests/fixtures/searchqa");
        g_autofree char *questions = g_strconcat("searchqa:", folder, ",terms=stemmed", NULL);
        const char *specs[] = {"household", shop, kitchen, questions};
        for (size_t i = 0; i < G_N_ELEMENTS(envs); i++)
            envs[i] = hp_env_open(specs[i], NULL);
    }
    /* The first line chooses the environment. */
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    if (*lines)
        hp_fuzz_play(envs[(guchar) * *lines % G_N_ELEMENTS(envs)], lines + 1);
    return *lines;
}

/* A test that has failed once has not passed, and more output can't hide that. */
static bool check_test_output(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree char *output_text = g_strconcat("k\n", valid, NULL);
    g_autofree char *after_failure = g_strconcat("k\nk F test_a\n", valid, NULL);
    g_autoptr(HpSweReport) report = hp_swe_report_new(output_text),
                           failed = hp_swe_report_new(after_failure);
    g_assert_cmpint(hp_swe_report_get(failed, "test_a"), ==, HP_TEST_FAILED);
    bool has_passed = hp_swe_report_get(report, "test_a") == HP_TEST_PASSED;
    g_assert_true(!has_passed || strstr(valid, "k P test_a"));
    g_autoptr(GString) output = g_string_new_len(text, (gssize)size_bytes);
    g_autofree char *shown = hp_swe_observation_dup(NULL, 0, output, 41);
    g_assert_true(g_utf8_validate(shown, -1, NULL) && strlen(shown) < 400);
    return has_passed;
}

/* ---- Hosted models ---- */

static bool check_completion(const char *text, size_t size_bytes)
{
    g_autoptr(GString) body = g_string_new_len(text, (gssize)size_bytes);
    g_auto(HpCompletion) completion = hp_completion_read(body);
    const char *answer = completion.text;
    g_autofree char *refusal = hp_completion_error_dup(body);
    g_assert_cmpfloat(hp_completion_retry_seconds(body), >=, 0);
    g_assert_true(g_utf8_validate(refusal, -1, NULL) && completion.n_tokens <= G_MAXINT32);
    g_assert_true(!answer || (*answer && g_utf8_validate(answer, -1, NULL)));
    g_assert_true(!answer || strstr(answer, HP_CALL_OPEN) ||
                  (!strstr(answer, "<think>") && !strstr(answer, "</think>")));
    g_autoptr(json_t) object = hp_tagged_object_new(answer ? answer : text, "7");
    g_assert_true(!object || g_str_equal(hp_json_get_string(object, "id"), "7"));
    return answer;
}

/* The linker hands these the calls that would go to a client. Each answer is the input. */
void ask(HpClient *client, HpQuestion question) __asm__("__wrap_hp_client_ask");
bool await(HpClient *client, HpAnswer **answer, GError **error) __asm__("__wrap_hp_client_wait");

static GQueue owners;
static json_t *answer_object;

void ask(G_GNUC_UNUSED HpClient *client, HpQuestion question)
{
    json_decref(question.messages);
    json_decref(question.properties);
    g_queue_push_tail(&owners, question.owner);
}

bool await(G_GNUC_UNUSED HpClient *client, HpAnswer **answer, G_GNUC_UNUSED GError **error)
{
    HpAnswer next = {g_queue_pop_head(&owners), .object = answer_object};
    *answer = next.owner ? g_memdup2(&next, sizeof next) : NULL;
    if (*answer)
        json_incref(answer_object);
    return true;
}

static void check_ranking(const HpTeacher *teacher, const HpTree *tree)
{
    size_t places[3] = {0};
    HpRanking ranking = {&(HpSearch){0}, tree->root, ((HpEpisode *)tree->episodes->pdata[0])->turns,
                         .places = places};
    g_autoptr(GArray) rankings = g_array_new(FALSE, FALSE, sizeof ranking);
    g_array_append_val(rankings, ranking);
    g_assert_true(teacher->ops->rank(teacher, rankings, NULL));
    g_assert_true(!g_array_index(rankings, HpRanking, 0).answered ||
                  MIN(places[0], MIN(places[1], places[2])) == 0);
}

static bool check_teacher(const char *text, size_t size_bytes)
{
    static Rig *rig;
    static HpTree *tree;
    if (!rig) {
        rig = rig_new((RigOptions){.n_threads = 1});
        tree = rig_script(rig, (const char *[]){"wait", "wait", "wait", NULL});
    }
    g_autoptr(json_t) object = json_loadb(text, size_bytes, 0, NULL);
    answer_object = object;
    g_autoptr(HpTeacher) teacher = hp_teacher_new(&hp_hosted_teacher, "mock", rig->agent);
    teacher->settings.rubric = size_bytes % 2 ? "Be quick." : NULL;
    g_autoptr(GArray) reviews = hp_teacher_review(teacher, tree->episodes, 2, NULL);
    const HpReview *review = &g_array_index(reviews, HpReview, 0);
    g_assert_cmpuint(review->candidates->len, <=, 2);
    for (guint i = 0; i < review->candidates->len; i++)
        g_assert_true(g_ptr_array_find(review->episode->turns,
                                       g_array_index(review->candidates, HpAdvice, i).turn, NULL));
    g_autoptr(GArray) verdicts = hp_teacher_judge(teacher, tree->episodes, NULL);
    const HpVerdict *verdict = &g_array_index(verdicts, HpVerdict, 0);
    g_assert_true(verdict->score >= 0 && verdict->score <= 1);
    g_assert_true(verdict->answered || (verdict->reason && !verdict->won));
    check_ranking(teacher, tree);
    return !review->failed;
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"reply", check_reply,
     .seeds = HP_SEEDS("Sure. " CALL " Then <tool_call>{'name': 'g'}</tool_call> done",
                       "<tool_call>{ " CALL "\n<tool_call>[]</tool_call> \xff")},
    {"syntaxes", check_syntaxes, .add_seeds = add_syntax_seeds},
    {"response-template", check_response_template,
     .seeds = HP_SEEDS(
         RESPONSE("Hi. <f>{a:(1), b:[2]}</>",
                  "'content': 'json', 'content_args': {'unquoted_keys': true, 'string_delims': "
                  "[['(', ')']]}"),
         RESPONSE("<f>a=1 a=2</> so!",
                  "'content': 'xml-inline', 'content_args': {'tag_pattern': "
                  "'(?P<key>.)=(?P<value>.)', 'merge_duplicates': true, "
                  "'value_parser_by': {'group': 'value', 'parsers': {'1': {'name': 'int'}}}}"),
         RESPONSE("<f>a: 1.5",
                  "'content': 'kv-lines', 'content_args': {'value_parser': {'name': 'float'}}"))},
    {"styles", check_styles,
     .seeds = HP_SEEDS("Plan: x\nThought: y\n action:  go to desk 1 \nExplanation: z",
                       "<think>no</think> <action>\nlook\n</action> <search> a \n b</search>",
                       "Run it.\n```bash\r\nls\r\n```\n<answer>b</answer>")},
    {"resolving", check_resolving,
     .seeds = HP_SEEDS("Take the MUG!\ntake mug 1 from desk 1\ntake a mug\ngo to \u0130 desk",
                       "<tool_call>{'name': 'f'}</tool_call>\n<tool_call>{'name': 'f'}</tool_call>",
                       "from desk 1 take mug\ntake mug 1 from desk 1\nlook")},
    {"actions", check_playing,
     .seeds =
         HP_SEEDS("0\nexpert\nany\ngo to fridge\nexpert\nexpert\nexpert\nexpert\n",
                  ("1\nsearch[red mug`s]\nclick[MUG1]\nany\nCLICK[red]\nclick[< prev]\nexpert\n"
                   "click[buy now]"),
                  "2\ngo to fridge 1\n open fridge 1 \nany\nexpert\nexpert\nexpert\n",
                  "3\n<search>rising Orm`s 1,820.5</search>\nexpert\n<answer>The Vell</answer>")},
    {"test-output", check_test_output,
     .seeds = HP_SEEDS("k P test_a\nk S test_b (m.C.test_b)\n",
                       "k P test_a\r\nk X t.py::test_b[/a/b c]\nk F t\n")},
    {"completion", check_completion,
     .seeds = HP_SEEDS(
         "{'choices': [{'finish_reason': 'length', 'message': {'content': '<think>a</think> "
         "{\\'id\\': \\'7\\'}', 'reasoning': 'r'}}], 'usage': {'total_tokens': 3, 'prompt_tokens': "
         "2, 'completion_tokens': 1}, 'error': {'message': 'no'}}",
         "{'choices': [{'message': {'content': null, 'reasoning_content': [{'text': 'a'}]}}]}",
         "{'choices': [{'message': {'tool_calls': [{'function': {'name': 'f', 'arguments': "
         "'{\\'a\\': 1}'}}], 'content': 'c'}}]}")},
    {"teacher-answer", check_teacher,
     .seeds =
         HP_SEEDS("{'lesson': 'Look.', 'mistakes': [{'turn': '3', 'action': 'Take!'}, {'turn': "
                  "1, 'action': 'fly'}], 'action': 'move', 'order': [3, '1'], 'done': true, "
                  "'score': '0.5', 'reason': 'r'}")},
    {0},
};
