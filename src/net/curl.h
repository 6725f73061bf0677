/* What every request to libcurl starts from. Proxies and certificates come from the usual
 * variables: https_proxy, and REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE, SSL_CERT_FILE or SSL_CERT_DIR. */
#pragma once

#include <curl/curl.h>
#include <glib.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)

/* `token` is an optional bearer token. `detail` takes the cause of a failure, and must outlive the
 * handle. */
CURL *hp_curl_new(const char *url, const char *token, char detail[CURL_ERROR_SIZE]);
