/* The statuses, the headers and the waits are those that huggingface_hub goes by. */
#include "model/retry.h"

#include "base/halt.h"

#include <string.h>

enum { MAX_RETRIES = 5, MAX_BACKOFF_SECONDS = 8, MAX_ASKED_SECONDS = 300, SLICE_US = 100 * 1000 };

static bool is_busy(const HpHttpResponse *response)
{
    long status = response->status;
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

double hp_hub_pause_seconds(const HpHttpResponse *response, unsigned n_retries)
{
    /* As in "api";r=0;t=55: no requests remain for 55 seconds, which the hub has rounded. */
    const char *limit = hp_http_header(response, "ratelimit");
    const char *reset = limit && strstr(limit, "r=0") ? strstr(limit, "t=") : NULL;
    if (reset)
        return (double)MIN(g_ascii_strtoull(reset + strlen("t="), NULL, 10), MAX_ASKED_SECONDS) + 1;
    const char *after = hp_http_header(response, "retry-after");
    if (after && g_ascii_isdigit(*after))
        return (double)MIN(g_ascii_strtoull(after, NULL, 10), MAX_ASKED_SECONDS);
    return MIN(1U << n_retries, MAX_BACKOFF_SECONDS);
}

/* Returns false if Ctrl-C cut the wait short. */
static bool pause_for(double seconds)
{
    gint64 end_us = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    while (g_get_monotonic_time() < end_us && !hp_halt_is_asked())
        g_usleep(SLICE_US);
    return !hp_halt_is_asked();
}

HpHttpResponse *hp_hub_send(const HpHttpRequest *request, GError **error)
{
    for (unsigned n_retries = 0;; n_retries++) {
        g_autoptr(HpHttpResponse) response = hp_http_send(request, error);
        if (!response || !is_busy(response) || n_retries == MAX_RETRIES ||
            !pause_for(hp_hub_pause_seconds(response, n_retries)))
            return g_steal_pointer(&response);
    }
}
