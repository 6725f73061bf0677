#include "chat/sample.h"

#include "chat/conversation.h"

#include <string.h>

#define TOOL_NAME "look_up"

static json_t *calls_new(void)
{
    return json_pack("[{s:s, s:{s:s, s:{s:i, s:s}}}]", "type", "function", "function", "name",
                     TOOL_NAME, "arguments", "count", 2, "word", HP_SAMPLE_VALUE);
}

json_t *hp_sample_tools_new(void)
{
    return json_pack("[{s:s, s:{s:s, s:s, s:{s:s, s:{s:{s:s, s:s}, s:{s:s, s:s}}, s:[s]}}}]",
                     "type", "function", "function", "name", TOOL_NAME, "description",
                     HP_SAMPLE_PURPOSE, "parameters", "type", "object", "properties", "count",
                     "type", "integer", "description", "How many.", "word", "type", "string",
                     "description", "Which.", "required", "word");
}

json_t *hp_sample_messages_new(const char *script)
{
    static const struct {
        const char *role, *content;
        char letter;
        bool reasons, calls;
    } kinds[] = {
        {"system", HP_SAMPLE_SYSTEM, .letter = 's'},
        {"user", HP_SAMPLE_QUESTION, .letter = 'q'},
        {"user", HP_SAMPLE_FOLLOW_UP, .letter = 'f'},
        {"assistant", HP_SAMPLE_ANSWER, .letter = 'a'},
        {"assistant", HP_SAMPLE_ANSWER, 't', .reasons = true},
        {"assistant", "", 'c', .calls = true},
        {"assistant", "", 'u', .reasons = true, .calls = true},
        {"tool", HP_SAMPLE_RESULT, .letter = 'r'},
    };
    json_t *messages = json_array();
    for (; *script; script++)
        for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
            if (kinds[i].letter == *script)
                json_array_append_new(messages,
                                      json_pack("{s:s, s:s, s:s*, s:o*}", "role", kinds[i].role,
                                                "content", kinds[i].content, HP_REASONING,
                                                kinds[i].reasons ? HP_SAMPLE_THOUGHT : NULL,
                                                "tool_calls", kinds[i].calls ? calls_new() : NULL));
    return messages;
}

char *hp_sample_render_dup(const HpTemplate *template, const char *script, GError **error)
{
    g_autoptr(json_t) messages = hp_sample_messages_new(script);
    g_autoptr(json_t) tools = strchr(script, '#') ? hp_sample_tools_new() : NULL;
    HpSwitch thinking = strchr(script, '+')   ? HP_SWITCH_ON
                        : strchr(script, '?') ? HP_SWITCH_UNSET
                                              : HP_SWITCH_OFF;
    HpRendering rendering = {messages, tools, strchr(script, '>') != NULL, thinking};
    g_auto(HpMixedText) text = hp_mixed_text_new();
    return hp_template_render(template, rendering, &text, error) ? g_strdup(text.bytes->str) : NULL;
}

char *hp_text_between_dup(const char *text, const char *from, const char *to)
{
    const char *start = text && from ? strstr(text, from) : text;
    if (!start)
        return NULL;
    start += from ? strlen(from) : 0;
    const char *end = to ? strstr(start, to) : start + strlen(start);
    return end ? g_strndup(start, (gsize)(end - start)) : NULL;
}

char *hp_sample_between_dup(const HpTemplate *template, const char *script, const char *from,
                            const char *to)
{
    g_autofree char *text = hp_sample_render_dup(template, script, NULL);
    return hp_text_between_dup(text, from, to);
}
