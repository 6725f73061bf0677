/* A schema becomes a graph of shapes. */
#include "agent/shape.h"
#include "base/calls.h"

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
