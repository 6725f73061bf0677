/* Values against JSON schemas. JSON here has ' for ". */
#include "chat/call_check.h"
#include "support/files.h"

static const struct Case {
    const char *name, *schema, *fits, *breaks, *violation;
} cases[] = {
    {"type", "{'type': ['integer', 'null']}", "3.0", "3.5", "a is not of the type integer"},
    {"enum", "{'enum': [1, 'x']}", "1.0", "'y'", "a is not one of the listed values"},
    {"required", "{'required': ['b']}", "{'b': null, 'c': 1}", "{}", "b is missing"},
    {"other-properties", "{'properties': {'b': {}}, 'additionalProperties': false}", "{'b': 1}",
     "{'c': 1}", "c is not allowed"},
    {"items", "{'items': {'type': 'string'}}", "['x']", "['x', 1]",
     "an item of a is not of the type string"},
    {"bound", "{'exclusiveMinimum': 0}", "0.1", "0", "a breaks its exclusiveMinimum"},
    {"length", "{'maxLength': 1}", "'é'", "'ab'", "a breaks its maxLength"},
    {"pattern", "{'pattern': '^#[0-9]+$'}", "'#12'", "'12'", "a breaks its pattern"},
    {"any-of", "{'anyOf': [{'type': 'string'}, {'minimum': 2}]}", "2", "1",
     "a fits none of its alternatives"},
    {"all-of", "{'allOf': [{}, {'$ref': '#/$defs/text'}]}", "'x'", "1",
     "a is not of the type string"},
    {"endless",
     "{'type': 'number', 'anyOf': [{'$ref': '#/properties/a'}, {'$ref': '#/properties/a'}]}", "1",
     "'x'", "a is not of the type number"},
};

static char *violation_dup(const char *schema_text, const char *value_text)
{
    g_autofree char *whole = g_strdup_printf(
        "{'$defs': {'text': {'type': 'string'}}, 'properties': {'a': %s}}", schema_text);
    g_autofree char *arguments = g_strdup_printf("{'a': %s}", value_text);
    g_autoptr(json_t) schema = hp_test_json(whole), value = hp_test_json(arguments);
    return hp_schema_violation_dup(value, schema);
}

static void test_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autofree char *none = violation_dup(c->schema, c->fits),
                    *some = violation_dup(c->schema, c->breaks);
    g_assert_cmpstr(none, ==, NULL);
    g_assert_cmpstr(some, ==, c->violation);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/call-check/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], test_case);
    }
    return g_test_run();
}
