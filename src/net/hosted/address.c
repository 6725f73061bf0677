#include "net/hosted/address.h"

#include "base/secrets.h"

#include <string.h>

#define ENDPOINT "/chat/completions"
#define KEY_OPTION "key="

enum { HTTPS_PORT = 443 };

bool hp_is_hosted(const char *name)
{
    return g_ascii_strncasecmp(name, "http://", 7) == 0 ||
           g_ascii_strncasecmp(name, "https://", 8) == 0;
}

static bool is_one_of(const char *host, const char *const *hosts)
{
    g_autofree char *lower = g_ascii_strdown(host, -1);
    return g_strv_contains(hosts, lower);
}

static char *endpoint_dup(const char *base, GUri *uri)
{
    g_autoptr(GString) url = g_string_new(base);
    while (g_str_has_suffix(url->str, "/"))
        g_string_truncate(url, url->len - 1);
    const char *path = g_uri_get_path(uri);
    if (path[strspn(path, "/")] == '\0')
        g_string_append(url, "/v1");
    return g_strconcat(url->str, g_str_has_suffix(url->str, ENDPOINT) ? "" : ENDPOINT, NULL);
}

/* The variable's name is never printed, in case the user wrote the key itself there. */
static bool read_key(HpAddress *address, const char *variable, bool required, GError **error)
{
    g_autofree char *key = g_strdup(g_getenv(variable));
    if (!key || !*g_strstrip(key))
        return !required ||
               hp_fail(error, HP_ERROR_USAGE,
                       "%s: key= must name an environment variable that is set", address->url);
    for (const char *at = key; *at; at++)
        if (!g_ascii_isgraph(*at))
            return hp_fail(error, HP_ERROR_USAGE,
                           "$%s holds a space or a character that no API key has", variable);
    address->key = g_steal_pointer(&key);
    return true;
}

/* ---- What follows the model's name ---- */

/* JSON, or else a string. It ends at a comma, but for those inside JSON, and *text is left there.
 */
static json_t *value_new(const char **text)
{
    json_error_t place;
    g_autoptr(json_t) value = json_loads(*text, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &place);
    if (value && strchr(",", (*text)[place.position])) {
        *text += place.position;
        return g_steal_pointer(&value);
    }
    g_autofree char *word = g_strndup(*text, strcspn(*text, ","));
    *text += strlen(word);
    return hp_json_string_new(word);
}

/* A name such as chat_template_kwargs.enable_thinking is a path through objects. */
static void set_field_take(json_t *fields, const char *name, json_t *value)
{
    g_auto(GStrv) steps = g_strsplit(name, ".", -1);
    char **step = steps;
    for (; step[1]; step++) {
        if (!json_is_object(json_object_get(fields, *step)))
            json_object_set_new(fields, *step, json_object());
        fields = json_object_get(fields, *step);
    }
    json_object_set_new(fields, *step, value);
}

static bool matches(const char *pattern, const char *name)
{
    return g_regex_match_simple(pattern, name, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* Reads NAME=VALUE, and leaves *text after it. Messages quote neither, which could be a key. */
static bool read_field(HpAddress *address, const char **text, GError **error)
{
    g_autofree char *name = g_strndup(*text, strcspn(*text, "=,"));
    if ((*text)[strlen(name)] != '=' || !matches("^\\w+(\\.\\w+){0,7}\\z", name))
        return hp_fail(error, HP_ERROR_USAGE,
                       "%s: only ,key=VARIABLE and ,FIELD=VALUE may follow the model's name",
                       address->url);
    if (matches("key$|secret|password|authorization|(^|[._])token$", name))
        return hp_fail(error, HP_ERROR_USAGE,
                       "%s: a run stores its fields, so give a key by its variable: ,key=VARIABLE",
                       address->url);
    if (matches("^(model|messages|tools|stream|n)(\\.|$)", name))
        return hp_fail(error, HP_ERROR_USAGE,
                       "%s: the fields model, messages, tools, stream and n can't be set",
                       address->url);
    *text += strlen(name) + 1;
    set_field_take(address->fields, name, value_new(text));
    return true;
}

/* `text` follows the #. Sets *variable if it names one for the key. */
static bool read_fragment(HpAddress *address, const char *text, char **variable, GError **error)
{
    for (const char *at = text;; at++) {
        size_t length = strcspn(at, ",");
        if (g_str_has_prefix(at, KEY_OPTION)) {
            g_free(*variable);
            *variable = g_strndup(at + strlen(KEY_OPTION), length - strlen(KEY_OPTION));
            at += length;
        } else if (at == text) {
            address->model = length ? g_strndup(at, length) : NULL;
            at += length;
        } else if (!read_field(address, &at, error)) {
            return false;
        }
        if (!*at)
            return true;
    }
}

/* ---- The whole ---- */

static bool is_openai(GUri *uri)
{
    int port = g_uri_get_port(uri);
    return g_str_equal(g_uri_get_scheme(uri), "https") && (port < 0 || port == HTTPS_PORT) &&
           g_ascii_strcasecmp(g_uri_get_host(uri), "api.openai.com") == 0;
}

HpAddress *hp_address_new(const char *spec, GError **error)
{
    if (!hp_secrets_check_unmasked(spec, error))
        return NULL;
    g_auto(GStrv) halves = g_strsplit(spec, "#", 2);
    /* The host as it is written, since libcurl need not fold an odd name as GLib would. */
    g_autoptr(GUri) uri = g_uri_parse(halves[0], G_URI_FLAGS_NON_DNS, NULL);
    const char *host = uri ? g_uri_get_host(uri) : NULL;
    if (!host || !*host || g_uri_get_userinfo(uri) || g_uri_get_query(uri)) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "a hosted model is written URL#MODEL or URL#MODEL,key=VARIABLE, where the URL "
                    "has a host, and no user, password or query");
        return NULL;
    }
    g_autoptr(HpAddress) address = g_new0(HpAddress, 1);
    address->url = endpoint_dup(halves[0], uri);
    address->is_loopback = is_one_of(host, (const char *[]){"localhost", "127.0.0.1", "::1", NULL});
    address->fields = json_object();
    g_autofree char *variable = NULL;
    if (!read_fragment(address, halves[1] ? halves[1] : "", &variable, error))
        return NULL;
    if ((variable || is_openai(uri)) &&
        !read_key(address, variable ? variable : "OPENAI_API_KEY", variable, error))
        return NULL;
    return g_steal_pointer(&address);
}

void hp_address_free(HpAddress *address)
{
    if (!address)
        return;
    g_free(address->url);
    g_free(address->model);
    g_free(address->key);
    json_decref(address->fields);
    g_free(address);
}

char *hp_address_mask_dup(const HpAddress *address, const char *text)
{
    GString *masked = g_string_new(text);
    if (address->key && !hp_is_placeholder(address->key))
        g_string_replace(masked, address->key, "[key]", 0);
    return g_string_free(masked, FALSE);
}
