#include "env/openenv/mapping.h"

#include "chat/calls.h"

#define RESET_PREFIX "reset."
#define METADATA_PREFIX "metadata."

enum { MAX_SESSIONS = 512 };

/* Parts of the names of fields that hold the solution, or an image. */
static const char *const SPOILER_WORDS[] = {"answer",       "solution",   "secret",
                                            "ground_truth", "screenshot", "metadata"};

/* Metadata is not written for the agent, so more of its keys are kept back: those that may hold the
 * solution, and those that differ from one reset to the next. */
#define PRIVATE_KEY                                                                                \
    "expect|gold|label|target|referenc|correct|oracle|truth|reward|score|seed|(^|_)(uu)?id$|time|" \
    "_at$"
#define TASK_KEY                                                                                   \
    "^(task_|user_)?(question|task|prompt|instructions?|goal|problem|query|description)$"

void hp_mapping_free(HpMapping *mapping)
{
    if (!mapping)
        return;
    g_free(mapping->url);
    json_decref(mapping->texts);
    json_decref(mapping->reset_data);
    g_strfreev(mapping->shown);
    for (size_t s = 0; s < HP_ENV_N_STANDARD_SPLITS; s++)
        g_free(mapping->splits[s].name);
    g_free(mapping->instruction);
    g_free(mapping);
}

static const char *setting(const HpMapping *mapping, const char *name)
{
    return hp_json_get_string(mapping->texts, name);
}

static json_t *value_new(const char *text)
{
    json_t *value = hp_json_parse_with(text, strlen(text), HP_JSON_ANY | HP_JSON_EXACT, NULL);
    return value ? value : hp_json_string_new(text);
}

/* ---- The spec ---- */

static bool read_count(const char *text, size_t least, size_t most, size_t *count, GError **error)
{
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
        return hp_fail(error, HP_ERROR_USAGE, "expected a whole number from %zu to %zu", least,
                       most);
    *count = value;
    return true;
}

static bool apply(HpMapping *mapping, const char *name, const char *value, GError **error)
{
    if (!*value)
        return hp_fail(error, HP_ERROR_USAGE, "expected SETTING=VALUE");
    if (g_str_equal(name, "tasks")) {
        mapping->limits_tasks = true;
        return read_count(value, 10, HP_MAX_TASKS, &mapping->n_tasks, error);
    }
    if (g_str_equal(name, "distinct_tasks")) {
        mapping->has_distinct_tasks = g_str_equal(value, "true");
        return mapping->has_distinct_tasks || g_str_equal(value, "false") ||
               hp_fail(error, HP_ERROR_USAGE, "expected true or false");
    }
    if (g_str_equal(name, "sessions"))
        return read_count(value, 1, MAX_SESSIONS, &mapping->n_sessions, error);
    if (g_str_equal(name, "errors")) {
        mapping->shows_errors = g_str_equal(value, "show");
        return mapping->shows_errors || g_str_equal(value, "fail") ||
               hp_fail(error, HP_ERROR_USAGE, "expected fail or show");
    }
    if (g_str_equal(name, RESET_PREFIX "seed"))
        return hp_fail(error, HP_ERROR_USAGE, "each task is a seed of its own");
    if (g_str_has_prefix(name, RESET_PREFIX))
        json_object_set_new(mapping->reset_data, name + strlen(RESET_PREFIX), value_new(value));
    else if (g_strv_contains(
                 (const char *[]){"action", "show", "actions", "expert", "success", "splits", NULL},
                 name))
        json_object_set_new(mapping->texts, name, hp_json_string_new(value));
    else
        return hp_fail(error, HP_ERROR_USAGE,
                       "the settings are action, show, actions, expert, success, errors, splits, "
                       "tasks, distinct_tasks, sessions "
                       "and " RESET_PREFIX "KEY");
    return true;
}

/* Takes what people paste: with ws for http, or no scheme, or the WebSocket's own path. */
static char *url_dup(const char *text, GError **error)
{
    g_autofree char *whole = g_strconcat(strstr(text, "://") ? "" : "http://", text, NULL);
    g_autoptr(GUri) uri = g_uri_parse(whole, G_URI_FLAGS_ENCODED, NULL);
    const char *scheme = uri ? g_uri_get_scheme(uri) : "";
    bool is_secure = g_str_equal(scheme, "https") || g_str_equal(scheme, "wss");
    if (!(is_secure || g_str_equal(scheme, "http") || g_str_equal(scheme, "ws")) ||
        !*g_uri_get_host(uri) || g_uri_get_userinfo(uri) || strpbrk(whole, "?# \t\r\n")) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "openenv needs a server's URL, with no user or query, as in "
                    "openenv:http://localhost:8000");
        return NULL;
    }
    GString *path = g_string_new(g_uri_get_path(uri));
    while (g_str_has_suffix(path->str, "/"))
        g_string_truncate(path, path->len - 1);
    if (g_str_has_suffix(path->str, "/ws"))
        g_string_truncate(path, path->len - strlen("/ws"));
    g_autofree char *base = g_string_free(path, FALSE);
    return g_uri_join(G_URI_FLAGS_ENCODED, is_secure ? "https" : "http", NULL, g_uri_get_host(uri),
                      g_uri_get_port(uri), base, NULL, NULL);
}

static bool read_spec(HpMapping *mapping, const char *argument, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(argument && *argument ? argument : " ", ",", -1);
    if (!(mapping->url = url_dup(g_strstrip(parts[0]), error)))
        return false;
    for (char **part = parts + 1; *part; part++) {
        const char *equals = strchr(g_strstrip(*part), '=');
        g_autofree char *name = g_strndup(*part, strcspn(*part, "="));
        if (!apply(mapping, name, equals ? equals + 1 : "", error)) {
            g_prefix_error(error, "openenv: %s: ", *part);
            return false;
        }
    }
    if (setting(mapping, "show"))
        mapping->shown = g_strsplit(setting(mapping, "show"), "+", -1);
    return true;
}

/* ---- The schema ---- */

/* Those of the action or the observation, without the ones that every environment has. */
static json_t *fields_new(const json_t *schema, const char *part)
{
    json_t *fields = json_object();
    json_object_update(fields, json_object_get(json_object_get(schema, part), "properties"));
    json_object_del(fields, "metadata");
    if (g_str_equal(part, "observation")) {
        json_object_del(fields, "reward");
        json_object_del(fields, "done");
    }
    return fields;
}

static bool is_shown(const HpMapping *mapping, const char *field)
{
    if (mapping->shown)
        return g_strv_contains((const char *const *)mapping->shown, field);
    g_autofree char *name = g_ascii_strdown(field, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(SPOILER_WORDS); i++)
        if (strstr(name, SPOILER_WORDS[i]))
            return false;
    return g_strcmp0(field, setting(mapping, "expert")) != 0;
}

/* With a mapping, only those whose being shown is as wanted. */
static char *names_dup(json_t *fields, const HpMapping *mapping, bool wanted)
{
    GString *names = g_string_new(NULL);
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at))
        if (!mapping || is_shown(mapping, json_object_iter_key(at)) == wanted)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", json_object_iter_key(at));
    return g_string_free(names->len ? names : g_string_append(names, "none"), FALSE);
}

static bool check_field(json_t *fields, const char *part, const char *name, GError **error)
{
    bool is_metadata =
        name && (g_str_equal(name, "metadata") || g_str_has_prefix(name, METADATA_PREFIX));
    if (!name || is_metadata || json_object_size(fields) == 0 || json_object_get(fields, name))
        return true;
    g_autofree char *names = names_dup(fields, NULL, true);
    return hp_fail(error, HP_ERROR_USAGE, "its %s has no field \"%s\"; the fields are %s", part,
                   name, names);
}

static const char *guess_action(const json_t *schema, json_t *fields)
{
    const json_t *required = json_object_get(json_object_get(schema, "action"), "required");
    if (json_object_get(fields, "tool_name") && json_object_get(fields, "arguments"))
        return "tools";
    if (json_object_size(fields) == 1)
        return json_object_iter_key(json_object_iter(fields));
    const char *needed = json_string_value(json_array_get(required, 0));
    if (!needed || json_array_size(required) > 1)
        return "json";
    /* Beside optional fields, a choice from a list names the kind of action, not all of it. */
    const json_t *field = json_object_get(fields, needed);
    return json_object_get(field, "enum") || json_object_get(field, "$ref") ? "json" : needed;
}

static bool settle_action(HpMapping *mapping, const json_t *schema, GError **error)
{
    g_autoptr(json_t) fields = fields_new(schema, "action");
    if (!setting(mapping, "action"))
        json_object_set_new(mapping->texts, "action", json_string(guess_action(schema, fields)));
    const char *name = setting(mapping, "action");
    if (g_str_equal(name, "tools")) {
        mapping->form = HP_ACTION_TOOLS;
    } else if (g_str_equal(name, "json")) {
        mapping->form = HP_ACTION_JSON;
        g_autofree char *text = hp_json_spaced_dup(fields);
        mapping->instruction =
            g_strconcat("Each action is a JSON object with the fields ", text, NULL);
    } else {
        const json_t *field = json_object_get(fields, name);
        g_autofree char *text = field ? hp_json_spaced_dup(field) : NULL;
        mapping->is_text = !text || strstr(text, "\"type\": \"string\"");
        return check_field(fields, "action", name, error);
    }
    return true;
}

/* NULL unless the setting success is a number. */
static json_t *threshold_new(const HpMapping *mapping)
{
    g_autoptr(json_t) value =
        setting(mapping, "success") ? value_new(setting(mapping, "success")) : NULL;
    return json_is_number(value) ? g_steal_pointer(&value) : NULL;
}

static bool settle_observation(HpEnv *env, HpMapping *mapping, const json_t *schema, GError **error)
{
    g_autoptr(json_t) fields = fields_new(schema, "observation");
    if (!setting(mapping, "actions") && json_object_get(fields, "legal_actions") &&
        mapping->form == HP_ACTION_FIELD)
        json_object_set_new(mapping->texts, "actions", json_string("legal_actions"));
    for (char **name = mapping->shown; name && *name; name++)
        if (!check_field(fields, "observation", *name, error))
            return false;
    if (!mapping->shown && mapping->form != HP_ACTION_TOOLS && json_object_size(fields) > 0) {
        g_autofree char *shown = names_dup(fields, mapping, true);
        g_autofree char *hidden = names_dup(fields, mapping, false);
        hp_env_add_note(env, "Fields that the agent sees: %s. Hidden: %s. To choose, add ,show=A+B",
                        shown, hidden);
    }
    g_autoptr(json_t) threshold = threshold_new(mapping);
    if (!threshold && !check_field(fields, "observation", setting(mapping, "success"), error))
        return false;
    return check_field(fields, "observation", setting(mapping, "actions"), error) &&
           check_field(fields, "observation", setting(mapping, "expert"), error);
}

/* A user who sets reset.split or reset.index has chosen the tasks. */
static bool settle_splits(HpEnv *env, HpMapping *mapping, GError **error)
{
    const char *chosen = setting(mapping, "splits");
    if (g_strcmp0(chosen, "seeds") == 0 || json_object_get(mapping->reset_data, "split") ||
        json_object_get(mapping->reset_data, "index"))
        return true;
    if (!hp_openenv_read_splits(mapping->url, chosen, mapping->splits, error))
        return false;
    size_t n_tasks = 0;
    g_autoptr(GString) used = g_string_new(NULL);
    for (size_t s = 0; s < HP_ENV_N_STANDARD_SPLITS; s++) {
        HpServerSplit *split = &mapping->splits[s];
        if (!split->name)
            continue;
        mapping->has_splits = true;
        if (mapping->limits_tasks)
            split->n_tasks = MIN(split->n_tasks, mapping->n_tasks);
        n_tasks += MIN(split->n_tasks, HP_MAX_TASKS + 1);
        g_string_append_printf(used, "%s%s for %s", used->len ? ", " : "", split->name,
                               hp_env_get_splits(env)[s]);
    }
    if (mapping->has_splits)
        hp_env_add_note(env, "It uses the server's splits: %s.", used->str);
    if (hp_check_task_count(n_tasks, error))
        return true;
    g_prefix_error(error, "without ,tasks=N to take the first N of each split, ");
    return false;
}

HpMapping *hp_mapping_new(HpEnv *env, const char *argument, GError **error)
{
    g_autoptr(HpMapping) mapping = g_new(HpMapping, 1);
    *mapping = (HpMapping){
        .n_tasks = 1000, .n_sessions = 64, .texts = json_object(), .reset_data = json_object()};
    if (!read_spec(mapping, argument, error))
        return NULL;
    g_autoptr(json_t) schema = hp_openenv_schema_new(mapping->url, error);
    if (schema && settle_action(mapping, schema, error) &&
        settle_observation(env, mapping, schema, error) && settle_splits(env, mapping, error))
        return g_steal_pointer(&mapping);
    g_prefix_error(error, "openenv:%s: ", mapping->url);
    return NULL;
}

/* ---- Turns ---- */

json_t *hp_mapping_action_new(const HpMapping *mapping, const char *text)
{
    if (mapping->form == HP_ACTION_FIELD)
        return json_pack("{s:o}", setting(mapping, "action"),
                         mapping->is_text ? hp_json_string_new(text) : value_new(text));
    g_autoptr(json_t) action = hp_json_parse_with(text, strlen(text), HP_JSON_EXACT, NULL);
    return json_is_object(action) ? g_steal_pointer(&action) : NULL;
}

/* A field, or with a name such as metadata.KEY, a key of that one. `name` may be NULL. */
static json_t *get_field(const json_t *observation, const char *name)
{
    if (name && g_str_has_prefix(name, METADATA_PREFIX))
        return json_object_get(json_object_get(observation, "metadata"),
                               name + strlen(METADATA_PREFIX));
    return json_object_get(observation, name);
}

static bool is_empty(const json_t *value)
{
    return json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           (json_is_object(value) && json_object_size(value) == 0);
}

static bool is_private(const HpMapping *mapping, const char *key)
{
    return !is_shown(mapping, key) || g_regex_match_simple(PRIVATE_KEY, key, G_REGEX_CASELESS, 0);
}

/* A copy without private keys at any depth. */
static json_t *public_part_new(const HpMapping *mapping, json_t *value)
{
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);
    json_t *part = json_is_object(value) ? json_object() : json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(part, public_part_new(mapping, json_array_get(value, i)));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!is_private(mapping, json_object_iter_key(at)))
            json_object_set_new(part, json_object_iter_key(at),
                                public_part_new(mapping, json_object_iter_value(at)));
    return part;
}

static bool is_read_as(const HpMapping *mapping, const char *name, const char *key)
{
    const char *field = setting(mapping, name);
    return field && g_str_has_prefix(field, METADATA_PREFIX) &&
           g_str_equal(field + strlen(METADATA_PREFIX), key);
}

/* Many servers put the task in a reset's metadata, and some put everything there. So by default the
 * agent sees the keys that are named like a task, and all of them if it would see nothing else. */
static void add_metadata(const HpMapping *mapping, const json_t *observation, bool is_reset,
                         json_t *shown)
{
    bool is_all = is_reset || json_object_size(observation) == 1;
    for (void *at = json_object_iter(shown); at; at = json_object_iter_next(shown, at))
        is_all &= is_empty(json_object_iter_value(at));
    g_autoptr(json_t) metadata = public_part_new(mapping, json_object_get(observation, "metadata"));
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at);
        bool is_task = is_reset && g_regex_match_simple(TASK_KEY, key, G_REGEX_CASELESS, 0);
        if ((is_all || is_task) && !is_empty(json_object_iter_value(at)) &&
            !json_object_get(shown, key) && !is_read_as(mapping, "expert", key))
            json_object_set(shown, key, json_object_iter_value(at));
    }
}

static json_t *shown_new(const HpMapping *mapping, const json_t *observation, bool is_reset)
{
    json_t *shown = json_object(), *fields = (json_t *)observation;
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at))
        if (is_shown(mapping, json_object_iter_key(at)) &&
            !json_is_null(json_object_iter_value(at)))
            json_object_set(shown, json_object_iter_key(at), json_object_iter_value(at));
    for (char **name = mapping->shown; name && *name; name++)
        if (g_str_has_prefix(*name, METADATA_PREFIX) && get_field(observation, *name))
            json_object_set(shown, *name + strlen(METADATA_PREFIX), get_field(observation, *name));
    if (!mapping->shown)
        add_metadata(mapping, observation, is_reset, shown);
    return shown;
}

char *hp_mapping_metadata_note_dup(const HpMapping *mapping, const json_t *observation)
{
    json_t *metadata = json_object_get(observation, "metadata");
    if (mapping->shown || json_object_size(metadata) == 0)
        return NULL;
    g_autoptr(json_t) shown = shown_new(mapping, observation, true), seen = json_object(),
                      hidden = json_object();
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        json_object_set(json_object_get(shown, json_object_iter_key(at)) ? seen : hidden,
                        json_object_iter_key(at), json_true());
    g_autofree char *seen_names = names_dup(seen, NULL, true),
                    *hidden_names = names_dup(hidden, NULL, true);
    return g_strdup_printf(
        "Of a reset's metadata, the agent sees: %s. Hidden or empty: %s. To choose, add "
        ",show=metadata.A+metadata.B",
        seen_names, hidden_names);
}

json_t *hp_mapping_success_new(const HpMapping *mapping, const json_t *observation,
                               double total_reward)
{
    if (!setting(mapping, "success"))
        return NULL;
    g_autoptr(json_t) threshold = threshold_new(mapping);
    if (threshold)
        return json_boolean(total_reward >= json_number_value(threshold) - 1e-9);
    json_t *value = get_field(observation, setting(mapping, "success"));
    return value && !json_is_null(value) ? json_incref(value) : json_false();
}

json_t *hp_mapping_view_new(const HpMapping *mapping, const json_t *observation, bool is_reset)
{
    g_autoptr(json_t) shown = shown_new(mapping, observation, is_reset);
    const char *name = NULL;
    json_t *value = NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    json_object_foreach(shown, name, value)
    {
        g_autofree char *spelt = json_is_string(value) && !hp_json_get_big_integer(value)
                                     ? NULL
                                     : hp_json_spaced_dup(value);
        if (json_object_size(shown) > 1 || spelt)
            g_string_append_printf(text, "%s%s: ", text->len ? "\n" : "", name);
        g_string_append(text, spelt ? spelt : json_string_value(value));
    }
    return json_pack("{s:s, s:O*, s:O*}", "observation", text->str, "actions",
                     get_field(observation, setting(mapping, "actions")), "expert",
                     get_field(observation, setting(mapping, "expert")));
}
