/* A schema becomes a graph of shapes, and a reader is a stack of places in those. */
#include "agent/schema.h"

#include "base/calls.h"

#include <string.h>

enum { MAX_PROPERTIES = 64 }; /* one bit each; an object with more may have any keys */

enum { MAX_INDIRECTIONS = 6 }; /* choices within choices, which a $ref to itself never ends */

typedef enum { LITERAL, STRING, INTEGER, NUMBER, ARRAY, OBJECT, MAP, LABELLED, CHOICE } Kind;

struct HpShape {
    Kind kind;
    GPtrArray *labels; /* the literals, or what comes before each part */
    GPtrArray *parts;  /* HpShape: properties, alternatives, the items, or a map's key and value */
    uint64_t required;
    const HpShape *fallback; /* any value: for a choice that its first byte doesn't settle */
};

/* ---- From schemas to shapes ---- */

typedef struct {
    GPtrArray *shapes;
    const json_t *root;
    GHashTable *made; /* schema -> shape, so that a schema may refer to itself */
    const HpShape *any;
} Compiler;

static void shape_free(void *data)
{
    HpShape *shape = data;
    g_ptr_array_unref(shape->labels);
    g_ptr_array_unref(shape->parts);
    g_free(shape);
}

GPtrArray *hp_shapes_new(void)
{
    return g_ptr_array_new_with_free_func(shape_free);
}

static HpShape *add_shape(GPtrArray *shapes, Kind kind)
{
    HpShape *shape = g_new(HpShape, 1);
    *shape = (HpShape){kind, g_ptr_array_new_with_free_func(g_free), .parts = g_ptr_array_new()};
    g_ptr_array_add(shapes, shape);
    return shape;
}

static HpShape *with_part(HpShape *shape, const HpShape *part)
{
    g_ptr_array_add(shape->parts, (void *)part);
    return shape;
}

static HpShape *add_literals(GPtrArray *shapes, const char *first, const char *second)
{
    HpShape *shape = add_shape(shapes, LITERAL);
    g_ptr_array_add(shape->labels, g_strdup(first));
    if (second)
        g_ptr_array_add(shape->labels, g_strdup(second));
    return shape;
}

static const HpShape *compile(Compiler *compiler, const json_t *schema, size_t depth);

static const HpShape *compile_object(Compiler *compiler, const json_t *schema, size_t depth)
{
    json_t *properties = json_object_get(schema, "properties");
    const json_t *others = json_object_get(schema, "additionalProperties");
    bool is_open = json_is_true(others) || json_is_object(others);
    if (!json_is_object(properties) || json_object_size(properties) > MAX_PROPERTIES || is_open) {
        HpShape *map =
            with_part(add_shape(compiler->shapes, MAP), add_shape(compiler->shapes, STRING));
        return with_part(map,
                         compile(compiler, json_object_size(properties) ? NULL : others, depth));
    }
    HpShape *object = add_shape(compiler->shapes, OBJECT);
    const json_t *required = json_object_get(schema, "required");
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at)) {
        g_autoptr(json_t) key = json_string(json_object_iter_key(at));
        for (size_t i = 0; i < json_array_size(required); i++)
            object->required |= (uint64_t)json_equal(json_array_get(required, i), key)
                                << object->labels->len;
        g_ptr_array_add(object->labels, hp_json_spaced_dup(key));
        with_part(object, compile(compiler, json_object_iter_value(at), depth));
    }
    return object;
}

static const HpShape *compile_type(Compiler *compiler, const char *type, const json_t *schema,
                                   size_t depth)
{
    static const char *const plain[] = {
        [STRING] = "string", [INTEGER] = "integer", [NUMBER] = "number"};
    for (Kind kind = STRING; kind <= NUMBER; kind++)
        if (g_strcmp0(type, plain[kind]) == 0)
            return add_shape(compiler->shapes, kind);
    if (g_strcmp0(type, "boolean") == 0)
        return add_literals(compiler->shapes, "true", "false");
    if (g_strcmp0(type, "null") == 0)
        return add_literals(compiler->shapes, "null", NULL);
    if (g_strcmp0(type, "array") == 0)
        return with_part(add_shape(compiler->shapes, ARRAY),
                         compile(compiler, json_object_get(schema, "items"), depth));
    if (g_strcmp0(type, "object") == 0 || json_object_get(schema, "properties"))
        return compile_object(compiler, schema, depth);
    return compiler->any;
}

/* NULL unless it is a path into the same schema, such as "#/$defs/Address". */
static const json_t *follow(const json_t *root, const char *reference)
{
    g_auto(GStrv) steps = g_strsplit(reference, "/", -1);
    const json_t *schema = g_strcmp0(steps[0], "#") == 0 ? root : NULL;
    for (size_t i = 1; schema && steps[i]; i++)
        schema = json_object_get(schema, steps[i]);
    return schema;
}

static const HpShape *compile_listed(Compiler *compiler, const json_t *schema)
{
    json_t *only = json_object_get(schema, "const");
    g_autoptr(json_t) values =
        only ? json_pack("[O]", only) : json_incref(json_object_get(schema, "enum"));
    if (json_array_size(values) == 0)
        return NULL;
    HpShape *shape = add_shape(compiler->shapes, LITERAL);
    for (size_t i = 0; i < json_array_size(values); i++)
        g_ptr_array_add(shape->labels, hp_json_spaced_dup(json_array_get(values, i)));
    return shape;
}

static void add_alternatives(Compiler *compiler, const json_t *schema, HpShape *choice,
                             size_t depth)
{
    const json_t *type = json_object_get(schema, "type");
    const json_t *any_of =
        json_object_get(schema, json_object_get(schema, "oneOf") ? "oneOf" : "anyOf");
    const char *reference = hp_json_get_string(schema, "$ref");
    const HpShape *listed = compile_listed(compiler, schema);
    if (listed || reference) {
        with_part(choice,
                  listed ? listed : compile(compiler, follow(compiler->root, reference), depth));
        return;
    }
    /* Beside properties, alternatives only say which of those go together. */
    for (size_t i = 0; i < json_array_size(any_of) && !json_object_get(schema, "properties"); i++)
        with_part(choice, compile(compiler, json_array_get(any_of, i), depth));
    if (choice->parts->len > 0)
        return;
    for (size_t i = 0; i < MAX(json_array_size(type), 1); i++) {
        const char *name =
            json_string_value(json_array_size(type) ? json_array_get(type, i) : type);
        with_part(choice, compile_type(compiler, name, schema, depth));
    }
}

static const HpShape *compile(Compiler *compiler, const json_t *schema, size_t depth)
{
    if (!json_is_object(schema) || depth > 4 * HP_MAX_NESTING)
        return compiler->any;
    HpShape *choice = g_hash_table_lookup(compiler->made, schema);
    if (!choice) {
        choice = add_shape(compiler->shapes, CHOICE);
        choice->fallback = compiler->any;
        g_hash_table_insert(compiler->made, (void *)schema, choice);
        add_alternatives(compiler, schema, choice, depth + 1);
    }
    return choice;
}

const HpShape *hp_shape_add_object(GPtrArray *shapes, const json_t *schema)
{
    static const char *const types[] = {"string", "number", "boolean", "null", "array", "object"};
    g_autoptr(GHashTable) made = g_hash_table_new(NULL, NULL);
    HpShape *any = add_shape(shapes, CHOICE);
    Compiler compiler = {shapes, schema, made, any};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        with_part(any, compile_type(&compiler, types[i], NULL, 0));
    return compile_object(&compiler, schema, 0);
}

const HpShape *hp_shape_add_labelled(GPtrArray *shapes, const char *const *labels,
                                     const HpShape *const *values, const char *ending)
{
    HpShape *shape = add_shape(shapes, LABELLED);
    for (size_t i = 0; labels[i]; i++) {
        g_ptr_array_add(shape->labels, g_strdup(labels[i]));
        with_part(shape, values[i]);
    }
    return with_part(shape, add_literals(shapes, ending, NULL));
}

/* ---- Reading ---- */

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

static Verdict read_string(HpFrame *frame, char byte)
{
    uint32_t phase = frame->phase;
    if ((guchar)byte < ' ' || (phase == START && byte != '"'))
        return REFUSED;
    if (phase == TEXT && byte == '"')
        return LAST;
    if (phase == ESCAPE ? !strchr("\"\\/bfnrtu", byte) : phase >= HEX_1 && !g_ascii_isxdigit(byte))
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
    return top && top->shape->kind == STRING && top->phase == TEXT;
}
