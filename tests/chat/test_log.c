/* Files of records as people save them, whole and broken. JSON here has ' for ". */
#include "base/lines.h"
#include "chat/calls.h"
#include "chat/survey.h"
#include "support/files.h"
#include "support/support.h"

#define BOM "\xef\xbb\xbf"
#define ASK(text) "{'role': 'user', 'content': '" text "'}"
#define SAY(text) "{'role': 'assistant', 'content': '" text "'}"
#define LINE(text) "{'messages': [" ASK(text) "]}"
#define INDENTED(text) "{\n  'messages': [\n    " ASK(text) "\n  ]\n}"
#define SPAN(input, output)                                                                        \
    "{'context': {'span_id': '1'}, 'attributes': {'gen_ai.input.messages': [" input                \
    "], 'gen_ai.output.messages': [" output "]}}\n"

static bool accept_entry(G_GNUC_UNUSED void *data, G_GNUC_UNUSED HpLogEntry *entry,
                         G_GNUC_UNUSED HpLogRow *row, G_GNUC_UNUSED GError **fault)
{
    return true;
}

static HpLog *log_new(const char *quoted, HpLogSurvey *survey, GError **error)
{
    g_autofree char *folder = hp_test_scratch_dir(), *text = g_strdup(quoted);
    g_autofree char *path = g_build_filename(folder, "log", NULL);
    hp_test_write(folder, "log", g_strdelimit(text, "'", '"'));
    g_autoptr(HpLog) log = hp_log_open(path, NULL, (HpLogOptions){0}, error);
    return log && hp_log_survey(log, NULL, (HpSurveyVisitor){.accept = accept_entry}, survey, error)
               ? g_steal_pointer(&log)
               : NULL;
}

static const struct Case {
    const char *name, *text;
    const char *read; /* each record's number and last message */
    int n_skipped;
} cases[] = {
    {"lines", LINE("a") "\n" LINE("b") "\n", "1a 2b ", 0},
    {"windows", BOM "\r\n" LINE("a") "\r\n\r\n" BOM LINE("b"), "2a 4b ", 0},
    {"cr", LINE("a") "\r" LINE("b") "\r", "1a 2b ", 0},
    {"run-together", LINE("a") LINE("b") ",\n", "1a 1b ", 0},
    {"list", "[" LINE("a]") "," LINE("b") "]", "1a] 2b ", 0},
    {"indented-list", BOM "[\r\n" INDENTED("a") ",\n" INDENTED("b") "\n]\n", "1a 2b ", 0},
    {"joined-lists", "[]\n[" LINE("a") "]\n[" LINE("b") "]", "1a 2b ", 0},
    {"joined-objects", INDENTED("a") INDENTED("b") "\n", "1a 5b ", 0},
    {"list-of-messages", "[\n" ASK("a") ",\n" ASK("b") "\n]", "1b ", 0},
    {"lines-of-messages", "[" ASK("a") "]\n[" ASK("b") "]\n", "1a 2b ", 0},
    {"half-an-emoji", LINE("a\\ud83d"), "1a\ufffd ", 0},
    {"big-integer", "[{'role': 'tool', 'content': [89014103211118510721, 3]}]",
     "1[89014103211118510721, 3] ", 0},
    {"first-line-cut", "{'messages': [{'ro\n" LINE("b") "\n", "2b ", 1},
    {"line-cut-at-a-comma", LINE("a") "\n{'messages': [" ASK("x") ",\n" LINE("c"), "1a 3c ", 1},
    {"stray-bracket", LINE("a") "}, 'b': 1}\n" LINE("b"), "2b ", 1},
    {"other-output", "[INFO] started\n" LINE("b") "\nDone.\n", "2b ", 2},
    {"list-cut-in-an-item", "[" LINE("a") ", {'messages': [{}", "1a ", 1},
    {"list-cut-after-an-item", "[" LINE("a") ",\n", "1a ", 1},
    {"requests-of-one-conversation",
     SPAN(ASK("q"), SAY("a")) "{'context': {'span_id': '2'}, 'attributes': {}}\n" SPAN(
         ASK("r"), SAY("b")) SPAN(ASK("q") ", " SAY("a") ", " ASK("r"), SAY("c")),
     "3b 4c ", 0},
    {"otlp",
     "{'resourceSpans': [{'scopeSpans': [{'spans': [{'attributes': []}, {'attributes': [{'key': "
     "'gen_ai.input.messages', 'value': {'arrayValue': {'values': [{'kvlistValue': {'values': "
     "[{'key': 'role', 'value': {'stringValue': 'user'}}, {'key': 'content', 'value': "
     "{'stringValue': 'a'}}]}}]}}}]}]}]}]}",
     "1a ", 0},
};

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_auto(HpLogSurvey) survey = {0};
    g_autoptr(HpLog) log = log_new(c->text, &survey, NULL);
    g_assert(log && survey.rows);
    g_autoptr(GString) read = g_string_new(NULL);
    for (size_t i = 0; i < survey.rows->len; i++) {
        g_auto(HpLogEntry) entry = {0};
        g_assert_true(
            hp_log_fetch(log, g_array_index(survey.rows, HpLogRow, i).place, &entry, NULL));
        const json_t *last = json_array_get(entry.messages, json_array_size(entry.messages) - 1);
        g_string_append_printf(read, "%u%s ", (unsigned)entry.place.number,
                               hp_message_get_content(last));
    }
    g_assert_cmpstr(read->str, ==, c->read);
    g_autoptr(json_t) report = hp_log_report_new(log);
    g_assert_cmpfloat(hp_json_get_number(report, "skipped"), ==, c->n_skipped);
}

static void test_how_many_may_be_skipped(void)
{
    static const struct {
        int n_good, n_bad;
        bool goes_on;
    } counts[] = {{1, 1, false}, {2, 1, true}, {4, 3, true}, {35, 4, false}, {36, 4, true}};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int line = 0; line < counts[i].n_good + counts[i].n_bad; line++)
            g_string_append(text, line < counts[i].n_good ? LINE("a") "\n" : "{'a': 1}\n");
        g_auto(HpLogSurvey) survey = {0};
        g_autoptr(HpLog) log = log_new(text->str, &survey, NULL);
        g_assert_cmpint(hp_log_check_skipped(log, NULL), ==, counts[i].goes_on);
    }
}

/* The sentences are stored with the run and shared with it, so they must not quote the file. */
static void test_faults_are_counted_by_cause(void)
{
    g_autofree char *long_text = g_strnfill(HP_MAX_LINE_BYTES, 'a');
    g_autofree char *text = g_strconcat(LINE("a") "\n{'a': secret}\n{'messages': [{}]}\n{]\n"
                                                  "{'messages': [" ASK("a") ", {}]}\n{'a': '",
                                        long_text, "'}\n", NULL);
    g_auto(HpLogSurvey) survey = {0};
    g_autoptr(HpLog) log = log_new(text, &survey, NULL);
    g_autoptr(json_t) report = hp_log_report_new(log);
    g_autoptr(json_t) expected = hp_test_json(
        "['2 line(s) are skipped, such as line 2: column 12: invalid token', "
        "'2 line(s) are skipped, such as line 3: message 1 has no \\'role\\'', "
        "'1 line(s) are skipped, such as line 6: a line may hold at most 8388608 bytes']");
    g_autofree char *notes = hp_json_spaced_dup(json_object_get(report, "notes")),
                    *wanted = hp_json_spaced_dup(expected);
    g_assert_cmpstr(notes, ==, wanted);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/log/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/log/how-many-may-be-skipped", test_how_many_may_be_skipped);
    g_test_add_func("/log/faults-are-counted-by-cause", test_faults_are_counted_by_cause);
    return g_test_run();
}
