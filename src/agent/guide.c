/* A mask is a list of ids, and in a string nearly every id is allowed. So there the model draws
 * from its whole vocabulary, and only if that token breaks the string does it draw again, among
 * those that close it. */
#include "agent/guide.h"

#include "agent/call_shape.h"
#include "chat/syntax/table.h"

#include <string.h>

/* ---- The sorted vocabulary ---- */

typedef struct {
    const char *bytes;
    HpToken id;
} Word;

struct HpSortedVocab {
    const HpModel *model;
    const HpCallSyntax *syntax;
    char *opening;    /* what stands between two blocks of calls, and then what opens one */
    size_t n_between; /* the length of the first of those */
    HpToken end;      /* of a turn that has calls */
    HpToken preamble; /* -1 for none */
    GStringChunk *strings;
    const char **bytes; /* by id; NULL for one that no call may hold */
    GArray *words;      /* Word, of the others */
};

static int by_bytes(const void *a, const void *b)
{
    return strcmp(((const Word *)a)->bytes, ((const Word *)b)->bytes);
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
        .words = g_array_new(FALSE, FALSE, sizeof(Word)),
    };
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (HpToken id = 0; (size_t)id < model->n_tokens; id++) {
        hp_tokenizer_decode_bytes(model->tokenizer, &id, 1, g_string_truncate(bytes, 0));
        if (!may_be_in_call(vocab, id, bytes))
            continue;
        Word word = {g_string_chunk_insert(vocab->strings, bytes->str), id};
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

/* ---- A reply, a byte at a time ---- */

typedef enum {
    IN_CONTENT, /* any text, in which an opening tag starts a call */
    IN_TAG,     /* only what opens a call */
    IN_CALL,
    IN_JSON,  /* a value that is the whole reply */
    IN_PROSE, /* any text, in which no call can start */
    AT_END,
} Part;

typedef struct {
    Part part;
    size_t n_matched;    /* of `opening`, whose first `n_between` count as matched at the start */
    bool has_call;       /* a whole one */
    bool expects_prefix; /* a space that comes next is a dummy prefix, and no part of the text */
    HpSchemaReader call;
} Place;

static bool is_reading(const Place *place)
{
    return place->part == IN_CALL || place->part == IN_JSON;
}

static bool is_in_content(const Place *place)
{
    return place->part == IN_CONTENT || place->part == IN_PROSE;
}

typedef struct {
    HpGuide guide;
    const HpSortedVocab *vocab;
    GPtrArray *shapes;
    const HpShape *call;
    Place place;
    bool was_refused; /* the last token drawn */
    GArray *allowed;
} CallGuide;

/* A whole reader is large, and this is done for each byte that is tried. */
static void copy_place(Place *to, const Place *from)
{
    to->part = from->part;
    to->n_matched = from->n_matched;
    to->has_call = from->has_call;
    to->expects_prefix = from->expects_prefix;
    if (is_reading(from))
        hp_reader_copy(&to->call, &from->call);
}

/* The byte is not the next of the opening. */
static void take_content(const HpSortedVocab *vocab, Place *place, char byte)
{
    if (vocab->syntax->layout->family != HP_CALLS_BARE_JSON)
        place->n_matched = vocab->n_between + (byte == vocab->opening[vocab->n_between]);
    else if (place->n_matched > 0 || !g_ascii_isspace(byte))
        place->part = IN_PROSE;
}

static bool take_byte(const CallGuide *guide, Place *place, char byte)
{
    const HpSortedVocab *vocab = guide->vocab;
    bool is_prefix = place->expects_prefix && byte == ' ';
    place->expects_prefix = false;
    if (is_prefix || place->part == IN_PROSE)
        return true;
    if (is_reading(place)) {
        if (!hp_reader_take(&place->call, byte))
            return false;
        if (place->part == IN_CALL && place->call.depth == 0)
            *place = (Place){.part = vocab->syntax->between ? IN_TAG : AT_END, .has_call = true};
        return true;
    }
    if (place->part != AT_END && byte == vocab->opening[place->n_matched])
        place->n_matched++;
    else if (place->part == IN_CONTENT)
        take_content(vocab, place, byte);
    else
        return false;
    if (!vocab->opening[place->n_matched])
        *place = (Place){IN_CALL, .call = hp_reader_start(guide->call)};
    return true;
}

/* The first of the words whose byte at `depth` is above `byte`. They share the bytes before it. */
static const Word *skip_past(const Word *low, const Word *high, size_t depth, char byte)
{
    while (low < high) {
        const Word *middle = low + (high - low) / 2;
        if ((guchar)middle->bytes[depth] <= (guchar)byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds those of the words that may come next. `place` is past the `depth` bytes that they share.
 * With `must_close`, only those follow that go on with what closes a string, until it is closed. */
static void list_words(CallGuide *guide, const Place *place, const Word *word, const Word *end,
                       size_t depth, bool must_close)
{
    for (; word < end && !word->bytes[depth]; word++)
        g_array_append_val(guide->allowed, word->id);
    char closing = '\0';
    if (must_close && is_reading(place))
        closing = hp_reader_find_closing_byte(&place->call);
    /* Not on the stack, since this recurses once for each byte of a token. */
    g_autofree Place *after = word < end ? g_new(Place, 1) : NULL;
    for (const Word *next = NULL; word < end; word = next) {
        char byte = word->bytes[depth];
        next = skip_past(word, end, depth, byte);
        copy_place(after, place);
        if ((!closing || byte == closing) && take_byte(guide, after, byte))
            list_words(guide, after, word, next, depth + 1, closing);
    }
}

static int by_id(const void *a, const void *b)
{
    return *(const HpToken *)a - *(const HpToken *)b;
}

static bool may_end(const Place *place)
{
    return (place->part == IN_TAG && place->has_call && place->n_matched == 0) ||
           (place->part == IN_JSON && hp_reader_may_end(&place->call));
}

static const HpToken *allow(HpGuide *base, size_t *n_allowed)
{
    CallGuide *guide = (CallGuide *)base;
    const Place *place = &guide->place;
    const HpModel *model = guide->vocab->model;
    const GArray *words = guide->vocab->words;
    g_array_set_size(guide->allowed, 0);
    bool is_free = is_in_content(place) ||
                   (is_reading(place) && hp_reader_is_in_text(&place->call) && !guide->was_refused);
    if (!is_free)
        list_words(guide, place, (const Word *)words->data, (const Word *)words->data + words->len,
                   0, true);
    /* A schema that nests too deep leaves no way on. */
    if (!is_free && (may_end(place) || guide->allowed->len == 0))
        g_array_append_vals(guide->allowed,
                            place->part == IN_JSON ? model->stop_ids : &guide->vocab->end, 1);
    g_array_sort(guide->allowed, by_id);
    *n_allowed = guide->allowed->len;
    return (const HpToken *)guide->allowed->data;
}

static bool take(HpGuide *base, HpToken id)
{
    CallGuide *guide = (CallGuide *)base;
    const HpSortedVocab *vocab = guide->vocab;
    const char *bytes = vocab->bytes[id];
    Place after = guide->place;
    if (after.part == IN_CONTENT && id == vocab->preamble)
        return true;
    bool fits = bytes || is_in_content(&after) || guide->allowed->len > 0;
    for (; fits && bytes && *bytes; bytes++)
        fits = take_byte(guide, &after, *bytes);
    /* Content is never refused, so a token that runs on past a tag leaves that tag as text. */
    if (!fits && guide->place.part == IN_CONTENT) {
        after = guide->place;
        take_content(vocab, &after, '\0');
        fits = true;
    }
    after.expects_prefix = hp_tokenizer_prefixes_after(vocab->model->tokenizer, id);
    guide->was_refused = !fits;
    if (fits)
        guide->place = after;
    return fits;
}

static HpGuide *guide_new_take(const HpSortedVocab *vocab, GPtrArray *shapes, const HpShape *shape,
                               Part part)
{
    CallGuide *guide = g_new(CallGuide, 1);
    *guide = (CallGuide){{allow, take},
                         vocab,
                         shapes,
                         shape,
                         {part, vocab->n_between, .call = hp_reader_start(shape)},
                         .allowed = g_array_new(FALSE, FALSE, sizeof(HpToken))};
    return &guide->guide;
}

HpGuide *hp_call_guide_new(const HpSortedVocab *vocab, const json_t *tools, bool must_call)
{
    GPtrArray *shapes = hp_shapes_new();
    return guide_new_take(vocab, shapes, hp_shape_add_calls(shapes, vocab->syntax, tools),
                          must_call ? IN_TAG : IN_CONTENT);
}

HpGuide *hp_json_guide_new(const HpSortedVocab *vocab, const json_t *schema)
{
    GPtrArray *shapes = hp_shapes_new();
    const HpShape *value =
        schema ? hp_shape_add_value(shapes, schema) : hp_shape_add_object(shapes, NULL);
    return guide_new_take(vocab, shapes, value, IN_JSON);
}

HpGuide *hp_call_guide_dup(const HpGuide *guide)
{
    CallGuide *copy = g_memdup2(guide, sizeof *copy);
    g_ptr_array_ref(copy->shapes);
    copy->allowed = g_array_copy(copy->allowed);
    return &copy->guide;
}

void hp_call_guide_free(HpGuide *guide)
{
    CallGuide *own = (CallGuide *)guide;
    if (!own)
        return;
    g_ptr_array_unref(own->shapes);
    g_array_unref(own->allowed);
    g_free(own);
}
