#include "chat/dialects.h"

#include "chat/call_check.h"
#include "chat/calls.h"
#include "chat/content.h"
#include "chat/padding.h"
#include "chat/reasoning.h"

#define RESULT_OPEN "<tool_response>"
#define RESULT_CLOSE "</tool_response>"

/* What a message or a part of one is. */
typedef enum { UNKNOWN, SYSTEM, USER, ASSISTANT, RESULT, CALL, REASONING, EXIT } Kind;

typedef struct {
    const char *name;
    Kind kind;
} Name;

static const Name speakers[] = {
    /* OpenAI */
    {"system", SYSTEM},
    {"developer", SYSTEM},
    {"user", USER},
    {"assistant", ASSISTANT},
    {"tool", RESULT},
    {"function", RESULT},
    /* The types of Responses items */
    {"function_call", CALL},
    {"function_call_output", RESULT},
    {"reasoning", REASONING},
    /* ShareGPT, which also has "function_call" */
    {"human", USER},
    {"gpt", ASSISTANT},
    {"observation", RESULT},
    /* LangChain's types and classes */
    {"ai", ASSISTANT},
    {"SystemMessage", SYSTEM},
    {"HumanMessage", USER},
    {"AIMessage", ASSISTANT},
    {"AIMessageChunk", ASSISTANT},
    {"ToolMessage", RESULT},
    {"FunctionMessage", RESULT},
    /* ms-swift, torchtune and mini-swe-agent */
    {"tool_call", CALL},
    {"tool_response", RESULT},
    {"ipython", RESULT},
    {"exit", EXIT},
    {0},
};

/* Those of Anthropic, OpenTelemetry and LangChain that are not text. */
static const Name part_types[] = {
    {"tool_use", CALL},       {"tool_call", CALL},
    {"tool_result", RESULT},  {"tool_call_response", RESULT},
    {"thinking", REASONING},  {"redacted_thinking", REASONING},
    {"reasoning", REASONING}, {0},
};

static Kind find_kind(const Name *names, const char *name)
{
    for (; name && names->name; names++)
        if (g_ascii_strcasecmp(names->name, name) == 0)
            return names->kind;
    return UNKNOWN;
}

bool hp_looks_like_message(const json_t *value)
{
    const char *type = hp_json_get_string(value, "type");
    if (json_object_get(value, "messages") || json_object_get(value, "conversations"))
        return false;
    return hp_json_get_string(value, "role") || json_object_get(value, "lc") ||
           (json_object_get(value, "from") && json_object_get(value, "value")) ||
           find_kind(speakers, type) != UNKNOWN;
}

/* One message of the log, as it is taken apart. */
typedef struct {
    HpReading *reading;
    json_t *given;
    json_t *texts, *calls; /* its parts of those two kinds */
    json_t *messages;      /* the conversation so far */
    GString *reasoning;    /* for the next reply, which may be a later message */
} Message;

/* ---- Reasoning ---- */

/* Appends the text of a string, a block or a list of blocks. Returns whether there was any. */
static bool append_reasoning(const json_t *value, GString *to)
{
    static const char *const keys[] = {"thinking", "reasoning", "text", "content", "summary"};
    bool found = json_string_length(value) > 0;
    if (found)
        g_string_append(g_string_append(to, to->len ? "\n\n" : ""), json_string_value(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        found |= append_reasoning(json_array_get(value, i), to);
    for (size_t i = 0; !found && json_is_object(value) && i < G_N_ELEMENTS(keys); i++)
        found = append_reasoning(json_object_get(value, keys[i]), to);
    return found;
}

static void add_reasoning(const Message *message, const json_t *value)
{
    if (!append_reasoning(value, message->reasoning))
        hp_log_entry_note(message->reading->entry, "have encrypted reasoning, which is left out");
}

/* Gateways repeat the same reasoning under several keys. */
static void take_reasoning(const Message *message)
{
    static const char *const keys[] = {HP_REASONING, "reasoning", "thinking", "thinking_blocks",
                                       "reasoning_details"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const json_t *value = hp_reading_take(message->reading, message->given, keys[i]);
        if (message->reasoning->len == 0 && !hp_json_is_empty(value))
            add_reasoning(message, value);
    }
}

/* ---- Masks ---- */

/* Multiplies *weight by what the keys of a message or a part say. */
static bool take_weight(HpReading *reading, json_t *object, double *weight, GError **error)
{
    static const struct {
        const char *key;
        bool is_inverse; /* true means that it is not trained */
    } marks[] = {
        {"weight", false},         /* OpenAI */
        {"train", false},          /* axolotl */
        {"training", false},       /* axolotl */
        {"loss", false},           /* ms-swift */
        {"loss_scale", false},     /* ms-swift */
        {"step_loss_mask", false}, /* slime */
        {"masked", true},          /* torchtune */
        {"is_demo", true},         /* SWE-agent: an example within the prompt */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
        const json_t *mark = hp_reading_take(reading, object, marks[i].key);
        double value = json_number_value(mark) + json_is_true(mark);
        if (mark && (!(json_is_number(mark) || json_is_boolean(mark)) || value < 0 || value > 1e30))
            return hp_fail(error, HP_ERROR_INPUT, "has a \"%s\" that is not a number from 0 up",
                           marks[i].key);
        if (mark)
            *weight *= marks[i].is_inverse ? value == 0 : value;
    }
    return true;
}

/* A reply is trained whole or not at all, so its parts must agree. */
static bool read_weight(const Message *message, double *weight, GError **error)
{
    double first = 1;
    bool is_mixed = !hp_json_is_empty(hp_reading_take_any(
        message->reading, message->given, HP_KEYS("train_detail", "training_detail")));
    for (size_t i = 0; i < json_array_size(message->texts); i++) {
        double own = 1;
        if (!take_weight(message->reading, json_array_get(message->texts, i), &own, error))
            return false;
        first = i == 0 ? own : first;
        is_mixed |= own != first;
    }
    if (is_mixed)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "masks a part of its text, but a reply is trained whole or not at all");
    *weight = first;
    return take_weight(message->reading, message->given, weight, error);
}

/* ---- Calls ---- */

static void add_call(const Message *message, json_t *call)
{
    HpReading *reading = message->reading;
    json_t *function = hp_json_get_given(call, "function");
    function = json_is_object(function) ? function : call;
    const char *key = hp_call_get_arguments_key(function);
    const json_t *tool = hp_tools_find(reading->entry->tools, hp_json_get_string(function, "name"));
    if (key && reading->is_padded &&
        hp_arguments_unpad(json_object_get(function, key), json_object_get(tool, "parameters")))
        hp_log_entry_note(reading->entry,
                          "have null arguments that Arrow padded them with, which are taken out");
    if (reading->is_plain_text && !hp_json_get_given(function, "name"))
        json_object_set_new(function, "name", json_string("act"));
    /* A Responses item has an id of its own too, which no result refers to. */
    if (hp_json_get_given(call, "call_id"))
        json_object_set(call, "id", hp_reading_take(reading, call, "call_id"));
    json_array_append(message->calls, call);
}

/* One call or a list of them, either perhaps as a string. */
static void add_calls(const Message *message, json_t *given)
{
    json_t *calls = hp_reading_decode(message->reading, given);
    for (size_t i = 0; i < json_array_size(calls); i++)
        add_call(message, hp_reading_decode(message->reading, json_array_get(calls, i)));
    if (!json_is_array(calls) && !hp_json_is_empty(calls))
        add_call(message, calls);
}

static void note_rest_of_calls(const Message *message)
{
    for (size_t i = 0; i < json_array_size(message->calls); i++) {
        json_t *call = json_array_get(message->calls, i);
        hp_reading_flatten(message->reading, call, "function");
        if (hp_call_get_arguments_key(call))
            json_object_del(call, hp_call_get_arguments_key(call));
        json_object_del(call, "name");
        hp_reading_note_rest(message->reading, call);
    }
}

/* Many data sets write calls into a reply's text, between the tags of chat/calls.h. */
static void lift_written_calls(json_t *reply)
{
    const char *content = hp_message_get_content(reply);
    g_autoptr(json_t) parsed = strstr(content, HP_CALL_OPEN) ? hp_reply_parse(content) : NULL;
    json_t *calls = json_object_get(parsed, "tool_calls"),
           *own = json_object_get(reply, "tool_calls");
    if (!calls)
        return;
    json_object_set(reply, "content", json_object_get(parsed, "content"));
    if (!own)
        json_object_set(reply, "tool_calls", calls);
}

/* ---- Results ---- */

/* Hermes's data has results inside the tags that a chat template would add once more. Returns the
 * texts between them, or NULL unless they are all that there is. */
static json_t *unwrapped_results_new(const char *content)
{
    g_autoptr(json_t) results = json_array();
    for (const char *at = content; *(at += strspn(at, " \t\r\n"));) {
        const char *end = g_str_has_prefix(at, RESULT_OPEN) ? strstr(at, RESULT_CLOSE) : NULL;
        if (!end)
            return NULL;
        at += strlen(RESULT_OPEN);
        g_autofree char *result = g_strndup(at, (gsize)(end - at));
        json_array_append_new(results, json_string(g_strstrip(result)));
        at = end + strlen(RESULT_CLOSE);
    }
    return json_array_size(results) > 0 ? g_steal_pointer(&results) : NULL;
}

/* `given` is a message or a part, whose `content` has been taken and may be NULL. */
static bool add_result(const Message *message, json_t *given, json_t *content, GError **error)
{
    HpReading *reading = message->reading;
    json_t *id = hp_reading_take_any(
        reading, given, HP_KEYS("tool_call_id", "tool_use_id", "call_id", "tool_call_ids", "id"));
    id = json_is_array(id) ? json_array_get(id, 0) : id;
    json_t *name = hp_reading_take(reading, given, "name");
    g_autofree char *text = hp_content_dup(content, true, error);
    if (!text)
        return false;
    g_autoptr(json_t) texts = unwrapped_results_new(text);
    /* A message that answers one call by its id is one result, whatever the tool wrote in it. */
    if (json_is_string(id) && json_array_size(texts) > 1)
        g_clear_pointer(&texts, json_decref);
    texts = texts ? texts : json_pack("[s]", text);
    for (size_t i = 0; i < json_array_size(texts); i++)
        json_array_append_new(message->messages,
                              json_pack("{s:s, s:O, s:s*, s:s*}", "role", "tool", "content",
                                        json_array_get(texts, i), "tool_call_id",
                                        i == 0 ? json_string_value(id) : NULL, "name",
                                        json_string_value(name)));
    return true;
}

/* ---- Messages ---- */

static bool has_result_parts(const json_t *content)
{
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        if (find_kind(part_types, hp_json_get_string(part, "type")) == RESULT)
            return true;
    }
    return false;
}

/* Results become messages at once, so they come before any text that the user sent with them. */
static bool sort_parts(const Message *message, json_t *parts, Kind speaker, GError **error)
{
    HpReading *reading = message->reading;
    /* LangChain keeps Anthropic's blocks beside its own list of the same calls. */
    bool has_calls = json_array_size(message->calls) > 0;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        json_t *part = json_array_get(parts, i);
        Kind kind = find_kind(part_types, hp_json_get_string(part, "type"));
        if (kind == REASONING) {
            add_reasoning(message, part);
        } else if (kind == CALL && speaker == ASSISTANT) {
            if (!has_calls)
                add_call(message, part);
        } else if (kind == RESULT && speaker != ASSISTANT) {
            json_t *content =
                hp_reading_take_any(reading, part, HP_KEYS("content", "response", "result"));
            if (!add_result(message, part, content, error))
                return false;
            hp_reading_note_rest(reading, part);
        } else {
            json_array_append(message->texts, part);
        }
    }
    return true;
}

static void note_rest_of_texts(const Message *message)
{
    for (size_t i = 0; i < json_array_size(message->texts); i++) {
        json_t *part = json_array_get(message->texts, i);
        hp_reading_take_any(message->reading, part, HP_KEYS("text", "content", "refusal"));
        hp_reading_note_rest(message->reading, part);
    }
}

/* Calls that stand alone belong to the reply before them, as do those after calls with no result.
 */
static void append_reply(json_t *messages, json_t *reply, bool stands_alone)
{
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    json_t *calls = json_object_get(reply, "tool_calls"),
           *earlier = json_object_get(last, "tool_calls");
    bool joins = hp_message_is(last, "assistant") && calls && !*hp_message_get_content(reply) &&
                 (stands_alone || earlier);
    if (!joins) {
        json_array_append(messages, reply);
        return;
    }
    if (earlier)
        json_array_extend(earlier, calls);
    else
        json_object_set(last, "tool_calls", calls);
    if (json_object_get(reply, "weight"))
        json_object_set(last, "weight", json_object_get(reply, "weight"));
    g_autoptr(GString) reasoning = g_string_new(hp_json_get_string(last, HP_REASONING));
    if (append_reasoning(json_object_get(reply, HP_REASONING), reasoning))
        json_object_set_new(last, HP_REASONING, json_string(reasoning->str));
}

static bool add_reply(const Message *message, json_t *content, bool stands_alone, GError **error)
{
    HpReading *reading = message->reading;
    if (!hp_json_is_empty(hp_reading_take(reading, message->given, "invalid_tool_calls")))
        return hp_fail(error, HP_ERROR_INPUT, "has a call whose arguments are not a JSON object");
    take_reasoning(message);
    double weight = 1;
    if (!read_weight(message, &weight, error))
        return false;
    g_autoptr(json_t) spelt =
        json_pack("{s:s, s:O?, s:O*, s:O, s:o*}", "role", "assistant", "content", content,
                  "refusal", content ? NULL : hp_reading_take(reading, message->given, "refusal"),
                  "tool_calls", message->calls, "weight", weight == 1 ? NULL : json_real(weight));
    json_object_set_new(spelt, HP_REASONING, hp_json_string_new(message->reasoning->str));
    g_string_truncate(message->reasoning, 0);
    g_autoptr(json_t) reply = hp_message_read(spelt, error);
    if (!reply)
        return false;
    note_rest_of_calls(message);
    if (!reading->is_plain_text)
        lift_written_calls(reply);
    append_reply(message->messages, reply, stands_alone);
    return true;
}

/* ShareGPT and ms-swift write a call as the message's content, perhaps after reasoning. */
static bool add_lone_call(const Message *message, json_t *content, GError **error)
{
    const char *text = json_string_value(content);
    if (text && strstr(text, HP_CALL_OPEN) &&
        hp_reading_decode(message->reading, content) == content)
        return add_reply(message, content, true, error);
    g_autofree char *reasoning = NULL;
    const char *call = text && *text == '<'
                           ? hp_reasoning_split(text, HP_THINK_OPEN, HP_THINK_CLOSE, &reasoning)
                           : text;
    g_autoptr(json_t) rest = call != text ? json_string(call) : NULL;
    g_string_append(message->reasoning, reasoning ? reasoning : "");
    if (content) {
        add_calls(message, rest ? rest : content);
    } else {
        g_autoptr(json_t) item = json_copy(message->given);
        add_call(message, item);
        json_object_clear(message->given);
    }
    return add_reply(message, NULL, true, error);
}

static bool add_spoken(const Message *message, Kind speaker, json_t *content, GError **error)
{
    if (speaker == ASSISTANT) {
        add_calls(message, hp_reading_take(message->reading, message->given, "tool_calls"));
        if (json_array_size(message->calls) == 0)
            add_calls(message, hp_reading_take(message->reading, message->given, "function_call"));
    }
    size_t n_before = json_array_size(message->messages);
    if (json_is_array(content)) {
        if (!sort_parts(message, content, speaker, error))
            return false;
        content = message->texts;
    }
    if (speaker == ASSISTANT)
        return add_reply(message, content, false, error);
    g_autofree char *text = hp_content_dup(content, false, error);
    if (text && (*text || json_array_size(message->messages) == n_before))
        json_array_append_new(message->messages,
                              hp_json_message_new(speaker == SYSTEM ? "system" : "user", text));
    return text;
}

/* LangChain wraps a message's fields in one way for messages_to_dict, and in another for dumps. */
static void unwrap(HpReading *reading, json_t *given)
{
    if (json_object_get(given, "lc")) {
        const json_t *path = hp_reading_take(reading, given, "id");
        json_object_set(given, "type", json_array_get(path, json_array_size(path) - 1));
        hp_reading_flatten(reading, given, "kwargs");
    } else if (!json_object_get(given, "role") && !json_object_get(given, "content")) {
        hp_reading_flatten(reading, given, "data");
    }
    hp_reading_flatten(reading, given, "additional_kwargs");
}

static bool has_content(const json_t *given)
{
    static const char *const keys[] = {"content", "value", "parts", "text", "output", "refusal"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (json_object_get(given, keys[i]))
            return true;
    return hp_json_get_given(given, "tool_calls") || hp_json_get_given(given, "function_call");
}

static bool read_message(const Message *message, GError **error)
{
    HpReading *reading = message->reading;
    json_t *given = message->given;
    unwrap(reading, given);
    const char *role =
        json_string_value(hp_reading_take_any(reading, given, HP_KEYS("role", "from", "type")));
    Kind speaker = find_kind(speakers, role);
    if (!role)
        return hp_fail(error, HP_ERROR_INPUT, "has no \"role\"");
    if (speaker == UNKNOWN)
        return hp_fail(error, HP_ERROR_INPUT,
                       "has the role \"%.40s\", not system, user, assistant or tool", role);
    if (speaker != ASSISTANT && speaker != CALL && speaker != REASONING)
        g_string_truncate(message->reasoning, 0); /* it led to no reply */
    if (speaker == REASONING || speaker == EXIT) {
        if (speaker == EXIT)
            hp_log_entry_note(reading->entry,
                              "have a message with the role exit, which is left out");
        else
            add_reasoning(message, given);
        json_object_clear(given);
        return true;
    }
    if (speaker != CALL && !has_content(given) && !reading->is_plain_text)
        return hp_fail(error, HP_ERROR_INPUT, "has no \"content\"");
    if (!hp_json_is_empty(hp_reading_take(reading, given, "images")))
        return hp_fail(error, HP_ERROR_INPUT, "has content that is not text: \"images\"");
    json_t *content =
        hp_reading_take_any(reading, given, HP_KEYS("content", "value", "parts", "text", "output"));
    if (speaker == CALL)
        return add_lone_call(message, content, error);
    if (speaker == RESULT && !has_result_parts(content))
        return add_result(message, given, content, error);
    return add_spoken(message, speaker, content, error);
}

bool hp_dialects_read(HpReading *reading, json_t *list, json_t *messages, GError **error)
{
    reading->is_padded |= hp_messages_are_padded(list);
    g_autoptr(GString) reasoning = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(list); i++) {
        g_autoptr(json_t) texts = json_array(), calls = json_array();
        Message message = {reading, json_array_get(list, i), texts, calls, messages, reasoning};
        if (!read_message(&message, error)) {
            g_prefix_error(error, "message %zu ", i + 1);
            return false;
        }
        note_rest_of_texts(&message);
        hp_reading_note_rest(reading, message.given);
    }
    return true;
}
