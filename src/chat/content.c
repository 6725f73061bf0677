#include "chat/content.h"

#include "chat/calls.h"

const char *hp_part_get_text(const json_t *part)
{
    static const char *const spellings[][2] = {
        {"text", "text"},        {"text", "content"},    {"input_text", "text"},
        {"output_text", "text"}, {"refusal", "refusal"},
    };
    const char *type = hp_json_get_string(part, "type");
    if (!type)
        return json_is_string(part) ? json_string_value(part) : hp_json_get_string(part, "text");
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        if (g_str_equal(type, spellings[i][0]) && hp_json_get_string(part, spellings[i][1]))
            return hp_json_get_string(part, spellings[i][1]);
    return NULL;
}

/* A tool may return records that have a "text" among their fields, such as search hits. A true part
 * says that it is one, and has no field but those of the APIs. */
static bool is_only_text(json_t *part)
{
    static const char *const keys[] = {"type",        "text",      "content", "cache_control",
                                       "annotations", "citations", "_meta",   NULL};
    for (void *at = json_object_iter(part); at; at = json_object_iter_next(part, at))
        if (!json_is_null(json_object_iter_value(at)) &&
            !g_strv_contains(keys, json_object_iter_key(at)))
            return false;
    return hp_json_get_string(part, "type") && hp_part_get_text(part);
}

/* A record that only describes a file, such as a row of a folder's listing, carries no payload. */
static bool is_media(const json_t *part)
{
    static const char *const types[] = {"image",       "image_url", "input_image", "audio",
                                        "input_audio", "video",     "file",        "input_file",
                                        "document",    "blob",      NULL};
    static const char *const payloads[] = {"data", "base64", "image_url", "input_audio",
                                           "file_data"};
    const char *type = hp_json_get_string(part, "type");
    if (!type || !g_strv_contains(types, type))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(payloads); i++)
        if (hp_json_get_given(part, payloads[i]))
            return true;
    return json_is_object(json_object_get(part, "source")) ||
           (g_str_equal(type, "blob") && hp_json_get_given(part, "modality"));
}

/* The first part of media at any depth; NULL if there is none. */
static const json_t *find_media(json_t *value)
{
    const json_t *found = is_media(value) ? value : NULL;
    for (size_t i = 0; !found && i < json_array_size(value); i++)
        found = find_media(json_array_get(value, i));
    for (void *at = json_object_iter(value); !found && at; at = json_object_iter_next(value, at))
        found = find_media(json_object_iter_value(at));
    return found;
}

static char *refuse_part(const json_t *part, GError **error)
{
    const char *type = hp_json_get_string(part, "type");
    if (type)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "has content that is not text: a part of the type \"%s\"", type);
    else
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "has content that is neither a string nor a list of text parts");
    return NULL;
}

static bool lists_only_text(const json_t *content)
{
    for (size_t i = 0; i < json_array_size(content); i++)
        if (!is_only_text(json_array_get(content, i)))
            return false;
    return json_array_size(content) > 0;
}

char *hp_content_dup(const json_t *content, bool is_result, GError **error)
{
    if (hp_json_get_big_integer(content))
        return hp_json_spaced_dup(content);
    if (!content || json_is_string(content))
        return g_strdup(content ? json_string_value(content) : "");
    if (is_result && !lists_only_text(content)) {
        const json_t *media = find_media((json_t *)content);
        return media ? refuse_part(media, error) : hp_json_spaced_dup(content);
    }
    if (!json_is_array(content))
        return refuse_part(NULL, error);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(content); i++) {
        const char *part = hp_part_get_text(json_array_get(content, i));
        if (!part)
            return refuse_part(json_array_get(content, i), error);
        g_string_append(g_string_append(text, text->len && *part ? "\n" : ""), part);
    }
    return g_strdup(text->str);
}
