#include "hosted/address.h"

#include <string.h>

#define ENDPOINT "/chat/completions"
#define KEY_OPTION "key="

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

HpAddress *hp_address_new(const char *spec, GError **error)
{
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
    const char *variable = NULL;
    g_auto(GStrv) parts = g_strsplit(halves[1] ? halves[1] : "", ",", -1);
    for (char **part = parts; *part; part++) {
        if (g_str_has_prefix(*part, KEY_OPTION)) {
            variable = *part + strlen(KEY_OPTION);
        } else if (part == parts) {
            address->model = **part ? g_strdup(*part) : NULL;
        } else {
            g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                        "%s: only ,key=VARIABLE may follow the model's name", address->url);
            return NULL;
        }
    }
    bool is_openai = g_str_equal(g_uri_get_scheme(uri), "https") &&
                     is_one_of(host, (const char *[]){"api.openai.com", NULL});
    if ((variable || is_openai || address->is_loopback) &&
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
    g_free(address);
}
