/* A schema becomes a graph of shapes. Each value is a CHOICE among shapes of one type, which come
 * from multiplying out its anyOf and oneOf. */
#include "agent/conjunction.h"
#include "agent/shape.h"

#include <math.h>
#include <string.h>

enum { BASE_STEPS = 1 << 12, STEPS_PER_BYTE = 8 };

typedef enum {
    T_STRING = 1 << 0,
    T_INTEGER = 1 << 1,
    T_FRACTION = 1 << 2,
    T_BOOLEAN = 1 << 3,
    T_NULL = 1 << 4,
    T_ARRAY = 1 << 5,
    T_OBJECT = 1 << 6,
    T_ANY = (1 << 7) - 1,
} Types;

typedef struct {
    HpShape *choice;
    HpConjunction *conjunction;
} Pending;

typedef struct {
    GPtrArray *shapes;
    HpSchemaContext context;
    GHashTable
        *made; /* a notation and schemas -> their choice, so that a schema may refer to itself */
    GQueue pending;             /* choices that have no alternatives yet */
    const HpNotation *notation; /* of the choice that is being filled */
    GHashTable *any;            /* a notation -> its choice among all values */
} Compiler;

/* ---- Shapes ---- */

static HpShape *add_shape(Compiler *compiler, Kind kind)
{
    HpShape *shape = hp_shape_add(compiler->shapes, kind);
    shape->notation = compiler->notation;
    return shape;
}

static void spend(Compiler *compiler, size_t n_steps)
{
    compiler->context.steps_left -= (long long)n_steps;
}

/* The choice for a value, which is filled in later. Takes the conjunction. */
static const HpShape *choice_for_take(Compiler *compiler, HpConjunction *conjunction,
                                      const HpNotation *notation)
{
    const GPtrArray *schemas = conjunction->schemas;
    GByteArray *pointers = g_byte_array_new();
    g_byte_array_append(pointers, (const guint8 *)&notation, sizeof(void *));
    for (guint i = 0; i < schemas->len; i++)
        g_byte_array_append(pointers, (const guint8 *)&schemas->pdata[i], sizeof(void *));
    g_autoptr(GBytes) key = g_byte_array_free_to_bytes(pointers);
    HpShape *choice = conjunction->is_unsatisfiable ? add_shape(compiler, CHOICE)
                                                    : g_hash_table_lookup(compiler->made, key);
    if (choice) {
        hp_conjunction_free(conjunction);
        return choice;
    }
    choice = add_shape(compiler, CHOICE);
    choice->notation = notation;
    g_hash_table_insert(compiler->made, g_steal_pointer(&key), choice);
    g_queue_push_tail(&compiler->pending,
                      g_memdup2(&(Pending){choice, conjunction}, sizeof(Pending)));
    return choice;
}

/* ---- Keywords ---- */

/* Null counts as left out. */
static json_t *get(const HpConjunction *conjunction, guint index, const char *keyword)
{
    json_t *value = json_object_get(conjunction->schemas->pdata[index], keyword);
    return json_is_null(value) && !g_str_equal(keyword, "const") ? NULL : value;
}

/* Gemini writes types in capitals, and some data sets have Python's names for them. */
static unsigned types_named(Compiler *compiler, const char *name)
{
    static const struct {
        const char *name, *alias;
        unsigned types;
    } names[] = {
        {"string", "str", T_STRING},
        {"integer", "int", T_INTEGER},
        {"number", "float", T_INTEGER | T_FRACTION},
        {"boolean", "bool", T_BOOLEAN},
        {"null", "none", T_NULL},
        {"array", "list", T_ARRAY},
        {"object", "dict", T_OBJECT},
    };
    for (size_t i = 0; name && i < G_N_ELEMENTS(names); i++)
        if (!g_ascii_strcasecmp(name, names[i].name) || !g_ascii_strcasecmp(name, names[i].alias))
            return names[i].types;
    hp_schema_give_up(&compiler->context, "type");
    return T_ANY;
}

/* Where no type is named, "properties" are taken to mean an object. */
static unsigned types_of(Compiler *compiler, const HpConjunction *conjunction)
{
    unsigned types = T_ANY;
    bool has_properties = false;
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        const json_t *type = get(conjunction, i, "type");
        unsigned own = json_is_true(get(conjunction, i, "nullable")) ? T_NULL : 0;
        for (size_t j = 0; j < json_array_size(type); j++)
            own |= types_named(compiler, json_string_value(json_array_get(type, j)));
        spend(compiler, json_array_size(type));
        if (type && json_array_size(type) == 0)
            own |= types_named(compiler, json_string_value(type));
        types &= type ? own : T_ANY;
        has_properties |= get(conjunction, i, "properties") != NULL;
    }
    return types == T_ANY && has_properties ? T_OBJECT : types;
}

static unsigned type_of(const json_t *value)
{
    static const unsigned types[] = {
        [JSON_OBJECT] = T_OBJECT,   [JSON_ARRAY] = T_ARRAY,   [JSON_STRING] = T_STRING,
        [JSON_INTEGER] = T_INTEGER, [JSON_REAL] = T_FRACTION, [JSON_TRUE] = T_BOOLEAN,
        [JSON_FALSE] = T_BOOLEAN,   [JSON_NULL] = T_NULL};
    return types[json_typeof(value)];
}

static void read_bounds(HpShape *shape, const HpConjunction *conjunction, const char *least,
                        const char *most)
{
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        if (json_is_number(get(conjunction, i, least)))
            shape->least = fmax(shape->least, json_number_value(get(conjunction, i, least)));
        if (json_is_number(get(conjunction, i, most)))
            shape->most = fmin(shape->most, json_number_value(get(conjunction, i, most)));
    }
}

/* ---- A shape of each type ---- */

/* The values that every const and enum lists, each under its JSON; NULL if there is no such
 * keyword. */
static json_t *listed_new(Compiler *compiler, const HpConjunction *conjunction)
{
    json_t *listed = NULL;
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        json_t *only = get(conjunction, i, "const");
        g_autoptr(json_t) values =
            only ? json_pack("[O]", only) : json_incref(get(conjunction, i, "enum"));
        if (json_array_size(values) == 0)
            continue;
        g_autoptr(json_t) before = listed;
        listed = json_object();
        for (size_t j = 0; j < json_array_size(values); j++) {
            g_autofree char *text =
                hp_notation_text_dup(&hp_json_notation, json_array_get(values, j));
            spend(compiler, 1 + strlen(text) / 16);
            if (!before || json_object_get(before, text))
                json_object_set(listed, text, json_array_get(values, j));
        }
    }
    return listed;
}

/* Returns whether any is of those types. */
static bool add_listed(HpShape *literals, json_t *listed, unsigned types)
{
    guint n_before = literals->labels->len;
    for (void *at = json_object_iter(listed); at; at = json_object_iter_next(listed, at))
        if (type_of(json_object_iter_value(at)) & types)
            hp_shape_add_label_take(
                literals, hp_notation_text_dup(literals->notation, json_object_iter_value(at)),
                NULL);
    return literals->labels->len > n_before;
}

/* The drafts before 6 make a bound exclusive by a boolean beside it. */
static const json_t *get_exclusive(const HpConjunction *conjunction, guint index,
                                   const char *keyword, const char *inclusive)
{
    const json_t *bound = get(conjunction, index, keyword);
    bound = json_is_true(bound) ? get(conjunction, index, inclusive) : bound;
    return json_is_number(bound) ? bound : NULL;
}

static HpShape *add_number(Compiler *compiler, const HpConjunction *conjunction, Kind kind)
{
    HpShape *number = add_shape(compiler, kind);
    read_bounds(number, conjunction, "minimum", "maximum");
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        const json_t *above = get_exclusive(conjunction, i, "exclusiveMinimum", "minimum");
        const json_t *below = get_exclusive(conjunction, i, "exclusiveMaximum", "maximum");
        if (above)
            number->least = fmax(number->least, nextafter(json_number_value(above), INFINITY));
        if (below)
            number->most = fmin(number->most, nextafter(json_number_value(below), -INFINITY));
    }
    if (kind == INTEGER) {
        number->least = ceil(number->least);
        number->most = floor(number->most);
    }
    return number;
}

static HpShape *add_string(Compiler *compiler, const HpConjunction *conjunction)
{
    HpShape *string = add_shape(compiler, STRING);
    read_bounds(string, conjunction, "minLength", "maxLength");
    return string;
}

/* The drafts before 2020 write a tuple as a list under "items". */
static const json_t *get_tuple(const HpConjunction *conjunction, guint index)
{
    const json_t *items = get(conjunction, index, "items");
    return json_is_array(items) ? items : get(conjunction, index, "prefixItems");
}

static const HpShape *choice_for_item(Compiler *compiler, const HpConjunction *array, size_t place)
{
    HpConjunction *item = hp_conjunction_new(&compiler->context);
    for (guint i = 0; i < array->schemas->len; i++) {
        const json_t *own = json_array_get(get_tuple(array, i), place);
        const char *rest = json_is_array(get(array, i, "items")) ? "additionalItems" : "items";
        hp_conjunction_add(item, own ? own : get(array, i, rest));
    }
    return choice_for_take(compiler, item, compiler->notation->item);
}

static HpShape *add_array(Compiler *compiler, const HpConjunction *conjunction)
{
    HpShape *array = add_shape(compiler, ARRAY);
    read_bounds(array, conjunction, "minItems", "maxItems");
    size_t n_fixed = 0;
    for (guint i = 0; i < conjunction->schemas->len; i++)
        n_fixed = MAX(n_fixed, json_array_size(get_tuple(conjunction, i)));
    for (size_t place = 0; place < n_fixed && compiler->context.steps_left >= 0; place++)
        g_ptr_array_add(array->parts, (void *)choice_for_item(compiler, conjunction, place));
    array->rest = choice_for_item(compiler, conjunction, n_fixed);
    return array;
}

/* A NULL name stands for any that no schema declares. */
static const HpShape *choice_for_property(Compiler *compiler, const HpConjunction *object,
                                          const char *name)
{
    HpConjunction *property = hp_conjunction_new(&compiler->context);
    for (guint i = 0; i < object->schemas->len; i++) {
        const json_t *own = name ? json_object_get(get(object, i, "properties"), name) : NULL;
        if (own || !get(object, i, "patternProperties"))
            hp_conjunction_add(property, own ? own : get(object, i, "additionalProperties"));
    }
    return choice_for_take(compiler, property, compiler->notation->member);
}

/* Each name that is declared or required, and whether it is required. */
static json_t *property_names_new(Compiler *compiler, const HpConjunction *conjunction)
{
    json_t *names = json_object();
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        json_t *properties = get(conjunction, i, "properties");
        for (void *at = json_object_iter(properties); at;
             at = json_object_iter_next(properties, at))
            json_object_set_new(names, json_object_iter_key(at), json_false());
        spend(compiler, json_object_size(properties));
    }
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        const json_t *required = get(conjunction, i, "required");
        for (size_t j = 0; j < json_array_size(required); j++)
            json_object_set_new(names, json_string_value(json_array_get(required, j)), json_true());
        spend(compiler, json_array_size(required));
    }
    return names;
}

/* A tool that declares its properties has no use for others, unless it says so. */
static bool takes_other_properties(const HpConjunction *conjunction)
{
    bool declares = false, invites = false;
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        const json_t *others = get(conjunction, i, "additionalProperties");
        declares |= json_is_object(get(conjunction, i, "properties"));
        invites |= json_is_true(others) || json_is_object(others) ||
                   get(conjunction, i, "patternProperties");
    }
    return invites || !declares;
}

/* A property whose name the notation can't spell has no label, so it is never written. */
static void add_property(Compiler *compiler, const HpConjunction *conjunction, const char *name,
                         HpShape *object)
{
    const HpObjectNotation *keys = object->notation->object;
    const HpShape *value = choice_for_property(compiler, conjunction, name);
    if (!keys->key_close || hp_notation_allows_key(keys, name))
        hp_shape_add_label_take(object, hp_notation_key_dup(object->notation, name), value);
    else
        g_ptr_array_add(object->parts, (void *)value);
}

static HpShape *add_object(Compiler *compiler, const HpConjunction *conjunction)
{
    const HpNotation *notation = compiler->notation;
    HpShape *object = add_shape(compiler, OBJECT);
    g_autoptr(json_t) is_required = property_names_new(compiler, conjunction);
    g_autoptr(GPtrArray) names = hp_notation_keys_new(notation, is_required);
    for (guint i = 0; i < names->len && compiler->context.steps_left >= 0; i++) {
        spend(compiler, strlen(names->pdata[i]) / 16);
        if (json_is_true(json_object_get(is_required, names->pdata[i])))
            g_array_append_vals(object->required, &(uint32_t){object->parts->len}, 1);
        add_property(compiler, conjunction, names->pdata[i], object);
    }
    hp_shape_sort_labels(object);
    if (takes_other_properties(conjunction)) {
        bool has_bare_keys = notation->object->key_close;
        HpShape *key = add_shape(compiler, has_bare_keys ? BARE_KEY : STRING);
        key->notation = has_bare_keys ? notation : notation->member;
        object->other_key = key;
        object->rest = choice_for_property(compiler, conjunction, NULL);
    }
    return object;
}

/* ---- Choices ---- */

/* A choice's first part holds all of its literals. */
static void add_typed(Compiler *compiler, const HpConjunction *conjunction, unsigned allowed,
                      HpShape *choice)
{
    HpShape *literals = choice->parts->pdata[0];
    unsigned types = types_of(compiler, conjunction) & allowed;
    /* Arguments are an object, whatever type their schema names. */
    if (allowed == T_OBJECT && conjunction->chosen->len == 0)
        types = T_OBJECT;
    g_autoptr(json_t) listed = listed_new(compiler, conjunction);
    if (listed) {
        /* Schemas that list numbers under the type "string" are common, and mean the list. */
        if (!add_listed(literals, listed, types) && conjunction->schemas->len == 1)
            add_listed(literals, listed, allowed);
        return;
    }
    if (types & T_BOOLEAN) {
        hp_shape_add_label_take(literals, g_strdup(compiler->notation->true_word), NULL);
        hp_shape_add_label_take(literals, g_strdup(compiler->notation->false_word), NULL);
    }
    if (types & T_NULL)
        hp_shape_add_label_take(literals, g_strdup(compiler->notation->null_word), NULL);
    const HpShape *shapes[] = {
        types & T_STRING ? add_string(compiler, conjunction) : NULL,
        types & T_INTEGER ? add_number(compiler, conjunction, types & T_FRACTION ? NUMBER : INTEGER)
                          : NULL,
        types & T_ARRAY ? add_array(compiler, conjunction) : NULL,
        types & T_OBJECT ? add_object(compiler, conjunction) : NULL,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        if (shapes[i] && shapes[i]->least <= shapes[i]->most)
            g_ptr_array_add(choice->parts, (void *)shapes[i]);
    spend(compiler, G_N_ELEMENTS(shapes) * (1 + conjunction->schemas->len));
}

/* Returns false if there are too many alternatives to follow. */
static bool add_alternatives(Compiler *compiler, HpConjunction *conjunction, unsigned allowed,
                             HpShape *choice)
{
    if (conjunction->is_unsatisfiable)
        return true;
    if (conjunction->chosen->len > HP_MAX_INDIRECTIONS || compiler->context.steps_left < 0)
        return false;
    const json_t *list = hp_conjunction_choose(conjunction);
    if (!list)
        add_typed(compiler, conjunction, allowed, choice);
    for (size_t i = 0; i < json_array_size(list); i++) {
        g_autoptr(HpConjunction) alternative = hp_conjunction_dup(conjunction);
        hp_conjunction_add(alternative, json_array_get(list, i));
        if (!add_alternatives(compiler, alternative, allowed, choice))
            return false;
    }
    return choice->parts->len <= HP_MAX_READINGS && compiler->context.steps_left >= 0;
}

static void fill_choice(Compiler *compiler, HpConjunction *conjunction, unsigned allowed,
                        HpShape *choice)
{
    compiler->notation = choice->notation;
    HpShape *literals = add_shape(compiler, LITERAL);
    g_ptr_array_add(choice->parts, literals);
    if (add_alternatives(compiler, conjunction, allowed, choice)) {
        hp_shape_sort_labels(literals);
        if (literals->labels->len == 0)
            g_ptr_array_remove_index(choice->parts, 0);
        return;
    }
    hp_schema_give_up(&compiler->context, "anyOf");
    g_ptr_array_set_size(choice->parts, 0);
    const HpShape *any = g_hash_table_lookup(compiler->any, choice->notation);
    for (guint i = 0; i < any->parts->len; i++) {
        HpShape *part = any->parts->pdata[i];
        if (allowed == T_ANY || part->kind == OBJECT)
            g_ptr_array_add(choice->parts, part);
    }
}

static void fill_pending(Compiler *compiler)
{
    for (Pending *next = NULL; (next = g_queue_pop_head(&compiler->pending)); g_free(next)) {
        fill_choice(compiler, next->conjunction, T_ANY, next->choice);
        hp_conjunction_free(next->conjunction);
    }
}

/* Made first, for the notation and those inside it, since a schema that is given up needs them. */
static void add_any(Compiler *compiler, const HpNotation *notation)
{
    if (g_hash_table_contains(compiler->any, notation))
        return;
    const HpShape *any =
        choice_for_take(compiler, hp_conjunction_new(&compiler->context), notation);
    g_hash_table_insert(compiler->any, (void *)notation, (void *)any);
    add_any(compiler, notation->item);
    add_any(compiler, notation->member);
}

/* `unenforced` may be NULL. */
static const HpShape *compile(GPtrArray *shapes, const json_t *schema, const HpNotation *notation,
                              unsigned allowed, json_t *unenforced)
{
    g_autoptr(GHashTable) made =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GHashTable) any = g_hash_table_new(NULL, NULL);
    g_autoptr(json_t) keywords = unenforced ? json_incref(unenforced) : json_object();
    size_t n_steps = BASE_STEPS + STEPS_PER_BYTE * json_dumpb(schema, NULL, 0, JSON_COMPACT);
    Compiler compiler = {
        shapes, {schema, keywords, (long long)n_steps}, made, G_QUEUE_INIT, notation, any};
    HpShape *root = add_shape(&compiler, CHOICE);
    add_any(&compiler, notation);
    fill_pending(&compiler);

    g_autoptr(HpConjunction) conjunction = hp_conjunction_new(&compiler.context);
    hp_conjunction_add(conjunction, schema);
    fill_choice(&compiler, conjunction, allowed, root);
    fill_pending(&compiler);
    return root;
}

const HpShape *hp_shape_add_object(GPtrArray *shapes, const json_t *schema)
{
    return compile(shapes, schema, &hp_json_notation, T_OBJECT, NULL);
}

const HpShape *hp_shape_add_object_in(GPtrArray *shapes, const json_t *schema,
                                      const HpNotation *notation)
{
    return compile(shapes, schema, notation, T_OBJECT, NULL);
}

const HpShape *hp_shape_add_value(GPtrArray *shapes, const json_t *schema)
{
    return compile(shapes, schema, &hp_json_notation, T_ANY, NULL);
}

json_t *hp_schema_unenforced_new(const json_t *schema)
{
    g_autoptr(GPtrArray) shapes = hp_shapes_new();
    json_t *unenforced = json_object();
    compile(shapes, schema, &hp_json_notation, T_OBJECT, unenforced);
    return unenforced;
}
