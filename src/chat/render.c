/* Runs a template on a conversation, after putting the messages as that template wants them. */
#include "chat/conversation.h"
#include "chat/template.h"

#include <string.h>

enum { SHORT_ID_LENGTH = 9 };

/* A copy of the calls, each with an id. One that it makes up depends only on the call's place. */
static json_t *numbered_calls_new(const HpTemplate *template, const json_t *calls, size_t *n_before)
{
    json_t *numbered = json_array();
    for (size_t i = 0; i < json_array_size(calls); i++, ++*n_before) {
        json_t *call = json_copy(json_array_get(calls, i));
        const char *id = hp_json_get_string(call, "id");
        if (!id || (template->needs_short_ids && strlen(id) != SHORT_ID_LENGTH))
            json_object_set_new(call, "id", json_sprintf("call%05zu", *n_before % 100000));
        json_array_append_new(numbered, call);
    }
    return numbered;
}

/* Results come in the order of their calls. Changes the list, but none of the messages in it. */
static void link_results(const HpTemplate *template, json_t *messages)
{
    const json_t *awaited = NULL;
    for (size_t i = 0, n_calls = 0, n_answered = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        const json_t *calls = json_object_get(message, "tool_calls");
        const json_t *answered =
            hp_message_is(message, "tool") ? json_array_get(awaited, n_answered++) : NULL;
        if (!calls && !answered)
            continue;
        json_t *linked = json_copy(message);
        if (calls) {
            json_object_set_new(linked, "tool_calls",
                                numbered_calls_new(template, calls, &n_calls));
            awaited = json_object_get(linked, "tool_calls");
            n_answered = 0;
        } else {
            json_object_set(linked, "tool_call_id", json_object_get(answered, "id"));
            json_object_set(linked, "name",
                            json_object_get(json_object_get(answered, "function"), "name"));
        }
        json_array_set_new(messages, i, linked);
    }
}

static void rename_reasoning(const char *key, json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *reasoning = json_object_get(json_array_get(messages, i), HP_REASONING);
        if (!reasoning)
            continue;
        json_t *renamed = json_copy(json_array_get(messages, i));
        json_object_set(renamed, key, reasoning);
        json_array_set_new(messages, i, renamed);
    }
}

/* The interpreter counts lines from the start of the additions. */
static void pass_on(const HpTemplate *template, const GError *cause, GError **error)
{
    char *rest = cause->message;
    guint64 line = g_str_has_prefix(rest, "line ") ? g_ascii_strtoull(rest + 5, &rest, 10) : 0;
    if (line > template->n_lines_before)
        g_set_error(error, cause->domain, cause->code, "the chat template of %s, line %zu%s",
                    template->origin, (size_t)line - template->n_lines_before, rest);
    else
        g_set_error(error, cause->domain, cause->code, "the chat template of %s%s%s",
                    template->origin, line ? "" : ": ", rest);
}

bool hp_template_render(const HpTemplate *template, HpRendering rendering, HpMixedText *text,
                        GError **error)
{
    json_t *messages = json_copy((json_t *)rendering.messages);
    if (template->links_results)
        link_results(template, messages);
    if (template->thought_key && !g_str_equal(template->thought_key, HP_REASONING))
        rename_reasoning(template->thought_key, messages);
    g_autoptr(json_t) variables =
        json_pack("{s:o, s:O?, s:n, s:b}", "messages", messages, "tools",
                  json_array_size(rendering.tools) > 0 ? rendering.tools : NULL, "documents",
                  "add_generation_prompt", rendering.opens_reply);
    if (rendering.thinking != HP_SWITCH_UNSET)
        json_object_set_new(variables, "enable_thinking",
                            json_boolean(rendering.thinking == HP_SWITCH_ON));
    g_autoptr(GError) cause = NULL;
    if (hp_jinja_render(template->jinja, template->special_tokens, variables, text, &cause))
        return true;
    pass_on(template, cause, error);
    return false;
}
