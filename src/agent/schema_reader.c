/* A reader is a stack of places in shapes. */
#include "agent/shape.h"

#include <string.h>

enum { MAX_INDIRECTIONS = 6 }; /* choices within choices, which a $ref to itself never ends */

typedef enum {
    REFUSED,
    TAKEN,
    LAST,   /* taken, and the frame's value is whole */
    AFTER,  /* the value was already whole, so the byte is its parent's */
    HANDED, /* to a frame that was pushed for it */
} Verdict;

/* Extends the match by a byte, moving to any unused label that allows it. */
static bool match(HpFrame *frame, char byte)
{
    const GPtrArray *labels = frame->shape->labels;
    for (guint i = 0; byte && i < labels->len; i++) {
        const char *label = labels->pdata[i];
        bool is_used = i < MAX_PROPERTIES && (frame->used >> i & 1);
        if (!is_used && strncmp(label, labels->pdata[frame->label], frame->n_matched) == 0 &&
            label[frame->n_matched] == byte) {
            frame->label = i;
            frame->n_matched++;
            return true;
        }
    }
    return false;
}

static bool is_matched(const HpFrame *frame)
{
    const GPtrArray *labels = frame->shape->labels;
    for (guint i = 0; i < labels->len; i++)
        if (strlen(labels->pdata[i]) == frame->n_matched &&
            strncmp(labels->pdata[i], labels->pdata[frame->label], frame->n_matched) == 0)
            return true;
    return false;
}

/* A number may go on, as 1 does to 12. Any other literal ends where its text does. */
static Verdict read_literal(HpFrame *frame, char byte)
{
    if (!match(frame, byte))
        return is_matched(frame) ? AFTER : REFUSED;
    return is_matched(frame) && !g_ascii_isdigit(byte) ? LAST : TAKEN;
}

enum { START, TEXT, ESCAPE, HEX_1, HEX_2, HEX_3, HEX_4 };

/* jansson refuses an escaped NUL, and half of a surrogate pair. `n_matched` holds the digits so
 * far, and `label` is 1 while a second half is due. */
static bool take_hex(HpFrame *frame, char byte)
{
    if (!g_ascii_isxdigit(byte))
        return false;
    uint32_t before = frame->phase == HEX_1 ? 0 : frame->n_matched;
    uint32_t code = frame->n_matched = before << 4 | (uint32_t)g_ascii_xdigit_value(byte);
    if (frame->phase == HEX_1)
        return !frame->label || code == 0xD;
    if (frame->phase != HEX_2)
        return frame->phase != HEX_4 || code != 0;
    bool is_due = frame->label, is_second = code >= 0xDC && code <= 0xDF;
    frame->label = code >= 0xD8 && code <= 0xDB;
    return is_second == is_due;
}

static Verdict read_string(HpFrame *frame, char byte)
{
    uint32_t phase = frame->phase;
    if ((guchar)byte < ' ' || (phase == START && byte != '"'))
        return REFUSED;
    if (frame->label && phase < HEX_1 && byte != (phase == TEXT ? '\\' : 'u'))
        return REFUSED;
    if (phase == TEXT && byte == '"')
        return LAST;
    if (phase == ESCAPE ? !strchr("\"\\/bfnrtu", byte) : phase >= HEX_1 && !take_hex(frame, byte))
        return REFUSED;
    bool goes_on = phase == TEXT ? byte == '\\' : phase == ESCAPE ? byte == 'u' : phase != HEX_4;
    frame->phase = goes_on ? phase + 1 : TEXT;
    return TAKEN;
}

static Verdict read_number(HpFrame *frame, char byte)
{
    enum { MINUS = START + 1, ZERO, WHOLE, POINT, FRACTION, E, E_SIGN, EXPONENT };
    static const struct {
        uint32_t from, to;
        const char *bytes;
    } moves[] = {
        {START, MINUS, "-"},
        {START, ZERO, "0"},
        {START, WHOLE, "123456789"},
        {MINUS, ZERO, "0"},
        {MINUS, WHOLE, "123456789"},
        {WHOLE, WHOLE, "0123456789"},
        {ZERO, POINT, "."},
        {WHOLE, POINT, "."},
        {POINT, FRACTION, "0123456789"},
        {FRACTION, FRACTION, "0123456789"},
        {WHOLE, E, "e"},
        {FRACTION, E, "e"},
        {E, E_SIGN, "+-"},
        {E_SIGN, EXPONENT, "0123456789"},
        {EXPONENT, EXPONENT, "0123456789"},
    };
    /* More digits than these would be too big to read. */
    enum { MAX_DIGITS = 18, MAX_EXPONENT_DIGITS = 2 };
    uint32_t phase = frame->phase;
    for (size_t i = 0; byte && i < G_N_ELEMENTS(moves); i++) {
        if (moves[i].from != phase || !strchr(moves[i].bytes, byte))
            continue;
        frame->n_matched = moves[i].to == phase ? frame->n_matched + 1 : 1;
        frame->phase = moves[i].to;
        bool fits = phase == FRACTION ||
                    frame->n_matched <= (phase == EXPONENT ? MAX_EXPONENT_DIGITS : MAX_DIGITS);
        return fits && (frame->shape->kind == NUMBER || frame->phase <= WHOLE) ? TAKEN : REFUSED;
    }
    return phase == ZERO || phase == WHOLE || phase == FRACTION || phase == EXPONENT ? AFTER
                                                                                     : REFUSED;
}

/* Counts the alternatives that may start with the byte, and gives the last of them. */
static size_t count_openers(const HpShape *shape, char byte, size_t depth, const HpShape **opener)
{
    static const char *const openings[] = {[STRING] = "\"",          [INTEGER] = "-0123456789",
                                           [NUMBER] = "-0123456789", [ARRAY] = "[",
                                           [OBJECT] = "{",           [MAP] = "{"};
    size_t n = 0;
    if (shape->kind == CHOICE) {
        for (guint i = 0; depth < MAX_INDIRECTIONS && i < shape->parts->len; i++)
            n += count_openers(shape->parts->pdata[i], byte, depth + 1, opener);
        return n;
    }
    n = shape->kind == LITERAL ? match(&(HpFrame){.shape = shape}, byte)
                               : byte && strchr(openings[shape->kind], byte);
    *opener = n ? shape : *opener;
    return n;
}

/* Opens a value, for the next byte to start. The frame then goes on at `phase`. */
static Verdict push(HpReader *reader, size_t part, uint32_t phase)
{
    HpFrame *frame = &reader->frames[reader->depth - 1];
    if (reader->depth == HP_MAX_NESTING)
        return REFUSED;
    frame->phase = phase;
    reader->frames[reader->depth++] = (HpFrame){.shape = frame->shape->parts->pdata[part]};
    return HANDED;
}

static Verdict expect(HpFrame *frame, char byte, char wanted, uint32_t phase)
{
    frame->phase = phase;
    return byte == wanted ? TAKEN : REFUSED;
}

enum { FIRST = START + 1, MEMBER, KEY, COLON, GAP, VALUE, NEXT, SPACE };

static Verdict read_key(HpFrame *frame, char byte)
{
    if (!match(frame, byte))
        return REFUSED;
    frame->phase = KEY;
    if (is_matched(frame)) {
        frame->used |= (uint64_t)1 << frame->label;
        frame->phase = COLON;
        frame->n_matched = 0;
    }
    return TAKEN;
}

static Verdict read_container(HpReader *reader, HpFrame *frame, char byte)
{
    const HpShape *shape = frame->shape;
    bool may_close = frame->phase == FIRST || frame->phase == NEXT;
    if (may_close && byte == (shape->kind == ARRAY ? ']' : '}'))
        return shape->required & ~frame->used ? REFUSED : LAST;
    switch (frame->phase) {
    case START:
        return expect(frame, byte, shape->kind == ARRAY ? '[' : '{', FIRST);
    case COLON:
        return expect(frame, byte, ':', GAP);
    case GAP:
        return expect(frame, byte, ' ', VALUE);
    case VALUE:
        return push(reader, shape->kind == MAP ? 1 : frame->label, NEXT);
    case NEXT:
        if (shape->kind == OBJECT && !match(&(HpFrame){shape, .used = frame->used}, '"'))
            return REFUSED; /* no property is left */
        return expect(frame, byte, ',', SPACE);
    case SPACE:
        return expect(frame, byte, ' ', MEMBER);
    default:
        return shape->kind == OBJECT ? read_key(frame, byte)
                                     : push(reader, 0, shape->kind == MAP ? COLON : NEXT);
    }
}

static Verdict read_labelled(HpReader *reader, HpFrame *frame, char byte)
{
    if (frame->phase == NEXT) {
        *frame = (HpFrame){.shape = frame->shape->parts->pdata[frame->shape->labels->len]};
        return HANDED;
    }
    if (is_matched(frame))
        return push(reader, frame->label, NEXT);
    return match(frame, byte) ? TAKEN : REFUSED;
}

static Verdict read_top(HpReader *reader, char byte)
{
    HpFrame *frame = &reader->frames[reader->depth - 1];
    switch (frame->shape->kind) {
    case LITERAL:
        return read_literal(frame, byte);
    case STRING:
        return read_string(frame, byte);
    case INTEGER:
    case NUMBER:
        return read_number(frame, byte);
    case LABELLED:
        return read_labelled(reader, frame, byte);
    case CHOICE: {
        const HpShape *opener = NULL;
        size_t n_openers = count_openers(frame->shape, byte, 0, &opener);
        frame->shape = n_openers > 1 ? frame->shape->fallback : opener;
        return n_openers > 0 ? HANDED : REFUSED;
    }
    default:
        return read_container(reader, frame, byte);
    }
}

HpReader hp_reader_start(const HpShape *shape)
{
    return (HpReader){1, {{.shape = shape}}};
}

bool hp_reader_take(HpReader *reader, char byte)
{
    while (reader->depth > 0) {
        Verdict verdict = read_top(reader, byte);
        reader->depth -= verdict == LAST || verdict == AFTER;
        if (verdict != HANDED && verdict != AFTER)
            return verdict != REFUSED;
    }
    return false;
}

bool hp_reader_is_in_text(const HpReader *reader)
{
    const HpFrame *top = reader->depth ? &reader->frames[reader->depth - 1] : NULL;
    return top && top->shape->kind == STRING && top->phase == TEXT && !top->label;
}
