/* Web origins, written in one way: "SCHEME://HOST:PORT", in lower case and always with the port. */
#pragma once

#include "base/error.h"

/* NULL unless the URL is http or https, with no user name, and its host is an IP address or a name
 * of letters, digits, dots, dashes and underscores. */
char *hp_origin_dup(const char *url);
char *hp_origin_host_dup(const char *origin);
bool hp_origin_is_loopback(const char *origin);
