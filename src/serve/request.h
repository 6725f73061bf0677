/* The body of a request for a chat completion, checked. */
#pragma once

#include "base/json.h"

#include <stdint.h>

typedef struct {
    json_t *messages; /* these three are in the form of chat/conversation.h */
    json_t *tools;    /* what the prompt shows */
    json_t *callable; /* those that tool_choice allows; empty where a reply is only text */
    bool must_call, calls_once;
    bool is_strict;   /* a tool asks that its schema be kept to */
    GPtrArray *stops; /* strings */
    size_t n_choices;
    size_t max_tokens; /* SIZE_MAX for no limit */
    double temperature;
    uint64_t seed; /* drawn at random if the request has none */
    bool has_logprobs, streams, streams_usage;
} HpRequest;

/* `temperature` is for a request that names none. A parameter that would change the reply, and that
 * can't be honoured, is refused. After a failure, *param is the name at fault, lent from `body` or
 * static. */
HpRequest *hp_request_new(json_t *body, double temperature, const char **param, GError **error);
void hp_request_free(HpRequest *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpRequest, hp_request_free)
