/* Posts JSON over HTTP, many requests at once, from one thread. Redirects are not followed. */
#pragma once

#include "base/error.h"

typedef struct HpRequestQueue HpRequestQueue;

typedef struct {
    const char *url, *body;
    const char *token; /* optional bearer token */
    bool bypasses_proxy;
    double timeout_seconds;
    void *owner;
} HpPostRequest;

typedef struct {
    void *owner;
    char *failure; /* why no whole response came; if NULL, the rest is set */
    long status;
    GString *body;
    double retry_after_seconds; /* from the header, be it seconds or a date; 0 without one */
} HpPostResponse;

void hp_post_response_free(HpPostResponse *response);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpPostResponse, hp_post_response_free)

HpRequestQueue *hp_request_queue_new(void);
void hp_request_queue_free(HpRequestQueue *requests);

/* Nothing of `post` need outlive the call. Requests make progress only during a wait. */
void hp_request_queue_send(HpRequestQueue *requests, const HpPostRequest *post);
/* A request that has finished, or NULL if none did within about that time. */
HpPostResponse *hp_request_queue_wait(HpRequestQueue *requests, int timeout_ms);
size_t hp_request_queue_count_pending(const HpRequestQueue *requests);
/* Breaks off every request. */
void hp_request_queue_cancel(HpRequestQueue *requests);
