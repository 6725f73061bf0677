/* A reading is a stack of places in shapes. */
#include "agent/schema_scalars.h"

#include <string.h>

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

/* A number may go on, as 1 does to 12, and so may a bare string. Any other literal ends where its
 * text does. */
static Verdict read_literal(HpFrame *frame, char byte)
{
    if (!match(frame, byte))
        return is_matched(frame) ? AFTER : REFUSED;
    bool may_go_on = g_ascii_isdigit(byte) || !frame->shape->notation->string->open;
    return is_matched(frame) && !may_go_on ? LAST : TAKEN;
}

/* ---- Arrays, which `count` their items, and objects. An object's `used` has a bit for each
 * property so far or, where they come in order, is the index of the first that may follow. ---- */

enum { FIRST = START + 1, MEMBER, KEY, COLON, VALUE, AFTER_VALUE, NEXT, COMMA, CLOSE };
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

static Verdict go_to(HpFrame *frame, uint32_t phase)
{
    frame->phase = phase;
    return HANDED;
}

/* Reads punctuation, which may be empty, and then goes on at `phase`. */
static Verdict expect(HpFrame *frame, char byte, const char *text, uint32_t phase)
{
    if (*text && byte != text[frame->n_matched++])
        return REFUSED;
    if (!text[frame->n_matched]) {
        frame->n_matched = 0;
        frame->phase = phase;
    }
    return *text ? TAKEN : HANDED;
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
        return expect(frame, byte, "[", FIRST);
    if (frame->phase == COMMA)
        return expect(frame, byte, shape->notation->array_comma, MEMBER);
    if (byte == ']' && frame->phase != MEMBER)
        return frame->count >= shape->least ? LAST : REFUSED;
    if (frame->count + 1 > shape->most || !is_satisfiable(item))
        return REFUSED;
    if (frame->phase == NEXT)
        return go_to(frame, COMMA);
    frame->count++;
    return push(reading, (HpFrame){.shape = item}, NEXT);
}

static bool is_ordered(const HpShape *object)
{
    return object->parts->len > MAX_UNORDERED_PROPERTIES || object->notation->object->is_sorted;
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

/* The key has parted from every declared one, and is any key from here. In a string, an escape at
 * that place could spell a declared key after all. */
static Verdict read_other_key(HpParseStack *reading, HpFrame *frame, char byte)
{
    HpFrame key = {.shape = frame->shape->other_key};
    if (key.shape->kind == BARE_KEY)
        key.n_matched = frame->n_matched;
    else if (byte == '\\' || (frame->n_matched &&
                              memchr(label_at(frame, frame->label)->text, '\\', frame->n_matched)))
        return REFUSED;
    else
        key.phase = frame->n_matched ? TEXT : START;
    frame->label = OTHER_KEY;
    frame->n_matched = 0;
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
    if (frame->phase == KEY)
        return TAKEN;
    uint32_t part = label_at(frame, frame->label)->part;
    frame->used = is_ordered(frame->shape) ? part + 1 : frame->used | (uint64_t)1 << part;
    frame->n_matched = 0;
    return TAKEN;
}

/* Opens the value after the label that has been matched, and forgets that match. */
static Verdict push_labelled(HpParseStack *reading, HpFrame *frame, uint32_t phase)
{
    const HpShape *shape = frame->shape;
    const HpShape *value = frame->label == OTHER_KEY
                               ? shape->rest
                               : shape->parts->pdata[label_at(frame, frame->label)->part];
    frame->label = frame->n_matched = 0;
    return push(reading, (HpFrame){.shape = value}, phase);
}

/* Between tags, what closes an object starts as its keys do, so it may still turn out to be one. */
static Verdict read_close(HpFrame *frame, char byte)
{
    const HpObjectNotation *object = frame->shape->notation->object;
    if (byte == object->close[frame->n_matched])
        return object->close[++frame->n_matched] ? TAKEN : LAST;
    bool may_be_key = strncmp(object->key_open, object->close, frame->n_matched) == 0;
    return may_be_key ? go_to(frame, KEY) : REFUSED;
}

static Verdict read_object(HpParseStack *reading, HpFrame *frame, char byte)
{
    const HpObjectNotation *object = frame->shape->notation->object;
    bool is_between = frame->phase == FIRST || frame->phase == NEXT;
    if (is_between && byte == *object->close && find_missing(frame) == UINT32_MAX)
        return go_to(frame, CLOSE);
    switch (frame->phase) {
    case START:
        return expect(frame, byte, object->open, FIRST);
    case COLON:
        return expect(frame, byte, object->colon, VALUE);
    case VALUE:
        return push_labelled(reading, frame, *object->after_value ? AFTER_VALUE : NEXT);
    case AFTER_VALUE:
        return expect(frame, byte, object->after_value, NEXT);
    case NEXT:
        return is_satisfiable(frame->shape->rest) || may_declared_follow(frame)
                   ? go_to(frame, COMMA)
                   : REFUSED;
    case COMMA:
        return expect(frame, byte, object->comma, MEMBER);
    case CLOSE:
        return read_close(frame, byte);
    default:
        return read_key(reading, frame, byte);
    }
}

/* ---- What stands around a call's arguments. These give way to the shape that follows them. ----
 */

static Verdict become(HpFrame *frame, const HpShape *shape)
{
    *frame = (HpFrame){.shape = shape};
    return HANDED;
}

static Verdict read_labelled(HpParseStack *reading, HpFrame *frame, char byte)
{
    const HpShape *shape = frame->shape;
    if (frame->phase == NEXT)
        return become(frame, shape->rest);
    if (match(frame, byte))
        return TAKEN;
    if (!is_matched(frame))
        return REFUSED;
    return shape->rest ? push_labelled(reading, frame, NEXT)
                       : become(frame, shape->parts->pdata[label_at(frame, frame->label)->part]);
}

static Verdict read_call_id(HpFrame *frame, char byte)
{
    if (frame->count++ == frame->shape->most)
        return become(frame, frame->shape->rest);
    return g_ascii_isalnum(byte) ? TAKEN : REFUSED;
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
    if (shape->kind == ARRAY || shape->kind == OBJECT) {
        const char *open = shape->kind == ARRAY ? "[" : shape->notation->object->open;
        return !*open || byte == *open;
    }
    return (shape->kind == LITERAL  ? read_literal(&frame, byte)
            : shape->kind == STRING ? hp_frame_read_string(&frame, byte)
                                    : hp_frame_read_number(&frame, byte)) != REFUSED;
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

/* A bare string ends with what follows any value in its object, which is the frame below. */
static Verdict read_string(HpFrame *frame, char byte)
{
    Verdict verdict = hp_frame_read_string(frame, byte);
    if (verdict == LAST && !frame->shape->notation->string->open)
        frame[-1].phase = NEXT;
    return verdict;
}

static Verdict read_top(HpSchemaReader *reader, HpParseStack *reading, char byte)
{
    HpFrame *frame = &reading->frames[reading->depth - 1];
    switch (frame->shape->kind) {
    case LITERAL:
        return read_literal(frame, byte);
    case STRING:
        return read_string(frame, byte);
    case BARE_KEY:
        return hp_frame_read_bare_key(frame, byte);
    case CALL_ID:
        return read_call_id(frame, byte);
    case ARRAY:
        return read_array(reading, frame, byte);
    case OBJECT:
        return read_object(reading, frame, byte);
    case LABELLED:
        return read_labelled(reading, frame, byte);
    case CHOICE:
        return read_choice(reader, reading, frame, byte);
    default:
        return hp_frame_read_number(frame, byte);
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

static const HpFrame *find_text(const HpSchemaReader *reader)
{
    for (size_t i = 0; i < reader->n_readings; i++) {
        const HpParseStack *reading = &reader->readings[i];
        if (reading->depth > 0 && hp_frame_is_in_text(&reading->frames[reading->depth - 1]))
            return &reading->frames[reading->depth - 1];
    }
    return NULL;
}

/* Nothing opens a bare string or key, so the way to see that one may start is to try a letter. */
bool hp_reader_is_in_text(const HpSchemaReader *reader)
{
    if (find_text(reader))
        return true;
    HpSchemaReader trial;
    hp_reader_copy(&trial, reader);
    const HpFrame *text = hp_reader_take(&trial, 'x') ? find_text(&trial) : NULL;
    return text && (text->shape->kind == BARE_KEY || !text->shape->notation->string->open);
}

char hp_reader_find_closing_byte(const HpSchemaReader *reader)
{
    const HpFrame *text = find_text(reader);
    if (!text)
        return '\0';
    char byte = hp_frame_get_closing_byte(text);
    HpSchemaReader closed;
    hp_reader_copy(&closed, reader);
    if (byte && hp_reader_take(&closed, byte))
        return byte;
    return '\0';
}

bool hp_reader_may_end(const HpSchemaReader *reader)
{
    for (size_t i = 0; i < reader->n_readings; i++) {
        const HpParseStack *reading = &reader->readings[i];
        if (reading->depth == 0)
            return true;
        HpFrame frame = reading->frames[0];
        Kind kind = frame.shape->kind;
        /* No value holds a NUL, so one that is whole leaves it to what comes after. */
        if ((kind == LITERAL && read_literal(&frame, '\0') == AFTER) ||
            ((kind == INTEGER || kind == NUMBER) && hp_frame_read_number(&frame, '\0') == AFTER))
            return true;
    }
    return false;
}
