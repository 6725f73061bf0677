#include "serve/output.h"

#include "chat/calls.h"
#include "chat/conversation.h"

#include <math.h>
#include <string.h>

#define LOWEST_LOGP (-9999.0) /* what OpenAI reports for a token with no chance to speak of */

enum { MAX_CHARACTER_BYTES = 4 };

typedef enum { SENT_NOTHING, SENT_ROLE, SENT_CALLS, SENT_ALL } Sent;

struct HpOutput {
    const HpRequest *request;
    json_int_t index;
    GString *text;    /* valid UTF-8 */
    GString *partial; /* the bytes after it, which end inside a character */
    bool is_complete;
    json_t *logprobs;

    /* These are NULL until it ends. */
    char *content;
    json_t *calls;
    const char *finish_reason;

    Sent sent;
    size_t n_sent_bytes, n_sent_logprobs;
};

HpOutput *hp_output_new(const HpRequest *request, size_t index)
{
    HpOutput *output = g_new(HpOutput, 1);
    *output = (HpOutput){request, (json_int_t)index, g_string_new(NULL), g_string_new(NULL),
                         .logprobs = json_array()};
    return output;
}

void hp_output_free(HpOutput *output)
{
    if (!output)
        return;
    g_string_free(output->text, TRUE);
    g_string_free(output->partial, TRUE);
    json_decref(output->logprobs);
    json_decref(output->calls);
    g_free(output->content);
    g_free(output);
}

static bool may_call(const HpOutput *output)
{
    return json_array_size(output->request->callable) > 0;
}

/* ---- Tokens in ---- */

static json_t *logprob_new(const GString *token, float logp)
{
    json_t *bytes = json_array();
    for (size_t i = 0; i < token->len; i++)
        json_array_append_new(bytes, json_integer((guchar)token->str[i]));
    g_autofree char *text = g_utf8_make_valid(token->str, (gssize)token->len);
    return json_pack("{s:s, s:f, s:o, s:[]}", "token", text, "logprob", fmax(logp, LOWEST_LOGP),
                     "bytes", bytes, "top_logprobs");
}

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

static void move_to_text(HpOutput *output, size_t size_bytes)
{
    g_autofree char *valid = g_utf8_make_valid(output->partial->str, (gssize)size_bytes);
    g_string_append(output->text, valid);
    g_string_erase(output->partial, 0, (gssize)size_bytes);
}

/* The first match that ends after the text's first n_old bytes. */
static const char *find_new(const GString *text, size_t n_old, const char *needle)
{
    return strstr(text->str + n_old - MIN(n_old, strlen(needle) - 1), needle);
}

static bool cut_at_stop(HpOutput *output, size_t n_old)
{
    const char *first = NULL;
    for (guint i = 0; i < output->request->stops->len; i++) {
        const char *found = find_new(output->text, n_old, output->request->stops->pdata[i]);
        if (found && (!first || found < first))
            first = found;
    }
    if (first)
        g_string_truncate(output->text, (gsize)(first - output->text->str));
    return first;
}

static bool cut_after_call(HpOutput *output, size_t n_old)
{
    const char *close = find_new(output->text, n_old, HP_CALL_CLOSE);
    g_autoptr(json_t) message = close ? hp_reply_parse(output->text->str) : NULL;
    if (!close || !json_object_get(message, "tool_calls"))
        return false;
    g_string_truncate(output->text, (gsize)(close - output->text->str) + strlen(HP_CALL_CLOSE));
    return true;
}

bool hp_output_add(HpOutput *output, const GString *token, float logp)
{
    if (output->request->has_logprobs)
        json_array_append_new(output->logprobs, logprob_new(token, logp));
    size_t n_old = output->text->len;
    g_string_append_len(output->partial, token->str, (gssize)token->len);
    move_to_text(output, whole_size(output->partial));
    output->is_complete =
        cut_at_stop(output, n_old) ||
        (may_call(output) && output->request->calls_once && cut_after_call(output, n_old));
    return output->is_complete;
}

/* Ids are unlike any other reply's, since clients key a whole conversation's results by them. */
static json_t *wire_calls_new(const json_t *message)
{
    g_autoptr(json_t) list = json_pack("[O]", message);
    g_autoptr(json_t) wire = hp_messages_for_wire_new(list);
    json_t *calls = json_incref(json_object_get(json_array_get(wire, 0), "tool_calls"));
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_object_set_new(json_array_get(calls, i), "id",
                            json_sprintf("call_%08x%08x", g_random_int(), g_random_int()));
    return calls;
}

void hp_output_end(HpOutput *output, bool is_cut)
{
    if (!output->is_complete)
        move_to_text(output, output->partial->len);
    g_autoptr(json_t) message = may_call(output) ? hp_reply_parse(output->text->str) : NULL;
    output->content = g_strdup(message ? hp_message_get_content(message) : output->text->str);
    output->calls = message ? wire_calls_new(message) : NULL;
    output->finish_reason = is_cut ? "length" : output->calls ? "tool_calls" : "stop";
}

/* ---- JSON out ---- */

/* The size of the text without a last stretch that `needle` starts with. */
static size_t size_before_start_of(const char *text, size_t size_bytes, const char *needle)
{
    for (size_t n = MIN(size_bytes, strlen(needle) - 1); n > 0; n--)
        if (memcmp(text + size_bytes - n, needle, n) == 0)
            return size_bytes - n;
    return size_bytes;
}

/* What the content is sure to start with, however the reply goes on. */
static const char *settled_content(const HpOutput *output, size_t *size_bytes)
{
    const char *text = output->text->str;
    size_t size = output->text->len;
    for (guint i = 0; i < output->request->stops->len; i++) {
        size_t before =
            size_before_start_of(text, output->text->len, output->request->stops->pdata[i]);
        size = MIN(size, before);
    }
    if (may_call(output)) {
        const char *call = g_strstr_len(text, (gssize)size, HP_CALL_OPEN);
        size = call ? (size_t)(call - text) : size_before_start_of(text, size, HP_CALL_OPEN);
        /* hp_reply_parse strips both ends. */
        for (; size > 0 && g_ascii_isspace(*text); size--)
            text++;
        while (size > 0 && g_ascii_isspace(text[size - 1]))
            size--;
    }
    *size_bytes = size;
    return text;
}

static json_t *logprobs_new(const HpOutput *output, size_t first)
{
    if (!output->request->has_logprobs)
        return json_null();
    json_t *list = json_array();
    for (size_t i = first; i < json_array_size(output->logprobs); i++)
        json_array_append(list, json_array_get(output->logprobs, i));
    return json_pack("{s:o, s:n}", "content", list, "refusal");
}

static json_t *piece_take(HpOutput *output, json_t *delta, bool is_last)
{
    /* Clients that gather a stream count the first chunk's log-probs twice, so it has none. */
    bool is_first = output->sent == SENT_NOTHING;
    json_t *logprobs = is_first ? json_null() : logprobs_new(output, output->n_sent_logprobs);
    output->n_sent_logprobs = is_first ? 0 : json_array_size(output->logprobs);
    return json_pack("{s:I, s:o, s:o, s:s?}", "index", output->index, "delta", delta, "logprobs",
                     logprobs, "finish_reason", is_last ? output->finish_reason : NULL);
}

static json_t *calls_delta_new(const json_t *calls)
{
    json_t *numbered = json_deep_copy(calls);
    for (size_t i = 0; i < json_array_size(numbered); i++)
        json_object_set_new(json_array_get(numbered, i), "index", json_integer((json_int_t)i));
    return json_pack("{s:o}", "tool_calls", numbered);
}

json_t *hp_output_next_piece_new(HpOutput *output)
{
    if (output->sent == SENT_NOTHING) {
        json_t *first = piece_take(output, hp_json_message_new("assistant", ""), false);
        output->sent = SENT_ROLE;
        return first;
    }
    size_t size = output->content ? strlen(output->content) : 0, n_sent = output->n_sent_bytes;
    const char *content = output->content ? output->content : settled_content(output, &size);
    if (size > n_sent) {
        output->n_sent_bytes = size;
        return piece_take(output, json_pack("{s:s%}", "content", content + n_sent, size - n_sent),
                          false);
    }
    if (!output->finish_reason || output->sent == SENT_ALL)
        return NULL;
    bool calls_are_due = output->calls && output->sent == SENT_ROLE;
    output->sent = calls_are_due ? SENT_CALLS : SENT_ALL;
    return piece_take(output, calls_are_due ? calls_delta_new(output->calls) : json_object(),
                      !calls_are_due);
}

json_t *hp_output_whole_new(const HpOutput *output)
{
    const char *content = output->calls && !*output->content ? NULL : output->content;
    return json_pack("{s:I, s:{s:s, s:s?, s:n, s:O*}, s:o, s:s}", "index", output->index, "message",
                     "role", "assistant", "content", content, "refusal", "tool_calls",
                     output->calls, "logprobs", logprobs_new(output, 0), "finish_reason",
                     output->finish_reason);
}
