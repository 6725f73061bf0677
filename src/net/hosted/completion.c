#include "net/hosted/completion.h"

#include "chat/calls.h"
#include "chat/conversation.h"

#include <string.h>

enum { MAX_OBJECTS_TRIED = 1000, MAX_ERROR_BYTES = 4096 };

static void set_default_take(json_t *object, const char *key, json_t *value)
{
    if (json_object_get(object, key))
        json_decref(value);
    else
        json_object_set_new(object, key, value);
}

/* Gemini wants a signature on a reply's first call, and accepts this stand-in for a call that it
 * didn't write. */
static void add_stand_ins(json_t *message, unsigned quirks)
{
    json_t *call = json_array_get(json_object_get(message, "tool_calls"), 0);
    if (call && (quirks & HP_QUIRK_SIGNED_CALLS))
        set_default_take(call, "extra_content",
                         json_pack("{s:{s:s}}", "google", "thought_signature",
                                   "skip_thought_signature_validator"));
    if (hp_message_is(message, "assistant") && (quirks & HP_QUIRK_REASONED_CALLS))
        set_default_take(message, "reasoning_content", json_string(" "));
}

char *hp_completion_body_dup(const json_t *request, unsigned quirks, json_t *fields)
{
    g_autoptr(json_t) body = json_deep_copy(request);
    bool wants_object = json_object_get(body, "response_format");
    if (quirks & HP_QUIRK_NO_SCHEMA)
        json_object_del(body, "response_format");
    if ((quirks & HP_QUIRK_NO_TEMPERATURE) || (wants_object && (quirks & HP_QUIRK_NO_GREEDY)))
        json_object_del(body, "temperature");
    const json_t *messages = json_object_get(body, "messages");
    for (size_t i = 0; i < json_array_size(messages); i++)
        add_stand_ins(json_array_get(messages, i), quirks);
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(body, json_object_iter_key(at));
        else
            json_object_set(body, json_object_iter_key(at), json_object_iter_value(at));
    }
    if (quirks & HP_QUIRK_COMPLETION_TOKENS)
        set_default_take(body, "max_completion_tokens",
                         json_incref(json_object_get(body, "max_tokens")));
    if (json_object_get(body, "max_completion_tokens"))
        json_object_del(body, "max_tokens");
    return json_dumps(body, JSON_COMPACT | JSON_REAL_PRECISION(15));
}

unsigned hp_completion_quirks(const char *refusal)
{
    unsigned quirks = 0;
    if (strstr(refusal, "messages")) /* it may quote the whole request */
        return quirks;
    if (strstr(refusal, "response_format") || strstr(refusal, "schema"))
        quirks |= HP_QUIRK_NO_SCHEMA;
    if (strstr(refusal, "temperature"))
        quirks |= HP_QUIRK_NO_TEMPERATURE;
    if (strstr(refusal, "max_completion_tokens") && strstr(refusal, "not supported"))
        quirks |= HP_QUIRK_COMPLETION_TOKENS;
    if (strstr(refusal, "thought_signature"))
        quirks |= HP_QUIRK_SIGNED_CALLS;
    if (strstr(refusal, "reasoning_content") &&
        (strstr(refusal, "passed back") || strstr(refusal, "Missing") ||
         strstr(refusal, "missing")))
        quirks |= HP_QUIRK_REASONED_CALLS;
    return quirks;
}

char *hp_without_reasoning_dup(const char *text)
{
    const char *closed = g_strrstr(text, "</think>");
    if (closed)
        text = closed + strlen("</think>");
    const char *opened = strstr(text, "<think>");
    return g_strstrip(opened ? g_strndup(text, (size_t)(opened - text)) : g_strdup(text));
}

/* A call that makes no sense is the model's mistake, so it is kept as the text that it is. */
static char *calling_dup(const json_t *message, json_t *calls)
{
    g_autofree char *content = hp_json_content_dup(json_object_get(message, "content"));
    g_autofree char *said = hp_without_reasoning_dup(content);
    g_autoptr(json_t) reply = hp_json_message_new("assistant", said);
    json_object_set(reply, "tool_calls", calls);
    g_autoptr(json_t) read = hp_message_read(reply, NULL);
    if (read)
        return hp_reply_text_dup(read);
    g_autofree char *garbled = hp_json_spaced_dup(calls);
    return g_strconcat(said, *said ? "\n" : "", HP_CALL_OPEN "\n", garbled, "\n" HP_CALL_CLOSE,
                       NULL);
}

/* A server that expects reasoning, from a model that gives none, puts the answer in the field for
 * reasoning. */
static char *answer_dup(const json_t *message, bool is_cut)
{
    static const char *const keys[] = {"content", "reasoning_content", "reasoning"};
    json_t *calls = json_object_get(message, "tool_calls");
    if (json_array_size(calls) > 0)
        return is_cut ? NULL : calling_dup(message, calls);
    for (size_t i = 0; i < (is_cut ? 1 : G_N_ELEMENTS(keys)); i++) {
        g_autofree char *content = hp_json_content_dup(json_object_get(message, keys[i]));
        g_autofree char *text = hp_without_reasoning_dup(content);
        if (*text)
            return g_steal_pointer(&text);
    }
    return NULL;
}

static size_t count_of(double number)
{
    return (size_t)CLAMP(number, 0, G_MAXINT32);
}

HpCompletion hp_completion_read(const GString *body)
{
    g_autoptr(json_t) response = hp_json_parse(body->str, body->len, NULL);
    const json_t *choice = json_array_get(json_object_get(response, "choices"), 0);
    const json_t *usage = json_object_get(response, "usage");
    json_t *message = json_object_get(choice, "message");
    double n_prompt = hp_json_get_number(usage, "prompt_tokens");
    double n_tokens = MAX(hp_json_get_number(usage, "total_tokens"),
                          n_prompt + hp_json_get_number(usage, "completion_tokens"));
    /* Gateways to Anthropic's models may count the cached part of a prompt apart. */
    double n_cached = hp_json_get_number(usage, "cache_read_input_tokens") +
                      hp_json_get_number(usage, "cache_creation_input_tokens");
    bool is_cut = g_strcmp0(hp_json_get_string(choice, "finish_reason"), "length") == 0;
    return (HpCompletion){answer_dup(message, is_cut), is_cut, count_of(n_tokens),
                          count_of(n_prompt + n_cached), json_incref(message)};
}

void hp_completion_clear(HpCompletion *completion)
{
    g_free(completion->text);
    json_decref(completion->message);
}

/* Gemini wraps the usual object in a list. */
static json_t *error_new(const GString *body)
{
    g_autoptr(json_t) response = hp_json_parse(body->str, body->len, NULL);
    return json_incref(
        json_object_get(json_is_array(response) ? json_array_get(response, 0) : response, "error"));
}

char *hp_completion_error_dup(const GString *body)
{
    g_autoptr(json_t) error = error_new(body);
    const char *message = hp_json_get_string(error, "message");
    return message ? g_strdup(message)
                   : g_utf8_make_valid(body->str, (gssize)MIN(body->len, MAX_ERROR_BYTES));
}

double hp_completion_retry_seconds(const GString *body)
{
    g_autoptr(json_t) error = error_new(body);
    const json_t *details = json_object_get(error, "details");
    for (size_t i = 0; i < json_array_size(details); i++) {
        const char *delay = hp_json_get_string(json_array_get(details, i), "retryDelay");
        /* As in "23s", which is rounded down. */
        if (delay && g_ascii_isdigit(*delay))
            return g_ascii_strtod(delay, NULL) + 1;
    }
    return 0;
}

json_t *hp_tagged_object_new(const char *text, const char *id)
{
    size_t length = strlen(text), n_tried = 0;
    for (size_t at = length; at-- > 0 && n_tried < MAX_OBJECTS_TRIED;) {
        if (text[at] != '{')
            continue;
        n_tried++;
        const char *end = NULL;
        g_autoptr(json_t) object = hp_json_parse_leading(text + at, HP_JSON_EXACT, &end);
        if (g_strcmp0(hp_json_get_string(object, "id"), id) == 0)
            return g_steal_pointer(&object);
    }
    return NULL;
}

json_t *hp_object_schema_take(json_t *properties)
{
    json_t *required = json_array();
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        json_array_append_new(required, json_string(json_object_iter_key(at)));
    return json_pack("{s:s, s:o, s:o, s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}
