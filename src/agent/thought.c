#include "agent/thought.h"

#include "chat/reasoning.h"

#include <string.h>

const char *hp_thinking_name(size_t index)
{
    static const char *const names[] = {"auto", "true", "false", NULL};
    return index < G_N_ELEMENTS(names) ? names[index] : NULL;
}

bool hp_thinking_is_on(const HpModel *model, const char *thinking)
{
    if (!thinking || g_str_equal(thinking, "auto"))
        return hp_chat_get_template(model->chat)->always_thinks;
    return g_str_equal(thinking, "true");
}

/* ---- The tags ---- */

/* The closing tag, without the white space around it. */
static char *tag_dup(const HpModel *model)
{
    return g_strstrip(g_strdup(hp_chat_get_thought_tags(model->chat)->close));
}

/* The white space between that tag and the answer. It is always encoded apart, since it has to be
 * where the model writes the tag itself. */
static const char *get_gap(const HpModel *model)
{
    const char *close = hp_chat_get_thought_tags(model->chat)->close, *gap = close + strlen(close);
    while (gap > close && g_ascii_isspace(gap[-1]))
        gap--;
    return gap;
}

static void encode_markup(const HpModel *model, const char *markup, GArray *ids)
{
    g_auto(HpMixedText) text = hp_mixed_text_new();
    hp_mixed_text_append(&text, markup, true);
    hp_tokenizer_encode_mixed(model->tokenizer, &text, ids);
}

/* Some reasoning, then the closing tag and the gap. */
static void encode_ending(const HpModel *model, const char *reasoning, GArray *ids)
{
    g_autofree char *close = g_strchomp(g_strdup(hp_chat_get_thought_tags(model->chat)->close));
    g_auto(HpMixedText) text = hp_mixed_text_new();
    hp_mixed_text_append(&text, reasoning, false);
    hp_mixed_text_append(&text, close, true);
    hp_tokenizer_encode_mixed(model->tokenizer, &text, ids);
    encode_markup(model, get_gap(model), ids);
}

static GArray *whole_thought_new(const HpModel *model, const char *reasoning)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    encode_markup(model, hp_chat_get_thought_tags(model->chat)->open, ids);
    encode_ending(model, reasoning, ids);
    return ids;
}

size_t hp_thought_count_markup(const HpModel *model)
{
    g_autoptr(GArray) ids = whole_thought_new(model, "");
    return ids->len;
}

/* ---- Sampled thoughts ---- */

void hp_thought_open(const HpModel *model, HpReply *reply)
{
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    encode_markup(model, hp_chat_get_thought_tags(model->chat)->open, ids);
    hp_reply_force(reply, (const HpToken *)ids->data, ids->len);
}

/* The text of the last tokens, enough of them to spell the tag. */
static char *ending_dup(const HpModel *model, const HpReply *reply, const char *tag)
{
    size_t n = MIN(reply->ids->len, strlen(tag));
    return n ? hp_tokenizer_decode(model->tokenizer,
                                   &g_array_index(reply->ids, HpToken, reply->ids->len - n), n)
             : g_strdup("");
}

bool hp_thought_has_ended(const HpModel *model, const HpReply *reply)
{
    g_autofree char *tag = tag_dup(model);
    g_autofree char *ending = ending_dup(model, reply, tag);
    return strstr(ending, tag);
}

void hp_thought_close(const HpModel *model, HpReply *reply)
{
    guint n_ids = reply->ids->len;
    if (n_ids > 0 && hp_model_stops_at(model, g_array_index(reply->ids, HpToken, n_ids - 1)))
        hp_reply_shorten(reply, n_ids - 1);
    g_autofree char *tag = tag_dup(model);
    g_autofree char *ending = ending_dup(model, reply, tag);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    if (!strstr(ending, tag))
        encode_ending(model, "", ids);
    else if (g_str_has_suffix(ending, tag)) /* else its last token has run on into the gap */
        encode_markup(model, get_gap(model), ids);
    hp_reply_force(reply, (const HpToken *)ids->data, ids->len);
}

char *hp_thought_text_dup(const HpModel *model, const HpReply *reply, size_t n_ids)
{
    g_autofree char *open = g_strstrip(g_strdup(hp_chat_get_thought_tags(model->chat)->open));
    g_autofree char *tag = tag_dup(model);
    g_autofree char *text =
        hp_tokenizer_decode(model->tokenizer, (const HpToken *)reply->ids->data, n_ids);
    char *reasoning = NULL;
    hp_reasoning_split(text, open, tag, &reasoning);
    return reasoning;
}

/* ---- Scripted thoughts ---- */

void hp_thought_script(const HpModel *model, const char *reasoning, HpReply *reply)
{
    g_autoptr(GArray) ids = whole_thought_new(model, reasoning ? reasoning : "");
    for (size_t i = 0; i < ids->len; i++) {
        const HpToken *id = &g_array_index(ids, HpToken, i);
        hp_reply_add(reply, *id, 0, id, reasoning ? 0 : 1);
    }
}
