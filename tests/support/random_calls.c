#include "support/random_calls.h"

#include <string.h>

#define PICK(random, list) (list)[hp_random_below(random, G_N_ELEMENTS(list))]

static json_t *string_new(HpRandom *random, const char *const *banned)
{
    static const char *const pieces[] = {"a",
                                         "it's",
                                         " ",
                                         "\n",
                                         "\t",
                                         "\r",
                                         "\\",
                                         "\\n",
                                         "\"",
                                         "'",
                                         "é",
                                         "😀",
                                         "12",
                                         "True",
                                         "null",
                                         ",",
                                         ")",
                                         ":",
                                         "{",
                                         "}",
                                         "[",
                                         "]",
                                         "<",
                                         "=",
                                         "<|",
                                         "\n</",
                                         "</tool_call>",
                                         "<tool_call>",
                                         "</parameter>",
                                         "</function>",
                                         "<|\"|>",
                                         "<escape>",
                                         "<tool_call|>",
                                         "[TOOL_CALLS]",
                                         "[ARGS]",
                                         "<|tool_call_end|>"};
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t n = hp_random_below(random, 5); n > 0; n--)
        g_string_append(text, PICK(random, pieces));
    /* A ^ stands for the start of the string. */
    g_autofree char *anchored = g_strconcat("^", text->str, NULL);
    for (const char *const *ban = banned; *ban; ban++)
        if (strstr(anchored, *ban))
            return string_new(random, banned);
    return json_string(text->str);
}

static json_t *value_new(HpRandom *random, const char *const *banned, int depth);

static json_t *object_new(HpRandom *random, const char *const *banned, int depth)
{
    static const char *const keys[] = {"a", "ab", "B", "city_name", "x-1", "größe", "_z"};
    json_t *object = json_object();
    for (size_t n = hp_random_below(random, 5); n > 0; n--) {
        const char *key = PICK(random, keys);
        json_object_set_new(object, key, value_new(random, banned, depth + 1));
    }
    return object;
}

static json_t *value_new(HpRandom *random, const char *const *banned, int depth)
{
    static const double reals[] = {0.5, -2.0, 1e-7, 1.5e+20, 3.141592653589793};
    static const json_int_t integers[] = {0, 7, -12, 123456789012345678};
    switch (hp_random_below(random, depth < 3 ? 9 : 7)) {
    case 0:
        return json_real(PICK(random, reals));
    case 1:
        return json_integer(PICK(random, integers));
    case 2:
        return json_boolean(hp_random_below(random, 2));
    case 3:
        return json_null();
    case 7:
        return object_new(random, banned, depth);
    case 8: {
        json_t *array = json_array();
        for (size_t n = hp_random_below(random, 4); n > 0; n--)
            json_array_append_new(array, value_new(random, banned, depth + 1));
        return array;
    }
    default:
        return string_new(random, banned);
    }
}

static json_t *tool_new(const char *name, json_t *arguments)
{
    static const char *const types[] = {
        [JSON_OBJECT] = "object",   [JSON_ARRAY] = "array", [JSON_STRING] = "string",
        [JSON_INTEGER] = "integer", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
        [JSON_FALSE] = "boolean",   [JSON_NULL] = "null"};
    json_t *properties = json_object();
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at))
        json_object_set_new(
            properties, json_object_iter_key(at),
            json_pack("{s:s}", "type", types[json_typeof(json_object_iter_value(at))]));
    return json_pack("{s:s, s:{s:s, s:s, s:{s:s, s:o}}}", "type", "function", "function", "name",
                     name, "description", "", "parameters", "type", "object", "properties",
                     properties);
}

json_t *hp_test_random_calls_new(HpRandom *random, size_t n_calls, const char *const *banned,
                                 json_t *tools)
{
    static const char *const names[] = {"get", "get_more", "files.read-1"};
    g_assert_cmpuint(n_calls, <=, G_N_ELEMENTS(names));
    json_t *calls = json_array();
    for (size_t i = 0; i < n_calls; i++) {
        json_t *arguments = object_new(random, banned, 0);
        json_array_append_new(tools, tool_new(names[i], arguments));
        json_array_append_new(calls,
                              json_pack("{s:o, s:s, s:{s:s, s:o}}", "id",
                                        json_sprintf("call0000%zu", i), "type", "function",
                                        "function", "name", names[i], "arguments", arguments));
    }
    return calls;
}

const char *const *hp_test_get_unspellable(const char *syntax)
{
    static const struct {
        const char *prefix, *banned[3];
    } rows[] = {
        {"qwen3", {"\n</parameter>", "^</parameter>"}},
        {"nemotron", {"\n</parameter>", "^</parameter>"}},
        {"lfm3", {"\n</parameter>", "^</parameter>"}},
        {"gemma4", {"<|\"|>"}},
        {"functiongemma", {"<escape>"}},
        {"lfm-unescaped", {"',", "')"}},
        {"lfm-double-quoted", {"\",", "\")"}},
        {"", {NULL}},
    };
    size_t i = 0;
    while (!g_str_has_prefix(syntax, rows[i].prefix))
        i++;
    return rows[i].banned;
}
