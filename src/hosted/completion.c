#include "hosted/completion.h"

#include "base/calls.h"
#include "base/conversation.h"

#include <string.h>

enum { MAX_OBJECTS_TRIED = 1000, MAX_ERROR_BYTES = 4096 };

char *hp_completion_body_dup(const json_t *request, unsigned quirks)
{
    g_autoptr(json_t) body = json_copy((json_t *)request);
    if (quirks & HP_QUIRK_NO_SCHEMA)
        json_object_del(body, "response_format");
    if (quirks & HP_QUIRK_NO_TEMPERATURE)
        json_object_del(body, "temperature");
    if (quirks & HP_QUIRK_COMPLETION_TOKENS) {
        json_object_set(body, "max_completion_tokens", json_object_get(body, "max_tokens"));
        json_object_del(body, "max_tokens");
    }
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

/* A server that expects reasoning, from a model that gives none, files the answer under it. */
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

HpCompletion hp_completion_read(const GString *body)
{
    g_autoptr(json_t) response = json_loadb(body->str, body->len, 0, NULL);
    const json_t *choice = json_array_get(json_object_get(response, "choices"), 0);
    const json_t *usage = json_object_get(response, "usage");
    double n_tokens = MAX(hp_json_get_number(usage, "total_tokens"),
                          hp_json_get_number(usage, "prompt_tokens") +
                              hp_json_get_number(usage, "completion_tokens"));
    bool is_cut = g_strcmp0(hp_json_get_string(choice, "finish_reason"), "length") == 0;
    return (HpCompletion){answer_dup(json_object_get(choice, "message"), is_cut), is_cut,
                          (size_t)CLAMP(n_tokens, 0, G_MAXINT32)};
}

char *hp_completion_error_dup(const GString *body)
{
    g_autoptr(json_t) response = json_loadb(body->str, body->len, 0, NULL);
    const char *message = hp_json_get_string(json_object_get(response, "error"), "message");
    return message ? g_strdup(message)
                   : g_utf8_make_valid(body->str, (gssize)MIN(body->len, MAX_ERROR_BYTES));
}

json_t *hp_tagged_object_new(const char *text, const char *id)
{
    size_t length = strlen(text), n_tried = 0;
    for (size_t at = length; at-- > 0 && n_tried < MAX_OBJECTS_TRIED;) {
        if (text[at] != '{')
            continue;
        n_tried++;
        g_autoptr(json_t) object = json_loadb(text + at, length - at, JSON_DISABLE_EOF_CHECK, NULL);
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
