#include "recipe/recipe.h"

#include "base/spelling.h"
#include "learn/methods/table.h"

/* ---- Names of keys ---- */

/* What a name such as "seed" or "stages.1.lr" refers to. */
typedef struct {
    const HpRecipeKey *row;
    size_t stage; /* for a key of a stage */
} Address;

static bool refuse_name(const char *name, unsigned groups, GError **error)
{
    bool in_stage = groups == HP_KEYS_STAGE;
    g_autofree char *head = g_strndup(name, strcspn(name, "."));
    if (hp_recipe_key_find(groups, head))
        return hp_fail(error, HP_ERROR_USAGE, "%s takes one value, not a list or a mapping", head);
    if (hp_recipe_key_find(HP_KEYS_ALL, name))
        return in_stage ? hp_fail(error, HP_ERROR_USAGE, "%s belongs to the whole run, not a stage",
                                  name)
                        : hp_fail(error, HP_ERROR_USAGE, "%s belongs to a stage, as in stages.0.%s",
                                  name, name);
    /* A list under a misspelt key is judged by that key. */
    bool is_list = name[strlen(head)] && g_ascii_isdigit(name[strlen(head) + 1]);
    HpSpelling spelling = {.word = is_list ? head : name};
    if (!in_stage)
        hp_spelling_offer(&spelling, "stages");
    for (size_t i = 0; hp_recipe_key_at(i); i++)
        if (hp_recipe_key_at(i)->group & groups)
            hp_spelling_offer(&spelling, hp_recipe_key_at(i)->key.name);
    g_autofree char *hint = hp_spelling_hint_dup(&spelling, "");
    return hp_fail(error, HP_ERROR_USAGE, "unknown key \"%.80s\"%s", spelling.word,
                   *hint ? hint : "; hairpin train --help lists the keys");
}

static bool read_address(const char *text, Address *key, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ".", 3);
    if (g_strcmp0(parts[0], "stages") != 0) {
        *key = (Address){.row = hp_recipe_key_find(HP_KEYS_RUN, text)};
        return key->row || refuse_name(text, HP_KEYS_RUN, error);
    }
    guint64 stage = 0;
    if (g_strv_length(parts) < 3 || (parts[1][0] == '0' && parts[1][1]) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, G_MAXUINT, &stage, NULL))
        return hp_fail(error, HP_ERROR_USAGE,
                       "stages is a list of mappings such as {method: sft}, whose keys are "
                       "named as in stages.0.method");
    if (stage >= HP_MAX_STAGES)
        return hp_fail(error, HP_ERROR_USAGE, "a recipe may have at most %d stages", HP_MAX_STAGES);
    *key = (Address){hp_recipe_key_find(HP_KEYS_STAGE, parts[2]), stage};
    return key->row || refuse_name(parts[2], HP_KEYS_STAGE, error);
}

static char *stage_key_dup(size_t stage, const char *key)
{
    return g_strdup_printf("stages.%zu.%s", stage, key);
}

/* ---- Entries ---- */

bool hp_recipe_override(GPtrArray *entries, GStrv overrides, unsigned groups, GError **error)
{
    for (char **override = overrides; *override; override++) {
        g_autofree char *name = g_strndup(*override, strcspn(*override, "="));
        Address key = {0};
        if (read_address(name, &key, NULL) && !(key.row->group & groups))
            return hp_fail(error, HP_ERROR_USAGE, "%s: this command can't set %s", *override, name);
    }
    if (!hp_entries_override(entries, overrides, error))
        return false;
    const HpRecipeKey *row = NULL;
    for (size_t i = 0; (row = hp_recipe_key_at(i)); i++)
        if (row->key.type == HP_KEY_PROSE_FILE &&
            !hp_entries_inline_file(entries, row->key.name, error))
            return false;
    return true;
}

void hp_entries_inherit(GPtrArray *entries, const HpStore *store, unsigned groups)
{
    json_t *settings = json_object_get(hp_store_get_plan(store), "settings");
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *name = json_object_iter_key(at);
        Address key = {0};
        /* A key that only a newer hairpin knows is kept, to be refused by name. */
        bool wanted = !read_address(name, &key, NULL) || (key.row->group & groups);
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
    if (!moved)
        return true;
    bool is_hosted = hp_is_hosted(moved->value) || (own && hp_is_hosted(own));
    return !is_hosted ||
           hp_fail(
               error, HP_ERROR_USAGE,
               "model= says where a run's weights have moved to, so it is not for a hosted model");
}

/* ---- Reading ---- */

/* A key that the stage's method lacks has no effect, but its value is still checked. */
static bool read_stage_key(HpStageSettings *stage, const HpKey *listed, const char *text,
                           GError **error)
{
    HpKey key;
    if (stage->method && hp_method_find_key(stage->method, listed->name, &key))
        return hp_key_set(&key, text, stage, error);
    g_autofree char *checked = hp_key_respell_dup(listed, text, error);
    return checked;
}

static bool read_value(HpRecipe *recipe, const HpEntry *entry, GError **error)
{
    Address key = {0};
    if (!read_address(entry->key, &key, error))
        return false;
    if (key.row->group != HP_KEYS_STAGE)
        return hp_key_set(&key.row->key, entry->value, recipe, error);
    recipe->n_stages = MAX(recipe->n_stages, key.stage + 1);
    return read_stage_key(&recipe->stages[key.stage], &key.row->key, entry->value, error);
}

/* What the user's own agent has to know of keys that are not the environment's. */
static void inform_env(HpRecipe *recipe)
{
    HpEnvSettings *settings = &recipe->env_settings;
    const char *judge = recipe->teacher_settings.judge;
    const char *const models[] = {recipe->policy.model, recipe->teacher, recipe->search.critic,
                                  judge, settings->other_models};
    settings->is_judged = judge && !g_str_equal(judge, "none");
    settings->withheld_variables = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(models); i++)
        hp_env_settings_withhold_keys(settings, models[i]);
}

static bool read_entry(HpRecipe *recipe, const HpEntry *entry, GError **error)
{
    if (!read_value(recipe, entry, error)) {
        g_prefix_error(error, "%s: ", entry->place);
        return false;
    }
    inform_env(recipe);
    return true;
}

static bool is_method_key(const HpRecipeKey *row)
{
    return g_str_equal(row->key.name, "method");
}

/* If the entry names a stage's method, gives that stage the method's keys and their defaults. */
static void begin_stage(HpRecipe *recipe, const HpEntry *entry)
{
    Address key = {0};
    if (!read_address(entry->key, &key, NULL) || !is_method_key(key.row))
        return;
    const HpMethod *method = hp_method_find(entry->value);
    if (method)
        hp_stage_init(&recipe->stages[key.stage], method);
}

bool hp_recipe_read(HpRecipe *recipe, GPtrArray *entries, GError **error)
{
    recipe->entries = g_ptr_array_ref(entries);
    const HpRecipeKey *row = NULL;
    for (size_t i = 0; (row = hp_recipe_key_at(i)); i++)
        if (row->group != HP_KEYS_STAGE && row->key.default_text &&
            !hp_key_set(&row->key, row->key.default_text, recipe, NULL))
            g_assert_not_reached();
    for (size_t i = 0; i < entries->len; i++)
        begin_stage(recipe, entries->pdata[i]);
    for (size_t i = 0; i < entries->len; i++)
        if (!read_entry(recipe, entries->pdata[i], error))
            return false;
    return true;
}

void hp_recipe_clear(HpRecipe *recipe)
{
    g_clear_pointer(&recipe->entries, g_ptr_array_unref);
}

bool hp_recipe_check(const HpRecipe *recipe, const char *path, GError **error)
{
    bool plays = recipe->n_stages == 0 && !recipe->logs;
    for (size_t i = 0; i < recipe->n_stages; i++)
        plays |= !hp_recipe_gives_in_stage(recipe, i, "data");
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
        if (hp_recipe_gives_in_stage(recipe, i, "data") && !stage->method->from_data)
            return hp_fail(error, HP_ERROR_USAGE,
                           "%s: stages.%zu has data, but %s learns only from an environment", path,
                           i, stage->method->name);
    }
    return true;
}

GStrv hp_recipe_list_ignored(const HpRecipe *recipe)
{
    GPtrArray *notes = g_ptr_array_new();
    for (size_t i = 0; i < recipe->entries->len; i++) {
        const HpEntry *entry = recipe->entries->pdata[i];
        Address key = {0};
        if (!read_address(entry->key, &key, NULL) || key.row->group != HP_KEYS_STAGE ||
            is_method_key(key.row))
            continue;
        const HpMethod *method = recipe->stages[key.stage].method;
        if (!hp_method_find_key(method, key.row->key.name, &(HpKey){0}))
            g_ptr_array_add(notes, g_strdup_printf("%s: %s has no effect on %s", entry->place,
                                                   key.row->key.name, method->name));
    }
    g_ptr_array_add(notes, NULL);
    return (GStrv)g_ptr_array_free(notes, FALSE);
}

const char *hp_recipe_get_critic(const HpRecipe *recipe)
{
    const char *critic = recipe->search.critic;
    if (g_str_equal(critic, "none"))
        return NULL;
    return g_str_equal(critic, "teacher") ? recipe->teacher : critic;
}

/* ---- Changing a recipe that has been read ---- */

bool hp_recipe_set(HpRecipe *recipe, const char *key, const char *text, const char *place,
                   GError **error)
{
    const HpEntry *entry = hp_entries_set(recipe->entries, key, text, place);
    begin_stage(recipe, entry);
    return read_entry(recipe, entry, error);
}

bool hp_recipe_suggest(HpRecipe *recipe, const char *key, const char *text, GError **error)
{
    if (hp_entries_find(recipe->entries, key))
        return true;
    return hp_recipe_set(recipe, key, text, key, error);
}

bool hp_recipe_set_in_stage(HpRecipe *recipe, size_t stage, const char *key, const char *text,
                            GError **error)
{
    g_autofree char *name = stage_key_dup(stage, key);
    return hp_recipe_set(recipe, name, text, name, error);
}

bool hp_recipe_suggest_in_stage(HpRecipe *recipe, size_t stage, const char *key, const char *text,
                                GError **error)
{
    g_autofree char *name = stage_key_dup(stage, key);
    return hp_recipe_suggest(recipe, name, text, error);
}

bool hp_recipe_gives_in_stage(const HpRecipe *recipe, size_t stage, const char *key)
{
    g_autofree char *name = stage_key_dup(stage, key);
    return hp_entries_find(recipe->entries, name);
}

bool hp_recipe_inherit(HpRecipe *recipe, const HpStore *store, unsigned groups, GError **error)
{
    size_t n_own = recipe->entries->len;
    hp_entries_inherit(recipe->entries, store, groups);
    for (size_t i = n_own; i < recipe->entries->len; i++)
        if (!read_entry(recipe, recipe->entries->pdata[i], error))
            return false;
    return true;
}

/* ---- Storing ---- */

char *hp_value_absolute_dup(HpKeyType type, const char *text)
{
    if (type == HP_KEY_ENV)
        return hp_env_spec_absolute_dup(text);
    bool is_path =
        type == HP_KEY_PATH || (type == HP_KEY_MODEL && g_file_test(text, G_FILE_TEST_IS_DIR));
    return is_path ? g_canonicalize_filename(text, NULL) : g_strdup(text);
}

static void add_setting(json_t *settings, const HpRecipe *recipe, const char *name,
                        const HpKey *key)
{
    const HpEntry *entry = hp_entries_find(recipe->entries, name);
    const char *text = entry ? entry->value : key->default_text;
    if (!text)
        return;
    g_autofree char *absolute = hp_value_absolute_dup(key->type, text);
    json_object_set_new(settings, name, hp_json_string_new(absolute));
}

json_t *hp_recipe_settings_new(const HpRecipe *recipe)
{
    json_t *settings = json_object();
    const HpRecipeKey *row = NULL;
    for (size_t i = 0; (row = hp_recipe_key_at(i)); i++)
        if (row->group != HP_KEYS_STAGE)
            add_setting(settings, recipe, row->key.name, &row->key);

    for (size_t stage = 0; stage < recipe->n_stages; stage++) {
        const HpMethod *method = recipe->stages[stage].method;
        g_autofree char *method_key = stage_key_dup(stage, "method");
        json_object_set_new(settings, method_key, json_string(method->name));
        HpKey key;
        for (size_t i = 0; hp_method_key_at(method, i, &key); i++) {
            g_autofree char *name = stage_key_dup(stage, key.name);
            add_setting(settings, recipe, name, &key);
        }
    }
    return settings;
}
