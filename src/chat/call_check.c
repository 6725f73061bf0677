#include "chat/call_check.h"

#include <math.h>

/* A schema may refer to itself without end. Past these, whatever is left counts as fitting. */
enum { MAX_DEPTH = 64, MAX_REFERENCES = 10000 };

typedef struct {
    const json_t *root;
    size_t depth, n_references;
} Walk;

/* `name` is what a message calls the value. Each of these returns a violation, or NULL. */
typedef char *Check(Walk *walk, json_t *value, const json_t *schema, const char *name);

static Check check;

static bool is_number(const json_t *value)
{
    return json_is_number(value) || hp_json_get_big_integer(value);
}

static double number_of(const json_t *value)
{
    const char *digits = hp_json_get_big_integer(value);
    return digits ? g_ascii_strtod(digits, NULL) : json_number_value(value);
}

static bool has_type(const json_t *value, const char *type)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "object",  [JSON_ARRAY] = "array",   [JSON_STRING] = "string",
        [JSON_TRUE] = "boolean",   [JSON_FALSE] = "boolean", [JSON_NULL] = "null",
        [JSON_INTEGER] = "number", [JSON_REAL] = "number"};
    /* Data sets have types of their own, such as "str" and "dict", by which nothing is judged. */
    static const char *const known[] = {"object", "array",  "string",  "boolean",
                                        "null",   "number", "integer", NULL};
    if (!type || !g_strv_contains(known, type))
        return true;
    if (g_str_equal(type, "integer"))
        return is_number(value) && number_of(value) == floor(number_of(value));
    return g_str_equal(type, is_number(value) ? "number" : names[json_typeof(value)]);
}

static char *check_type(G_GNUC_UNUSED Walk *walk, json_t *value, const json_t *schema,
                        const char *name)
{
    const json_t *type = json_object_get(schema, "type");
    const json_t *first = json_is_array(type) ? json_array_get(type, 0) : type;
    bool fits = has_type(value, json_string_value(first));
    for (size_t i = 1; i < json_array_size(type); i++)
        fits |= has_type(value, json_string_value(json_array_get(type, i)));
    return fits ? NULL
                : g_strdup_printf("%s is not of the type %s", name, json_string_value(first));
}

static bool is_same(const json_t *a, const json_t *b)
{
    return json_equal(a, b) || ((json_is_real(a) || json_is_real(b)) && is_number(a) &&
                                is_number(b) && number_of(a) == number_of(b));
}

static char *check_listed(G_GNUC_UNUSED Walk *walk, json_t *value, const json_t *schema,
                          const char *name)
{
    const json_t *listed = json_object_get(schema, "enum"),
                 *only = json_object_get(schema, "const");
    bool fits = !json_is_array(listed);
    for (size_t i = 0; i < json_array_size(listed); i++)
        fits |= is_same(value, json_array_get(listed, i));
    return fits && (!only || is_same(value, only))
               ? NULL
               : g_strdup_printf("%s is not one of the listed values", name);
}

static char *check_bounds(G_GNUC_UNUSED Walk *walk, json_t *value, const json_t *schema,
                          const char *name)
{
    static const struct {
        const char *keyword, *type;
        int sign; /* 1 for a lower bound */
        bool is_exclusive;
    } bounds[] = {
        {"minimum", "number", 1, false},         {"maximum", "number", -1, false},
        {"exclusiveMinimum", "number", 1, true}, {"exclusiveMaximum", "number", -1, true},
        {"minLength", "string", 1, false},       {"maxLength", "string", -1, false},
        {"minItems", "array", 1, false},         {"maxItems", "array", -1, false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++) {
        const json_t *bound = json_object_get(schema, bounds[i].keyword);
        if (!is_number(bound) || !has_type(value, bounds[i].type))
            continue;
        double size = is_number(value)       ? number_of(value)
                      : json_is_array(value) ? (double)json_array_size(value)
                                             : (double)g_utf8_strlen(json_string_value(value), -1);
        double room = bounds[i].sign * (size - number_of(bound));
        if (room < 0 || (room == 0 && bounds[i].is_exclusive))
            return g_strdup_printf("%s breaks its %s", name, bounds[i].keyword);
    }
    return NULL;
}

static char *check_pattern(G_GNUC_UNUSED Walk *walk, json_t *value, const json_t *schema,
                           const char *name)
{
    const char *pattern = hp_json_get_string(schema, "pattern");
    g_autoptr(GRegex) regex =
        pattern && has_type(value, "string") ? g_regex_new(pattern, 0, 0, NULL) : NULL;
    return !regex || g_regex_match(regex, json_string_value(value), 0, NULL)
               ? NULL
               : g_strdup_printf("%s breaks its pattern", name);
}

static char *check_members(Walk *walk, json_t *value, const json_t *schema,
                           G_GNUC_UNUSED const char *name)
{
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; json_is_object(value) && i < json_array_size(required); i++) {
        const char *key = json_string_value(json_array_get(required, i));
        if (key && !json_object_get(value, key))
            return g_strdup_printf("%s is missing", key);
    }
    const json_t *others = json_object_get(schema, "patternProperties")
                               ? NULL
                               : json_object_get(schema, "additionalProperties");
    char *violation = NULL;
    for (void *at = json_object_iter(value); at && !violation;
         at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *own = json_object_get(json_object_get(schema, "properties"), key);
        violation = check(walk, json_object_iter_value(at), own ? own : others, key);
    }
    return violation;
}

static char *check_items(Walk *walk, json_t *value, const json_t *schema, const char *name)
{
    g_autofree char *item = json_is_array(value) ? g_strconcat("an item of ", name, NULL) : NULL;
    char *violation = NULL;
    for (size_t i = 0; !violation && i < json_array_size(value); i++)
        violation = check(walk, json_array_get(value, i), json_object_get(schema, "items"), item);
    return violation;
}

static size_t count_fitting(Walk *walk, json_t *value, const json_t *schemas)
{
    size_t n = 0;
    for (size_t i = 0; i < json_array_size(schemas); i++) {
        g_autofree char *violation = check(walk, value, json_array_get(schemas, i), "");
        n += !violation;
    }
    return n;
}

/* oneOf is taken as anyOf, since tools' schemas often have alternatives that overlap. */
static char *check_combined(Walk *walk, json_t *value, const json_t *schema, const char *name)
{
    static const char *const choices[] = {"anyOf", "oneOf"};
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        const json_t *alternatives = json_object_get(schema, choices[i]);
        if (json_array_size(alternatives) > 0 && count_fitting(walk, value, alternatives) == 0)
            return g_strdup_printf("%s fits none of its alternatives", name);
    }
    const json_t *all = json_object_get(schema, "allOf");
    char *violation = NULL;
    for (size_t i = 0; !violation && i < json_array_size(all); i++)
        violation = check(walk, value, json_array_get(all, i), name);
    return violation;
}

static char *check_reference(Walk *walk, json_t *value, const json_t *schema, const char *name)
{
    const char *reference = hp_json_get_string(schema, "$ref");
    if (!reference || *reference != '#' || ++walk->n_references > MAX_REFERENCES)
        return NULL;
    g_auto(GStrv) steps = g_strsplit(reference, "/", -1);
    const json_t *target = walk->root;
    for (size_t i = 1; steps[i]; i++)
        target = json_object_get(target, steps[i]);
    return check(walk, value, target, name);
}

static char *check(Walk *walk, json_t *value, const json_t *schema, const char *name)
{
    static Check *const checks[] = {check_type,    check_listed, check_bounds,   check_pattern,
                                    check_members, check_items,  check_combined, check_reference};
    if (json_is_false(schema))
        return g_strdup_printf("%s is not allowed", name);
    bool is_nullable = json_is_true(json_object_get(schema, "nullable"));
    if (!json_is_object(schema) || walk->depth == MAX_DEPTH || (is_nullable && json_is_null(value)))
        return NULL;
    walk->depth++;
    char *violation = NULL;
    for (size_t i = 0; !violation && i < G_N_ELEMENTS(checks); i++)
        violation = checks[i](walk, value, schema, name);
    walk->depth--;
    return violation;
}

char *hp_schema_violation_dup(const json_t *value, const json_t *schema)
{
    return check(&(Walk){.root = schema}, (json_t *)value, schema, "the value");
}

const json_t *hp_tools_find(const json_t *tools, const char *name)
{
    for (size_t i = 0; name && i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        if (g_strcmp0(hp_json_get_string(function, "name"), name) == 0)
            return function;
    }
    return NULL;
}

HpCallFit hp_call_check(const json_t *call, const json_t *tools, char **why)
{
    const json_t *function = json_object_get(call, "function");
    const char *name = hp_json_get_string(function, "name");
    const json_t *tool = hp_tools_find(tools, name);
    g_autofree char *violation = hp_schema_violation_dup(json_object_get(function, "arguments"),
                                                         json_object_get(tool, "parameters"));
    if (tool && !violation)
        return HP_CALL_FITS;
    if (why)
        *why = tool ? g_strdup_printf("in its call of %s, %s", name, violation)
                    : g_strdup_printf("there is no tool %s", name);
    return tool ? HP_CALL_BREAKS_SCHEMA : HP_CALL_UNDECLARED;
}
