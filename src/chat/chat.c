/* Turns conversations into ids under a chat format. */
#include "chat/chat.h"

#include "chat/calls.h"
#include "chat/jinja.h"
#include "chat/template.h"

#include <string.h>

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"
#define RESULT_OPEN "<tool_response>"
#define RESULT_CLOSE "</tool_response>"

struct HpChat {
    const HpTokenizer *tokenizer;
    HpTemplate template;
    int32_t end_of_turn;
};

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

/* A token that opens or ends turns must be found wherever the format writes it, and must leave the
 * markup `before` it alone, since each turn is encoded apart. */
static bool check_control(const HpTokenizer *tokenizer, const char *control, const char *before,
                          GError **error)
{
    int32_t id = hp_tokenizer_added_id(tokenizer, control);
    /* As an ordinary token, it could be forged by any message that spelt it. */
    if (!hp_tokenizer_is_control(tokenizer, id))
        return hp_fail(error, HP_ERROR_INPUT,
                       "the chat template uses %s, which tokenizer.json lacks", control);
    g_autofree char *first = g_strconcat("a", before, NULL);
    g_autoptr(GArray) apart = ids_new();
    hp_tokenizer_encode(tokenizer, first, apart);
    g_array_append_val(apart, id);
    hp_tokenizer_encode(tokenizer, "a", apart);

    g_auto(HpMixedText) text = hp_mixed_text_new();
    hp_mixed_text_append(&text, first, false);
    hp_mixed_text_append(&text, control, true);
    hp_mixed_text_append(&text, "a", false);
    g_autoptr(GArray) whole = ids_new();
    hp_tokenizer_encode_mixed(tokenizer, &text, whole);
    if (!ends_with(whole, apart))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the chat template uses %s, whose normalized, single_word or lstrip in "
                       "tokenizer.json is not supported: its ids depend on the text beside it",
                       control);
    return true;
}

/* Replies are encoded and decoded without their prompts, and so with no dummy prefix. */
static bool check_reply_start(const HpChat *chat, GError **error)
{
    g_autoptr(GArray) prompted = ids_new();
    g_autoptr(GArray) alone = ids_new();
    hp_chat_open_assistant(chat, false, prompted);
    guint n_prompt = prompted->len;
    hp_tokenizer_encode(chat->tokenizer, "a", prompted);
    hp_tokenizer_encode(chat->tokenizer, "a", alone);
    if (prompted->len != n_prompt + alone->len || !ends_with(prompted, alone))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the assistant's header ends in an added token after which tokenizer.json "
                       "prepends a space, and that is not supported");
    return true;
}

HpChat *hp_chat_load(const char *folder, const char *format_name, const HpTokenizer *tokenizer,
                     GError **error)
{
    g_autoptr(HpChat) chat = g_new0(HpChat, 1);
    chat->tokenizer = tokenizer;
    if (!hp_template_read(folder, format_name, &chat->template, error))
        return NULL;
    const HpMarkup *markup = chat->template.format->markup;
    if (!check_control(tokenizer, markup->role_open, markup->after_turn, error) ||
        !check_control(tokenizer, markup->end_of_turn, "", error) ||
        !check_reply_start(chat, error)) {
        g_prefix_error(error, "%s: ", folder);
        return NULL;
    }
    chat->end_of_turn = hp_tokenizer_added_id(tokenizer, markup->end_of_turn);
    return g_steal_pointer(&chat);
}

void hp_chat_free(HpChat *chat)
{
    if (!chat)
        return;
    hp_template_clear(&chat->template);
    g_free(chat);
}

const char *hp_chat_name(const HpChat *chat)
{
    return chat->template.format->name;
}

char *hp_chat_jinja_dup(const HpChat *chat)
{
    const char *name = hp_chat_name(chat);
    bool is_ours = g_str_equal(name, "chatml") ||
                   (g_str_equal(name, "qwen2.5") && !chat->template.is_recognised);
    return is_ours ? hp_jinja_dup(chat->template.default_system) : NULL;
}

bool hp_chat_is_recognised(const HpChat *chat)
{
    return chat->template.is_recognised;
}

const HpTemplate *hp_chat_get_template(const HpChat *chat)
{
    return &chat->template;
}

int32_t hp_chat_end_of_turn(const HpChat *chat)
{
    return chat->end_of_turn;
}

/* ---- Turns ---- */

/* Text waits in `pending` until the turn ends, because a token may span the markup and
 * the content beside it. */
typedef struct {
    const HpChat *chat;
    HpMixedText pending;
    GArray *ids;
} Turn;

static void put_markup(Turn *turn, const char *markup)
{
    hp_mixed_text_append(&turn->pending, markup, true);
}

static void flush(Turn *turn)
{
    hp_tokenizer_encode_mixed(turn->chat->tokenizer, &turn->pending, turn->ids);
    hp_mixed_text_empty(&turn->pending);
}

/* As Python's str.isspace, which Jinja's trim goes by. */
static bool is_space(const char *at)
{
    gunichar c = g_utf8_get_char(at);
    return g_unichar_isspace(c) || c == '\v' || (c >= 0x1C && c <= 0x1F) || c == 0x85;
}

static void put_content(Turn *turn, const char *content, bool starts, bool ends)
{
    bool trims = turn->chat->template.format->markup->trims;
    g_autofree char *valid = g_utf8_make_valid(content, -1);
    const char *start = valid, *end = valid + strlen(valid);
    while (trims && starts && is_space(start))
        start = g_utf8_next_char(start);
    while (trims && ends && end > start && is_space(g_utf8_prev_char(end)))
        end = g_utf8_prev_char(end);
    g_string_append_len(turn->pending.bytes, start, end - start);
    hp_mixed_text_mark(&turn->pending, false);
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

/* The content of a user's or a tool's message. Results stand in a user's turn, and many tokenizers
 * have no token for their tags, so a message that spelt those would have the very ids of a result.
 * Such a tag's "<" is written "&lt;". */
static void put_outside_text(Turn *turn, const char *content, bool starts, bool ends)
{
    const HpTokenizer *tokenizer = turn->chat->tokenizer;
    bool has_results = turn->chat->template.format->markup->has_tools;
    g_autoptr(GString) escaped = g_string_sized_new(strlen(content));
    for (const char *at = content; *at; at++) {
        if (has_results && *at == '<' &&
            (encodes_to_tag(tokenizer, at, RESULT_OPEN) ||
             encodes_to_tag(tokenizer, at, RESULT_CLOSE)))
            g_string_append(escaped, "&lt;");
        else
            g_string_append_c(escaped, *at);
    }
    put_content(turn, escaped->str, starts, ends);
}

static Turn turn_open(const HpChat *chat, const char *role, GArray *ids)
{
    Turn turn = {chat, hp_mixed_text_new(), ids};
    put_markup(&turn, chat->template.format->markup->role_open);
    put_markup(&turn, role);
    put_markup(&turn, chat->template.format->markup->role_close);
    return turn;
}

/* Encodes what is pending and frees the turn, without closing it. */
static void turn_leave(Turn *turn)
{
    flush(turn);
    hp_mixed_text_clear(&turn->pending);
}

static void turn_close(Turn *turn)
{
    put_markup(turn, turn->chat->template.format->markup->end_of_turn);
    put_markup(turn, turn->chat->template.format->markup->after_turn);
    turn_leave(turn);
}

static void put_tools(Turn *turn, const json_t *tools)
{
    put_markup(turn, HP_TOOLS_BEFORE);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        g_autofree char *tool = hp_json_spaced_dup(json_array_get(tools, i));
        put_markup(turn, "\n");
        hp_mixed_text_append(&turn->pending, tool, false);
    }
    put_markup(turn, turn->chat->template.tools_after);
}

static void begin(const HpChat *chat, const char *system, const json_t *tools, GArray *ids)
{
    const char *preamble = chat->template.format->preamble;
    const char *content = system ? system : chat->template.default_system;
    bool has_tools = json_array_size(tools) > 0;
    hp_tokenizer_encode_trusted(chat->tokenizer, chat->template.format->markup->begin, ids);
    if (!content && !preamble && !has_tools)
        return;
    Turn turn = turn_open(chat, "system", ids);
    put_markup(&turn, preamble ? preamble : "");
    put_content(&turn, content ? content : "", true, true);
    put_markup(&turn, content && has_tools ? "\n\n" : "");
    if (has_tools)
        put_tools(&turn, tools);
    turn_close(&turn);
}

void hp_chat_begin(const HpChat *chat, const char *system, GArray *ids)
{
    begin(chat, system, NULL, ids);
}

void hp_chat_add_user(const HpChat *chat, const char *const *parts, size_t n_parts, GArray *ids)
{
    Turn turn = turn_open(chat, "user", ids);
    for (size_t i = 0; i < n_parts; i++) {
        if (i > 0)
            flush(&turn);
        put_outside_text(&turn, parts[i], i == 0, i + 1 == n_parts);
    }
    turn_close(&turn);
}

void hp_chat_add_hint(const HpChat *chat, const char *hint, GArray *ids)
{
    Turn turn = turn_open(chat, "hint", ids);
    put_content(&turn, hint, true, true);
    turn_close(&turn);
}

void hp_chat_open_assistant(const HpChat *chat, bool thinking, GArray *ids)
{
    const char *opening =
        thinking ? chat->template.format->open_thinking : chat->template.format->open_answer;
    Turn turn = turn_open(chat, "assistant", ids);
    put_markup(&turn, opening ? opening : "");
    turn_leave(&turn);
}

void hp_chat_close_assistant(const HpChat *chat, const int32_t *reply, size_t n_reply, GArray *ids)
{
    g_array_append_vals(ids, reply, (guint)n_reply);
    if (n_reply == 0 || reply[n_reply - 1] != chat->end_of_turn)
        g_array_append_val(ids, chat->end_of_turn);
    hp_tokenizer_encode_trusted(chat->tokenizer, chat->template.format->markup->after_turn, ids);
}

/* ---- Whole conversations ---- */

static const char *skip_newlines(const char *text)
{
    return text + strspn(text, "\n");
}

/* What stands between the first </think> and the <think> before it, without outer newlines. */
static char *thought_dup(const char *content)
{
    const char *end = strstr(content, THINK_CLOSE);
    if (!end)
        return g_strdup("");
    const char *open = g_strrstr_len(content, end - content, THINK_OPEN);
    const char *start = skip_newlines(open ? open + strlen(THINK_OPEN) : content);
    while (end > start && end[-1] == '\n')
        end--;
    return g_strndup(start, (gsize)(end - start));
}

static const char *answer_of(const char *content)
{
    const char *close = g_strrstr(content, THINK_CLOSE);
    return close ? skip_newlines(close + strlen(THINK_CLOSE)) : content;
}

/* `answer` stands in for the message's content. */
static void put_answer(Turn *turn, const json_t *message, const char *answer, bool has_content)
{
    put_content(turn, answer, true, true);
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        g_autofree char *call = hp_call_text_dup(json_array_get(calls, i));
        put_markup(turn, i > 0 || has_content ? "\n" HP_CALL_OPEN "\n" : HP_CALL_OPEN "\n");
        put_content(turn, call, true, true);
        put_markup(turn, "\n" HP_CALL_CLOSE);
    }
}

typedef enum {
    THOUGHT_DROPPED,
    THOUGHT_IF_ANY,
    THOUGHT_SHOWN,  /* even an empty one */
    THOUGHT_OPENED, /* likewise, and the prompt has already opened it */
} Thought;

static void put_reply(Turn *turn, const json_t *message, Thought how)
{
    const char *content = hp_message_get_content(message);
    if (!turn->chat->template.format->drops_thoughts) {
        put_answer(turn, message, content, *content);
        return;
    }
    g_autofree char *thought = thought_dup(content);
    const char *answer = answer_of(content);
    bool shows = how != THOUGHT_DROPPED && (how != THOUGHT_IF_ANY || *thought);
    if (shows) {
        put_markup(turn, how == THOUGHT_OPENED ? "" : THINK_OPEN "\n");
        put_content(turn, thought, true, true);
        put_markup(turn, "\n" THINK_CLOSE "\n\n");
    }
    put_answer(turn, message, shows ? skip_newlines(answer) : answer, *answer);
}

/* Tool results in a row share one turn. Returns the index after the last. */
static size_t put_results(Turn *turn, const json_t *messages, size_t first, size_t n_messages)
{
    size_t i = first;
    for (; i < n_messages && hp_message_is(json_array_get(messages, i), "tool"); i++) {
        put_markup(turn, i > first ? "\n" RESULT_OPEN "\n" : RESULT_OPEN "\n");
        put_outside_text(turn, hp_message_get_content(json_array_get(messages, i)), true, true);
        put_markup(turn, "\n" RESULT_CLOSE);
    }
    return i;
}

bool hp_chat_has_question(const json_t *messages)
{
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (hp_message_is(json_array_get(messages, i), "user"))
            return true;
    return false;
}

/* The index of the first message that comes after the whole conversation's last question. */
static size_t find_first_late(const json_t *messages, size_t n_messages, HpChatPart part)
{
    size_t first_late = part.follows_question ? 0 : n_messages;
    for (size_t i = 0; i < n_messages; i++)
        if (hp_message_is(json_array_get(messages, i), "user"))
            first_late = i + 1;
    return part.precedes_question ? n_messages : first_late;
}

static void render(const HpChat *chat, const json_t *messages, size_t n_messages, HpChatPart part,
                   GArray *ids)
{
    size_t first_late = find_first_late(messages, n_messages, part);
    const json_t *first = json_array_get(messages, 0);
    bool has_system = part.is_first && n_messages > 0 && hp_message_is(first, "system");
    if (part.is_first)
        begin(chat, has_system ? hp_message_get_content(first) : NULL, part.tools, ids);
    for (size_t i = has_system; i < n_messages;) {
        const json_t *message = json_array_get(messages, i);
        bool is_result = hp_message_is(message, "tool");
        Turn turn = turn_open(chat, is_result ? "user" : hp_json_get_string(message, "role"), ids);
        /* Qwen3 shows a thought only after the last question, and an empty one only at the end. */
        Thought late = part.is_last && i + 1 == n_messages ? THOUGHT_SHOWN : THOUGHT_IF_ANY;
        if (hp_message_is(message, "assistant"))
            put_reply(&turn, message, i >= first_late ? late : THOUGHT_DROPPED);
        else if (hp_message_is(message, "user"))
            put_outside_text(&turn, hp_message_get_content(message), true, true);
        else if (!is_result)
            put_content(&turn, hp_message_get_content(message), true, true);
        i = is_result ? put_results(&turn, messages, i, n_messages) : i + 1;
        if (part.note && i == n_messages) {
            flush(&turn);
            put_outside_text(&turn, part.note, false, true);
        }
        turn_close(&turn);
    }
}

bool hp_chat_check(const HpChat *chat, const json_t *messages, const json_t *tools, GError **error)
{
    bool uses_tools = json_array_size(tools) > 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        uses_tools |= hp_message_is(message, "tool") || json_object_get(message, "tool_calls");
    }
    if (uses_tools && !chat->template.format->markup->has_tools)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the chat format %s can't show tools; those of SmolLM2 and Qwen can",
                       chat->template.format->name);
    if (uses_tools && !chat->template.tools_after)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the chat template can't show tools as %s does: it spells them another "
                       "way. Set chat_format=%s to use that format's spelling all the same",
                       hp_chat_name(chat), hp_chat_name(chat));
    return true;
}

void hp_chat_render_part(const HpChat *chat, const json_t *messages, HpChatPart part, GArray *ids)
{
    render(chat, messages, json_array_size(messages), part, ids);
}

void hp_chat_render(const HpChat *chat, const json_t *messages, const json_t *tools, GArray *ids)
{
    hp_chat_render_part(chat, messages, (HpChatPart){true, true, .tools = tools}, ids);
    if (chat->template.format->always_opens)
        hp_chat_open_assistant(chat, false, ids);
}

void hp_chat_render_prompt(const HpChat *chat, const json_t *messages, size_t n_messages,
                           const json_t *tools, const char *note, GArray *ids)
{
    render(chat, messages, n_messages, (HpChatPart){true, true, .tools = tools, .note = note}, ids);
    hp_chat_open_assistant(chat, false, ids);
}

bool hp_chat_drops_reasoning(const HpChat *chat, const json_t *message)
{
    if (!chat->template.format->drops_thoughts || chat->template.format->open_thinking)
        return false;
    g_autofree char *thought = thought_dup(hp_message_get_content(message));
    return *thought;
}

void hp_chat_render_reply(const HpChat *chat, const json_t *message, GArray *ids)
{
    Turn turn = {chat, hp_mixed_text_new(), ids};
    put_reply(&turn, message,
              chat->template.format->open_thinking ? THOUGHT_OPENED : THOUGHT_DROPPED);
    put_markup(&turn, chat->template.format->markup->end_of_turn);
    turn_leave(&turn);
}
