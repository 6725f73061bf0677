/* A request for a model's reply, in one form for every API. */
#pragma once

#include "base/json.h"

#include <stdint.h>

typedef struct HpApi HpApi;

typedef struct {
    double temperature; /* negative where the request names none */
    double top_p;       /* 1 keeps every token */
    double min_p;       /* 0 keeps every token */
    size_t top_k;       /* 0 keeps every token */
    /* Taken from the logit of a token that the reply already has: once, and for each time. */
    double presence_penalty, frequency_penalty;
    double repetition_penalty; /* as in transformers; 1 changes nothing */
} HpSampling;

typedef enum { HP_THINKING_UNSAID, HP_THINKING_OFF, HP_THINKING_ON } HpThinkingSwitch;

typedef struct {
    const HpApi *api;
    char *model; /* NULL if it names none */

    json_t *messages; /* these three are in the form of chat/conversation.h */
    json_t *tools;    /* what the prompt shows */
    json_t *callable; /* those that tool_choice allows; empty where a reply is only text */
    bool must_call, calls_once;
    bool is_strict; /* calls must be held to the callable tools and their schemas */
    bool continues; /* the reply is to go on with the last message, as in Anthropic's prefill */

    json_t *schema;        /* NULL, or the JSON schema of a reply that calls no tool */
    bool is_schema_strict; /* it asks that the whole schema be kept to */

    HpThinkingSwitch thinking;
    size_t thinking_tokens; /* the thought's budget; 0 where the request names none */

    GPtrArray *stops; /* strings */
    size_t n_choices;
    size_t max_tokens; /* of the thought and the answer together; SIZE_MAX for no limit */
    HpSampling sampling;
    uint64_t seed; /* drawn at random if the request has none */

    bool has_logprobs;
    size_t n_top_logprobs;
    bool streams, streams_usage;
    json_t *echo; /* the parameters that the API's response repeats, as they came */
} HpRequest;

/* A parameter that would change the reply, and that can't be honoured, is an HP_ERROR_UNSUPPORTED.
 * After a failure, *param is the name at fault, lent from `body` or static. */
HpRequest *hp_request_new(const HpApi *api, json_t *body, const char **param, GError **error);
void hp_request_free(HpRequest *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpRequest, hp_request_free)
