#include "net/curl.h"

enum { CONNECT_TIMEOUT_S = 15 };

/* The curl program and Python's clients read these variables, but libcurl doesn't. */
static void set_certificates(CURL *curl)
{
    static const struct {
        const char *variable;
        CURLoption option;
    } sources[] = {
        {"SSL_CERT_DIR", CURLOPT_CAPATH},
        {"SSL_CERT_FILE", CURLOPT_CAINFO},
        {"CURL_CA_BUNDLE", CURLOPT_CAINFO},
        {"REQUESTS_CA_BUNDLE", CURLOPT_CAINFO},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        const char *path = g_getenv(sources[i].variable);
        if (path && *path)
            curl_easy_setopt(curl, sources[i].option, path);
    }
}

CURL *hp_curl_new(const char *url, const char *token, char detail[CURL_ERROR_SIZE])
{
    CURL *curl = curl_easy_init();
    detail[0] = '\0';
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "hairpin/" HAIRPIN_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    if (token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
    }
    set_certificates(curl);
    return curl;
}
