#include "agent/conjunction.h"

#include <string.h>

/* Keywords that restrict a value in a way that no shape does. Those that JSON Schema doesn't know,
 * and annotations such as "default", restrict nothing. */
static const char *const unenforced_keywords[] = {
    "pattern",
    "format",
    "multipleOf",
    "uniqueItems",
    "contains",
    "minProperties",
    "maxProperties",
    "patternProperties",
    "propertyNames",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "if",
    "not",
    "unevaluatedItems",
    "unevaluatedProperties",
    "$dynamicRef",
    "$recursiveRef",
};

void hp_schema_give_up(HpSchemaContext *context, const char *keyword)
{
    json_object_set_new(context->unenforced, keyword, json_true());
}

HpConjunction *hp_conjunction_new(HpSchemaContext *context)
{
    HpConjunction conjunction = {context, g_ptr_array_new(), .chosen = g_ptr_array_new()};
    return g_memdup2(&conjunction, sizeof conjunction);
}

HpConjunction *hp_conjunction_dup(const HpConjunction *conjunction)
{
    HpConjunction *copy = hp_conjunction_new(conjunction->context);
    g_ptr_array_extend(copy->schemas, conjunction->schemas, NULL, NULL);
    g_ptr_array_extend(copy->chosen, conjunction->chosen, NULL, NULL);
    copy->is_unsatisfiable = conjunction->is_unsatisfiable;
    return copy;
}

void hp_conjunction_free(HpConjunction *conjunction)
{
    g_ptr_array_unref(conjunction->schemas);
    g_ptr_array_unref(conjunction->chosen);
    g_free(conjunction);
}

/* NULL unless it is a JSON pointer into the same schema, such as "#/$defs/Address". */
static const json_t *follow(HpSchemaContext *context, const char *reference)
{
    context->steps_left -= (long long)strlen(reference) / 16;
    g_autofree char *pointer = g_uri_unescape_string(reference, NULL);
    g_auto(GStrv) steps = g_strsplit(pointer ? pointer : reference, "/", -1);
    const json_t *schema = g_strcmp0(steps[0], "#") == 0 ? context->root : NULL;
    for (size_t i = 1; schema && steps[i]; i++) {
        g_autoptr(GString) step = g_string_new(steps[i]);
        g_string_replace(step, "~1", "/", 0);
        g_string_replace(step, "~0", "~", 0);
        schema = json_is_array(schema) && g_ascii_isdigit(*step->str)
                     ? json_array_get(schema, g_ascii_strtoull(step->str, NULL, 10))
                     : json_object_get(schema, step->str);
    }
    return schema;
}

static void note_unenforced(HpSchemaContext *context, const json_t *schema)
{
    for (size_t i = 0; i < G_N_ELEMENTS(unenforced_keywords); i++) {
        const char *keyword = unenforced_keywords[i];
        const json_t *value = json_object_get(schema, keyword);
        bool is_idle = !value || json_is_null(value) ||
                       (json_is_false(value) && g_str_equal(keyword, "uniqueItems"));
        if (!is_idle)
            hp_schema_give_up(context, keyword);
    }
}

/* `path` holds the `depth` schemas that led here. */
static void add_along(HpConjunction *conjunction, const json_t *schema, const json_t **path,
                      size_t depth)
{
    HpSchemaContext *context = conjunction->context;
    conjunction->is_unsatisfiable |= json_is_false(schema);
    for (size_t i = 0; i < depth; i++)
        conjunction->is_unsatisfiable |= path[i] == schema; /* it is defined only as itself */
    context->steps_left -= 1 + conjunction->schemas->len;
    if (!json_is_object(schema) || g_ptr_array_find(conjunction->schemas, schema, NULL))
        return;
    g_ptr_array_add(conjunction->schemas, (void *)schema);
    note_unenforced(context, schema);

    const char *reference = hp_json_get_string(schema, "$ref");
    const json_t *target = reference ? follow(context, reference) : NULL;
    const json_t *all = json_object_get(schema, "allOf");
    path[depth] = schema;
    bool has_room = depth < HP_MAX_INDIRECTIONS;
    if (target && has_room)
        add_along(conjunction, target, path, depth + 1);
    else if (reference)
        hp_schema_give_up(context, "$ref");
    for (size_t i = 0; i < json_array_size(all); i++) {
        if (!has_room || context->steps_left < 0) {
            hp_schema_give_up(context, "allOf");
            return;
        }
        add_along(conjunction, json_array_get(all, i), path, depth + 1);
    }
}

void hp_conjunction_add(HpConjunction *conjunction, const json_t *schema)
{
    const json_t *path[HP_MAX_INDIRECTIONS + 1];
    add_along(conjunction, schema, path, 0);
}

/* ---- Alternatives ---- */

/* A schema's one value: its const, or an enum of one. */
static json_t *get_constant(const json_t *schema)
{
    const json_t *listed = json_object_get(schema, "enum");
    return json_array_size(listed) == 1 ? json_array_get(listed, 0)
                                        : json_object_get(schema, "const");
}

/* What sets an alternative apart: its one value, a property that has one value, or its type. */
static json_t *signature_new(const json_t *schema)
{
    if (get_constant(schema))
        return json_pack("[s, O]", "value", get_constant(schema));
    json_t *properties = json_object_get(schema, "properties");
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        if (get_constant(json_object_iter_value(at)))
            return json_pack("[s, O]", "tag", get_constant(json_object_iter_value(at)));
    const char *type = hp_json_get_string(schema, "type");
    return type ? json_pack("[s, s]", "type", g_str_equal(type, "integer") ? "number" : type)
                : NULL;
}

/* A shape lets a value fit several alternatives, which oneOf forbids. That makes no difference
 * where they plainly exclude each other, as those of a tagged union do. */
static bool are_exclusive(HpSchemaContext *context, const json_t *alternatives)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < json_array_size(alternatives); i++) {
        const json_t *schema = json_array_get(alternatives, i);
        const char *reference = hp_json_get_string(schema, "$ref");
        schema = reference ? follow(context, reference) : schema;
        context->steps_left -=
            1 + (long long)json_object_size(json_object_get(schema, "properties"));
        g_autoptr(json_t) signature = context->steps_left >= 0 ? signature_new(schema) : NULL;
        if (!signature || !g_hash_table_add(seen, json_dumps(signature, JSON_COMPACT)))
            return false;
    }
    return true;
}

const json_t *hp_conjunction_choose(HpConjunction *conjunction)
{
    static const char *const keywords[] = {"anyOf", "oneOf"};
    for (guint i = 0; i < conjunction->schemas->len; i++) {
        for (size_t k = 0; k < G_N_ELEMENTS(keywords); k++) {
            json_t *list = json_object_get(conjunction->schemas->pdata[i], keywords[k]);
            if (json_array_size(list) == 0 || g_ptr_array_find(conjunction->chosen, list, NULL))
                continue;
            if (g_str_equal(keywords[k], "oneOf") && !are_exclusive(conjunction->context, list))
                hp_schema_give_up(conjunction->context, "oneOf");
            g_ptr_array_add(conjunction->chosen, list);
            return list;
        }
    }
    return NULL;
}
