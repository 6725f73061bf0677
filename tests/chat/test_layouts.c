/* Records in each layout, against what they mean. JSON here has ' for ". */
#include "chat/calls.h"
#include "chat/layouts.h"
#include "support/files.h"

#include <math.h>

/* A conversation is spelt as its tools' names, and then a message at a time. */
#define CALL_TEXT "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 7}}\n</tool_call>"
#define EXCHANGE "f|system:S|user:Q|assistant:" CALL_TEXT "|tool:R|assistant:A|"
#define QA "user:Q|assistant:A|"
#define PREFERENCE QA "/user:Q|assistant:B|"

#define Q "{'role': 'user', 'content': 'Q'}"
#define SAY(text) "{'role': 'assistant', 'content': '" text "'}"
#define MARKED(mark) "{'messages': [{'role': 'assistant', 'content': 'A', " mark "}]}"
#define ARGUMENTS "'{\\'n\\': 7}'"
#define TOOLS "'tools': [{'type': 'function', 'function': {'name': 'f'}}]"

static const struct Case {
    const char *name, *record, *meaning;
    const char *note; /* a part of its one remark or unread key; NULL if it has none */
} cases[] = {
    {"openai",
     "{" TOOLS ", 'messages': [{'role': 'system', 'content': 'S'}, " Q
     ", {'role': 'assistant', 'content': null, 'tool_calls': [{'id': 'a', 'type': 'function', "
     "'function': {'name': 'f', 'arguments': " ARGUMENTS
     "}}]}, {'role': 'tool', 'tool_call_id': 'a', 'name': 'f', 'content': 'R'}, " SAY("A") "]}",
     EXCHANGE, NULL},
    {"openai-functions",
     "{'functions': [{'name': 'f'}], 'system': 'S', 'messages': [" Q
     ", {'role': 'assistant', 'function_call': {'name': 'f', 'arguments': " ARGUMENTS
     "}}, {'role': 'function', 'name': 'f', 'content': 'R'}, " SAY("A") "]}",
     EXCHANGE, NULL},
    {"anthropic",
     "{'system': [{'type': 'text', 'text': 'S'}], 'tools': [{'name': 'f', 'input_schema': {}}], "
     "'messages': [" Q ", {'role': 'assistant', 'content': [{'type': 'thinking', 'thinking': 'T'}, "
     "{'type': 'tool_use', 'id': 'a', 'name': 'f', 'input': {'n': 7}}]}, "
     "{'role': 'user', 'content': [{'type': 'tool_result', 'tool_use_id': 'a', "
     "'content': [{'type': 'text', 'text': 'R'}]}]}, " SAY("A") "]}",
     "f|system:S|user:Q|assistant(T):" CALL_TEXT "|tool:R|assistant:A|", NULL},
    {"anthropic-results-out-of-order",
     "[{'role': 'assistant', 'content': [{'type': 'tool_use', 'id': 'a', 'name': 'f', 'input': "
     "{'n': 7}}, {'type': 'tool_use', 'id': 'b', 'name': 'f', 'input': {'n': 7}}]}, {'role': "
     "'user', 'content': [{'type': 'tool_result', 'tool_use_id': 'b', 'content': '2', 'is_error': "
     "true}, {'type': 'tool_result', 'tool_use_id': 'a', 'content': '1'}, {'type': 'text', 'text': "
     "'Q'}]}]",
     "assistant:" CALL_TEXT "\n" CALL_TEXT "|tool:1|tool:2|user:Q|", "is_error"},
    {"sharegpt",
     "{'system': 'S', 'tools': '[{\\'name\\': \\'f\\'}]', 'conversations': [{'from': 'human', "
     "'value': 'Q'}, {'from': 'function_call', 'value': '{\\'name\\': \\'f\\', \\'arguments\\': "
     "{\\'n\\': 7}}'}, {'from': 'observation', 'value': 'R'}, {'from': 'gpt', 'value': 'A'}]}",
     EXCHANGE, NULL},
    {"hermes",
     "{" TOOLS
     ", 'conversations': [{'from': 'system', 'value': 'S'}, {'from': 'human', 'value': 'Q'}, "
     "{'from': 'gpt', 'value': "
     "'<tool_call>{\\'arguments\\':{\\'n\\':7},\\'name\\':\\'f\\'}</tool_call>'}, {'from': 'tool', "
     "'value': '<tool_response>\\nR\\n</tool_response>'}, {'from': 'gpt', 'value': 'A'}]}",
     EXCHANGE, NULL},
    {"responses",
     "{'instructions': 'S', 'tools': [{'type': 'function', 'name': 'f'}], 'input': [{'role': "
     "'user', 'content': [{'type': 'input_text', 'text': 'Q'}]}, {'type': 'reasoning', 'summary': "
     "[]}, {'type': 'function_call', 'id': 'x', 'call_id': 'a', 'name': 'f', "
     "'arguments': " ARGUMENTS
     "}, {'type': 'function_call_output', 'call_id': 'a', 'output': 'R'}], 'output': [{'type': "
     "'message', 'role': 'assistant', 'content': [{'type': 'output_text', 'text': 'A', "
     "'annotations': []}]}]}",
     EXCHANGE, "encrypted reasoning"},
    {"responses-reasoning",
     "{'input': [" Q "], 'output': [{'type': 'reasoning', 'summary': [{'type': 'summary_text', "
     "'text': 'T'}, {'type': 'summary_text', 'text': 'U'}]}, " SAY("A") "]}",
     "user:Q|assistant(T\n\nU):A|", NULL},
    {"reasoning/repeated", MARKED("'reasoning': 'T', 'reasoning_details': [{'text': 'T'}]"),
     "assistant(T):A|", NULL},
    {"reasoning/inline", "[" SAY("<think>\\nT\\n</think>\\n\\nA") "]", "assistant(T):A|", NULL},
    {"reasoning/empty", "[" SAY("<think>\\n\\n</think>\\n\\nA") "]", "assistant:A|", NULL},
    {"reasoning/before-a-lone-call",
     "{'conversations': [{'from': 'function_call', 'value': '<think>T</think>{\\'name\\': \\'f\\', "
     "\\'arguments\\': {\\'n\\': 7}}'}]}",
     "assistant(T):" CALL_TEXT "|", NULL},
    {"responses-calls-join-their-reply",
     "{'input': [" SAY("A") ", {'type': 'function_call', 'id': 'x', 'call_id': 'a', 'name': 'f', "
                            "'arguments': " ARGUMENTS
                            "}, {'type': 'function_call', 'id': 'y', 'call_id': 'b', 'name': 'f', "
                            "'arguments': " ARGUMENTS
                            "}, {'type': 'function_call_output', 'call_id': 'b', 'output': '2'}, "
                            "{'type': 'function_call_output', 'call_id': 'a', 'output': '1'}], "
                            "'tools': [{'type': 'web_search'}]}",
     "assistant:A\n" CALL_TEXT "\n" CALL_TEXT "|tool:1|tool:2|", "built-in tool"},
    {"opentelemetry",
     "{'attributes': {'gen_ai.system_instructions': '[{\\'type\\': \\'text\\', \\'content\\': "
     "\\'S\\'}]', 'gen_ai.tool.definitions': [{'type': 'function', 'name': 'f'}], "
     "'gen_ai.input.messages': [{'role': 'user', 'parts': [{'type': 'text', 'content': 'Q'}]}, "
     "{'role': 'assistant', 'parts': [{'type': 'tool_call', 'id': 'a', 'name': 'f', 'arguments': "
     "{'n': 7}}]}, {'role': 'tool', 'parts': [{'type': 'tool_call_response', 'id': 'a', "
     "'response': 'R'}]}], 'gen_ai.output.messages': '[{\\'role\\': \\'assistant\\', \\'parts\\': "
     "[{\\'type\\': \\'text\\', \\'content\\': \\'A\\'}]}]'}}",
     EXCHANGE, NULL},
    {"langchain",
     "{" TOOLS
     ", 'messages': [{'type': 'system', 'data': {'content': 'S', 'type': 'system'}}, {'lc': 1, "
     "'type': 'constructor', 'id': ['langchain', 'HumanMessage'], 'kwargs': {'content': 'Q'}}, "
     "{'type': 'ai', 'content': [{'type': 'tool_use', 'name': 'f', 'input': {'n': 7}}], "
     "'tool_calls': [{'name': 'f', 'args': {'n': 7}, 'id': 'a', 'type': 'tool_call'}], "
     "'invalid_tool_calls': []}, {'type': 'tool', 'content': 'R', 'tool_call_id': 'a'}, {'type': "
     "'ai', 'content': 'A', 'additional_kwargs': {'reasoning_content': 'T'}}]}",
     "f|system:S|user:Q|assistant:" CALL_TEXT "|tool:R|assistant(T):A|", NULL},
    {"swe-agent",
     "{'trajectory': [], 'history': [{'role': 'assistant', 'content': 'D', 'is_demo': true}, "
     "{'role': 'tool', 'content': 'R', 'tool_call_ids': ['a']}, {'role': 'assistant', 'content': "
     "'A', 'action': 'ls'}]}",
     "assistant*0:D|tool:R|assistant:A|", "action"},
    {"tau-bench", "{'task_id': 0, 'trial': 1, 'reward': 1.0, 'traj': [" Q ", " SAY("A") "]}", QA,
     NULL},
    {"prompt-and-completion", "{'prompt': 'Q', 'completion': 'A'}", QA, NULL},
    {"only-the-completion-is-trained",
     "{'prompt': [" SAY("B") ", " Q "], 'completion': [" SAY("A") "]}", "assistant*0:B|" QA, NULL},
    {"alpaca", "{'instruction': 'a', 'input': 'b', 'output': 'c', 'history': [['Q', 'A']]}",
     QA "user:a\nb|assistant:c|", NULL},
    {"request-and-response",
     "{'request': {'messages': [" Q "]}, 'response': {'choices': [{'message': " SAY("A") "}]}}", QA,
     NULL},
    {"system-beside-a-system-message",
     "{'system': 'S', 'messages': [{'role': 'system', 'content': 'S'}]}", "system:S|", NULL},
    {"white-space", "[" SAY("\\n A \\n") "]", "assistant:\n A \n|", NULL},

    {"trl", "{'prompt': [" Q "], 'chosen': 'A', 'rejected': [" SAY("B") "]}", PREFERENCE, NULL},
    {"prompt-that-the-sides-repeat",
     "{'prompt': [" Q "], 'chosen': [" Q ", " SAY("A") "], 'rejected': [" Q ", " SAY("B") "]}",
     PREFERENCE, NULL},
    {"openai-preference",
     "{'input': {'messages': [" Q "], " TOOLS
     "}, 'preferred_output': [" SAY("A") "], 'non_preferred_output': [" SAY("B") "]}",
     "f|" PREFERENCE, NULL},
    {"axolotl", "{'messages': [" Q "], 'chosen': " SAY("A") ", 'rejected': " SAY("B") "}",
     PREFERENCE, NULL},
    {"axolotl-intel", "{'question': 'Q', 'system': '', 'chosen': 'A', 'rejected': 'B'}", PREFERENCE,
     NULL},
    {"sharegpt-preference",
     "{'conversations': [{'from': 'human', 'value': 'Q'}], 'chosen': {'from': 'gpt', 'value': "
     "'A'}, 'rejected': {'from': 'gpt', 'value': 'B'}}",
     PREFERENCE, NULL},
    {"ms-swift", "{'messages': [" Q ", " SAY("A") "], 'rejected_response': 'B'}", PREFERENCE, NULL},

    {"mask/train", MARKED("'train': false"), "assistant*0:A|", NULL},
    {"mask/loss", MARKED("'loss': false"), "assistant*0:A|", NULL},
    {"mask/loss-scale", MARKED("'loss_scale': 2"), "assistant*2:A|", NULL},
    {"mask/step-loss-mask", MARKED("'step_loss_mask': 0"), "assistant*0:A|", NULL},
    {"mask/masked", MARKED("'masked': true"), "assistant*0:A|", NULL},
    {"mask/unmasked", MARKED("'masked': false"), "assistant:A|", NULL},
    {"mask/of-unknown-sense", MARKED("'mask': false"), "assistant:A|", "mask"},

    {"arrow/padded",
     "{'tools': [{'name': 'f', 'description': null, 'parameters': {'properties': {'n': {}, 'm': "
     "null}}}], 'messages': [{'role': 'assistant', 'tool_calls': [{'name': 'f', 'arguments': {'n': "
     "7, 'm': null}}]}]}",
     "f|assistant:" CALL_TEXT "|", "Arrow"},
    {"arrow/padded-without-tools",
     "[{'role': 'user', 'content': 'Q', 'tool_calls': null}, {'role': 'assistant', 'tool_calls': "
     "[{'name': 'f', 'arguments': {'n': 7, 'm': null}}]}]",
     "user:Q|assistant:" CALL_TEXT "|", "Arrow"},
    {"arrow/a-null-that-is-meant",
     "[{'role': 'assistant', 'tool_calls': [{'name': 'f', 'arguments': {'n': null}}]}]",
     "assistant:<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": null}}\n</tool_call>|", NULL},
};

static bool read_record(const char *quoted, HpLogEntry *entry, GError **error)
{
    g_autoptr(json_t) record = hp_test_json(quoted);
    return hp_layouts_read(record, &(HpLogOptions){.wants_pairs = true}, entry, error);
}

static void spell(const json_t *messages, GString *out)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        g_autofree char *text = hp_reply_text_dup(message);
        g_string_append(out, hp_json_get_string(message, "role"));
        if (json_object_get(message, "weight"))
            g_string_append_printf(out, "*%g", hp_json_get_number(message, "weight"));
        if (json_object_get(message, HP_REASONING))
            g_string_append_printf(out, "(%s)", hp_json_get_string(message, HP_REASONING));
        g_string_append_printf(out, ":%s|", text);
    }
}

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_auto(HpLogEntry) entry = {0};
    g_autoptr(GError) error = NULL;
    read_record(c->record, &entry, &error);
    g_assert_no_error(error);
    g_autoptr(GString) meaning = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(entry.tools); i++)
        g_string_append_printf(
            meaning, "%s|",
            hp_json_get_string(json_object_get(json_array_get(entry.tools, i), "function"),
                               "name"));
    spell(entry.messages, meaning);
    spell(entry.rejected, g_string_append(meaning, entry.rejected ? "/" : ""));
    g_assert_cmpstr(meaning->str, ==, c->meaning);

    json_object_update(entry.remarks, entry.unread);
    g_autofree char *notes = json_dumps(entry.remarks, 0);
    g_test_message("%s", notes);
    g_assert_cmpuint(json_object_size(entry.remarks), ==, c->note != NULL);
    g_assert_true(!c->note || strstr(notes, c->note));
}

static void test_refusals(void)
{
    static const char *const refusals[][2] = {
        {"{'dialog': [], 'id': 1}", "another known layout; its keys are dialog, id"},
        {"{'traj': [" Q ", {'role': 'user', 'content': [{'type': 'image'}]}]}",
         "in \"traj\", message 2 has content that is not text: a part of the type \"image\""},
        {"{'messages': [" Q "], 'images': ['a.png']}", "only text is read"},
        {MARKED("'train_detail': [{'train': false}]"), "masks a part of its text"},
        {"[{'role': 'assistant', 'content': [{'text': 'a', 'train': false}, {'text': 'b'}]}]",
         "masks a part of its text"},
        {MARKED("'invalid_tool_calls': [{'args': '{'}]"), "arguments are not a JSON object"},
        {"{'messages': [" Q "], 'reward': 'high'}", "its \"reward\" is not a number"},
        {"{'chosen': 'A', 'rejected': 'B'}", "expected \"prompt\""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_auto(HpLogEntry) entry = {0};
        g_autoptr(GError) error = NULL;
        g_assert_false(read_record(refusals[i][0], &entry, &error));
        hp_test_assert_says(error, refusals[i][1]);
    }
}

static void test_outcomes(void)
{
    g_auto(HpLogEntry) text = {0}, label = {0};
    g_assert_true(read_record(
        "{'messages': [" Q "], 'task': 'air', 'task_id': 7.0, 'reward': '0.5', 'success': 'True'}",
        &text, NULL));
    g_assert_cmpstr(text.task, ==, "7");
    g_assert_true(text.reward == 0.5 && text.success == 1);
    g_assert_true(read_record("{'prompt': 'Q', 'completion': 'A', 'label': false}", &label, NULL));
    g_assert_true(isnan(label.reward) && label.success == 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/layouts/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    g_test_add_func("/layouts/refusals", test_refusals);
    g_test_add_func("/layouts/outcomes", test_outcomes);
    return g_test_run();
}
