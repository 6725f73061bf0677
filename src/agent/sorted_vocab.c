#include "agent/sorted_vocab.h"

#include "chat/syntax/table.h"

#include <string.h>

static int by_bytes(const void *a, const void *b)
{
    return strcmp(((const HpWord *)a)->bytes, ((const HpWord *)b)->bytes);
}

/* -1 if the text is NULL, or is no added token. */
static HpToken find_added(const HpModel *model, const char *text)
{
    return text ? hp_tokenizer_added_id(model->tokenizer, text) : -1;
}

static bool may_be_in_call(const HpSortedVocab *vocab, HpToken id, const GString *bytes)
{
    const HpModel *model = vocab->model;
    if (bytes->len == 0 || strlen(bytes->str) < bytes->len || hp_model_stops_at(model, id))
        return false;
    bool may = !hp_tokenizer_is_control(model->tokenizer, id);
    for (size_t i = 0; i < HP_MAX_MARKERS && !may; i++)
        may = id == find_added(model, vocab->syntax->layout->markers[i]);
    return may;
}

HpSortedVocab *hp_sorted_vocab_new(const HpModel *model, const HpCallSyntax *syntax)
{
    const char *between = syntax->between ? syntax->between : "";
    HpToken end = find_added(model, syntax->layout->end);
    HpSortedVocab *vocab = g_new(HpSortedVocab, 1);
    *vocab = (HpSortedVocab){
        .model = model,
        .syntax = syntax,
        .opening = g_strconcat(between, syntax->layout->open, NULL),
        .n_between = strlen(between),
        .end = hp_model_stops_at(model, end) ? end : model->stop_ids[0],
        .preamble = find_added(model, syntax->layout->preamble),
        .strings = g_string_chunk_new(1 << 16),
        .bytes = g_new0(const char *, model->n_tokens),
        .words = g_array_new(FALSE, FALSE, sizeof(HpWord)),
    };
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (HpToken id = 0; (size_t)id < model->n_tokens; id++) {
        hp_tokenizer_decode_bytes(model->tokenizer, &id, 1, g_string_truncate(bytes, 0));
        if (!may_be_in_call(vocab, id, bytes))
            continue;
        HpWord word = {g_string_chunk_insert(vocab->strings, bytes->str), id};
        vocab->bytes[id] = word.bytes;
        g_array_append_val(vocab->words, word);
    }
    g_array_sort(vocab->words, by_bytes);
    return vocab;
}

void hp_sorted_vocab_free(HpSortedVocab *vocab)
{
    if (!vocab)
        return;
    g_free(vocab->opening);
    g_string_chunk_free(vocab->strings);
    g_free((void *)vocab->bytes);
    g_array_unref(vocab->words);
    g_free(vocab);
}

/* Whether a token starts with these bytes, and has more. */
static bool starts_longer_word(const HpSortedVocab *vocab, const char *bytes)
{
    const HpWord *words = (const HpWord *)vocab->words->data;
    size_t low = 0, high = vocab->words->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(words[middle].bytes, bytes) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < vocab->words->len && g_str_has_prefix(words[low].bytes, bytes);
}

/* The first token of the text's first n bytes, if nothing followed them; or -1. Tokens are matched
 * from the end, since encoding may change the bytes of `before`. */
static HpToken encode_first(const HpSortedVocab *vocab, const char *before, const char *text,
                            size_t n)
{
    g_autofree char *whole = g_strdup_printf("%s%.*s", before, (int)n, text);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode_trusted(vocab->model->tokenizer, whole, ids);
    for (size_t i = ids->len; i-- > 0;) {
        HpToken id = g_array_index(ids, HpToken, i);
        const char *bytes = vocab->bytes[id];
        size_t length = bytes ? strlen(bytes) : 0;
        if (!bytes || length > n || memcmp(text + n - length, bytes, length) != 0)
            break;
        n -= length;
        if (n == 0)
            return id;
    }
    return -1;
}

/* A token may reach from the text into what comes later. BPE then encodes the bytes before that
 * token as it would encode them alone, so each place where one could start is tried. */
HpToken hp_sorted_vocab_find_first(const HpSortedVocab *vocab, const char *before, const char *text)
{
    size_t length = strlen(text);
    HpToken first = encode_first(vocab, before, text, length);
    for (size_t cut = 0; first >= 0 && cut < length; cut++)
        if (starts_longer_word(vocab, text + cut) &&
            encode_first(vocab, before, text, cut) != first)
            return -1;
    return first;
}
