#include "net/request_queue.h"

#include "net/curl.h"

enum { MAX_BODY_BYTES = 8 << 20 };

struct HpRequestQueue {
    CURLM *multi;
    struct curl_slist *headers;
    GHashTable *transfers; /* CURL -> Transfer */
};

typedef struct {
    CURLM *multi;
    CURL *curl;
    HpPostResponse *response;
    char detail[CURL_ERROR_SIZE];
} Transfer;

void hp_post_response_free(HpPostResponse *response)
{
    if (!response)
        return;
    g_free(response->failure);
    g_string_free(response->body, TRUE);
    g_free(response);
}

static void transfer_free(void *data)
{
    Transfer *transfer = data;
    curl_multi_remove_handle(transfer->multi, transfer->curl);
    curl_easy_cleanup(transfer->curl);
    hp_post_response_free(transfer->response);
    g_free(transfer);
}

HpRequestQueue *hp_request_queue_new(void)
{
    HpRequestQueue *requests = g_new(HpRequestQueue, 1);
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    *requests = (HpRequestQueue){curl_multi_init(), curl_slist_append(headers, "Expect:"),
                                 g_hash_table_new_full(NULL, NULL, NULL, transfer_free)};
    return requests;
}

void hp_request_queue_free(HpRequestQueue *requests)
{
    if (!requests)
        return;
    g_hash_table_unref(requests->transfers);
    curl_multi_cleanup(requests->multi);
    curl_slist_free_all(requests->headers);
    g_free(requests);
}

static size_t on_body(const char *bytes, size_t size, size_t count, void *data)
{
    HpPostResponse *response = data;
    if (response->body->len + size * count > MAX_BODY_BYTES) {
        response->failure = g_strdup_printf("the response is over %d bytes", MAX_BODY_BYTES);
        return 0;
    }
    g_string_append_len(response->body, bytes, (gssize)(size * count));
    return size * count;
}

void hp_request_queue_send(HpRequestQueue *requests, const HpPostRequest *post)
{
    Transfer *transfer = g_new0(Transfer, 1);
    CURL *curl = hp_curl_new(post->url, post->token, transfer->detail);
    transfer->multi = requests->multi;
    transfer->curl = curl;
    transfer->response = g_new(HpPostResponse, 1);
    *transfer->response = (HpPostResponse){post->owner, .body = g_string_new(NULL)};
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, post->body);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, requests->headers);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(1000 * post->timeout_seconds));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer->response);
    if (post->bypasses_proxy)
        curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    g_hash_table_insert(requests->transfers, curl, transfer);
    curl_multi_add_handle(requests->multi, curl);
}

static HpPostResponse *take_finished(HpRequestQueue *requests)
{
    int n = 0;
    curl_multi_perform(requests->multi, &n);
    const CURLMsg *message = curl_multi_info_read(requests->multi, &n);
    if (!message)
        return NULL;
    Transfer *transfer = g_hash_table_lookup(requests->transfers, message->easy_handle);
    HpPostResponse *response = g_steal_pointer(&transfer->response);
    CURLcode code = message->data.result;
    if (code != CURLE_OK && !response->failure)
        response->failure =
            g_strdup(*transfer->detail ? transfer->detail : curl_easy_strerror(code));
    curl_off_t retry_after = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &retry_after);
    response->retry_after_seconds = (double)MAX(retry_after, 0);
    g_hash_table_remove(requests->transfers, transfer->curl);
    return response;
}

HpPostResponse *hp_request_queue_wait(HpRequestQueue *requests, int timeout_ms)
{
    HpPostResponse *response = take_finished(requests);
    if (response)
        return response;
    curl_multi_poll(requests->multi, NULL, 0, timeout_ms, NULL);
    return take_finished(requests);
}

size_t hp_request_queue_count_pending(const HpRequestQueue *requests)
{
    return g_hash_table_size(requests->transfers);
}

void hp_request_queue_cancel(HpRequestQueue *requests)
{
    g_hash_table_remove_all(requests->transfers);
}
