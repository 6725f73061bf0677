/* A reading is a stack of places in shapes. */
#include "agent/shape.h"

#include <math.h>
#include <string.h>

typedef enum {
    REFUSED,
    TAKEN,
    LAST,   /* taken, and the frame's value is whole */
    AFTER,  /* the value was already whole, so the byte is its parent's */
    HANDED, /* to a frame that was pushed for it */
} Verdict;

/* ---- Labels. A frame has matched `n_matched` bytes, and `label` is the first to start so. ---- */

static const Label *label_at(const HpFrame *frame, size_t index)
{
    const GArray *labels = frame->shape->labels;
    return index < labels->len ? &g_array_index(labels, Label, index) : NULL;
}

static bool has_matched_part(const HpFrame *frame, const Label *label)
{
    return label &&
           strncmp(label->text, label_at(frame, frame->label)->text, frame->n_matched) == 0;
}

/* Extends the match by a byte, if any label allows it. */
static bool match(HpFrame *frame, char byte)
{
    size_t low = frame->label;
    for (size_t high = frame->shape->labels->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        const Label *label = label_at(frame, middle);
        if (has_matched_part(frame, label) && (guchar)label->text[frame->n_matched] < (guchar)byte)
            low = middle + 1;
        else
            high = middle;
    }
    const Label *found = label_at(frame, low);
    if (!byte || !has_matched_part(frame, found) || found->text[frame->n_matched] != byte)
        return false;
    frame->label = (uint32_t)low;
    frame->n_matched++;
    return true;
}

static bool is_matched(const HpFrame *frame)
{
    const Label *label = label_at(frame, frame->label);
    return label && !label->text[frame->n_matched];
}

/* A number may go on, as 1 does to 12. Any other literal ends where its text does. */
static Verdict read_literal(HpFrame *frame, char byte)
{
    if (!match(frame, byte))
        return is_matched(frame) ? AFTER : REFUSED;
    return is_matched(frame) && !g_ascii_isdigit(byte) ? LAST : TAKEN;
}

/* ---- Strings. `count` is of characters. ---- */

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

static bool is_bounded(const HpShape *shape)
{
    return isfinite(shape->least) || isfinite(shape->most);
}

/* Only valid UTF-8 has a length. `used` holds the number of bytes that the character still lacks,
 * and above that its first byte until the second has come. */
static bool take_utf8(HpFrame *frame, guchar byte)
{
    unsigned n_due = frame->used & 0xFF, lead = (unsigned)(frame->used >> 8);
    if (n_due > 0) {
        unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
        unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
        frame->used = n_due - 1;
        return byte >= low && byte <= high;
    }
    if (byte >= 0x80)
        frame->used = (unsigned)byte << 8 | (byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : 1);
    return byte < 0x80 || (byte >= 0xC2 && byte <= 0xF4);
}

static bool keeps_length(HpFrame *frame, char byte)
{
    if (!is_bounded(frame->shape) || frame->phase != TEXT || frame->label)
        return true;
    bool is_inside_character = frame->used != 0;
    if (!take_utf8(frame, (guchar)byte))
        return false;
    if (is_inside_character)
        return true;
    return byte == '"' ? frame->count >= frame->shape->least : ++frame->count <= frame->shape->most;
}

static Verdict read_string(HpFrame *frame, char byte)
{
    uint32_t phase = frame->phase;
    if ((guchar)byte < ' ' || (phase == START && byte != '"') || !keeps_length(frame, byte))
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

/* ---- Numbers. One with bounds keeps its digits in `used`, the number of those after the point in
 * `count`, and in `label` whether it is negative. ---- */

enum { MINUS = START + 1, ZERO, WHOLE, POINT, FRACTION, E, E_SIGN, EXPONENT };
enum { MAX_DECIMALS = 15 };
#define MAX_EXACT_DIGITS 1e14 /* from here, another digit could be lost in a double */

static bool is_in_bounds(const HpFrame *frame)
{
    double value = (frame->label ? -1 : 1) * (double)frame->used / pow(10, frame->count);
    return !is_bounded(frame->shape) ||
           (value >= frame->shape->least && value <= frame->shape->most);
}

/* Takes a byte that the frame's phase has just allowed. Returns whether the number can still end
 * within its bounds. It then has no exponent, which could undo any digits. */
static bool keeps_bounds(HpFrame *frame, char byte)
{
    const HpShape *shape = frame->shape;
    if (!is_bounded(shape))
        return true;
    if (frame->phase == MINUS) {
        frame->label = true;
        return shape->least < 0;
    }
    bool is_full = (double)frame->used >= MAX_EXACT_DIGITS || frame->count == MAX_DECIMALS;
    if (frame->phase >= E || (frame->phase >= POINT && is_full))
        return false;
    if (frame->phase != POINT)
        frame->used = frame->used * 10 + (uint64_t)(byte - '0');
    frame->count += frame->phase == FRACTION;
    if (frame->phase == FRACTION &&
        ((double)frame->used >= MAX_EXACT_DIGITS || frame->count == MAX_DECIMALS))
        return is_in_bounds(frame);
    /* Further digits give sizes in [digits, digits + 1) times a power of ten. */
    double low = frame->label ? -shape->most : shape->least;
    double high = frame->label ? -shape->least : shape->most;
    double digits = (double)frame->used, unit = pow(10, frame->count), scale = 1;
    while (frame->phase == WHOLE && (digits + 1) * scale <= low)
        scale *= 10;
    return digits * scale / unit <= high && (digits + 1) * scale / unit > low;
}

static Verdict read_number(HpFrame *frame, char byte)
{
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
        bool is_of_kind = frame->shape->kind == NUMBER || frame->phase <= WHOLE;
        return fits && is_of_kind && keeps_bounds(frame, byte) ? TAKEN : REFUSED;
    }
    bool may_end = phase == ZERO || phase == WHOLE || phase == FRACTION || phase == EXPONENT;
    return may_end && is_in_bounds(frame) ? AFTER : REFUSED;
}

/* ---- Arrays, which `count` their items, and objects. An object's `used` has a bit for each
 * property so far or, where they come in order, is the index of the first that may follow. ---- */

enum { FIRST = START + 1, MEMBER, KEY, COLON, GAP, VALUE, NEXT, SPACE };
#define OTHER_KEY UINT32_MAX /* in `label` */

/* Opens a value, for the byte to start. The frame below then goes on at `phase`. */
static Verdict push(HpParseStack *reading, HpFrame opened, uint32_t phase)
{
    if (reading->depth == HP_MAX_NESTING)
        return REFUSED;
    reading->frames[reading->depth - 1].phase = phase;
    reading->frames[reading->depth++] = opened;
    return HANDED;
}

static Verdict expect(HpFrame *frame, char byte, char wanted, uint32_t phase)
{
    frame->phase = phase;
    return byte == wanted ? TAKEN : REFUSED;
}

static bool is_satisfiable(const HpShape *choice)
{
    return choice && choice->parts->len > 0;
}

static Verdict read_array(HpParseStack *reading, HpFrame *frame, char byte)
{
    const HpShape *shape = frame->shape;
    const HpShape *item =
        frame->count < shape->parts->len ? shape->parts->pdata[frame->count] : shape->rest;
    if (frame->phase == START)
        return expect(frame, byte, '[', FIRST);
    if (frame->phase == SPACE)
        return expect(frame, byte, ' ', MEMBER);
    if (byte == ']' && frame->phase != MEMBER)
        return frame->count >= shape->least ? LAST : REFUSED;
    if (frame->count + 1 > shape->most || !is_satisfiable(item))
        return REFUSED;
    if (frame->phase == NEXT)
        return expect(frame, byte, ',', SPACE);
    frame->count++;
    return push(reading, (HpFrame){.shape = item}, NEXT);
}

static bool is_ordered(const HpShape *object)
{
    return object->parts->len > MAX_UNORDERED_PROPERTIES;
}

static bool is_behind(const HpFrame *frame, uint32_t part)
{
    return is_ordered(frame->shape) ? part < frame->used : frame->used >> part & 1;
}

/* The first required property that is yet to come, or UINT32_MAX. */
static uint32_t find_missing(const HpFrame *frame)
{
    const GArray *required = frame->shape->required;
    for (guint i = 0; i < required->len; i++)
        if (!is_behind(frame, g_array_index(required, uint32_t, i)))
            return g_array_index(required, uint32_t, i);
    return UINT32_MAX;
}

/* Whether a property that may come next starts with the matched bytes. */
static bool may_declared_follow(const HpFrame *frame)
{
    uint32_t last = is_ordered(frame->shape) ? find_missing(frame) : UINT32_MAX;
    for (size_t i = frame->label; has_matched_part(frame, label_at(frame, i)); i++) {
        uint32_t part = label_at(frame, i)->part;
        if (!is_behind(frame, part) && part <= last &&
            is_satisfiable(frame->shape->parts->pdata[part]))
            return true;
    }
    return false;
}

/* The key has parted from every declared one, and is any string from here. An escape at that place
 * could spell a declared key after all. */
static Verdict read_other_key(HpParseStack *reading, HpFrame *frame, char byte)
{
    if (byte == '\\' ||
        (frame->n_matched && memchr(label_at(frame, frame->label)->text, '\\', frame->n_matched)))
        return REFUSED;
    HpFrame key = {frame->shape->other_key, .phase = frame->n_matched ? TEXT : START};
    frame->label = OTHER_KEY;
    return push(reading, key, COLON);
}

static Verdict read_key(HpParseStack *reading, HpFrame *frame, char byte)
{
    bool is_open = is_satisfiable(frame->shape->rest);
    if (!match(frame, byte))
        return is_open ? read_other_key(reading, frame, byte) : REFUSED;
    frame->phase = is_matched(frame) ? COLON : KEY;
    if (!may_declared_follow(frame) && !(is_open && frame->phase == KEY))
        return REFUSED;
    uint32_t part = label_at(frame, frame->label)->part;
    if (frame->phase == COLON)
        frame->used = is_ordered(frame->shape) ? part + 1 : frame->used | (uint64_t)1 << part;
    return TAKEN;
}

/* Opens the value after the label that has been matched, and forgets that match. */
static Verdict push_labelled(HpParseStack *reading, HpFrame *frame)
{
    const HpShape *shape = frame->shape;
    const HpShape *value = frame->label == OTHER_KEY
                               ? shape->rest
                               : shape->parts->pdata[label_at(frame, frame->label)->part];
    frame->label = frame->n_matched = 0;
    return push(reading, (HpFrame){.shape = value}, NEXT);
}

static Verdict read_object(HpParseStack *reading, HpFrame *frame, char byte)
{
    if (byte == '}' && (frame->phase == FIRST || frame->phase == NEXT))
        return find_missing(frame) == UINT32_MAX ? LAST : REFUSED;
    switch (frame->phase) {
    case START:
        return expect(frame, byte, '{', FIRST);
    case COLON:
        return expect(frame, byte, ':', GAP);
    case GAP:
        return expect(frame, byte, ' ', VALUE);
    case VALUE:
        return push_labelled(reading, frame);
    case NEXT:
        frame->phase = SPACE;
        return byte == ',' && (is_satisfiable(frame->shape->rest) || may_declared_follow(frame))
                   ? TAKEN
                   : REFUSED;
    case SPACE:
        return expect(frame, byte, ' ', MEMBER);
    default:
        return read_key(reading, frame, byte);
    }
}

static Verdict read_labelled(HpParseStack *reading, HpFrame *frame, char byte)
{
    if (frame->phase == NEXT) {
        *frame = (HpFrame){.shape = frame->shape->rest};
        return HANDED;
    }
    if (is_matched(frame))
        return push_labelled(reading, frame);
    return match(frame, byte) ? TAKEN : REFUSED;
}

/* ---- Readings ---- */

static void copy_reading(HpParseStack *to, const HpParseStack *from)
{
    to->depth = from->depth;
    memmove(to->frames, from->frames, from->depth * sizeof *from->frames);
}

static bool may_start_with(const HpShape *shape, char byte)
{
    HpFrame frame = {.shape = shape};
    if (shape->kind == ARRAY || shape->kind == OBJECT)
        return byte == (shape->kind == ARRAY ? '[' : '{');
    return (shape->kind == LITERAL  ? read_literal(&frame, byte)
            : shape->kind == STRING ? read_string(&frame, byte)
                                    : read_number(&frame, byte)) != REFUSED;
}

static bool advance(HpSchemaReader *reader, HpParseStack *reading, char byte);

/* The reading goes on with the first alternative that takes the byte, and the reader gets a new one
 * for each other. Where there is no room for it, that alternative is closed to the model. */
static Verdict read_choice(HpSchemaReader *reader, HpParseStack *reading, HpFrame *frame, char byte)
{
    const GPtrArray *alternatives = frame->shape->parts;
    const HpShape *first = NULL;
    for (guint i = 0; i < alternatives->len; i++) {
        const HpShape *shape = alternatives->pdata[i];
        if (!may_start_with(shape, byte))
            continue;
        if (!first) {
            first = shape;
        } else if (reader->n_readings < HP_MAX_READINGS) {
            HpParseStack *fork = &reader->readings[reader->n_readings];
            copy_reading(fork, reading);
            fork->frames[fork->depth - 1].shape = shape;
            reader->n_readings += advance(reader, fork, byte);
        }
    }
    frame->shape = first;
    return first ? HANDED : REFUSED;
}

static Verdict read_top(HpSchemaReader *reader, HpParseStack *reading, char byte)
{
    HpFrame *frame = &reading->frames[reading->depth - 1];
    switch (frame->shape->kind) {
    case LITERAL:
        return read_literal(frame, byte);
    case STRING:
        return read_string(frame, byte);
    case ARRAY:
        return read_array(reading, frame, byte);
    case OBJECT:
        return read_object(reading, frame, byte);
    case LABELLED:
        return read_labelled(reading, frame, byte);
    case CHOICE:
        return read_choice(reader, reading, frame, byte);
    default:
        return read_number(frame, byte);
    }
}

static bool advance(HpSchemaReader *reader, HpParseStack *reading, char byte)
{
    while (reading->depth > 0) {
        Verdict verdict = read_top(reader, reading, byte);
        reading->depth -= verdict == LAST || verdict == AFTER;
        if (verdict != HANDED && verdict != AFTER)
            return verdict != REFUSED;
    }
    return false;
}

/* Readings that took a value by different alternatives are the same again after it. */
static bool is_among(const HpParseStack *reading, const HpParseStack *others, size_t n_others)
{
    for (const HpParseStack *other = others; other < others + n_others; other++)
        if (other->depth == reading->depth &&
            memcmp(other->frames, reading->frames, reading->depth * sizeof(HpFrame)) == 0)
            return true;
    return false;
}

HpSchemaReader hp_reader_start(const HpShape *shape)
{
    return (HpSchemaReader){1, 1, {{1, {{.shape = shape}}}}};
}

void hp_reader_copy(HpSchemaReader *to, const HpSchemaReader *from)
{
    to->depth = from->depth;
    to->n_readings = from->n_readings;
    for (size_t i = 0; i < from->n_readings; i++)
        copy_reading(&to->readings[i], &from->readings[i]);
}

bool hp_reader_take(HpSchemaReader *reader, char byte)
{
    size_t n_old = reader->n_readings, n_kept = 0;
    for (size_t i = 0; i < reader->n_readings; i++) {
        HpParseStack *reading = &reader->readings[i];
        /* Those after the old ones were made by this byte, and have taken it. */
        if ((i >= n_old || advance(reader, reading, byte)) &&
            !is_among(reading, reader->readings, n_kept))
            copy_reading(&reader->readings[n_kept++], reading);
    }
    reader->n_readings = n_kept;
    reader->depth = n_kept ? reader->readings[0].depth : reader->depth;
    return n_kept > 0;
}

bool hp_reader_is_in_text(const HpSchemaReader *reader)
{
    for (size_t i = 0; i < reader->n_readings; i++) {
        const HpParseStack *reading = &reader->readings[i];
        const HpFrame *top = reading->depth ? &reading->frames[reading->depth - 1] : NULL;
        if (top && top->shape->kind == STRING && top->phase == TEXT && !top->label)
            return true;
    }
    return false;
}
