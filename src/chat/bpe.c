/* Byte-pair encoding of single words. A byte-level vocabulary spells each byte as a printable
 * character: itself if it is one, and otherwise the next free one from U+0100. A vocabulary with
 * byte fallback spells characters as themselves, and has tokens such as <0xE2> for the bytes of
 * those that it lacks. */
#include "chat/bpe.h"

#include "chat/normalizer.h"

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

    bool byte_fallback;
    /* These are for byte fallback alone. */
    GHashTable *id_of_char;  /* by code point; without the reserved tokens */
    GHashTable *joins_space; /* the code points that some merge joins to a space after them */
    bool has_all_bytes;      /* of those that characters outside ASCII are made of */
    int32_t unknown;         /* NO_ID if there is no such token */
    bool fuse_unknown;       /* unknown characters in a row share one token */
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
        if (bpe->byte_fallback && *key && !*g_utf8_next_char(key) &&
            !g_hash_table_contains(reserved, key))
            g_hash_table_insert(bpe->id_of_char, GUINT_TO_POINTER(g_utf8_get_char(key)),
                                GINT_TO_POINTER(id));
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

/* Text does become the unknown token, so it must not double as another, such as an end of text. */
static bool read_unknown(HpBpe *bpe, const json_t *model, GHashTable *reserved, GError **error)
{
    const char *spelling = hp_json_get_string(model, "unk_token");
    bool is_needed = false;
    for (unsigned byte = 1; byte < N_BYTES; byte++)
        is_needed |= !hp_bpe_has_byte(bpe, (char)byte);
    if (!spelling || !is_needed)
        return true;
    bpe->fuse_unknown = json_is_true(json_object_get(model, "fuse_unk"));
    bpe->unknown = vocab_id(json_object_get(model, "vocab"), spelling, strlen(spelling));
    if (bpe->unknown == NO_ID)
        return hp_fail(error, HP_ERROR_INPUT, "model.unk_token %s is not in the vocabulary",
                       spelling);
    g_autofree char *lower = g_ascii_strdown(spelling, -1);
    if (g_hash_table_contains(reserved, spelling) && !strstr(lower, "unk"))
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "the control token %s as model.unk_token is not supported, since text "
                       "could forge it",
                       spelling);
    return true;
}

static bool read_fallback(HpBpe *bpe, const json_t *model, GHashTable *reserved, GError **error)
{
    bpe->has_all_bytes = true;
    for (unsigned byte = 0; byte < N_BYTES; byte++) {
        char spelling[sizeof "<0x00>"];
        g_snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        if (g_hash_table_contains(reserved, spelling))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "the byte token %s as a special token is not supported", spelling);
        int32_t id = vocab_id(json_object_get(model, "vocab"), spelling, strlen(spelling));
        bpe->id_of_byte[byte] = id;
        bool is_in_utf8 = byte >= 0x80 && byte <= 0xF4 && byte != 0xC0 && byte != 0xC1;
        bpe->has_all_bytes &= id != NO_ID || !is_in_utf8;
    }
    return read_unknown(bpe, model, reserved, error);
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
        if (bpe->byte_fallback && cut > 0 && g_str_has_prefix(joined->str + cut, HP_METASPACE))
            g_hash_table_add(bpe->joins_space, GUINT_TO_POINTER(g_utf8_get_char(
                                                   g_utf8_prev_char(joined->str + cut))));
    }
    return true;
}

static bool check_options(const json_t *model, GError **error)
{
    static const char *const options[] = {"dropout", "continuing_subword_prefix",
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
    bpe->byte_fallback = json_is_true(json_object_get(model, "byte_fallback"));
    bpe->id_of_char = g_hash_table_new(NULL, NULL);
    bpe->joins_space = g_hash_table_new(NULL, NULL);
    bpe->unknown = NO_ID;
    bool ok = check_options(model, error) &&
              read_vocab(bpe, json_object_get(model, "vocab"), reserved, error) &&
              (bpe->byte_fallback ? read_fallback(bpe, model, reserved, error)
                                  : read_alphabet(bpe, model, error)) &&
              read_merges(bpe, model, reserved, error);
    return ok ? g_steal_pointer(&bpe) : NULL;
}

void hp_bpe_free(HpBpe *bpe)
{
    if (!bpe)
        return;
    g_hash_table_unref(bpe->joins_space);
    g_hash_table_unref(bpe->id_of_char);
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

bool hp_bpe_has_byte_fallback(const HpBpe *bpe)
{
    return bpe->byte_fallback;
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

static int32_t find_id(GHashTable *ids, gconstpointer key)
{
    gpointer id = NULL;
    return g_hash_table_lookup_extended(ids, key, NULL, &id) ? GPOINTER_TO_INT(id) : NO_ID;
}

static int32_t whole_word_id(const HpBpe *bpe, const char *text, size_t size)
{
    g_autoptr(GString) spelling = g_string_sized_new(2 * size);
    if (bpe->byte_fallback)
        g_string_append_len(spelling, text, (gssize)size);
    else
        for (size_t i = 0; i < size; i++)
            g_string_append_unichar(spelling, bpe->letter_of_byte[(uint8_t)text[i]]);
    return find_id(bpe->ids, spelling->str);
}

bool hp_bpe_has_byte(const HpBpe *bpe, char byte)
{
    uint8_t code = (uint8_t)byte;
    if (bpe->byte_fallback && code >= 0x80)
        return bpe->has_all_bytes;
    return bpe->id_of_byte[code] != NO_ID ||
           g_hash_table_contains(bpe->id_of_char, GUINT_TO_POINTER(code));
}

/* Does nothing with NO_ID. */
static void add_symbol(Word *word, int32_t id)
{
    size_t n = word->n_symbols;
    if (id != NO_ID)
        word->symbols[word->n_symbols++] = (Symbol){id, n ? n - 1 : SIZE_MAX, n + 1};
}

static void add_bytes(const HpBpe *bpe, Word *word, const char *text, const char *end)
{
    for (; text < end; text++)
        add_symbol(word, bpe->id_of_byte[(uint8_t)*text]);
}

static bool has_bytes(const HpBpe *bpe, const char *text, const char *end)
{
    while (text < end && bpe->id_of_byte[(uint8_t)*text] != NO_ID)
        text++;
    return text == end;
}

/* As in the tokenizers library, an unknown token is held back until the next character that is not
 * spelt in bytes, so byte tokens overtake it. */
static void add_characters(const HpBpe *bpe, Word *word, const char *text, const char *end)
{
    int32_t held = NO_ID;
    for (const char *next = NULL; text < end; text = next) {
        next = g_utf8_next_char(text);
        int32_t id = find_id(bpe->id_of_char, GUINT_TO_POINTER(g_utf8_get_char(text)));
        if (id == NO_ID && has_bytes(bpe, text, next)) {
            add_bytes(bpe, word, text, next);
            continue;
        }
        if (id != NO_ID || !bpe->fuse_unknown)
            add_symbol(word, held);
        add_symbol(word, id);
        held = id == NO_ID ? bpe->unknown : NO_ID;
    }
    add_symbol(word, held);
}

static void merge_part(const HpBpe *bpe, const char *text, const char *end, GArray *ids)
{
    size_t size_bytes = (size_t)(end - text);
    g_autofree Symbol *symbols = g_new(Symbol, size_bytes);
    /* Each of the fewer than n merges takes one candidate and offers at most two. */
    g_autofree Candidate *heap = g_new(Candidate, 2 * size_bytes);
    Word word = {symbols, 0, heap, 0};
    if (bpe->byte_fallback)
        add_characters(bpe, &word, text, end);
    else
        add_bytes(bpe, &word, text, end);
    merge_all(bpe, &word);
    for (size_t i = 0; i < word.n_symbols; i = symbols[i].next)
        g_array_append_val(ids, symbols[i].id);
}

/* The first space after `text` that no merge can join to what precedes it, or else `end`. Without
 * a splitter a whole prompt is one word, whose heap would outgrow the CPU's caches. Its parts give
 * the same ids when they are merged apart. */
static const char *find_part_end(const HpBpe *bpe, const char *text, const char *end)
{
    gunichar space = g_utf8_get_char(HP_METASPACE);
    if (!g_hash_table_contains(bpe->id_of_char, GUINT_TO_POINTER(space)))
        return end;
    for (const char *next = NULL; (next = g_utf8_next_char(text)) < end; text = next) {
        gpointer before = GUINT_TO_POINTER(g_utf8_get_char(text));
        if (g_utf8_get_char(next) == space && g_hash_table_contains(bpe->id_of_char, before) &&
            !g_hash_table_contains(bpe->joins_space, before))
            return next;
    }
    return end;
}

void hp_bpe_encode(const HpBpe *bpe, const char *word, size_t size_bytes, GArray *ids)
{
    int32_t whole = bpe->ignore_merges ? whole_word_id(bpe, word, size_bytes) : NO_ID;
    if (whole != NO_ID) {
        g_array_append_val(ids, whole);
        return;
    }
    for (const char *end = word + size_bytes, *next = NULL; word < end; word = next) {
        next = bpe->byte_fallback ? find_part_end(bpe, word, end) : end;
        merge_part(bpe, word, next, ids);
    }
}

/* ---- Decoding ---- */

const char *hp_bpe_get_spelling(const HpBpe *bpe, int32_t id)
{
    return (guint)id < bpe->spellings->len ? bpe->spellings->pdata[id] : NULL;
}

static void decode_letters(const HpBpe *bpe, const char *spelling, GString *bytes)
{
    for (const char *at = spelling; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        if (letter < N_LETTERS && bpe->letter_of_byte[bpe->byte_of_letter[letter]] == letter)
            g_string_append_c(bytes, (char)bpe->byte_of_letter[letter]);
        else
            g_string_append_unichar(bytes, letter);
    }
}

static void decode_characters(const char *spelling, GString *bytes)
{
    if (g_str_has_prefix(spelling, "<0x") && g_ascii_isxdigit(spelling[3]) &&
        g_ascii_isxdigit(spelling[4]) && g_str_equal(spelling + 5, ">")) {
        g_string_append_c(bytes, (char)g_ascii_strtoull(spelling + 3, NULL, 16));
        return;
    }
    for (const char *at = spelling; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        g_string_append_unichar(bytes, c == g_utf8_get_char(HP_METASPACE) ? ' ' : c);
    }
}

void hp_bpe_decode(const HpBpe *bpe, const char *spelling, GString *bytes)
{
    if (bpe->byte_fallback)
        decode_characters(spelling, bytes);
    else
        decode_letters(bpe, spelling, bytes);
}
