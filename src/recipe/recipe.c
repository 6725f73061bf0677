#include "recipe/recipe.h"

#include "base/spelling.h"
#include "recipe/values.h"

#define RUN_KEYS (HP_KEYS_ALL & ~HP_KEYS_STAGE)

/* ---- Keys ---- */

typedef struct {
    const HpOption *option;
    size_t stage; /* for an option of a stage */
} Key;

static bool refuse_name(const char *name, unsigned groups, GError **error)
{
    bool in_stage = groups == HP_KEYS_STAGE;
    g_autofree char *head = g_strndup(name, strcspn(name, "."));
    if (hp_option_find(groups, head))
        return hp_fail(error, HP_ERROR_USAGE, "%s takes one value, not a list or a mapping", head);
    if (hp_option_find(HP_KEYS_ALL, name))
        return in_stage ? hp_fail(error, HP_ERROR_USAGE, "%s belongs to the whole run, not a stage",
                                  name)
                        : hp_fail(error, HP_ERROR_USAGE, "%s belongs to a stage, as in stages.0.%s",
                                  name, name);
    /* A list under a misspelt key is judged by that key. */
    bool is_list = name[strlen(head)] && g_ascii_isdigit(name[strlen(head) + 1]);
    HpSpelling spelling = {.word = is_list ? head : name};
    if (!in_stage)
        hp_spelling_offer(&spelling, "stages");
    for (size_t i = 0; hp_option_at(i); i++)
        if (hp_option_at(i)->group & groups)
            hp_spelling_offer(&spelling, hp_option_at(i)->name);
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "");
    return hp_fail(error, HP_ERROR_USAGE, "unknown key \"%.80s\"%s", spelling.word,
                   *hint ? hint : "; hairpin train --help lists the keys");
}

static bool read_key(const char *text, Key *key, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ".", 3);
    if (g_strcmp0(parts[0], "stages") != 0) {
        *key = (Key){.option = hp_option_find(RUN_KEYS, text)};
        return key->option || refuse_name(text, RUN_KEYS, error);
    }
    guint64 stage = 0;
    if (g_strv_length(parts) < 3 || (parts[1][0] == '0' && parts[1][1]) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, G_MAXUINT, &stage, NULL))
        return hp_fail(error, HP_ERROR_USAGE,
                       "stages is a list of mappings such as {method: sft}, whose keys are "
                       "named as in stages.0.method");
    if (stage >= HP_MAX_STAGES)
        return hp_fail(error, HP_ERROR_USAGE, "a recipe may have at most %d stages", HP_MAX_STAGES);
    *key = (Key){hp_option_find(HP_KEYS_STAGE, parts[2]), stage};
    return key->option || refuse_name(parts[2], HP_KEYS_STAGE, error);
}

static bool method_reads(const HpOption *option, const char *method)
{
    g_auto(GStrv) methods = option->methods ? g_strsplit(option->methods, ", ", -1) : NULL;
    return !methods || g_strv_contains((const char *const *)methods, method);
}

bool hp_recipe_override(GPtrArray *entries, GStrv overrides, unsigned groups, GError **error)
{
    for (char **override = overrides; *override; override++) {
        g_autofree char *name = g_strndup(*override, strcspn(*override, "="));
        Key key = {0};
        if (read_key(name, &key, NULL) && !(key.option->group & groups))
            return hp_fail(error, HP_ERROR_USAGE, "%s: this command can't set %s", *override, name);
    }
    return hp_entries_override(entries, overrides, error) &&
           hp_entries_inline_file(entries, "rubric", error) &&
           hp_entries_inline_file(entries, "instructions", error);
}

/* ---- Reading ---- */

static void set_defaults(unsigned groups, const char *method, void *settings)
{
    for (size_t i = 0; hp_option_at(i); i++) {
        const HpOption *option = hp_option_at(i);
        const char *fallback = hp_option_fallback(option, method);
        if ((option->group & groups) && fallback &&
            !hp_option_set(option, fallback, settings, NULL))
            g_assert_not_reached();
    }
}

static bool read_entry(HpRecipe *recipe, const HpEntry *entry, GError **error)
{
    Key key = {0};
    if (!read_key(entry->key, &key, error))
        return false;
    if (key.option->group != HP_KEYS_STAGE)
        return hp_option_set(key.option, entry->value, recipe, error);
    recipe->n_stages = MAX(recipe->n_stages, key.stage + 1);
    return hp_option_set(key.option, entry->value, &recipe->stages[key.stage], error);
}

bool hp_recipe_read(HpRecipe *recipe, const GPtrArray *entries, GError **error)
{
    *recipe = (HpRecipe){0};
    set_defaults(RUN_KEYS, NULL, recipe);
    for (size_t i = 0; i < HP_MAX_STAGES; i++) {
        g_autofree char *key = g_strdup_printf("stages.%zu.method", i);
        const HpEntry *method = hp_entries_find(entries, key);
        set_defaults(HP_KEYS_STAGE, method ? method->value : NULL, &recipe->stages[i]);
    }
    for (size_t i = 0; i < entries->len; i++) {
        const HpEntry *entry = entries->pdata[i];
        if (!read_entry(recipe, entry, error)) {
            g_prefix_error(error, "%s: ", entry->place);
            return false;
        }
    }
    for (size_t i = 0; i < recipe->n_stages; i++)
        recipe->stages[i].search = recipe->search;
    return true;
}

bool hp_recipe_check(const HpRecipe *recipe, const char *path, GError **error)
{
    bool plays = recipe->n_stages == 0 && !recipe->logs;
    for (size_t i = 0; i < recipe->n_stages; i++)
        plays |= !recipe->stages[i].data;
    const char *missing = !recipe->policy.model                                     ? "model"
                          : plays && !recipe->env                                   ? "env"
                          : !recipe->n_stages && hp_is_hosted(recipe->policy.model) ? "stages"
                                                                                    : NULL;
    if (missing)
        return hp_fail(error, HP_ERROR_USAGE, "%s: the key %s is missing", path, missing);
    if (recipe->logs && recipe->n_stages)
        return hp_fail(error, HP_ERROR_USAGE,
                       "%s: logs is for a recipe with no stages; among stages, write "
                       "{method: sft, data: FILE}",
                       path);
    for (size_t i = 0; i < recipe->n_stages; i++) {
        const HpStageSettings *stage = &recipe->stages[i];
        if (!stage->method)
            return hp_fail(error, HP_ERROR_USAGE,
                           "%s: stages.%zu has no method (stages count from 0)", path, i);
        if (stage->data && !hp_stage_method(stage)->read_example)
            return hp_fail(error, HP_ERROR_USAGE,
                           "%s: stages.%zu has data, but %s learns only from an environment", path,
                           i, stage->method);
    }
    return true;
}

GStrv hp_recipe_list_ignored(const HpRecipe *recipe, const GPtrArray *entries)
{
    GPtrArray *notes = g_ptr_array_new();
    for (size_t i = 0; i < entries->len; i++) {
        const HpEntry *entry = entries->pdata[i];
        Key key = {0};
        if (read_key(entry->key, &key, NULL) &&
            !method_reads(key.option, recipe->stages[key.stage].method))
            g_ptr_array_add(notes,
                            g_strdup_printf("%s: %s has no effect on %s", entry->place,
                                            key.option->name, recipe->stages[key.stage].method));
    }
    g_ptr_array_add(notes, NULL);
    return (GStrv)g_ptr_array_free(notes, FALSE);
}

/* ---- A run's settings ---- */

static void add_setting(json_t *settings, const char *key, const char *fallback,
                        const GPtrArray *entries)
{
    const HpEntry *entry = hp_entries_find(entries, key);
    if (entry || fallback)
        json_object_set_new(settings, key, hp_json_string_new(entry ? entry->value : fallback));
}

json_t *hp_recipe_settings_new(const HpRecipe *recipe, const GPtrArray *entries)
{
    json_t *settings = json_object();
    for (size_t i = 0; hp_option_at(i); i++)
        if (hp_option_at(i)->group != HP_KEYS_STAGE)
            add_setting(settings, hp_option_at(i)->name, hp_option_at(i)->fallback, entries);
    for (size_t stage = 0; stage < recipe->n_stages; stage++) {
        const char *method = recipe->stages[stage].method;
        for (size_t i = 0; hp_option_at(i); i++) {
            const HpOption *option = hp_option_at(i);
            g_autofree char *key = g_strdup_printf("stages.%zu.%s", stage, option->name);
            if (option->group == HP_KEYS_STAGE && method_reads(option, method))
                add_setting(settings, key, hp_option_fallback(option, method), entries);
        }
    }
    return settings;
}

void hp_recipe_inherit(GPtrArray *entries, const HpStore *store, unsigned groups)
{
    json_t *settings = json_object_get(hp_store_get_plan(store), "settings");
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *name = json_object_iter_key(at);
        Key key = {0};
        /* A key that only a newer hairpin knows is kept, to be refused by name. */
        bool wanted = !read_key(name, &key, NULL) || (key.option->group & groups);
        if (wanted && !hp_entries_find(entries, name))
            hp_entries_set(entries, name, hp_json_get_string(settings, name),
                           hp_store_get_folder(store));
    }
}

bool hp_recipe_check_moved_model(const GPtrArray *entries, const HpStore *store, GError **error)
{
    const HpEntry *moved = hp_entries_find(entries, "model");
    const char *own =
        hp_json_get_string(json_object_get(hp_store_get_plan(store), "settings"), "model");
    return !moved || !(hp_is_hosted(moved->value) || (own && hp_is_hosted(own))) ||
           hp_fail(
               error, HP_ERROR_USAGE,
               "model= says where a run's weights have moved to, so it is not for a hosted model");
}

const char *hp_recipe_get_critic(const HpRecipe *recipe)
{
    const char *critic = recipe->search.critic;
    if (g_str_equal(critic, "none"))
        return NULL;
    return g_str_equal(critic, "teacher") ? recipe->teacher : critic;
}
