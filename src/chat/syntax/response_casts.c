#include "chat/syntax/response_casts.h"

#include "base/spaces.h"
#include "chat/syntax/bare_argument.h"

#include <math.h>
#include <string.h>

json_t *hp_python_int_new(const char *text)
{
    g_autofree char *word = hp_python_stripped_dup(text);
    const char *digits = word + (*word == '-' || *word == '+');
    if (!*digits || digits[strspn(digits, "0123456789")])
        return NULL;
    while (*digits == '0' && digits[1])
        digits++;
    g_autofree char *json = g_strconcat(*word == '-' ? "-" : "", digits, NULL);
    return hp_json_parse_with(json, strlen(json), HP_JSON_ANY | HP_JSON_EXACT, NULL);
}

json_t *hp_python_float_new(const char *text)
{
    g_autofree char *word = hp_python_stripped_dup(text);
    char *end = NULL;
    double value = g_ascii_strtod(word, &end);
    return *word && !*end && !strpbrk(word, "xX") ? json_real(value) : NULL;
}

static json_t *number_new(const char *text, bool must_be_whole)
{
    json_t *whole = hp_python_int_new(text);
    if (whole)
        return whole;
    g_autoptr(json_t) real = hp_python_float_new(text);
    double value = json_real_value(real);
    bool is_whole = real && value == floor(value);
    if (is_whole && fabs(value) < 0x1p63 && (must_be_whole || !strchr(text, '.')))
        return json_integer((json_int_t)value);
    return is_whole || !must_be_whole ? g_steal_pointer(&real) : NULL;
}

/* NULL if the text is not of that type. */
static json_t *cast_new(const char *text, const char *type)
{
    if (g_str_equal(type, "integer") || g_str_equal(type, "number"))
        return number_new(text, g_str_equal(type, "integer"));
    g_autofree char *word = hp_python_stripped_dup(text);
    if (g_str_equal(type, "null"))
        return g_str_equal(word, "null") || g_str_equal(word, "None") ? json_null() : NULL;
    if (g_str_equal(type, "boolean")) {
        bool is_true = !g_ascii_strcasecmp(word, "true") || g_str_equal(word, "1");
        bool is_false = !g_ascii_strcasecmp(word, "false") || g_str_equal(word, "0");
        return is_true || is_false ? json_boolean(is_true) : NULL;
    }
    bool starts_so =
        g_str_equal(type, "object") ? *word == '{' : g_str_equal(type, "array") && *word == '[';
    return starts_so ? hp_json_parse_with(text, strlen(text), HP_JSON_EXACT, NULL) : NULL;
}

/* Adds the names of a schema's types to the keys of `types`, in order. */
static void list_types(const json_t *schema, json_t *types)
{
    static const char *const unions[] = {"anyOf", "oneOf"};
    const json_t *type = json_object_get(schema, "type");
    json_object_set_new(types, json_string_value(type), json_true());
    for (size_t i = 0; i < json_array_size(type); i++)
        json_object_set_new(types, json_string_value(json_array_get(type, i)), json_true());
    for (size_t i = 0; i < G_N_ELEMENTS(unions); i++)
        for (size_t j = 0; j < json_array_size(json_object_get(schema, unions[i])); j++)
            list_types(json_array_get(json_object_get(schema, unions[i]), j), types);
    if (json_is_true(json_object_get(schema, "nullable")))
        json_object_set_new(types, "null", json_true());
}

static json_t *typed_new(json_t *value, json_t *types)
{
    const char *text = hp_json_get_big_integer(value) ? NULL : json_string_value(value);
    json_t *cast = NULL;
    for (void *at = json_object_iter(types); text && at && !cast;
         at = json_object_iter_next(types, at))
        cast = cast_new(text, json_object_iter_key(at));
    return cast ? cast : json_incref(value);
}

void hp_calls_cast(json_t *calls, const json_t *tools, bool were_quoted)
{
    for (size_t i = 0; i < json_array_size(calls); i++)
        hp_calls_cast(json_array_get(calls, i), tools, were_quoted);
    const json_t *function = json_object_get(calls, "function");
    const json_t *schema = hp_tools_find_schema(tools, hp_json_get_string(function, "name"));
    const json_t *properties = json_object_get(schema, "properties");
    json_t *arguments = json_object_get(function, "arguments");
    for (void *at = json_object_iter(arguments); at; at = json_object_iter_next(arguments, at)) {
        g_autoptr(json_t) types = json_object();
        list_types(json_object_get(properties, json_object_iter_key(at)), types);
        if (were_quoted && json_object_get(types, "string"))
            continue;
        json_t *value = json_object_iter_value(at);
        /* Such a list comes of a tag that is repeated. */
        for (size_t i = 0; i < json_array_size(value) && !json_object_get(types, "array"); i++)
            json_array_set_new(value, i, typed_new(json_array_get(value, i), types));
        json_object_iter_set_new(arguments, at, typed_new(value, types));
    }
}
