#include "serve/output.h"

#include "chat/calls.h"

#include <string.h>

enum { MAX_CHARACTER_BYTES = 4 };

struct HpOutput {
    const HpRequest *request;
    const HpChat *chat;
    GString *text;    /* of the answer; valid UTF-8 */
    GString *partial; /* the bytes after it, which end inside a character */
    bool is_complete;
    const char *stop; /* the string that it has met */
    json_t *logprobs;
    json_t *message; /* NULL until it ends */
    HpResponseChoice whole;
};

HpOutput *hp_output_new(const HpRequest *request, const HpChat *chat)
{
    HpOutput *output = g_new(HpOutput, 1);
    *output =
        (HpOutput){request, chat, g_string_new(NULL), g_string_new(NULL), .logprobs = json_array()};
    return output;
}

void hp_output_free(HpOutput *output)
{
    if (!output)
        return;
    g_string_free(output->text, TRUE);
    g_string_free(output->partial, TRUE);
    json_decref(output->logprobs);
    json_decref(output->message);
    g_free(output);
}

static bool may_call(const HpOutput *output)
{
    return json_array_size(output->request->callable) > 0;
}

/* ---- Tokens in ---- */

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
        if (found && (!first || found < first)) {
            first = found;
            output->stop = output->request->stops->pdata[i];
        }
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

bool hp_output_add(HpOutput *output, const GString *token, json_t *logprob)
{
    if (logprob)
        json_array_append_new(output->logprobs, logprob);
    size_t n_old = output->text->len;
    g_string_append_len(output->partial, token->str, (gssize)token->len);
    move_to_text(output, whole_size(output->partial));
    output->is_complete =
        cut_at_stop(output, n_old) ||
        (may_call(output) && output->request->calls_once && cut_after_call(output, n_old));
    return output->is_complete;
}

void hp_output_end(HpOutput *output, bool is_cut)
{
    if (!output->is_complete)
        move_to_text(output, output->partial->len);
    output->message = may_call(output) ? hp_reply_parse(output->text->str)
                                       : hp_json_message_new("assistant", output->text->str);
    HpFinish finish = output->stop ? HP_FINISH_STOP : HP_FINISH_END;
    output->whole = (HpResponseChoice){output->message, is_cut ? HP_FINISH_LENGTH : finish,
                                       output->stop, output->logprobs};
}

/* ---- Text out ---- */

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

HpPartialChoice hp_output_get_partial(const HpOutput *output)
{
    HpPartialChoice partial = {.logprobs = output->logprobs};
    partial.content = settled_content(output, &partial.content_bytes);
    return partial;
}

const HpResponseChoice *hp_output_get_whole(const HpOutput *output)
{
    return output->message ? &output->whole : NULL;
}
