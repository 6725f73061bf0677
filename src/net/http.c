/* One HTTP request at a time, on libcurl. */
#include "net/http.h"

#include "net/curl.h"

#include <string.h>

enum { STALL_TIMEOUT_S = 60, MAX_REDIRECTS = 10 };

typedef struct {
    const HpHttpRequest *request;
    CURL *curl;
    GError *error; /* from the request's `receive` */
} Transfer;

static size_t on_header(const char *bytes, size_t size, size_t count, void *headers)
{
    g_autofree char *line = g_strndup(bytes, size * count);
    char *colon = strchr(line, ':');
    /* A redirect's length is that of its own body. */
    if (g_str_has_prefix(line, "HTTP/"))
        g_hash_table_remove(headers, "content-length");
    else if (colon)
        g_hash_table_insert(headers, g_ascii_strdown(line, colon - line),
                            g_strdup(g_strstrip(colon + 1)));
    return size * count;
}

static size_t on_body(const char *bytes, size_t size, size_t count, void *data)
{
    Transfer *transfer = data;
    const HpHttpRequest *request = transfer->request;
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    bool ok = status / 100 != 2 ||
              request->receive(request->data, status, bytes, size * count, &transfer->error);
    return ok ? size * count : 0;
}

static void set_request(CURL *curl, const HpHttpRequest *request)
{
    curl_easy_setopt(curl, CURLOPT_NOBODY, request->receive ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_TIMEOUT_S);
    if (request->first_byte) {
        g_autofree char *range = g_strdup_printf("%" G_GUINT64_FORMAT "-", request->first_byte);
        curl_easy_setopt(curl, CURLOPT_RANGE, range);
    }
}

HpHttpResponse *hp_http_send(const HpHttpRequest *request, GError **error)
{
    g_autoptr(HpHttpResponse) response = g_new0(HpHttpResponse, 1);
    response->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    char detail[CURL_ERROR_SIZE];
    g_autoptr(CURL) curl = hp_curl_new(request->url, request->token, detail);
    Transfer transfer = {request, curl, NULL};
    set_request(curl, request);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, response->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    struct curl_slist *headers = NULL;
    if (request->json) {
        headers = curl_slist_append(NULL, "Content-Type: application/json");
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->json);
    }
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    if (transfer.error) {
        g_propagate_error(error, transfer.error);
        return NULL;
    }
    if (code != CURLE_OK) {
        g_set_error_literal(error, HP_ERROR, HP_ERROR_IO,
                            *detail ? detail : curl_easy_strerror(code));
        return NULL;
    }
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
    return g_steal_pointer(&response);
}

void hp_http_response_free(HpHttpResponse *response)
{
    if (!response)
        return;
    g_hash_table_unref(response->headers);
    g_free(response);
}

const char *hp_http_header(const HpHttpResponse *response, const char *lower_case_name)
{
    return g_hash_table_lookup(response->headers, lower_case_name);
}
