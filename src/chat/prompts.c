/* Turns conversations into ids. */
#include "chat/chat_state.h"

#include <string.h>

#define RESULT_OPEN "<tool_response>"
#define RESULT_CLOSE "</tool_response>"

/* ---- Messages ---- */

/* Puts a copy with that content in a message's place. */
static void set_content(json_t *messages, size_t index, const char *content)
{
    json_t *copy = json_copy(json_array_get(messages, index));
    json_object_set_new(copy, "content", hp_json_string_new(content));
    json_array_set_new(messages, index, copy);
}

/* Whether the text starts with the tag, once the bytes that encoding may drop are left out. */
static bool encodes_to_tag(const HpTokenizer *tokenizer, const char *text, const char *tag)
{
    for (; *tag && *text; text++) {
        if (*text == *tag)
            tag++;
        else if (!hp_tokenizer_may_drop_byte(tokenizer, *text))
            return false;
    }
    return !*tag;
}

/* Results often stand in a user's turn, and many tokenizers have no token for their tags, so a
 * message that spelt those would have the very ids of a result. Such a tag's "<" becomes "&lt;". */
static void escape_results(const HpTokenizer *tokenizer, json_t *messages, size_t index)
{
    const json_t *message = json_array_get(messages, index);
    if (!hp_message_is(message, "user") && !hp_message_is(message, "tool"))
        return;
    const char *rest = hp_message_get_content(message);
    g_autoptr(GString) escaped = NULL;
    for (const char *at = rest; (at = strchr(at, '<')); at++) {
        if (!encodes_to_tag(tokenizer, at, RESULT_OPEN) &&
            !encodes_to_tag(tokenizer, at, RESULT_CLOSE))
            continue;
        escaped = escaped ? escaped : g_string_new(NULL);
        g_string_append(g_string_append_len(escaped, rest, at - rest), "&lt;");
        rest = at + 1;
    }
    if (escaped)
        set_content(messages, index, g_string_append(escaped, rest)->str);
}

/* The first n_messages, as the template is to get them. `note` may be NULL. */
static json_t *shown_messages_new(const HpChat *chat, const json_t *messages, size_t n_messages,
                                  const char *note)
{
    json_t *shown = json_array();
    for (size_t i = 0; i < n_messages; i++) {
        json_array_append(shown, json_array_get(messages, i));
        if (note && i + 1 == n_messages) {
            g_autofree char *noted =
                g_strconcat(hp_message_get_content(json_array_get(shown, i)), note, NULL);
            set_content(shown, i, noted);
        }
        if (chat->escapes_results)
            escape_results(chat->tokenizer, shown, i);
    }
    return shown;
}

/* ---- Prompts ---- */

/* Where the text ends with that markup; -1 if it doesn't. */
static gssize find_ending(const HpMixedText *text, const char *markup)
{
    return hp_mixed_text_find_trusted(
        text, text->bytes->len - MIN(text->bytes->len, strlen(markup)), markup);
}

/* Gemma 4's template opens a thought after a tool's result, but not after a question. A reply
 * always starts with that tag, so the prompt leaves it to the reply. */
static void leave_thought_unopened(const HpChat *chat, HpMixedText *text)
{
    gssize start = find_ending(text, chat->template->thought.open);
    if (start >= 0 && find_ending(text, chat->prompt_end[true]) < 0)
        hp_mixed_text_truncate(text, (size_t)start);
}

/* The hint takes the place of the reply that the prompt has opened, and then opens it again. Where
 * the prompt ends in some other way than after a question, that reply is closed instead. */
static void add_hint(const HpChat *chat, const HpChatPrompt *prompt, HpMixedText *text)
{
    const char *prompt_end = chat->prompt_end[prompt->thinking];
    int32_t id = 0;
    size_t n_closing = hp_markup_find_control(chat->tokenizer, prompt_end, &id);
    gssize start = find_ending(text, prompt_end);
    if (n_closing > 0 && start >= 0)
        hp_mixed_text_truncate(text, (size_t)start + n_closing);
    else
        hp_mixed_text_append(text, chat->end_of_turn_text, true);
    hp_mixed_text_append(text, chat->hint_open, true);
    hp_mixed_text_append(text, prompt->hint, false);
    hp_mixed_text_append(text, prompt_end, true);
}

bool hp_chat_render_prompt(const HpChat *chat, const HpChatPrompt *prompt, GArray *ids,
                           GError **error)
{
    g_autoptr(json_t) messages =
        shown_messages_new(chat, prompt->messages, prompt->n_messages, prompt->note);
    HpRendering rendering = {messages, prompt->tools, true,
                             prompt->thinking ? HP_SWITCH_ON : HP_SWITCH_OFF};
    g_auto(HpMixedText) text = hp_mixed_text_new();
    if (!hp_template_render(chat->template, rendering, &text, error))
        return false;
    if (prompt->thinking)
        leave_thought_unopened(chat, &text);
    if (prompt->hint)
        add_hint(chat, prompt, &text);
    guint n_before = ids->len;
    hp_turn_cache_encode(chat->cache, &text, ids);
    return ids->len > n_before ||
           hp_fail(error, HP_ERROR_INPUT, "the chat template of %s gives an empty prompt",
                   chat->template->origin);
}

/* ---- Whole conversations ---- */

static bool render_whole(const HpChat *chat, const json_t *messages, const json_t *tools,
                         HpMixedText *text, GError **error)
{
    g_autoptr(json_t) shown = shown_messages_new(chat, messages, json_array_size(messages), NULL);
    for (size_t i = 0; !chat->template->thought_key && i < json_array_size(shown); i++) {
        const json_t *message = json_array_get(shown, i);
        const char *reasoning = hp_json_get_string(message, HP_REASONING);
        g_autofree char *content = reasoning ? g_strconcat("<think>\n", reasoning, "\n</think>\n\n",
                                                           hp_message_get_content(message), NULL)
                                             : NULL;
        if (content)
            set_content(shown, i, content);
    }
    return hp_template_render(chat->template, (HpRendering){shown, tools, false, HP_SWITCH_UNSET},
                              text, error);
}

bool hp_chat_render(const HpChat *chat, const json_t *messages, const json_t *tools, GArray *ids,
                    GError **error)
{
    g_auto(HpMixedText) text = hp_mixed_text_new();
    if (!render_whole(chat, messages, tools, &text, error))
        return false;
    hp_turn_cache_encode(chat->cache, &text, ids);
    return true;
}

bool hp_chat_measure(const HpChat *chat, const json_t *messages, const json_t *tools,
                     size_t *size_bytes, GError **error)
{
    g_auto(HpMixedText) text = hp_mixed_text_new();
    bool ok = render_whole(chat, messages, tools, &text, error);
    *size_bytes = text.bytes->len;
    return ok;
}
