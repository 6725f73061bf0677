/* Writes the response to a request in the form of its API: one JSON body, or a stream of events
 * that add up to the same. hp_exchange_answer does all this for a reply that is already whole. */
#pragma once

#include "net/api/api.h"

typedef enum {
    HP_FINISH_END,    /* the model ended its turn, with or without calls */
    HP_FINISH_STOP,   /* at one of the request's stop strings */
    HP_FINISH_LENGTH, /* a limit cut it off */
} HpFinish;

/* One of the replies that a request asks for. */
typedef struct {
    /* An assistant's, in the form of chat/conversation.h. Calls that have no id get a new one. */
    const json_t *message;
    HpFinish finish;
    const char *stop;       /* the string, with HP_FINISH_STOP */
    const json_t *logprobs; /* NULL, or a list with an hp_logprob_new for each token */
} HpResponseChoice;

typedef struct {
    size_t n_prompt, n_reply;
    size_t n_reasoning; /* a part of n_reply */
} HpTokenCounts;

/* `token` is its bytes. `top` is NULL, or a list of these for the likeliest tokens at its place,
 * and is consumed. */
json_t *hp_logprob_new(const GString *token, double logp, json_t *top);

typedef struct HpResponse HpResponse;

/* The request and the model's name are lent. One thread uses a response at a time. */
HpResponse *hp_response_new(const HpRequest *request, const char *model, size_t n_prompt_tokens);
void hp_response_free(HpResponse *response);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpResponse, hp_response_free)

/* What a reply that is still being written is sure to start with. Sizes end between characters, and
 * never shrink. The reasoning is complete once there is content. */
typedef struct {
    const char *reasoning, *content;
    size_t reasoning_bytes, content_bytes;
    const json_t *logprobs;
} HpPartialChoice;

/* Optional, and only of use in a stream, which gets what is new in it. */
void hp_response_update(HpResponse *response, size_t index, const HpPartialChoice *partial);
/* Once for each of the request's choices, in any order. Calls are streamed whole. */
void hp_response_end_choice(HpResponse *response, size_t index, const HpResponseChoice *choice);
/* After every choice has ended. */
void hp_response_end(HpResponse *response, HpTokenCounts counts);

/* The bytes of the body that have not been taken yet, as a new string, which may be empty. */
char *hp_response_take_text(HpResponse *response);
