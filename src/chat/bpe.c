/* Byte-level byte-pair encoding of single words. A vocabulary spells each byte as a printable
 * character: itself if it is one, and otherwise the next free one from U+0100. */
#include "chat/bpe.h"

#include <string.h>

enum { N_BYTES = 256, N_LETTERS = N_BYTES + 68, NO_ID = -1 };

typedef struct {
    int32_t left, right, result;
} Merge;

struct HpBpe {
    gunichar letter_of_byte[N_BYTES];
    uint8_t byte_of_letter[N_LETTERS];
    int32_t id_of_byte[N_BYTES];
    GStringChunk *storage;
    GPtrArray *spellings; /* by id; NULL in a gap */
    GHashTable *ids;      /* by spelling, for ignore_merges; without the reserved tokens */
    Merge *merges;        /* by rank: the lower merges first */
    GHashTable *pairs;    /* the same merges, as a set keyed by left and right */
    bool ignore_merges;   /* a word that is in the vocabulary is taken whole */
};

static guint hash_pair(gconstpointer key)
{
    const Merge *merge = key;
    return (guint)merge->left * 0x9E3779B1U + (guint)merge->right;
}

static gboolean same_pair(gconstpointer first, gconstpointer second)
{
    const Merge *a = first, *b = second;
    return a->left == b->left && a->right == b->right;
}

/* ---- Loading ---- */

static int32_t vocab_id(const json_t *vocab, const char *spelling, size_t size)
{
    const json_t *id = json_object_getn(vocab, spelling, size);
    return id ? (int32_t)json_integer_value(id) : NO_ID;
}

static bool read_vocab(HpBpe *bpe, json_t *vocab, GHashTable *reserved, GError **error)
{
    if (json_object_size(vocab) == 0)
        return hp_fail(error, HP_ERROR_INPUT, "model.vocab is missing or empty");
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(vocab, key, value)
    {
        json_int_t id = json_integer_value(value);
        if (!json_is_integer(value) || id < 0 || id >= HP_MAX_VOCAB)
            return hp_fail(error, HP_ERROR_INPUT, "the id of the token \"%s\" is not in 0..%d", key,
                           HP_MAX_VOCAB - 1);
        if (id >= bpe->spellings->len)
            g_ptr_array_set_size(bpe->spellings, (int)id + 1);
        char *spelling = g_string_chunk_insert(bpe->storage, key);
        bpe->spellings->pdata[id] = spelling;
        if (bpe->ignore_merges && !g_hash_table_contains(reserved, key))
            g_hash_table_insert(bpe->ids, spelling, GINT_TO_POINTER(id));
    }
    return true;
}

static bool read_alphabet(HpBpe *bpe, const json_t *model, GError **error)
{
    gunichar next_free = N_BYTES;
    for (unsigned byte = 0; byte < N_BYTES; byte++) {
        bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        gunichar letter = printable ? byte : next_free++;
        bpe->letter_of_byte[byte] = letter;
        bpe->byte_of_letter[letter] = (uint8_t)byte;
        char spelling[6];
        size_t size = (size_t)g_unichar_to_utf8(letter, spelling);
        bpe->id_of_byte[byte] = vocab_id(json_object_get(model, "vocab"), spelling, size);
        if (bpe->id_of_byte[byte] == NO_ID && hp_json_get_string(model, "unk_token"))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "model.unk_token in place of the byte 0x%02X is not supported", byte);
    }
    return true;
}

/* Joins the halves of "a b" or ["a", "b"], and gives the size of the first. */
static bool join_merge(const json_t *entry, GString *joined, size_t *left_size)
{
    const char *text = json_string_value(entry);
    const char *space = text ? strchr(text, ' ') : NULL;
    if (space) {
        *left_size = (size_t)(space - text);
        g_string_erase(g_string_assign(joined, text), space - text, 1);
        return true;
    }
    const char *left = json_string_value(json_array_get(entry, 0));
    const char *right = json_string_value(json_array_get(entry, 1));
    if (!left || !right || json_array_size(entry) != 2)
        return false;
    *left_size = strlen(left);
    g_string_append(g_string_assign(joined, left), right);
    return true;
}

static bool read_merges(HpBpe *bpe, const json_t *model, GHashTable *reserved, GError **error)
{
    const json_t *vocab = json_object_get(model, "vocab"), *list = json_object_get(model, "merges");
    if (!json_is_array(list))
        return hp_fail(error, HP_ERROR_INPUT, "model.merges is not a list");
    bpe->merges = g_new(Merge, json_array_size(list));
    g_autoptr(GString) joined = g_string_new(NULL);
    for (size_t rank = 0; rank < json_array_size(list); rank++) {
        size_t cut = 0;
        if (!join_merge(json_array_get(list, rank), joined, &cut))
            return hp_fail(error, HP_ERROR_INPUT,
                           "model.merges[%zu] is neither \"a b\" nor [\"a\", \"b\"]", rank);
        Merge *merge = &bpe->merges[rank];
        *merge = (Merge){vocab_id(vocab, joined->str, cut),
                         vocab_id(vocab, joined->str + cut, joined->len - cut),
                         vocab_id(vocab, joined->str, joined->len)};
        if (merge->left == NO_ID || merge->right == NO_ID || merge->result == NO_ID)
            return hp_fail(error, HP_ERROR_INPUT,
                           "model.merges[%zu] needs a token that is not in the vocabulary", rank);
        if (!g_hash_table_contains(reserved, joined->str))
            g_hash_table_add(bpe->pairs, merge);
    }
    return true;
}

static bool check_options(const json_t *model, GError **error)
{
    static const char *const options[] = {"byte_fallback", "dropout", "continuing_subword_prefix",
                                          "end_of_word_suffix"};
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++) {
        const json_t *value = json_object_get(model, options[i]);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) != 0)
            return hp_fail(error, HP_ERROR_UNSUPPORTED, "model.%s is not supported", options[i]);
    }
    return true;
}

HpBpe *hp_bpe_new(const json_t *model, GHashTable *reserved, GError **error)
{
    g_autoptr(HpBpe) bpe = g_new0(HpBpe, 1);
    bpe->storage = g_string_chunk_new(1 << 16);
    bpe->spellings = g_ptr_array_new();
    bpe->ids = g_hash_table_new(g_str_hash, g_str_equal);
    bpe->pairs = g_hash_table_new(hash_pair, same_pair);
    bpe->ignore_merges = json_is_true(json_object_get(model, "ignore_merges"));
    bool ok = check_options(model, error) &&
              read_vocab(bpe, json_object_get(model, "vocab"), reserved, error) &&
              read_alphabet(bpe, model, error) && read_merges(bpe, model, reserved, error);
    return ok ? g_steal_pointer(&bpe) : NULL;
}

void hp_bpe_free(HpBpe *bpe)
{
    if (!bpe)
        return;
    g_hash_table_unref(bpe->pairs);
    g_hash_table_unref(bpe->ids);
    g_ptr_array_unref(bpe->spellings);
    g_string_chunk_free(bpe->storage);
    g_free(bpe->merges);
    g_free(bpe);
}

size_t hp_bpe_size(const HpBpe *bpe)
{
    return bpe->spellings->len;
}

/* ---- Encoding ---- */

/* A word is a linked list. A symbol that was merged into the one before has NO_ID. */
typedef struct {
    int32_t id;
    size_t previous, next; /* an index past the word's end means none */
} Symbol;

typedef struct {
    const Merge *merge;
    size_t position;
} Candidate;

typedef struct {
    Symbol *symbols;
    size_t n_symbols;
    Candidate *heap; /* lowest rank first, then leftmost */
    size_t n_heap;
} Word;

static bool comes_first(Candidate a, Candidate b)
{
    return a.merge != b.merge ? a.merge < b.merge : a.position < b.position;
}

static const Merge *find_merge(const HpBpe *bpe, const Word *word, size_t position)
{
    if (position >= word->n_symbols || word->symbols[position].next >= word->n_symbols)
        return NULL;
    const Symbol *left = &word->symbols[position];
    return g_hash_table_lookup(bpe->pairs, &(Merge){left->id, word->symbols[left->next].id, NO_ID});
}

static void offer(const HpBpe *bpe, Word *word, size_t position)
{
    Candidate candidate = {find_merge(bpe, word, position), position};
    if (!candidate.merge)
        return;
    size_t hole = word->n_heap++;
    for (; hole > 0 && comes_first(candidate, word->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        word->heap[hole] = word->heap[(hole - 1) / 2];
    word->heap[hole] = candidate;
}

static Candidate take_first(Word *word)
{
    Candidate first = word->heap[0], last = word->heap[--word->n_heap];
    size_t hole = 0;
    for (size_t child = 1; child < word->n_heap; hole = child, child = 2 * child + 1) {
        child += child + 1 < word->n_heap && comes_first(word->heap[child + 1], word->heap[child]);
        if (!comes_first(word->heap[child], last))
            break;
        word->heap[hole] = word->heap[child];
    }
    word->heap[hole] = last;
    return first;
}

static void merge_all(const HpBpe *bpe, Word *word)
{
    for (size_t i = 0; i < word->n_symbols; i++)
        offer(bpe, word, i);
    while (word->n_heap > 0) {
        Candidate candidate = take_first(word);
        const Merge *now = find_merge(bpe, word, candidate.position);
        if (!now || now->result != candidate.merge->result)
            continue; /* a neighbour has changed since it was offered */
        Symbol *left = &word->symbols[candidate.position], *right = &word->symbols[left->next];
        left->id = now->result;
        left->next = right->next;
        right->id = NO_ID;
        if (left->next < word->n_symbols)
            word->symbols[left->next].previous = candidate.position;
        offer(bpe, word, left->previous);
        offer(bpe, word, candidate.position);
    }
}

static int32_t whole_word_id(const HpBpe *bpe, const char *text, size_t size)
{
    g_autoptr(GString) spelling = g_string_sized_new(2 * size);
    for (size_t i = 0; i < size; i++)
        g_string_append_unichar(spelling, bpe->letter_of_byte[(uint8_t)text[i]]);
    gpointer id = NULL;
    return g_hash_table_lookup_extended(bpe->ids, spelling->str, NULL, &id) ? GPOINTER_TO_INT(id)
                                                                            : NO_ID;
}

bool hp_bpe_has_byte(const HpBpe *bpe, char byte)
{
    return bpe->id_of_byte[(uint8_t)byte] != NO_ID;
}

void hp_bpe_encode(const HpBpe *bpe, const char *word, size_t size_bytes, GArray *ids)
{
    int32_t whole = bpe->ignore_merges ? whole_word_id(bpe, word, size_bytes) : NO_ID;
    if (whole != NO_ID) {
        g_array_append_val(ids, whole);
        return;
    }
    g_autofree Symbol *symbols = g_new(Symbol, size_bytes);
    /* Each of the fewer than n merges takes one candidate and offers at most two. */
    g_autofree Candidate *heap = g_new(Candidate, 2 * size_bytes);
    size_t n = 0;
    for (size_t i = 0; i < size_bytes; i++) {
        symbols[n] = (Symbol){bpe->id_of_byte[(uint8_t)word[i]], n ? n - 1 : SIZE_MAX, n + 1};
        n += symbols[n].id != NO_ID;
    }
    merge_all(bpe, &(Word){symbols, n, heap, 0});
    for (size_t i = 0; i < n; i = symbols[i].next)
        g_array_append_val(ids, symbols[i].id);
}

void hp_bpe_decode(const HpBpe *bpe, int32_t id, GString *bytes)
{
    const char *spelling = (guint)id < bpe->spellings->len ? bpe->spellings->pdata[id] : NULL;
    for (const char *at = spelling; at && *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        if (letter < N_LETTERS && bpe->letter_of_byte[bpe->byte_of_letter[letter]] == letter)
            g_string_append_c(bytes, (char)bpe->byte_of_letter[letter]);
        else
            g_string_append_unichar(bytes, letter);
    }
}
