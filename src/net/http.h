/* One HTTP request at a time. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct {
    const char *url;
    const char *token; /* optional bearer token; a redirect to another host or port goes without */
    uint64_t first_byte; /* above 0, asks for the rest from there; a 206 says that it came */
    /* Takes the body of a successful response, piece by piece. NULL makes the request a HEAD. */
    bool (*receive)(void *data, long status, const void *bytes, size_t size_bytes, GError **error);
    void *data;
    const char *json; /* optional; makes the request a POST of it */
} HpHttpRequest;

typedef struct {
    long status; /* of the last response, after redirects */
    /* By lower-case name, from all the responses; a later one wins. Content-Length is the last's.
     */
    GHashTable *headers;
} HpHttpResponse;

/* Any status is a response. Fails if none comes, if the body stalls or breaks off, or if `receive`
 * fails. */
HpHttpResponse *hp_http_send(const HpHttpRequest *request, GError **error);
void hp_http_response_free(HpHttpResponse *response);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpHttpResponse, hp_http_response_free)

/* NULL if no response had this header. */
const char *hp_http_header(const HpHttpResponse *response, const char *lower_case_name);
