/* Writes an assistant's message as the model would, and reads one from what the model wrote. */
#include "chat/calls.h"
#include "chat/chat_state.h"
#include "chat/reasoning.h"
#include "chat/sample.h"

#include <string.h>

/* ---- Writing ---- */

/* The message is rendered as the answer to a sample question, so its text doesn't depend on the
 * conversation that it is part of. */
int32_t hp_chat_write_answer(const HpChat *chat, const json_t *message, HpMixedText *text,
                             GError **error)
{
    g_autoptr(json_t) messages = hp_sample_messages_new("q");
    json_t *answer = json_copy((json_t *)message);
    json_object_del(answer, HP_REASONING);
    json_array_append_new(messages, answer);
    g_auto(HpMixedText) whole = hp_mixed_text_new();
    if (!hp_template_render(chat->template, (HpRendering){.messages = messages}, &whole, error))
        return -1;

    /* A call's header may differ from that of content. */
    size_t start = 0;
    while (chat->answer_header[start] && chat->answer_header[start] == whole.bytes->str[start])
        start++;
    while (start > 0 && ((guchar)whole.bytes->str[start] & 0xC0) == 0x80)
        start--;
    int32_t last = chat->end_of_calls;
    gssize end = hp_mixed_text_find_trusted(&whole, start,
                                            hp_tokenizer_get_added_text(chat->tokenizer, last));
    if (end < 0) {
        last = chat->end_of_turn;
        end = hp_mixed_text_find_trusted(&whole, start, chat->end_of_turn_text);
    }
    hp_mixed_text_clear(text);
    *text = hp_mixed_text_slice(&whole, start, end < 0 ? whole.bytes->len : (size_t)end);
    return last;
}

bool hp_chat_render_answer(const HpChat *chat, const json_t *message, GArray *ids, GError **error)
{
    g_auto(HpMixedText) text = hp_mixed_text_new();
    int32_t last = hp_chat_write_answer(chat, message, &text, error);
    if (last < 0)
        return false;
    hp_tokenizer_encode_mixed(chat->tokenizer, &text, ids);
    g_array_append_val(ids, last);
    return true;
}

void hp_chat_begin_answer(const HpChat *chat, const char *text, GArray *ids)
{
    g_auto(HpMixedText) answer = hp_mixed_text_new();
    hp_mixed_text_append(&answer, chat->answer_open, true);
    hp_mixed_text_append(&answer, text, false);
    hp_tokenizer_encode_mixed(chat->tokenizer, &answer, ids);
}

/* ---- Reading ---- */

const char *hp_chat_split_reply(const HpChat *chat, const char *text, char **reasoning)
{
    const HpThoughtTags *tags = &chat->template->thought;
    g_autofree char *open = g_strstrip(g_strdup(tags->open));
    g_autofree char *close = g_strstrip(g_strdup(tags->close));
    const char *answer = hp_reasoning_split(text, *open ? open : HP_THINK_OPEN, close, reasoning);
    return answer + (g_str_has_prefix(answer, chat->answer_open) ? strlen(chat->answer_open) : 0);
}

json_t *hp_chat_parse_plain_reply(const HpChat *chat, const char *text)
{
    g_autofree char *reasoning = NULL;
    const char *content = hp_chat_split_reply(chat, text, &reasoning);
    return json_pack("{s:s, s:s, s:s*}", "role", "assistant", "content", content, HP_REASONING,
                     reasoning);
}

/* A response template may look for the end of turn, as Llama 3's does, or know nothing of it. */
static json_t *parse_by_template(const HpChat *chat, const char *answer, const json_t *tools)
{
    g_autofree char *ended = g_strconcat(answer, chat->end_of_turn_text, NULL);
    json_t *message = hp_response_template_parse(chat->response_template, ended, tools);
    if (!g_str_has_suffix(hp_message_get_content(message), chat->end_of_turn_text))
        return message;
    json_decref(message);
    return hp_response_template_parse(chat->response_template, answer, tools);
}

json_t *hp_chat_parse_reply(const HpChat *chat, const char *text, const json_t *tools)
{
    g_autofree char *reasoning = NULL;
    const char *answer = hp_chat_split_reply(chat, text, &reasoning);
    json_t *message = NULL;
    if (chat->response_template) {
        message = parse_by_template(chat, answer, tools);
    } else if (chat->syntax) {
        message = hp_call_syntax_parse(chat->syntax, answer, tools);
    } else {
        g_autofree char *content = g_strdup(answer);
        message = hp_json_message_new("assistant", g_strstrip(content));
    }
    if (reasoning)
        json_object_set_new(message, HP_REASONING, hp_json_string_new(reasoning));
    return message;
}

/* A response template can only be read from a whole reply. */
size_t hp_chat_count_content(const HpChat *chat, const char *text, size_t size)
{
    if (chat->syntax)
        return hp_call_syntax_count_content(chat->syntax, text, size);
    return chat->response_template ? 0 : size;
}
