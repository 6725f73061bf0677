#include "env/browser/origin.h"

#include <arpa/inet.h>
#include <string.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-_"

char *hp_origin_dup(const char *url)
{
    /* Browsers end the host at a backslash too, and allow after it what GLib would refuse. */
    const char *slashes = strstr(url, "://");
    g_autofree char *start =
        g_strndup(url, slashes ? slashes + 3 - url + strcspn(slashes + 3, "/\\?#") : 0);
    g_autofree char *scheme = NULL, *user = NULL, *given = NULL;
    int port;
    if (!g_uri_split(start, G_URI_FLAGS_NONE, &scheme, &user, &given, &port, NULL, NULL, NULL,
                     NULL) ||
        !scheme || user || !given || !*given)
        return NULL;
    bool is_secure = g_str_equal(scheme, "https");
    g_autofree char *host = g_ascii_strdown(given, -1);
    struct in6_addr address;
    bool is_ipv6 = inet_pton(AF_INET6, host, &address) == 1;
    /* Origins go into Chromium's rules, where other characters are wildcards and separators. */
    bool is_name = *host != '.' && !host[strspn(host, HOST_CHARACTERS)];
    if ((!is_secure && strcmp(scheme, "http")) || (!is_ipv6 && !is_name))
        return NULL;
    if (port < 0)
        port = is_secure ? 443 : 80;
    return g_strdup_printf(is_ipv6 ? "%s://[%s]:%d" : "%s://%s:%d", scheme, host, port);
}

char *hp_origin_host_dup(const char *origin)
{
    char *host = NULL;
    g_uri_split_network(origin, G_URI_FLAGS_NONE, NULL, &host, NULL, NULL);
    return host;
}

bool hp_origin_is_loopback(const char *origin)
{
    g_autofree char *host = hp_origin_host_dup(origin);
    return g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
           (g_hostname_is_ip_address(host) && g_str_has_prefix(host, "127."));
}
