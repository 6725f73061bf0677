#include "env/data/bm25.h"

#include "env/data/terms.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    N_EXACT_LENGTHS = 24,
    WINDOW = 2048, /* documents scored at a time, so that their sums stay in the first cache */
};

typedef struct {
    uint32_t document;
    uint32_t counts; /* the term's frequency in the low bits, and a code for the length above it */
} Posting;

struct HpBm25Scheme {
    void (*visit_terms)(const char *text, HpTermVisit *visit, void *context);
    unsigned frequency_bits;
    unsigned (*encode_length)(uint32_t length);
    uint32_t (*decode_length)(unsigned code);
};

typedef struct {
    uint64_t text, postings, n_postings; /* postings are in order of document */
} Term;

typedef struct {
    uint64_t n_documents, n_documents_with_terms, total_length;
    uint64_t terms, n_terms; /* sorted by text */
    uint64_t key_ranks;      /* a uint32_t for each document */
} Header;

struct HpBm25Builder {
    const HpBm25Scheme *scheme;
    Header header;
    GHashTable *postings; /* term -> GArray of Posting */
    GPtrArray *keys;
    GPtrArray *touched; /* the posting lists of the document being added */
    uint32_t length;    /* and its terms so far */
};

struct HpBm25 {
    const HpBm25Scheme *scheme;
    const HpPackFile *pack;
    const Header *header;
    const uint32_t *key_ranks;
    float *inverse_norms; /* by the code of a length */
};

/* Lucene keeps a length in one byte: exactly if it is small, else as a float with 4 significant
 * bits. Rankings differ without that rounding. */
static unsigned encode_length(uint32_t length)
{
    if (length < N_EXACT_LENGTHS)
        return length;
    uint32_t rest = MIN(length, G_MAXINT32) - N_EXACT_LENGTHS;
    unsigned shift = MAX(g_bit_storage(rest), 4) - 4;
    return N_EXACT_LENGTHS + 8 * shift + (rest >> shift);
}

static uint32_t decode_length(unsigned code)
{
    if (code < N_EXACT_LENGTHS + 8)
        return code;
    unsigned rest = code - N_EXACT_LENGTHS;
    return N_EXACT_LENGTHS + ((8 + rest % 8) << (rest / 8 - 1));
}

static uint32_t cap_length(uint32_t length)
{
    return MIN(length, G_MAXUINT16);
}

const HpBm25Scheme hp_bm25_lucene = {hp_terms_visit, 24, encode_length, decode_length};
const HpBm25Scheme hp_bm25_plain = {hp_plain_terms_visit, 16, cap_length, cap_length};

static uint32_t max_frequency(const HpBm25Scheme *scheme)
{
    return (1U << scheme->frequency_bits) - 1;
}

HpBm25Builder *hp_bm25_builder_new(void)
{
    return hp_bm25_builder_new_with(&hp_bm25_lucene);
}

HpBm25Builder *hp_bm25_builder_new_with(const HpBm25Scheme *scheme)
{
    HpBm25Builder *builder = g_new0(HpBm25Builder, 1);
    builder->scheme = scheme;
    builder->postings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    builder->keys = g_ptr_array_new_with_free_func(g_free);
    builder->touched = g_ptr_array_new();
    return builder;
}

static Posting *last_posting(GArray *postings)
{
    return &g_array_index(postings, Posting, postings->len - 1);
}

static void count_term(const char *term, void *context)
{
    HpBm25Builder *builder = context;
    GArray *postings = g_hash_table_lookup(builder->postings, term);
    if (!postings) {
        postings = g_array_new(false, false, sizeof(Posting));
        g_hash_table_insert(builder->postings, g_strdup(term), postings);
    }
    Posting first = {.document = builder->keys->len, .counts = 1};
    if (!postings->len || last_posting(postings)->document != first.document) {
        g_array_append_val(postings, first);
        g_ptr_array_add(builder->touched, postings);
    } else if (last_posting(postings)->counts < max_frequency(builder->scheme)) {
        last_posting(postings)->counts++;
    }
    builder->length++;
}

void hp_bm25_builder_add(HpBm25Builder *builder, const char *key, const char *text)
{
    builder->length = 0;
    g_ptr_array_set_size(builder->touched, 0);
    const HpBm25Scheme *scheme = builder->scheme;
    scheme->visit_terms(text, count_term, builder);
    unsigned length_code = scheme->encode_length(builder->length);
    for (unsigned i = 0; i < builder->touched->len; i++)
        last_posting(builder->touched->pdata[i])->counts |= length_code << scheme->frequency_bits;
    g_ptr_array_add(builder->keys, g_strdup(key));
    builder->header.n_documents++;
    builder->header.n_documents_with_terms += builder->length > 0;
    builder->header.total_length += builder->length;
}

/* Orders positions in `texts`. */
static int compare_texts(const void *a, const void *b, void *texts)
{
    char **text = texts;
    return strcmp(text[*(const uint32_t *)a], text[*(const uint32_t *)b]);
}

static uint32_t *sorted_order_new(void **texts, uint32_t n_texts)
{
    uint32_t *order = g_new(uint32_t, n_texts + 1);
    for (uint32_t i = 0; i < n_texts; i++)
        order[i] = i;
    qsort_r(order, n_texts, sizeof *order, compare_texts, texts);
    return order;
}

static uint64_t write_key_ranks(const GPtrArray *keys, HpPackWriter *writer)
{
    g_autofree uint32_t *order = sorted_order_new(keys->pdata, keys->len);
    g_autofree uint32_t *ranks = g_new(uint32_t, keys->len);
    for (uint32_t rank = 0; rank < keys->len; rank++)
        ranks[order[rank]] = rank;
    return hp_pack_writer_add(writer, ranks, keys->len * sizeof *ranks);
}

uint64_t hp_bm25_builder_write(HpBm25Builder *builder, HpPackWriter *writer)
{
    unsigned n_terms;
    g_autofree void **texts = g_hash_table_get_keys_as_array(builder->postings, &n_terms);
    g_autofree uint32_t *order = sorted_order_new(texts, n_terms);
    g_autofree Term *terms = g_new(Term, n_terms);
    /* The texts lie together, so that looking one up touches few pages. */
    for (unsigned i = 0; i < n_terms; i++)
        terms[i].text = hp_pack_writer_add(writer, texts[order[i]], strlen(texts[order[i]]) + 1);
    for (unsigned i = 0; i < n_terms; i++) {
        const GArray *list = g_hash_table_lookup(builder->postings, texts[order[i]]);
        terms[i].postings = hp_pack_writer_add(writer, list->data, list->len * sizeof(Posting));
        terms[i].n_postings = list->len;
    }
    Header header = builder->header;
    header.terms = hp_pack_writer_add(writer, terms, n_terms * sizeof *terms);
    header.n_terms = n_terms;
    header.key_ranks = write_key_ranks(builder->keys, writer);
    return hp_pack_writer_add(writer, &header, sizeof header);
}

void hp_bm25_builder_free(HpBm25Builder *builder)
{
    if (!builder)
        return;
    g_hash_table_unref(builder->postings);
    g_ptr_array_unref(builder->keys);
    g_ptr_array_unref(builder->touched);
    g_free(builder);
}

HpBm25 *hp_bm25_new(const HpPackFile *pack, uint64_t offset, HpBm25Settings settings)
{
    return hp_bm25_new_with(&hp_bm25_lucene, pack, offset, settings);
}

HpBm25 *hp_bm25_new_with(const HpBm25Scheme *scheme, const HpPackFile *pack, uint64_t offset,
                         HpBm25Settings settings)
{
    unsigned n_codes = 1U << (32 - scheme->frequency_bits);
    HpBm25 *index = g_new(HpBm25, 1);
    const Header *header = hp_pack_get(pack, offset);
    *index =
        (HpBm25){scheme, pack, header, hp_pack_get(pack, header->key_ranks), g_new(float, n_codes)};
    float k1 = settings.k1, b = settings.b;
    float mean = (float)((double)header->total_length / MAX(header->n_documents_with_terms, 1));
    for (unsigned code = 0; code < n_codes; code++)
        index->inverse_norms[code] =
            1 / (k1 * ((1 - b) + b * (float)scheme->decode_length(code) / mean));
    return index;
}

void hp_bm25_free(HpBm25 *index)
{
    if (index)
        g_free(index->inverse_norms);
    g_free(index);
}

/* A distinct term of a query, and the postings of it that are yet to be scored. */
typedef struct {
    const Posting *next, *end;
    float times_in_query, idf;
} Cursor;

typedef struct {
    const HpBm25 *index;
    GArray *cursors;
    GHashTable *positions; /* Term -> its place in `cursors`, from 1 */
    HpBm25Hit *heap;       /* the best so far, with the worst of them first */
    size_t n_hits, max_hits;
} Search;

static const Term *find_term(const HpBm25 *index, const char *text)
{
    const Term *terms = hp_pack_get(index->pack, index->header->terms);
    for (size_t low = 0, high = index->header->n_terms; low < high;) {
        size_t middle = (low + high) / 2;
        int order = strcmp(text, hp_pack_get(index->pack, terms[middle].text));
        if (!order)
            return &terms[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

static void add_query_term(const char *text, void *context)
{
    Search *search = context;
    const Term *term = find_term(search->index, text);
    if (!term)
        return;
    size_t position = GPOINTER_TO_SIZE(g_hash_table_lookup(search->positions, term));
    if (position) {
        g_array_index(search->cursors, Cursor, position - 1).times_in_query++;
        return;
    }
    double n = (double)search->index->header->n_documents_with_terms, df = (double)term->n_postings;
    const Posting *postings = hp_pack_get(search->index->pack, term->postings);
    Cursor cursor = {postings, postings + term->n_postings, 1,
                     (float)log(1 + (n - df + 0.5) / (df + 0.5))};
    g_array_append_val(search->cursors, cursor);
    g_hash_table_insert(search->positions, (void *)term, GSIZE_TO_POINTER(search->cursors->len));
}

static bool is_worse(const Search *search, HpBm25Hit a, HpBm25Hit b)
{
    if (a.score != b.score)
        return a.score < b.score;
    return search->index->key_ranks[a.document] > search->index->key_ranks[b.document];
}

/* Puts a hit in place of the worst of a heap of `size`. */
static void replace_worst(Search *search, size_t size, HpBm25Hit hit)
{
    HpBm25Hit *heap = search->heap;
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && is_worse(search, heap[child + 1], heap[child]);
        if (!is_worse(search, heap[child], hit))
            break;
        heap[at] = heap[child];
    }
    heap[at] = hit;
}

static void offer(Search *search, HpBm25Hit hit)
{
    HpBm25Hit *heap = search->heap;
    if (search->n_hits < search->max_hits) {
        size_t at = search->n_hits++;
        for (; at && is_worse(search, hit, heap[(at - 1) / 2]); at = (at - 1) / 2)
            heap[at] = heap[(at - 1) / 2];
        heap[at] = hit;
    } else if (is_worse(search, heap[0], hit)) {
        replace_worst(search, search->n_hits, hit);
    }
}

/* Every rounding here is Lucene's: float for a term, double for the sum, then float again. */
static void score_window(Search *search, uint32_t first, uint32_t n_documents)
{
    double sums[WINDOW];
    memset(sums, 0, n_documents * sizeof *sums);
    const float *inverse_norms = search->index->inverse_norms;
    unsigned shift = search->index->scheme->frequency_bits;
    uint32_t mask = max_frequency(search->index->scheme);
    for (unsigned i = 0; i < search->cursors->len; i++) {
        Cursor *cursor = &g_array_index(search->cursors, Cursor, i);
        float weight = cursor->times_in_query * cursor->idf;
        const Posting *p = cursor->next;
        for (; p < cursor->end && p->document - first < n_documents; p++)
            sums[p->document - first] +=
                weight -
                weight / (1 + (float)(p->counts & mask) * inverse_norms[p->counts >> shift]);
        cursor->next = p;
    }
    for (uint32_t i = 0; i < n_documents; i++) {
        float bar = search->n_hits < search->max_hits ? G_MINFLOAT : search->heap[0].score;
        if ((float)sums[i] >= bar)
            offer(search, (HpBm25Hit){first + i, (float)sums[i]});
    }
}

size_t hp_bm25_search(const HpBm25 *index, const char *query, HpBm25Hit *hits, size_t max_hits)
{
    g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(Cursor));
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    Search search = {index, cursors, positions, hits, 0, max_hits};
    index->scheme->visit_terms(query, add_query_term, &search);
    uint64_t n_documents = cursors->len && max_hits ? index->header->n_documents : 0;
    for (uint64_t first = 0; first < n_documents; first += WINDOW)
        score_window(&search, (uint32_t)first, (uint32_t)MIN(WINDOW, n_documents - first));
    for (size_t size = search.n_hits; size > 1; size--) {
        HpBm25Hit worst = hits[0];
        replace_worst(&search, size - 1, hits[size - 1]);
        hits[size - 1] = worst;
    }
    return search.n_hits;
}
