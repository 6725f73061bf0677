#include "recipe/public.h"

#include "base/child.h"
#include "base/secrets.h"
#include "recipe/keys.h"

#include <string.h>

#define WITHHELD "<withheld:"

/* Scheme, user, host, path with query, and the fragment's model and fields. */
#define URL_PARTS "^(\\w[\\w+.-]*://)(?:([^/]*)@)?([^/?#]*)([^#]*)(?:#((?!key=)[^,]*)?(.*))?$"
/* Nearly every server has one of these paths, so they say nothing about it. */
#define USUAL_URL_PATH "^((/api|/openai)?/v\\d)?(/chat/completions|/ws|/schema)?/?$"
/* These two find their kind within a message, without the punctuation that follows. */
#define URL_IN_TEXT "\\b[a-zA-Z][\\w+.-]{0,15}://[^\\s\"'<>]*[^\\s\"'<>.,:;)]"
#define PATH_STEP "/[^\\s/\"'<>:,;()]*[^\\s/\"'<>:,;().]"

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

bool hp_has_withheld(const char *text)
{
    return strstr(text, WITHHELD);
}

static void append_withheld(GString *out, const char *text)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    if (matches("^" WITHHELD "[0-9a-f]{8}>$", text))
        g_string_append(out, text);
    else
        g_string_append_printf(out, WITHHELD "%.8s>", digest);
}

/* ---- Names: paths and URLs ---- */

/* Its last part stays, since that is what tells a reader one run or file from another. */
static void append_path(GString *out, const char *path)
{
    g_autofree char *whole = g_canonicalize_filename(path, "/");
    g_autofree char *folder = g_path_get_dirname(whole), *name = g_path_get_basename(whole);
    append_withheld(out, folder);
    g_string_append_printf(out, "/%s", name);
}

/* Returns false, and appends nothing, if the text is no URL. */
static bool append_url(GString *out, const char *text)
{
    enum { SCHEME = 1, USER, HOST, PATH, MODEL, FIELDS, N_PARTS };
    g_autoptr(GRegex) url = g_regex_new(URL_PARTS, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(url, text, 0, &match))
        return false;
    g_auto(GStrv) found = g_match_info_fetch_all(match);
    const char *part[N_PARTS];
    for (size_t i = 0; i < N_PARTS; i++)
        part[i] = i < g_strv_length(found) ? found[i] : "";

    g_string_append_printf(out, "%s%s", part[SCHEME], part[HOST]);
    if (matches(USUAL_URL_PATH, part[PATH]))
        g_string_append(out, part[PATH]);
    else
        append_withheld(g_string_append_c(out, '/'), part[PATH] + (*part[PATH] == '/'));
    if (!*part[MODEL] && !*part[FIELDS])
        return true;
    g_string_append_c(out, '#');
    if (g_path_is_absolute(part[MODEL])) /* as vLLM and llama.cpp name a model */
        append_path(out, part[MODEL]);
    else
        g_string_append(out, part[MODEL]);
    if (*part[FIELDS])
        append_withheld(g_string_append_c(out, ','), part[FIELDS] + (*part[FIELDS] == ','));
    return true;
}

static void append_name(GString *out, const char *name)
{
    if (g_path_is_absolute(name))
        append_path(out, name);
    else if (!strstr(name, "://") || !append_url(out, name))
        g_string_append(out, name);
}

/* ---- Environments ---- */

/* A part of an environment's argument that stands between commas. */
static void append_env_part(GString *out, const char *part)
{
    g_autofree char *key = g_strndup(part, strcspn(part, "="));
    bool is_plain_option = matches("^\\w+=[\\w.+-]*$", part) && !hp_is_secret_name(key);
    bool is_public_path = matches("^" WITHHELD "\\w+>/[^/]*$", part);
    if (is_plain_option || is_public_path)
        g_string_append(out, part);
    else if (g_path_is_absolute(part))
        append_path(out, part);
    else if (!append_url(out, part))
        append_withheld(out, part);
}

static void append_env(GString *out, const char *spec)
{
    const char *colon = strchr(spec, ':');
    /* The argument of a generated environment is only a level. */
    if (!colon || matches("^(household|booking):[\\w,=+-]*$", spec)) {
        append_name(out, spec);
        return;
    }
    g_string_append_len(out, spec, colon + 1 - spec);
    if (g_str_has_prefix(spec, "exec:") || g_str_has_prefix(spec, "agent:")) {
        append_withheld(out, colon + 1);
        return;
    }
    g_auto(GStrv) parts = g_strsplit(colon + 1, ",", -1);
    for (char **part = parts; *part; part++)
        append_env_part(g_string_append(out, part == parts ? "" : ","), *part);
}

/* ---- Messages ---- */

static gboolean replace_name(const GMatchInfo *match, GString *out, G_GNUC_UNUSED void *data)
{
    g_autofree char *name = g_match_info_fetch(match, 0);
    append_name(out, name);
    return FALSE;
}

/* A path in a message has two steps or more, and ends at a space. The two folders that most paths
 * begin with are known, so those may have spaces. */
static GRegex *names_regex_new(void)
{
    g_autofree char *current = g_get_current_dir();
    const char *const folders[] = {current, g_get_home_dir()};
    g_autoptr(GString) pattern = g_string_new(URL_IN_TEXT "|(?<![\\w.<>/\\]])(?:");
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        if (!strchr(folders[i], ' ') || !g_utf8_validate(folders[i], -1, NULL))
            continue;
        g_autofree char *literal = g_regex_escape_string(folders[i], -1);
        g_string_append_printf(pattern, "%s|", literal);
    }
    g_string_append(pattern, PATH_STEP PATH_STEP ")(?:" PATH_STEP ")*+");
    return g_regex_new(pattern->str, G_REGEX_RAW, 0, NULL);
}

static void append_message(GString *out, const char *message)
{
    const char *output = strstr(message, HP_CHILD_ERRORS_HEADING);
    g_autofree char *own =
        g_strndup(message, output ? (size_t)(output - message) : strlen(message));
    if (!strchr(own, '/')) {
        g_string_append(out, own);
        return;
    }
    g_autoptr(GRegex) names = names_regex_new();
    g_autofree char *public = g_regex_replace_eval(names, own, -1, 0, 0, replace_name, NULL, NULL);
    g_string_append(out, public ? public : "<withheld>");
}

/* ---- Settings and JSON ---- */

typedef enum { MESSAGE, NAME, ENV, SECRET, SPEECH } Kind;

static char *public_dup(Kind kind, const char *text)
{
    g_autofree char *masked = hp_secrets_mask_dup(text);
    GString *out = g_string_new(NULL);
    if (kind == MESSAGE)
        append_message(out, masked);
    else if (kind == NAME)
        append_name(out, masked);
    else if (kind == ENV)
        append_env(out, masked);
    else if (kind == SECRET)
        g_string_append(out, "<withheld>");
    else
        g_string_append(out, masked);
    return g_string_free(out, FALSE);
}

static Kind kind_of_type(HpKeyType type)
{
    switch (type) {
    case HP_KEY_ENV:
        return ENV;
    case HP_KEY_SECRET:
        return SECRET;
    case HP_KEY_PROSE:
        return MESSAGE;
    default:
        return NAME;
    }
}

/* A key that only a newer hairpin knows is taken for a name, in case it holds a path or a URL. */
static Kind kind_of_setting(const char *setting)
{
    if (g_str_has_prefix(setting, HP_TRAINED_PREFIX))
        setting += strlen(HP_TRAINED_PREFIX);
    const HpKey *key = hp_setting_find_key(setting);
    return key ? kind_of_type(key->type) : NAME;
}

char *hp_public_value_dup(HpKeyType type, const char *value)
{
    return public_dup(kind_of_type(type), value);
}

char *hp_public_setting_dup(const char *key, const char *value)
{
    return public_dup(kind_of_setting(key), value);
}

static Kind kind_of_field(const char *key)
{
    static const char *const speech[] = {"observation", "text",    "action", "hint",
                                         "gold",        "best",    "lesson", "marks",
                                         "after",       "content", NULL};
    static const char *const names[] = {"run", "out", "name", "model", "scored_by", "task", NULL};
    if (g_str_equal(key, "env"))
        return ENV;
    return g_strv_contains(speech, key) ? SPEECH : g_strv_contains(names, key) ? NAME : MESSAGE;
}

static json_t *public_new(json_t *value, Kind kind, bool holds_settings)
{
    if (json_is_string(value)) {
        g_autofree char *text = public_dup(kind, json_string_value(value));
        return hp_json_string_new(text);
    }
    if (!json_is_array(value) && !json_is_object(value))
        return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, public_new(json_array_get(value, i), kind, false));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        Kind inner = kind == SPEECH   ? SPEECH
                     : holds_settings ? kind_of_setting(key)
                                      : kind_of_field(key);
        bool are_settings = g_str_equal(key, "settings") || g_str_equal(key, "differences");
        json_object_set_new(copy, key, public_new(json_object_iter_value(at), inner, are_settings));
    }
    return copy;
}

json_t *hp_public_json_new(const json_t *value)
{
    return public_new((json_t *)value, MESSAGE, false);
}
