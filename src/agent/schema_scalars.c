#include "agent/schema_scalars.h"

#include <math.h>
#include <string.h>

/* ---- Strings. `count` is of characters. ---- */

enum { ESCAPE = TEXT + 1, HEX_1, HEX_2, HEX_3, HEX_4 };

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
    return byte == *frame->shape->notation->string->close ? frame->count >= frame->shape->least
                                                          : ++frame->count <= frame->shape->most;
}

static Verdict read_escaped_string(HpFrame *frame, char byte)
{
    static const char *const escapes[] = {
        [HP_ESCAPE_JSON] = "\"\\/bfnrtu", [HP_ESCAPE_REPR] = "'\\nrt", [HP_ESCAPE_LINES] = "'\\nr"};
    const HpStringNotation *string = frame->shape->notation->string;
    uint32_t phase = frame->phase;
    bool needs_escape =
        (guchar)byte < ' ' && !(byte == '\t' && string->escaping == HP_ESCAPE_LINES);
    if (needs_escape || (phase == START && byte != *string->open) || !keeps_length(frame, byte))
        return REFUSED;
    if (frame->label && phase < HEX_1 && byte != (phase == TEXT ? '\\' : 'u'))
        return REFUSED;
    if (phase == TEXT && byte == *string->close)
        return LAST;
    if (phase == ESCAPE ? !strchr(escapes[string->escaping], byte)
                        : phase >= HEX_1 && !take_hex(frame, byte))
        return REFUSED;
    bool goes_on = phase == TEXT ? byte == '\\' : phase == ESCAPE ? byte == 'u' : phase != HEX_4;
    frame->phase = goes_on ? phase + 1 : TEXT;
    return TAKEN;
}

/* In a string without escapes, `n_matched` bytes may be the start of what closes it, and are not
 * yet counted. `label` is 1 while the first of them is the newline before a bare string. */
static Verdict read_raw_text(HpFrame *frame, char byte)
{
    const HpShape *shape = frame->shape;
    const HpStringNotation *string = shape->notation->string;
    bool is_long_enough = frame->count >= shape->least;
    char due = string->close[frame->n_matched];
    if (!due && strchr(string->followers, byte))
        return is_long_enough ? AFTER : REFUSED;
    if (frame->used != 0)
        return take_utf8(frame, (guchar)byte) ? TAKEN : REFUSED;
    if (byte != due) {
        frame->count += frame->n_matched - frame->label;
        frame->n_matched = frame->label = 0;
        if (byte == *string->close)
            return frame->count <= shape->most ? read_raw_text(frame, byte) : REFUSED;
        bool fits = !is_bounded(shape) || take_utf8(frame, (guchar)byte);
        return fits && ++frame->count <= shape->most ? TAKEN : REFUSED;
    }
    if (!string->close[++frame->n_matched] && !string->followers)
        return is_long_enough ? LAST : REFUSED;
    return is_long_enough || frame->count + frame->n_matched - frame->label <= shape->most
               ? TAKEN
               : REFUSED;
}

Verdict hp_frame_read_string(HpFrame *frame, char byte)
{
    const HpStringNotation *string = frame->shape->notation->string;
    if (!byte)
        return REFUSED;
    if (string->escaping != HP_ESCAPE_NONE)
        return read_escaped_string(frame, byte);
    if (frame->phase == START && !string->open)
        *frame = (HpFrame){frame->shape, .phase = TEXT, .label = 1, .n_matched = 1};
    if (frame->phase == TEXT || !string->open)
        return read_raw_text(frame, byte);
    if (byte != string->open[frame->n_matched++])
        return REFUSED;
    if (!string->open[frame->n_matched])
        *frame = (HpFrame){frame->shape, .phase = TEXT};
    return TAKEN;
}

/* `n_matched` counts its bytes, with those that open it. */
Verdict hp_frame_read_bare_key(HpFrame *frame, char byte)
{
    const HpObjectNotation *object = frame->shape->notation->object;
    size_t place = frame->n_matched++, start = strlen(object->key_open);
    if (place < start)
        return byte == object->key_open[place] ? TAKEN : REFUSED;
    if (byte == object->key_close && place > start)
        return LAST;
    return hp_notation_allows_in_key(object, byte, place == start) ? TAKEN : REFUSED;
}

bool hp_frame_is_in_text(const HpFrame *frame)
{
    const HpNotation *notation = frame->shape->notation;
    if (frame->shape->kind == BARE_KEY)
        return frame->n_matched > strlen(notation->object->key_open);
    return frame->shape->kind == STRING && frame->phase == TEXT &&
           (notation->string->escaping == HP_ESCAPE_NONE || !frame->label);
}

char hp_frame_get_closing_byte(const HpFrame *frame)
{
    const HpNotation *notation = frame->shape->notation;
    if (frame->shape->kind == BARE_KEY)
        return notation->object->key_close;
    return notation->string
        ->close[notation->string->escaping == HP_ESCAPE_NONE ? frame->n_matched : 0];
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

Verdict hp_frame_read_number(HpFrame *frame, char byte)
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
