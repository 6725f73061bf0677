#include "run/recipe_file.h"

#include "base/file.h"

#include <yaml.h>

static int add_text(yaml_document_t *document, const char *text)
{
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
                                    YAML_ANY_SCALAR_STYLE);
}

/* Adds the settings whose keys start with `prefix`, without it. */
static int add_mapping(yaml_document_t *document, const json_t *settings, const char *prefix)
{
    int mapping = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
    json_t *all = (json_t *)settings;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        const char *key = json_object_iter_key(at);
        const char *value = json_string_value(json_object_iter_value(at));
        if (!value || !g_str_has_prefix(key, prefix) ||
            (!*prefix && g_str_has_prefix(key, "stages.")))
            continue;
        int name = add_text(document, key + strlen(prefix));
        yaml_document_append_mapping_pair(document, mapping, name, add_text(document, value));
    }
    return mapping;
}

static void add_settings(yaml_document_t *document, const json_t *settings)
{
    int root = add_mapping(document, settings, "");
    int stages = yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
    yaml_document_append_mapping_pair(document, root, add_text(document, "stages"), stages);
    for (size_t i = 0;; i++) {
        g_autofree char *prefix = g_strdup_printf("stages.%zu.", i);
        g_autofree char *method = g_strconcat(prefix, "method", NULL);
        if (!json_object_get(settings, method))
            return;
        yaml_document_append_sequence_item(document, stages,
                                           add_mapping(document, settings, prefix));
    }
}

static int append(void *text, unsigned char *bytes, size_t size_bytes)
{
    g_string_append_len(text, (const char *)bytes, (gssize)size_bytes);
    return 1;
}

char *hp_settings_yaml_dup(const json_t *settings)
{
    GString *text = g_string_new(NULL);
    yaml_document_t document;
    yaml_document_initialize(&document, NULL, NULL, NULL, 1, 1);
    add_settings(&document, settings);
    yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, append, text);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_dump(&emitter, &document); /* which frees the document */
    yaml_emitter_delete(&emitter);
    return g_string_free(text, FALSE);
}

bool hp_store_write_recipe(const HpStore *store, GError **error)
{
    g_autofree char *path = g_build_filename(hp_store_get_folder(store), HP_RECIPE_FILE, NULL);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    const json_t *plan = hp_store_get_plan(store);
    g_autoptr(json_t) settings = json_copy(json_object_get(plan, "settings"));
    if (json_object_get(settings, "from"))
        json_object_del(settings, "adapter"); /* that run's, and a recipe may not name both */
    g_autofree char *yaml = hp_settings_yaml_dup(settings);
    g_autofree char *text = g_strdup_printf(
        "# This run's recipe, with every default. Editing it doesn't change the run.\n"
        "# hairpin %s, model digest %s\n%s",
        hp_json_get_string(plan, "program_version"), hp_json_get_string(plan, "model_identity"),
        yaml);
    hp_remove_partial(path);
    return hp_write_file(path, text, strlen(text), error);
}
