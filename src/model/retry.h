/* Requests to the hub, sent again while it says that it is busy. */
#pragma once

#include "net/http.h"

/* Like hp_http_send. After status 408, 429 or a 5xx that passes, it waits and tries again, five
 * times at most. The response is the last one, whatever its status. */
HpHttpResponse *hp_hub_send(const HpHttpRequest *request, GError **error);

/* The wait after such a response: as long as its RateLimit or Retry-After header says, up to five
 * minutes, or else a second that doubles with each retry, up to eight. */
double hp_hub_pause_seconds(const HpHttpResponse *response, unsigned n_retries);
