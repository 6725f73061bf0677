#include "chat/syntax/bare_argument.h"

#include "chat/call_check.h"
#include "chat/syntax/literal.h"

enum { MAX_STEPS = 256 }; /* a schema may refer to itself without end */

static const json_t *get_schema(const json_t *function)
{
    static const char *const keys[] = {"parameters", "input_schema", "inputSchema",
                                       "parametersJsonSchema"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (json_is_object(json_object_get(function, keys[i])))
            return json_object_get(function, keys[i]);
    return NULL;
}

const json_t *hp_tool_get_schema(const json_t *tool)
{
    return get_schema(json_object_get(tool, "function"));
}

const json_t *hp_tools_find_schema(const json_t *tools, const char *name)
{
    return get_schema(hp_tools_find(tools, name));
}

/* From worst to best. */
typedef enum { WRONG_TYPE, RIGHT_TYPE, FITS, NOT_MENTIONED } Fit;

typedef struct {
    const json_t *root, *value;
    size_t n_steps;
} Walk;

/* Gemini writes types in capitals, and some data sets have Python's names for them. */
static bool admits_by_name(const json_t *type, bool is_string)
{
    const char *name = json_string_value(type);
    return !name ||
           is_string == (!g_ascii_strcasecmp(name, "string") || !g_ascii_strcasecmp(name, "str"));
}

/* It matters only whether the value is a string. A listed value counts whatever the type says. */
static bool admits_type(const json_t *schema, const json_t *value)
{
    const json_t *type = json_object_get(schema, "type"), *listed = json_object_get(schema, "enum");
    bool is_string = json_is_string(value) && !hp_json_get_big_integer(value);
    bool admits = json_array_size(type) == 0 && admits_by_name(type, is_string);
    for (size_t i = 0; i < json_array_size(type); i++)
        admits |= admits_by_name(json_array_get(type, i), is_string);
    for (size_t i = 0; i < json_array_size(listed); i++)
        admits |= json_equal(json_array_get(listed, i), value);
    return admits || (json_is_null(value) && json_is_true(json_object_get(schema, "nullable")));
}

static const json_t *follow_reference(const json_t *root, const char *reference)
{
    if (!reference || *reference != '#')
        return NULL;
    g_auto(GStrv) steps = g_strsplit(reference, "/", -1);
    for (size_t i = 1; steps[i]; i++)
        root = json_object_get(root, steps[i]);
    return root;
}

static Fit worse(Fit a, Fit b)
{
    return a < b ? a : b;
}

static Fit judge(Walk *walk, const json_t *schema, const char *key);

static Fit judge_alone(Walk *walk, const json_t *schema, const char *key)
{
    if (key) {
        const json_t *own = json_object_get(json_object_get(schema, "properties"), key);
        return judge(walk, own ? own : json_object_get(schema, "additionalProperties"), NULL);
    }
    if (!admits_type(schema, walk->value))
        return WRONG_TYPE;
    g_autofree char *violation = hp_schema_violation_dup(walk->value, schema);
    return violation ? RIGHT_TYPE : FITS;
}

static Fit judge_best(Walk *walk, const json_t *alternatives, const char *key)
{
    Fit best = NOT_MENTIONED;
    for (size_t i = 0; i < json_array_size(alternatives); i++) {
        Fit fit = judge(walk, json_array_get(alternatives, i), key);
        if (best == NOT_MENTIONED || (fit != NOT_MENTIONED && fit > best))
            best = fit;
    }
    return best;
}

/* With a key, the schema is that of the object which holds the value under it. */
static Fit judge(Walk *walk, const json_t *schema, const char *key)
{
    if (!json_is_object(schema) || ++walk->n_steps > MAX_STEPS)
        return NOT_MENTIONED;
    Fit fit = judge_alone(walk, schema, key);
    const json_t *target = follow_reference(walk->root, hp_json_get_string(schema, "$ref"));
    fit = worse(fit, judge(walk, target, key));
    const json_t *all = json_object_get(schema, "allOf");
    for (size_t i = 0; i < json_array_size(all); i++)
        fit = worse(fit, judge(walk, json_array_get(all, i), key));
    fit = worse(fit, judge_best(walk, json_object_get(schema, "anyOf"), key));
    return worse(fit, judge_best(walk, json_object_get(schema, "oneOf"), key));
}

json_t *hp_bare_argument_new(const char *text, const char *key, const json_t *schema)
{
    g_autoptr(json_t) string = json_string(text), literal = hp_literal_parse(text);
    bool is_quoted = json_is_string(literal) && !hp_json_get_big_integer(literal);
    if (!literal || is_quoted)
        return g_steal_pointer(&string);
    Fit as_string = judge(&(Walk){schema, string, 0}, schema, key);
    Fit as_literal = judge(&(Walk){schema, literal, 0}, schema, key);
    return json_incref(as_string > as_literal ? string : literal);
}
