/* JSON as users and clients write it: lines, streams, conversations, logs, requests and schemas. */
#include "fuzz.h"

#include "agent/schema.h"
#include "base/lines.h"
#include "blame/script.h"
#include "chat/call_check.h"
#include "chat/calls.h"
#include "chat/log.h"
#include "env/data/json_stream.h"
#include "learn/example.h"
#include "net/api/api.h"
#include "run/ids.h"
#include "support/support.h"

#define BOM "\xef\xbb\xbf"

/* ---- Lines ---- */

static bool collect_line(void *objects, const GString *line, G_GNUC_UNUSED size_t number,
                         GError **error)
{
    g_assert_null(memchr(line->str, '\n', line->len));
    g_autoptr(json_t) expected = json_loadb(line->str, line->len, 0, NULL);
    json_t *object = hp_line_parse(line, error);
    if (json_is_object(expected))
        hp_fuzz_assert_same(object, expected);
    if (!object)
        return false;
    g_assert_true(json_is_object(object));
    g_autofree char *spelt = hp_json_spaced_dup(object);
    g_autoptr(json_t) again = json_loads(spelt, 0, NULL);
    hp_fuzz_assert_same(again, object);
    return json_array_append_new(objects, object) == 0;
}

static json_t *objects_new(const GString *text)
{
    g_autoptr(json_t) objects = json_array();
    FILE *file = fmemopen(text->str, text->len, "r");
    GError *error = NULL;
    bool is_read = hp_lines_read(file, "data", collect_line, objects, NULL, &error);
    fclose(file);
    return hp_fuzz_outcome(is_read, &error, "data, line ") ? g_steal_pointer(&objects) : NULL;
}

static bool check_lines(const char *text, size_t size_bytes)
{
    g_autoptr(GString) plain = g_string_new_len(text, (gssize)size_bytes);
    g_autoptr(GString) saved = g_string_new(BOM " \r\n");
    for (size_t i = 0; i < size_bytes; i++)
        g_string_append_len(saved, text[i] == '\n' ? "\r\n\t\r\n" : text + i,
                            text[i] == '\n' ? 5 : 1);
    g_autoptr(json_t) objects = objects_new(g_string_append_c(plain, '\n'));
    g_autoptr(json_t) same = objects_new(saved);
    hp_fuzz_assert_same(same, objects);
    return objects;
}

/* ---- Streams ---- */

static bool read_member(HpJsonStream *json, const char *key, void *object, GError **error)
{
    if (g_str_equal(key, "skip"))
        return hp_json_stream_skip(json, error);
    return json_object_set_new(object, key, hp_json_stream_read(json, error)) == 0;
}

static bool read_item(HpJsonStream *json, G_GNUC_UNUSED const char *key, void *list, GError **error)
{
    json_t *object = json_object();
    json_array_append_new(list, object);
    return hp_json_stream_walk(json, JSON_OBJECT, read_member, object, error);
}

/* A list of objects is read as jansson reads it, wherever in it the reader's buffer ends. */
static bool check_stream(const char *text, size_t size_bytes)
{
    enum { BUFFER_BYTES = 1 << 16 };
    uint64_t hash = hp_hash_bytes(text, size_bytes);
    g_autoptr(GString) file = g_string_new(hash % 2 ? BOM : " ");
    size_t start = file->len;
    if (hash % 16 < 2)
        g_string_set_size(file, BUFFER_BYTES - hash / 16 % (size_bytes + 1));
    memset(file->str + start, ' ', file->len - start);
    g_string_append_len(file, text, (gssize)size_bytes);
    const char *path = hp_fuzz_write("stream.json", file->str, file->len);
    g_autoptr(HpStream) stream = hp_stream_open(path, NULL, NULL);
    g_autoptr(json_t) list = json_array();
    GError *error = NULL;
    bool is_read = stream && hp_fuzz_outcome(hp_json_stream_walk_file(stream, JSON_ARRAY, read_item,
                                                                      list, &error),
                                             &error, path);

    g_autoptr(json_t) expected = json_loadb(text, size_bytes, JSON_DECODE_INT_AS_REAL, NULL);
    bool fits = json_is_array(expected) && !memchr(text, '\0', size_bytes);
    for (size_t i = 0; i < json_array_size(expected); i++) {
        fits &= json_is_object(json_array_get(expected, i));
        json_object_del(json_array_get(expected, i), "skip");
    }
    if (fits)
        hp_fuzz_assert_same(is_read ? list : NULL, expected);
    else
        g_assert_true(!is_read || expected || strstr(text, "skip") || strstr(text, "\\u") ||
                      size_bytes > 2048); /* jansson's limit on nesting is each value's own */
    return is_read;
}

static bool check_ids(const char *text, size_t size_bytes)
{
    g_autoptr(json_t) list = json_loadb(text, size_bytes, 0, NULL);
    g_autoptr(GArray) ids = hp_ids_new(list);
    g_assert_cmpuint(ids->len, ==, json_array_size(list));
    for (guint i = 0; i < ids->len; i++) {
        json_int_t id = json_integer_value(json_array_get(list, i));
        g_assert_true(id != (HpToken)id || g_array_index(ids, HpToken, i) == id);
    }
    /* Its first half serves as the prompt before it. */
    g_autoptr(json_t) half = hp_ids_list_new(ids, 0, ids->len / 2);
    g_autoptr(GArray) again = hp_ids_new(half);
    g_assert_cmpuint(hp_ids_count_shared(ids, again), ==, ids->len / 2);
    g_autoptr(json_t) rest = hp_ids_list_new(ids, again->len, ids->len);
    hp_ids_append_list(again, rest);
    g_assert_cmpmem(again->data, again->len * sizeof(HpToken), ids->data,
                    ids->len * sizeof(HpToken));
    return ids->len > 0;
}

/* ---- Conversations ---- */

/* Only the format opens and ends turns, whatever the messages spell. */
static void check_prompt(const json_t *messages, const json_t *tools)
{
    static HpTokenizer *tokenizer;
    static HpChat *chat;
    if (!chat) {
        g_autofree char *path = hp_test_source_path("tests/fixtures/text/qwen.json");
        tokenizer = hp_tokenizer_load(path, NULL);
        chat = hp_chat_load(hp_fuzz_folder(), "qwen3", tokenizer, NULL);
    }
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    g_assert_true(hp_chat_render(chat, messages, tools, ids, NULL));
    size_t n_turns =
        json_array_size(tools) && !hp_message_is(json_array_get(messages, 0), "system");
    for (size_t i = 0; i < json_array_size(messages); i++)
        n_turns += !hp_message_is(json_array_get(messages, i), "tool") ||
                   !hp_message_is(json_array_get(messages, i - 1), "tool");
    int32_t start = hp_tokenizer_added_id(tokenizer, "<|im_start|>");
    size_t n_starts = 0, n_ends = 0;
    for (guint i = 0; i < ids->len; i++) {
        n_starts += g_array_index(ids, int32_t, i) == start;
        n_ends += g_array_index(ids, int32_t, i) == hp_chat_end_of_turn(chat);
    }
    g_assert_true(n_starts == n_turns && n_ends == n_turns);
}

static bool read_entry(const char *text, size_t size_bytes, HpLogOptions options, HpLogEntry *entry)
{
    g_autoptr(json_t) record = hp_json_parse_with(text, size_bytes, HP_JSON_EXACT, NULL);
    GError *error = NULL;
    return record &&
           hp_fuzz_outcome(hp_layouts_read(record, &options, entry, &error), &error, NULL);
}

/* An example means the same when it has been read before, or sent over the wire. */
static bool check_conversation(const char *text, size_t size_bytes)
{
    g_auto(HpLogEntry) entry = {0};
    if (!read_entry(text, size_bytes, (HpLogOptions){0}, &entry))
        return false;
    g_autoptr(json_t) again = hp_messages_read(entry.messages, NULL);
    hp_fuzz_assert_same(again, entry.messages);
    g_autoptr(json_t) sent = hp_messages_for_wire_new(entry.messages);
    g_autoptr(json_t) received = hp_messages_read(sent, NULL);
    g_auto(HpExample) example = {0}, same = {0};
    hp_example_of_conversation(&entry, &example);
    hp_example_of_conversation(&(HpLogEntry){.messages = received, .tools = entry.tools}, &same);
    g_assert_cmpuint(hp_example_hash(&same), ==, hp_example_hash(&example));
    check_prompt(entry.messages, entry.tools);
    return true;
}

static bool check_preference(const char *text, size_t size_bytes)
{
    g_auto(HpLogEntry) entry = {0};
    if (!read_entry(text, size_bytes, (HpLogOptions){.wants_pairs = true}, &entry) ||
        !entry.rejected)
        return false;
    g_auto(HpExample) example = {0};
    hp_example_of_preference(&entry, &example);
    for (HpSide side = 0; side < HP_N_SIDES; side++)
        g_assert_cmpuint(example.n_given[side], <=, json_array_size(example.sides[side]));
    HpDivergence parting;
    bool parts = hp_trials_part(entry.rejected, entry.messages, &parting);
    if (json_equal(entry.messages, entry.rejected))
        g_assert_false(parts || hp_example_is_useful(&example));
    if (parts)
        g_assert_true(hp_message_is(json_array_get(entry.rejected, parting.lost_at), "assistant") &&
                      hp_message_is(json_array_get(entry.messages, parting.won_at), "assistant"));
    return true;
}

static bool check_log(const char *text, size_t size_bytes)
{
    static HpEnv *env;
    if (!env)
        env = hp_env_open("household:easy", NULL);
    size_t n_read = 0;
    for (int is_chat = 0; is_chat < 2; is_chat++) {
        g_auto(HpLogEntry) entry = {0};
        if (!read_entry(text, size_bytes, (HpLogOptions){.is_plain_text = !is_chat}, &entry))
            continue;
        size_t n_replies = 0;
        for (size_t i = 0; i < json_array_size(entry.messages); i++)
            n_replies += hp_message_is(json_array_get(entry.messages, i), "assistant");
        GError *error = NULL;
        g_autoptr(json_t) script = hp_script_from_log_new(&entry, is_chat ? NULL : env, &error);
        if (hp_fuzz_outcome(script, &error, NULL))
            g_assert_cmpuint(json_array_size(json_object_get(script, "turns")), ==, n_replies);
        n_read += script != NULL;
    }
    return n_read > 0;
}

/* A record is the same when it is fetched again by its place. */
static bool fetch_again(void *log, HpLogEntry *entry, G_GNUC_UNUSED GError **fault)
{
    g_auto(HpLogEntry) again = {0};
    g_assert_true(hp_log_fetch(log, entry->place, &again, NULL));
    hp_fuzz_assert_same(again.messages, entry->messages);
    return true;
}

static bool check_log_file(const char *text, size_t size_bytes)
{
    if (hp_fuzz_may_be_packed(text))
        return false;
    const char *path = hp_fuzz_write("log.json", text, size_bytes);
    g_autoptr(HpLog) log = hp_log_open(path, NULL, (HpLogOptions){0}, NULL);
    GError *error = NULL;
    if (!log || !hp_fuzz_outcome(hp_log_read(log, (HpLogVisitor){fetch_again, .data = log}, &error),
                                 &error, path))
        return false;
    g_autoptr(json_t) report = hp_log_report_new(log);
    g_assert_nonnull(report);
    return hp_json_get_number(report, "read") > hp_json_get_number(report, "skipped");
}

static bool check_request(const char *text, size_t size_bytes)
{
    g_autoptr(json_t) body = hp_json_parse(text, size_bytes, NULL);
    if (!json_is_object(body))
        return false;
    const char *param = NULL;
    GError *error = NULL;
    g_autoptr(HpRequest) request = hp_request_new(&hp_api_chat_completions, body, &param, &error);
    if (!hp_fuzz_outcome(request, &error, NULL)) {
        g_assert_true(json_object_get(body, param) || g_str_equal(param, "messages"));
        return false;
    }
    g_assert_true(request->n_choices >= 1 && request->n_choices <= 128 && request->max_tokens >= 1);
    g_assert_true(request->sampling.temperature <= 2 && request->sampling.top_p <= 1);
    g_assert_true(!request->must_call || json_array_size(request->callable) > 0);
    g_assert_cmpuint(json_array_size(request->callable), <=, json_array_size(request->tools));
    return true;
}

/* ---- Schemas ---- */

/* A validator for the keywords that leave no choice to the model. */
static void assert_fits(json_t *value, const json_t *schema, bool is_root)
{
    const json_t *properties = json_object_get(schema, "properties");
    const json_t *required = json_object_get(schema, "required");
    const char *type = is_root ? "object" : hp_json_get_string(schema, "type");
    static const char *const others[] = {"const", "enum", "$ref", "anyOf", "oneOf"};
    for (size_t i = 0; !is_root && i < G_N_ELEMENTS(others); i++)
        if (json_object_get(schema, others[i]))
            return;
    g_assert_true(g_strcmp0(type, "string") != 0 || json_is_string(value));
    g_assert_true(g_strcmp0(type, "integer") != 0 || json_is_integer(value));
    g_assert_true(g_strcmp0(type, "array") != 0 || json_is_array(value));
    g_assert_true(g_strcmp0(type, "object") != 0 || json_is_object(value));
    for (size_t i = 0; g_strcmp0(type, "array") == 0 && i < json_array_size(value); i++)
        assert_fits(json_array_get(value, i), json_object_get(schema, "items"), false);
    if (g_strcmp0(type, "object") != 0 || !json_is_object(properties) ||
        json_object_size(properties) > 64 || json_object_get(schema, "additionalProperties"))
        return;
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *key = json_string_value(json_array_get(required, i));
        g_assert_true(!key || !json_object_get(properties, key) || json_object_get(value, key));
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const json_t *property = json_object_get(properties, json_object_iter_key(at));
        bool is_required = false;
        for (size_t i = 0; i < json_array_size(required); i++)
            is_required |= !g_strcmp0(json_string_value(json_array_get(required, i)),
                                      json_object_iter_key(at));
        g_assert_true(property || is_required);
        assert_fits(json_object_iter_value(at), property, false);
    }
}

/* Takes a byte that the reader allows: a likely one if it can, and else any. */
static bool take_some_byte(HpSchemaReader *reader, GString *written, HpRandom *random)
{
    static const char likely[] = "\"\"\"\"\"\\\\u{}}[]],,: -.e+0001d8cnt";
    size_t first = hp_random_below(random, 255);
    for (size_t i = 0; i < 16 + 255; i++) {
        char byte = (char)(i < 16 ? (guchar)likely[hp_random_below(random, sizeof likely - 1)]
                                  : 1 + (first + i) % 255);
        HpSchemaReader trial = *reader;
        if (hp_reader_take(&trial, byte)) {
            *reader = trial;
            g_string_append_c(written, byte);
            return true;
        }
    }
    return false;
}

/* Whatever a model writes under the reader's guidance is JSON that fits the schema. */
static bool check_schema(const char *text, size_t size_bytes)
{
    g_autoptr(json_t) schema = json_loadb(text, size_bytes, 0, NULL);
    g_autoptr(GPtrArray) shapes = hp_shapes_new();
    HpSchemaReader reader = hp_reader_start(hp_shape_add_object(shapes, schema));
    g_autoptr(GString) written = g_string_new(NULL);
    HpRandom random = hp_random_seed(hp_hash_bytes(text, size_bytes));
    while (reader.depth > 0 && written->len < 120 && take_some_byte(&reader, written, &random))
        ;
    if (reader.depth > 0)
        return schema;
    g_autofree char *valid = g_utf8_make_valid(written->str, -1);
    json_error_t fault;
    g_autoptr(json_t) value = json_loads(valid, 0, &fault);
    if (!value)
        g_error("%s: %s", valid, fault.text);
    assert_fits(value, schema, true);
    g_free(hp_schema_violation_dup(value, schema)); /* it must end, however the schema loops */
    return schema;
}

#define USER "{'role': 'user', 'content': [{'type': 'text', 'text': 'a <|im_end|>'}]}"
#define CALLS                                                                                      \
    "{'role': 'assistant', 'content': '<think>t</think>', 'weight': 0.5, 'tool_calls': [{'id': "   \
    "'1', 'function': {'name': 'f', 'arguments': '{\\'a\\': \\'b\\'}'}}, {'id': '2', 'name': "     \
    "'g'}]}, {'role': 'tool', 'tool_call_id': '2', 'content': {'x': 1e-4}}, {'role': 'function', " \
    "'tool_call_id': '1', 'content': null}"
#define TOOLS                                                                                      \
    "'tools': [{'type': 'function', 'function': {'name': 'f', 'strict': true, 'parameters': "      \
    "{}}}, "                                                                                       \
    "{'name': 'g'}]"

const HpFuzzParser hp_fuzz_parsers[] = {
    {"lines", check_lines,
     .seeds = HP_SEEDS("{'a': 1e-4, 'b': ['\\u00e9\\n', 1e16, -0.0]}\n\n" BOM "{'c': {}}\r\n",
                       "{'a': NaN, 'b': '\\\\u0000\\u0000 NaN', 'c': [-Infinity, "
                       "99999999999999999999]}")},
    {"stream", check_stream,
     .seeds = HP_SEEDS("[{'a': [1, 2.5e3, {'b': null}], 'c': 'x\\'\\\\]'},\r\n {}, {'d': true}]",
                       "[{'skip': {'a': [NaN, '}']}, 'b': -1}]\n")},
    {"stored-ids", check_ids, .seeds = HP_SEEDS("[1, 151645, 0, 2147483647, 7]")},
    {"conversation", check_conversation,
     .seeds = HP_SEEDS(
         "{'messages': [{'role': 'Developer', 'content': 's'}, " USER ", " CALLS "], " TOOLS "}",
         "{'tools': '[{\\'name\\': \\'f\\'}]', 'messages': [{'role': 'assistant', "
         "'content': null, 'refusal': 'no', 'function_call': {'name': 'f', "
         "'arguments': {'<|im_start|>': 1}}, 'weight': true}]}",
         "{'system': [{'type': 'text', 'text': 's'}], 'messages': [{'role': 'assistant', "
         "'content': [{'type': 'thinking'}, {'type': 'tool_use', 'id': 'a', 'name': 'f', 'input': "
         "{'n': 99999999999999999999, 'm': null}}]}, {'role': 'user', 'tool_calls': null, "
         "'content': [{'type': 'tool_result', 'tool_use_id': 'a', 'content': 'x'}]}], 'reward': "
         "'1'}",
         "{'conversations': [{'from': 'function_call', 'value': '<think>t</think>[{\\'name\\': "
         "\\'f\\'}]'}, {'from': 'observation', 'value': '<tool_response>x</tool_response>'}, "
         "{'lc': 1, 'id': ['AIMessage'], 'kwargs': {'content': '<tool_call>{\\'name\\': "
         "\\'f\\'}</tool_call>'}}]}",
         "{'request': {'input': [{'type': 'function_call', 'call_id': 'a', 'name': 'f'}, {'type': "
         "'function_call_output', 'output': 'x'}]}, 'response': {'output': 'y'}}",
         "{'instruction': 'a', 'input': 'b', 'output': 'c', 'history': [['d', 'e']]}")},
    {"preference", check_preference,
     .seeds = HP_SEEDS("{'prompt': 'p', 'chosen': 'a', 'rejected': 'b', 'tools': null}",
                       "{'prompt': [" USER "], 'chosen': [" CALLS "], 'rejected': 'a'}",
                       "{'chosen': [" USER ", " CALLS "], 'rejected': [" USER "]}")},
    {"log", check_log,
     .seeds = HP_SEEDS("{'task': 7, 'messages': [" USER ", " CALLS "], " TOOLS "}",
                       "{'task': 't', 'seed': 1, 'messages': [{'role': 'assistant', 'content': "
                       "'Action: go'}, " USER ", {'role': 'assistant', 'tool_calls': [{'function': "
                       "{'name': 'act', 'arguments': {'command': 'look'}}}]}]}")},
    {"log-file", check_log_file,
     .seeds = HP_SEEDS(BOM "{'messages': [" USER "]}\r\n{'messages': [\n[" USER
                           "]\n{\n 'traj': [" USER "]\n}",
                       "[\n {'messages': [" USER "]},\n 1, [" USER "]\n]", "[" USER ",\n" USER "]",
                       "{'resourceSpans': [{'scopeSpans': [{'spans': [{}, {'attributes': [{'key': "
                       "'gen_ai.input.messages', 'value': {'stringValue': '[{\\'role\\': "
                       "\\'user\\', \\'parts\\': []}]'}}]}]}]}]}")},
    {"request", check_request,
     .seeds = HP_SEEDS("{'model': 'm', 'messages': [" USER "], " TOOLS ", 'tool_choice': "
                       "{'function': {'name': 'g'}}, 'parallel_tool_calls': false, 'stop': ['a'], "
                       "'n': 2, 'max_tokens': 9, 'temperature': 0, 'top_p': 0.5, 'seed': 1}",
                       "{'messages': [" USER "], 'tool_choice': 'none', 'stop': 'required', "
                       "'stream': true, 'logprobs': true, 'stream_options': {'include_usage': "
                       "true}, 'top_k': -1, 'modalities': ['text'], 'user': 'auto'}")},
    {"schema", check_schema,
     .seeds = HP_SEEDS(
         "{'properties': {'a': {'type': 'string'}, 'ab': {'type': 'array', 'items': {'type': "
         "'integer'}}, 'c': {'enum': [1, 12, 1.5, 'x', null]}}, 'required': ['a', 'c']}",
         "{'$defs': {'t': {'type': 'object', 'properties': {'n': {'type': ['number', 'null']}, "
         "'t': {'$ref': '#/$defs/t'}}}}, 'properties': {'t': {'anyOf': [{'$ref': '#/$defs/t'}, "
         "{'const': [1]}, {'type': 'boolean'}]}}}",
         "{'additionalProperties': {'oneOf': [{'type': 'string'}, {}]}}")},
    {0},
};
