/* A mask is a list of ids, and in a string nearly every id is allowed. So there the model draws
 * from its whole vocabulary, and only if that token breaks the string does it draw again, among
 * those that close it. */
#include "agent/guide.h"

#include "agent/schema.h"
#include "agent/tool_schemas.h"
#include "chat/calls.h"

#include <string.h>

/* ---- The sorted vocabulary ---- */

typedef struct {
    const char *bytes;
    HpToken id;
} Word;

struct HpSortedVocab {
    const HpModel *model;
    GStringChunk *strings;
    const char **bytes; /* by id; NULL for one that no call may hold */
    GArray *words;      /* Word, of the others */
};

static int by_bytes(const void *a, const void *b)
{
    return strcmp(((const Word *)a)->bytes, ((const Word *)b)->bytes);
}

static bool may_be_in_call(const HpModel *model, HpToken id, const GString *bytes)
{
    if (bytes->len == 0 || strlen(bytes->str) < bytes->len || hp_model_stops_at(model, id))
        return false;
    return !hp_tokenizer_is_control(model->tokenizer, id) ||
           id == hp_tokenizer_added_id(model->tokenizer, HP_CALL_OPEN) ||
           id == hp_tokenizer_added_id(model->tokenizer, HP_CALL_CLOSE);
}

HpSortedVocab *hp_sorted_vocab_new(const HpModel *model)
{
    HpSortedVocab *vocab = g_new(HpSortedVocab, 1);
    *vocab =
        (HpSortedVocab){model, g_string_chunk_new(1 << 16), g_new0(const char *, model->n_tokens),
                        g_array_new(FALSE, FALSE, sizeof(Word))};
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (HpToken id = 0; (size_t)id < model->n_tokens; id++) {
        hp_tokenizer_decode_bytes(model->tokenizer, &id, 1, g_string_truncate(bytes, 0));
        if (!may_be_in_call(model, id, bytes))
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
} Part;

typedef struct {
    Part part;
    size_t n_matched;    /* bytes of OPENING; its newline counts as matched where none is needed */
    bool expects_prefix; /* a space that comes next is a dummy prefix, and no part of the text */
    HpSchemaReader call;
} Place;

static const char OPENING[] = "\n" HP_CALL_OPEN;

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
    to->expects_prefix = from->expects_prefix;
    if (from->part == IN_CALL)
        hp_reader_copy(&to->call, &from->call);
}

static bool take_byte(const CallGuide *guide, Place *place, char byte)
{
    bool is_prefix = place->expects_prefix && byte == ' ';
    place->expects_prefix = false;
    if (is_prefix)
        return true;
    if (place->part == IN_CALL) {
        if (!hp_reader_take(&place->call, byte))
            return false;
        if (place->call.depth == 0)
            *place = (Place){.part = IN_TAG};
        return true;
    }
    if (byte == OPENING[place->n_matched])
        place->n_matched++;
    else if (place->part == IN_TAG)
        return false;
    else
        place->n_matched = 1 + (byte == OPENING[1]);
    if (!OPENING[place->n_matched])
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

/* A string may be too short to end here. */
static bool may_close_string(const Place *place)
{
    if (place->part != IN_CALL || !hp_reader_is_in_text(&place->call))
        return false;
    HpSchemaReader closed = place->call;
    return hp_reader_take(&closed, '"');
}

/* Adds those of the words that may come next. `place` is past the `depth` bytes that they share. */
static void list_words(CallGuide *guide, const Place *place, const Word *word, const Word *end,
                       size_t depth)
{
    for (; word < end && !word->bytes[depth]; word++)
        g_array_append_val(guide->allowed, word->id);
    bool must_close = depth == 0 && may_close_string(place);
    /* Not on the stack, since this recurses once for each byte of a token. */
    g_autofree Place *after = word < end ? g_new(Place, 1) : NULL;
    for (const Word *next = NULL; word < end; word = next) {
        char byte = word->bytes[depth];
        next = skip_past(word, end, depth, byte);
        copy_place(after, place);
        if ((!must_close || byte == '"') && take_byte(guide, after, byte))
            list_words(guide, after, word, next, depth + 1);
    }
}

static int by_id(const void *a, const void *b)
{
    return *(const HpToken *)a - *(const HpToken *)b;
}

static const HpToken *allow(HpGuide *base, size_t *n_allowed)
{
    CallGuide *guide = (CallGuide *)base;
    const Place *place = &guide->place;
    const HpModel *model = guide->vocab->model;
    const GArray *words = guide->vocab->words;
    g_array_set_size(guide->allowed, 0);
    bool is_free =
        place->part == IN_CONTENT ||
        (place->part == IN_CALL && hp_reader_is_in_text(&place->call) && !guide->was_refused);
    if (!is_free)
        list_words(guide, place, (const Word *)words->data, (const Word *)words->data + words->len,
                   0);
    /* A schema that nests too deep leaves no way on. */
    if (!is_free && ((place->part == IN_TAG && place->n_matched == 0) || guide->allowed->len == 0))
        g_array_append_val(guide->allowed, model->stop_ids[0]);
    g_array_sort(guide->allowed, by_id);
    *n_allowed = guide->allowed->len;
    return (const HpToken *)guide->allowed->data;
}

static bool take(HpGuide *base, HpToken id)
{
    CallGuide *guide = (CallGuide *)base;
    const char *bytes = guide->vocab->bytes[id];
    Place after = guide->place;
    bool fits = bytes || after.part == IN_CONTENT || guide->allowed->len > 0;
    for (; fits && bytes && *bytes; bytes++)
        fits = take_byte(guide, &after, *bytes);
    /* Content is never refused, so a token that runs on past a tag leaves that tag as text. */
    if (!fits && guide->place.part == IN_CONTENT) {
        after = (Place){IN_CONTENT, .n_matched = 1};
        fits = true;
    }
    after.expects_prefix = hp_tokenizer_prefixes_after(guide->vocab->model->tokenizer, id);
    guide->was_refused = !fits;
    if (fits)
        guide->place = after;
    return fits;
}

/* What follows an opening tag. */
static const HpShape *add_call_shape(GPtrArray *shapes, const json_t *tools)
{
    size_t n_tools = json_array_size(tools);
    g_auto(GStrv) labels = g_new0(char *, n_tools + 1);
    g_autofree const HpShape **arguments = g_new(const HpShape *, n_tools);
    for (size_t i = 0; i < n_tools; i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        g_autofree char *name = hp_json_spaced_dup(json_object_get(function, "name"));
        labels[i] = g_strdup_printf("\n{\"name\": %s, \"arguments\": ", name);
        arguments[i] = hp_shape_add_object(shapes, hp_tool_get_schema(json_array_get(tools, i)));
    }
    return hp_shape_add_labelled(shapes, (const char *const *)labels, arguments,
                                 "}\n" HP_CALL_CLOSE);
}

HpGuide *hp_call_guide_new(const HpSortedVocab *vocab, const json_t *tools, bool must_call)
{
    CallGuide *guide = g_new(CallGuide, 1);
    GPtrArray *shapes = hp_shapes_new();
    *guide = (CallGuide){{allow, take},
                         vocab,
                         shapes,
                         add_call_shape(shapes, tools),
                         {must_call ? IN_TAG : IN_CONTENT, .n_matched = 1},
                         .allowed = g_array_new(FALSE, FALSE, sizeof(HpToken))};
    return &guide->guide;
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
