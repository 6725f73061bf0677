#include "serve/output.h"

#include "chat/reasoning.h"

#include <string.h>

enum { MAX_CHARACTER_BYTES = 4 };

/* Text that comes a token at a time. */
typedef struct {
    GString *valid;   /* UTF-8 */
    GString *partial; /* the bytes after it, which end inside a character */
} Text;

struct HpOutput {
    const HpRequest *request;
    const HpChat *chat;
    Text thought, answer;
    size_t n_markup_left; /* tokens that may yet belong to the markup before the content */
    char *reasoning;      /* as much of it as is sure; NULL for none */
    bool is_thinking, is_complete;
    const char *stop; /* the string that it has met */
    json_t *logprobs;
    json_t *message; /* NULL until it ends */
    HpResponseChoice whole;
};

HpOutput *hp_output_new(const HpRequest *request, const HpChat *chat)
{
    g_autoptr(GArray) markup = g_array_new(FALSE, FALSE, sizeof(int32_t));
    hp_chat_begin_answer(chat, "", markup);
    HpOutput *output = g_new(HpOutput, 1);
    *output = (HpOutput){.request = request,
                         .chat = chat,
                         .thought = {g_string_new(NULL), g_string_new(NULL)},
                         .answer = {g_string_new(NULL), g_string_new(NULL)},
                         .n_markup_left = markup->len,
                         .logprobs = json_array()};
    return output;
}

static void text_clear(Text *text)
{
    g_string_free(text->valid, TRUE);
    g_string_free(text->partial, TRUE);
}

void hp_output_free(HpOutput *output)
{
    if (!output)
        return;
    text_clear(&output->thought);
    text_clear(&output->answer);
    g_free(output->reasoning);
    json_decref(output->logprobs);
    json_decref(output->message);
    g_free(output);
}

/* ---- Text ---- */

/* The size without a last character that further bytes could complete. */
static size_t whole_size(const GString *bytes)
{
    for (size_t n = 1; n < MAX_CHARACTER_BYTES && n <= bytes->len; n++) {
        const char *at = bytes->str + bytes->len - n;
        if ((guchar)*at >= 0xC0 && g_utf8_get_char_validated(at, (gssize)n) == (gunichar)-2)
            return bytes->len - n;
    }
    return bytes->len;
}

static void text_settle(Text *text, size_t size_bytes)
{
    g_autofree char *valid = g_utf8_make_valid(text->partial->str, (gssize)size_bytes);
    g_string_append(text->valid, valid);
    g_string_erase(text->partial, 0, (gssize)size_bytes);
}

static void text_add(Text *text, const GString *token)
{
    g_string_append_len(text->partial, token->str, (gssize)token->len);
    text_settle(text, whole_size(text->partial));
}

/* The size of the text without a last stretch that `needle` starts with. */
static size_t size_before_start_of(const GString *text, const char *needle)
{
    for (size_t n = MIN(text->len, strlen(needle) - 1); n > 0; n--)
        if (memcmp(text->str + text->len - n, needle, n) == 0)
            return text->len - n;
    return text->len;
}

/* ---- The thought ---- */

void hp_output_add_thought(HpOutput *output, const GString *token)
{
    output->is_thinking = true;
    text_add(&output->thought, token);
}

static void read_reasoning(HpOutput *output)
{
    const GString *thought = output->thought.valid;
    g_autofree char *tag = g_strstrip(g_strdup(hp_chat_get_thought_tags(output->chat)->close));
    bool may_close = output->is_thinking && !strstr(thought->str, tag);
    g_autofree char *sure =
        g_strndup(thought->str, may_close ? size_before_start_of(thought, tag) : thought->len);
    g_free(output->reasoning);
    hp_reasoning_split(sure, "", tag, &output->reasoning);
}

static void end_thought(HpOutput *output)
{
    if (!output->is_thinking)
        return;
    output->is_thinking = false;
    text_settle(&output->thought, output->thought.partial->len);
    read_reasoning(output);
}

/* ---- The answer ---- */

static bool may_call(const HpOutput *output)
{
    return json_array_size(output->request->callable) > 0;
}

static bool cut_at_stop(HpOutput *output, size_t n_old)
{
    GString *text = output->answer.valid;
    const char *first = NULL;
    for (guint i = 0; i < output->request->stops->len; i++) {
        const char *stop = output->request->stops->pdata[i];
        const char *found = strstr(text->str + n_old - MIN(n_old, strlen(stop) - 1), stop);
        if (found && (!first || found < first)) {
            first = found;
            output->stop = stop;
        }
    }
    if (first)
        g_string_truncate(text, (gsize)(first - text->str));
    return first;
}

/* The answer's first bytes after an empty thought, so that no tag among them can turn into
 * reasoning what has been streamed as content. */
static GString *reply_new(const HpOutput *output, size_t size_bytes)
{
    GString *reply = g_string_new(hp_chat_get_thought_tags(output->chat)->close);
    return g_string_append_len(reply, output->answer.valid->str, (gssize)size_bytes);
}

/* The answer after any markup that the template puts before content. */
static const char *get_content(const HpOutput *output)
{
    const GString *answer = output->answer.valid;
    if (strspn(answer->str, "\r\n") > 0) /* which splitting would drop */
        return answer->str;
    g_autoptr(GString) reply = reply_new(output, answer->len);
    g_autofree char *reasoning = NULL;
    const char *content = hp_chat_split_reply(output->chat, reply->str, &reasoning);
    return answer->str + answer->len - MIN(answer->len, strlen(content));
}

static json_t *parse(const HpOutput *output, size_t size_bytes)
{
    g_autoptr(GString) reply = reply_new(output, size_bytes);
    return hp_chat_parse_reply(output->chat, reply->str, output->request->tools);
}

static bool has_call(const HpOutput *output, size_t size_bytes)
{
    if (hp_chat_count_content(output->chat, output->answer.valid->str, size_bytes) == size_bytes)
        return false;
    g_autoptr(json_t) message = parse(output, size_bytes);
    return json_object_get(message, "tool_calls");
}

/* The last token may have run on past the call's end. */
static bool cut_after_call(HpOutput *output, size_t n_old)
{
    GString *text = output->answer.valid;
    if (!has_call(output, text->len))
        return false;
    const char *end = text->str + n_old;
    while (*end && !has_call(output, (size_t)(end - text->str)))
        end = g_utf8_next_char(end);
    g_string_truncate(text, (gsize)(end - text->str));
    return true;
}

bool hp_output_add(HpOutput *output, const GString *token, json_t *logprob)
{
    end_thought(output);
    if (logprob)
        json_array_append_new(output->logprobs, logprob);
    size_t n_old = output->answer.valid->len;
    text_add(&output->answer, token);
    output->n_markup_left -= output->n_markup_left > 0;
    output->is_complete =
        cut_at_stop(output, n_old) ||
        (may_call(output) && output->request->calls_once && cut_after_call(output, n_old));
    return output->is_complete;
}

static json_t *message_new(const HpOutput *output)
{
    const GString *text = output->answer.valid;
    if (!may_call(output))
        return hp_json_message_new("assistant", get_content(output));
    json_t *message = parse(output, text->len), *calls = json_object_get(message, "tool_calls");
    /* Where calls are written as one list, the first is whole only when they all are. */
    while (output->request->calls_once && json_array_size(calls) > 1)
        json_array_remove(calls, json_array_size(calls) - 1);
    return message;
}

void hp_output_end(HpOutput *output, bool is_cut)
{
    end_thought(output);
    if (!output->is_complete)
        text_settle(&output->answer, output->answer.partial->len);
    output->message = message_new(output);
    if (output->reasoning)
        json_object_set_new(output->message, HP_REASONING, json_string(output->reasoning));
    HpFinish finish = output->stop ? HP_FINISH_STOP : HP_FINISH_END;
    output->whole = (HpResponseChoice){output->message, is_cut ? HP_FINISH_LENGTH : finish,
                                       output->stop, output->logprobs};
}

/* What the content is sure to start with, however the reply goes on. */
static const char *settled_content(const HpOutput *output, size_t *size_bytes)
{
    const GString *answer = output->answer.valid;
    size_t end = output->n_markup_left > 0 ? 0 : answer->len;
    for (guint i = 0; i < output->request->stops->len; i++) {
        size_t before = size_before_start_of(answer, output->request->stops->pdata[i]);
        end = MIN(end, before);
    }
    const char *text = get_content(output);
    size_t size = end - MIN(end, (size_t)(text - answer->str));
    if (may_call(output)) {
        size = hp_chat_count_content(output->chat, text, size);
        /* Parsing strips both ends. */
        for (; size > 0 && g_ascii_isspace(*text); size--)
            text++;
        while (size > 0 && g_ascii_isspace(text[size - 1]))
            size--;
    }
    *size_bytes = size;
    return text;
}

HpPartialChoice hp_output_get_partial(HpOutput *output)
{
    if (output->is_thinking)
        read_reasoning(output);
    HpPartialChoice partial = {.reasoning = output->reasoning,
                               .reasoning_bytes = output->reasoning ? strlen(output->reasoning) : 0,
                               .logprobs = output->logprobs};
    partial.content = settled_content(output, &partial.content_bytes);
    return partial;
}

const HpResponseChoice *hp_output_get_whole(const HpOutput *output)
{
    return output->message ? &output->whole : NULL;
}
