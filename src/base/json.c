/* What every user of jansson needs: automatic cleanup, files, and text that may not be UTF-8. */
#include "base/json.h"

#include "base/file.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

json_t *hp_json_load(const char *path, size_t flags, GError **error)
{
    g_autofree char *text = NULL;
    gsize size = 0;
    if (!g_file_get_contents(path, &text, &size, error))
        return NULL;
    size_t skip = g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    json_error_t problem;
    g_autoptr(json_t) value = json_loadb(text + skip, size - skip, flags, &problem);
    if (!value) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s:%d: %s", path, problem.line, problem.text);
        return NULL;
    }
    if (!json_is_object(value)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s: expected a JSON object", path);
        return NULL;
    }
    return g_steal_pointer(&value);
}

bool hp_json_save(const json_t *value, const char *path, GError **error)
{
    g_autofree char *text = json_dumps(value, JSON_INDENT(2));
    g_assert(text);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    return hp_write_file(path, line, strlen(line), error);
}

json_t *hp_json_string_new(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

json_t *hp_json_nullable_new(const char *text)
{
    return text ? hp_json_string_new(text) : json_null();
}

json_t *hp_json_message_new(const char *role, const char *content)
{
    return json_pack("{s:s, s:o}", "role", role, "content", hp_json_string_new(content));
}

const char *hp_json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_t *hp_json_get_given(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

double hp_json_get_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

char *hp_json_content_dup(const json_t *content)
{
    GString *text = g_string_new(json_string_value(content));
    for (size_t i = 0; i < json_array_size(content); i++) {
        const char *part = hp_json_get_string(json_array_get(content, i), "text");
        if (part)
            g_string_append(text, part);
    }
    return g_string_free(text, FALSE);
}
