/* Loads a chat: finds the template's markup in sample conversations, and checks it against the
 * tokenizer. */
#include "chat/chat_state.h"
#include "chat/sample.h"

#include <string.h>

static GArray *ids_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(int32_t));
}

static bool ends_with(const GArray *ids, const GArray *end)
{
    return ids->len >= end->len &&
           (end->len == 0 || memcmp(&g_array_index(ids, int32_t, ids->len - end->len), end->data,
                                    end->len * sizeof(int32_t)) == 0);
}

/* ---- The end of a turn ---- */

size_t hp_markup_find_control(const HpTokenizer *tokenizer, const char *markup, int32_t *id)
{
    g_autoptr(GArray) ids = ids_new();
    hp_tokenizer_encode_trusted(tokenizer, markup, ids);
    for (guint i = 0; i < ids->len; i++) {
        *id = g_array_index(ids, int32_t, i);
        const char *text = hp_tokenizer_get_added_text(tokenizer, *id);
        const char *found = hp_tokenizer_is_control(tokenizer, *id) ? strstr(markup, text) : NULL;
        if (found)
            return (size_t)(found - markup) + strlen(text);
    }
    return 0;
}

/* The token must be found wherever the template writes it, since each turn is encoded apart. */
static bool check_end_of_turn(const HpChat *chat, GError **error)
{
    g_autoptr(GArray) apart = ids_new();
    hp_tokenizer_encode(chat->tokenizer, "a", apart);
    g_array_append_val(apart, chat->end_of_turn);
    hp_tokenizer_encode(chat->tokenizer, "a", apart);

    g_auto(HpMixedText) text = hp_mixed_text_new();
    hp_mixed_text_append(&text, "a", false);
    hp_mixed_text_append(&text, chat->end_of_turn_text, true);
    hp_mixed_text_append(&text, "a", false);
    g_autoptr(GArray) whole = ids_new();
    hp_tokenizer_encode_mixed(chat->tokenizer, &text, whole);
    if (!ends_with(whole, apart))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "it ends turns with %s, whose normalized or single_word in tokenizer.json "
                       "is not supported: its ids depend on the text beside it",
                       chat->end_of_turn_text);
    return true;
}

/* It is the first control token after an answer. In some templates, that opens the next turn. An
 * ordinary token would not do, since any message could spell it. */
static bool find_end_of_turn(HpChat *chat, GError **error)
{
    g_autofree char *last = hp_sample_between_dup(chat->template, "qa", HP_SAMPLE_ANSWER, NULL);
    g_autofree char *between =
        hp_sample_between_dup(chat->template, "qaf>", HP_SAMPLE_ANSWER, HP_SAMPLE_FOLLOW_UP);
    if (!last || !between)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "it doesn't show a question, its answer and the next question in turn");
    if (!hp_markup_find_control(chat->tokenizer, last, &chat->end_of_turn) &&
        !hp_markup_find_control(chat->tokenizer, between, &chat->end_of_turn)) {
        g_autofree char *shown = g_strescape(between, NULL);
        return hp_fail(
            error, HP_ERROR_INPUT,
            "it follows an answer with \"%.80s\", in which tokenizer.json has no special "
            "token to stop at",
            shown);
    }
    chat->end_of_calls = chat->end_of_turn;
    chat->end_of_turn_text =
        g_strdup(hp_tokenizer_get_added_text(chat->tokenizer, chat->end_of_turn));
    int32_t id = 0;
    GString *hint_open =
        g_string_new(between + hp_markup_find_control(chat->tokenizer, between, &id));
    if (!g_string_replace(hint_open, "user", "hint", 1))
        g_string_append(hint_open, "Hint: ");
    chat->hint_open = g_string_free(hint_open, FALSE);
    return check_end_of_turn(chat, error);
}

/* ---- The start of an answer ---- */

/* Replies are encoded and decoded without their prompts, and so with no dummy prefix. */
static bool check_answer_start(const HpChat *chat, GError **error)
{
    g_autoptr(GArray) prompted = ids_new();
    g_autoptr(GArray) alone = ids_new();
    hp_tokenizer_encode_trusted(chat->tokenizer, chat->prompt_end[false], prompted);
    guint n_prompt = prompted->len;
    hp_tokenizer_encode(chat->tokenizer, "a", prompted);
    hp_tokenizer_encode(chat->tokenizer, "a", alone);
    if (prompted->len != n_prompt + alone->len || !ends_with(prompted, alone))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the assistant's header ends in an added token after which tokenizer.json "
                       "prepends a space, and that is not supported");
    return true;
}

/* Mostly a conversation goes on from its prompt, and the model writes all of the difference. But a
 * template may put an empty thought in only one of the two. */
static void find_answer_start(HpChat *chat)
{
    const HpTemplate *template = chat->template;
    chat->prompt_end[false] = hp_sample_between_dup(template, "q>", HP_SAMPLE_QUESTION, NULL);
    chat->prompt_end[true] = hp_sample_between_dup(template, "+q>", HP_SAMPLE_QUESTION, NULL);
    chat->answer_header = hp_sample_between_dup(template, "qa", NULL, HP_SAMPLE_ANSWER);
    g_autofree char *end = hp_text_between_dup(chat->answer_header, HP_SAMPLE_QUESTION, NULL);
    const char *rest = end && g_str_has_prefix(end, chat->prompt_end[false])
                           ? end + strlen(chat->prompt_end[false])
                           : "";
    chat->answer_open = g_strdup(strstr(rest, template->thought.close) ? "" : rest);
    chat->answer_header[strlen(chat->answer_header) - strlen(chat->answer_open)] = '\0';
}

/* ---- Calls ---- */

/* The text of the message's calls, without the token that ends the turn after them. NULL if the
 * template refuses them. */
static char *calls_text_dup(const HpChat *chat, const json_t *message)
{
    g_auto(HpMixedText) text = hp_mixed_text_new();
    if (hp_chat_write_answer(chat, message, &text, NULL) < 0)
        return NULL;
    for (size_t i = 0; hp_call_syntax_at(i); i++) {
        const char *end = hp_call_syntax_end(hp_call_syntax_at(i));
        gssize found = end ? hp_mixed_text_find_trusted(&text, 0, end) : -1;
        if (found >= 0)
            hp_mixed_text_truncate(&text, (size_t)found);
    }
    return g_strdup(text.bytes->str);
}

static bool response_template_reads_calls(const HpChat *chat)
{
    g_autoptr(json_t) messages = hp_sample_messages_new("c"), tools = hp_sample_tools_new();
    const json_t *message = json_array_get(messages, 0);
    g_autofree char *text = calls_text_dup(chat, message);
    g_autoptr(json_t) read = text ? hp_chat_parse_reply(chat, text, tools) : NULL;
    const json_t *call = json_array_get(json_object_get(message, "tool_calls"), 0);
    const json_t *read_call = json_array_get(json_object_get(read, "tool_calls"), 0);
    return json_equal(json_object_get(call, "function"), json_object_get(read_call, "function"));
}

static void find_syntax(HpChat *chat)
{
    for (size_t n_calls = 2; n_calls > 0 && !chat->syntax; n_calls--) {
        g_autoptr(json_t) message = hp_call_syntax_probe_new(n_calls);
        g_autofree char *text = calls_text_dup(chat, message);
        chat->syntax = text ? hp_call_syntax_find(text, message) : NULL;
    }
    const char *end = chat->syntax ? hp_call_syntax_end(chat->syntax) : NULL;
    int32_t id = end ? hp_tokenizer_added_id(chat->tokenizer, end) : -1;
    if (hp_tokenizer_is_control(chat->tokenizer, id))
        chat->end_of_calls = id;
    if (chat->syntax || !chat->template->response_template)
        return;
    chat->response_template = hp_response_template_new(chat->template->response_template, NULL);
    if (chat->response_template && !response_template_reads_calls(chat))
        g_clear_pointer(&chat->response_template, hp_response_template_free);
}

bool hp_chat_check_tools(const HpChat *chat, const json_t *tools, GError **error)
{
    if (json_array_size(tools) == 0 || chat->syntax || chat->response_template)
        return true;
    g_autoptr(GError) cause = NULL;
    if (chat->template->response_template)
        hp_response_template_free(
            hp_response_template_new(chat->template->response_template, &cause));
    return hp_fail(error, HP_ERROR_UNSUPPORTED,
                   "the chat template of %s writes calls in a syntax that hairpin can't read: give "
                   "tokenizer_config.json a response_template that reads them%s%s%s, or set "
                   "chat_format",
                   chat->template->origin, cause ? " (" : "", cause ? cause->message : "",
                   cause ? ")" : "");
}

/* ---- The whole ---- */

static bool find_markup(HpChat *chat, GError **error)
{
    if (!find_end_of_turn(chat, error))
        return false;
    find_answer_start(chat);
    find_syntax(chat);
    return check_answer_start(chat, error);
}

HpChat *hp_chat_load(const char *folder, const char *format_name, const HpTokenizer *tokenizer,
                     GError **error)
{
    g_autoptr(HpChat) chat = g_new0(HpChat, 1);
    chat->tokenizer = tokenizer;
    chat->template = hp_template_load(folder, format_name, error);
    if (!chat->template)
        return NULL;
    if (!find_markup(chat, error)) {
        g_prefix_error(error, "%s: the chat template of %s: ", folder, chat->template->origin);
        return NULL;
    }
    g_autofree char *result = hp_sample_render_dup(chat->template, "#qcr>", NULL);
    chat->escapes_results = result && strstr(result, "<tool_response>");
    chat->cache = hp_turn_cache_new(tokenizer, chat->end_of_turn_text);
    return g_steal_pointer(&chat);
}

void hp_chat_free(HpChat *chat)
{
    if (!chat)
        return;
    hp_template_free(chat->template);
    hp_turn_cache_free(chat->cache);
    g_free(chat->end_of_turn_text);
    g_free(chat->answer_header);
    g_free(chat->answer_open);
    g_free(chat->prompt_end[false]);
    g_free(chat->prompt_end[true]);
    g_free(chat->hint_open);
    hp_response_template_free(chat->response_template);
    g_free(chat);
}

const HpTemplate *hp_chat_get_template(const HpChat *chat)
{
    return chat->template;
}

const HpThoughtTags *hp_chat_get_thought_tags(const HpChat *chat)
{
    return &chat->template->thought;
}

const HpCallSyntax *hp_chat_get_syntax(const HpChat *chat)
{
    return chat->syntax;
}

int32_t hp_chat_end_of_turn(const HpChat *chat)
{
    return chat->end_of_turn;
}

int32_t hp_chat_end_of_calls(const HpChat *chat)
{
    return chat->end_of_calls;
}
