/* A mask is a list of ids, and in a string nearly every id is allowed. So there the model draws
 * from its whole vocabulary, and only if that token breaks the string does it draw again, among
 * those that close it.
 *
 * Much of a call can be written in only one way. Such text is forced, in the tokens that the
 * tokenizer gives it, so the model spends no pass and no gradient on other spellings of it. */
#include "agent/guide.h"

#include "agent/call_shape.h"
#include "chat/syntax/table.h"

#include <string.h>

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
    char recent[32];  /* the reply's last bytes, on which the tokens of the next may depend */
    char forced[256]; /* bytes that must come next; empty if they are yet to be looked for */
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
static const HpWord *skip_past(const HpWord *low, const HpWord *high, size_t depth, char byte)
{
    while (low < high) {
        const HpWord *middle = low + (high - low) / 2;
        if ((guchar)middle->bytes[depth] <= (guchar)byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds those of the words that may come next. `place` is past the `depth` bytes that they share.
 * With `must_close`, only those follow that go on with what closes a string, until it is closed. */
static void list_words(CallGuide *guide, const Place *place, const HpWord *word, const HpWord *end,
                       size_t depth, bool must_close)
{
    for (; word < end && !word->bytes[depth]; word++)
        g_array_append_val(guide->allowed, word->id);
    char closing = '\0';
    if (must_close && is_reading(place))
        closing = hp_reader_find_closing_byte(&place->call);
    /* Not on the stack, since this recurses once for each byte of a token. */
    g_autofree Place *after = word < end ? g_new(Place, 1) : NULL;
    for (const HpWord *next = NULL; word < end; word = next) {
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

static bool is_in_text(const Place *place)
{
    return is_reading(place) && hp_reader_is_in_text(&place->call);
}

/* 0 if several bytes may come next, or the end. */
static char find_only_byte(const CallGuide *guide, const Place *place)
{
    if (is_in_content(place) || is_in_text(place) || may_end(place))
        return '\0';
    Place after;
    char only = '\0';
    for (int byte = 1; byte <= G_MAXUINT8; byte++) {
        copy_place(&after, place);
        if (!take_byte(guide, &after, (char)byte))
            continue;
        if (only)
            return '\0';
        only = (char)byte;
    }
    return only;
}

/* -1 if the model has a choice. */
static HpToken find_forced_token(CallGuide *guide)
{
    if (guide->place.expects_prefix) {
        *guide->forced = '\0';
        return -1;
    }
    if (!*guide->forced) {
        Place place;
        copy_place(&place, &guide->place);
        size_t n = 0;
        while (n + 1 < sizeof guide->forced && (guide->forced[n] = find_only_byte(guide, &place)))
            take_byte(guide, &place, guide->forced[n++]);
        guide->forced[n] = '\0';
    }
    return *guide->forced ? hp_sorted_vocab_find_first(guide->vocab, guide->recent, guide->forced)
                          : -1;
}

static const HpToken *allow(HpGuide *base, size_t *n_allowed)
{
    CallGuide *guide = (CallGuide *)base;
    const Place *place = &guide->place;
    const HpModel *model = guide->vocab->model;
    const GArray *words = guide->vocab->words;
    g_array_set_size(guide->allowed, 0);
    bool is_free = is_in_content(place) || (is_in_text(place) && !guide->was_refused);
    HpToken forced = find_forced_token(guide);
    if (forced >= 0)
        g_array_append_val(guide->allowed, forced);
    else if (!is_free)
        list_words(guide, place, (const HpWord *)words->data,
                   (const HpWord *)words->data + words->len, 0, true);
    /* A schema that nests too deep leaves no way on. */
    if (!is_free && (may_end(place) || guide->allowed->len == 0))
        g_array_append_vals(guide->allowed,
                            place->part == IN_JSON ? model->stop_ids : &guide->vocab->end, 1);
    g_array_sort(guide->allowed, by_id);
    *n_allowed = guide->allowed->len;
    return (const HpToken *)guide->allowed->data;
}

/* Moves a token's bytes from those that are forced to those that are recent. */
static void pass_bytes(CallGuide *guide, const char *bytes)
{
    bool were_forced = g_str_has_prefix(guide->forced, bytes);
    const char *rest = were_forced ? guide->forced + strlen(bytes) : "";
    memmove(guide->forced, rest, strlen(rest) + 1);
    g_autofree char *all = g_strconcat(guide->recent, bytes, NULL);
    size_t n = strlen(all);
    g_strlcpy(guide->recent, all + n - MIN(n, sizeof guide->recent - 1), sizeof guide->recent);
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
    if (fits && vocab->bytes[id])
        pass_bytes(guide, vocab->bytes[id]);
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
