#include "chat/source.h"

#include "chat/calls.h"

#include <string.h>

#define JINJA_FILE "chat_template.jinja"
#define CONFIG_FILE "tokenizer_config.json"

/* ---- Writing Jinja ---- */

void hp_jinja_append(GString *to, const char *jinja)
{
    g_string_append_len(to, jinja, (gssize)strlen(jinja) - g_str_has_suffix(jinja, "\n"));
}

/* A JSON string is also a Jinja string. */
void hp_jinja_declare(GString *to, const char *name, const char *value)
{
    g_autoptr(json_t) string = value ? hp_json_string_new(value) : NULL;
    g_autofree char *literal = string ? hp_json_spaced_dup(string) : g_strdup("none");
    g_string_append_printf(to, "{%%- set %s = %s %%}\n", name, literal);
}

void hp_jinja_declare_flag(GString *to, const char *name, bool value)
{
    g_string_append_printf(to, "{%%- set %s = %s %%}\n", name, value ? "true" : "false");
}

/* ---- Reading ---- */

/* An empty object if there is no such file. model_max_length is often too big for an integer. */
static json_t *config_load(const char *folder, const char *file, GError **error)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS)
               ? hp_json_load(path, JSON_DECODE_INT_AS_REAL, error)
               : json_object();
}

/* "chat_template" is one template, or a list of named ones. */
static const char *get_named(const json_t *config, const char *name)
{
    const json_t *value = json_object_get(config, "chat_template");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (g_strcmp0(hp_json_get_string(json_array_get(value, i), "name"), name) == 0)
            return hp_json_get_string(json_array_get(value, i), "template");
    return g_str_equal(name, "default") ? json_string_value(value) : NULL;
}

static char *jinja_load(const char *path, GError **error)
{
    g_autofree char *bytes = NULL;
    if (!g_file_get_contents(path, &bytes, NULL, error))
        return NULL;
    g_auto(GStrv) lines =
        g_strsplit(bytes + (g_str_has_prefix(bytes, "\xef\xbb\xbf") ? 3 : 0), "\r\n", -1);
    g_autofree char *text = g_strjoinv("\n", lines);
    return g_utf8_make_valid(text, -1);
}

char *hp_template_source_dup(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, JINJA_FILE, NULL);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return jinja_load(path, NULL);
    g_autoptr(json_t) config = config_load(folder, CONFIG_FILE, NULL);
    return g_strdup(get_named(config, "default"));
}

/* A token is a string, or an object with the string as its content. */
static void add_special_tokens(json_t *config, json_t *tokens)
{
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
        json_t *value = json_object_iter_value(at);
        value = json_is_object(value) ? json_object_get(value, "content") : value;
        if (g_str_has_suffix(json_object_iter_key(at), "_token") && json_is_string(value))
            json_object_set(tokens, json_object_iter_key(at), value);
    }
}

/* transformers takes the template named tool_use where there are tools. */
static char *joined_dup(const char *plain, const char *for_tools)
{
    GString *text = g_string_new("{% if tools %}\n");
    hp_jinja_append(text, for_tools);
    g_string_append(text, "{{ '' }}{% else %}\n");
    hp_jinja_append(text, plain);
    return g_string_free(g_string_append(text, "{{ '' }}{% endif %}"), FALSE);
}

bool hp_chat_source_read(const char *folder, HpChatSource *out, GError **error)
{
    *out =
        (HpChatSource){g_build_filename(folder, JINJA_FILE, NULL), .special_tokens = json_object()};
    g_autoptr(json_t) config = config_load(folder, CONFIG_FILE, error);
    g_autoptr(json_t) map = config ? config_load(folder, "special_tokens_map.json", error) : NULL;
    if (!map)
        return false;
    add_special_tokens(map, out->special_tokens);
    add_special_tokens(json_object_get(config, "extra_special_tokens"), out->special_tokens);
    add_special_tokens(config, out->special_tokens);
    out->response_template = json_incref(hp_json_get_given(config, "response_template"));
    if (g_file_test(out->path, G_FILE_TEST_EXISTS)) {
        out->jinja = jinja_load(out->path, error);
        return out->jinja;
    }
    g_free(out->path);
    out->path = g_build_filename(folder, CONFIG_FILE, NULL);
    const char *plain = get_named(config, "default"), *for_tools = get_named(config, "tool_use");
    out->is_joined = plain && for_tools;
    out->jinja = out->is_joined ? joined_dup(plain, for_tools) : g_strdup(plain);
    return true;
}

void hp_chat_source_clear(HpChatSource *source)
{
    g_free(source->path);
    g_free(source->jinja);
    json_decref(source->special_tokens);
    json_decref(source->response_template);
    *source = (HpChatSource){0};
}
