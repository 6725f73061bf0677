/* Where agents send their requests: one loopback server, and an inbox for each process, which its
 * key leads to. A request's connection waits until whoever plays the episode answers it.
 *
 * The server starts with the first inbox, and stays until we exit, since civetweb takes seconds to
 * stop. With no inbox open, it has no key that would let anyone in. */
#pragma once

#include "net/hosted/address.h"

#include <stdint.h>

typedef struct HpInbox HpInbox;

typedef struct {
    char *model;            /* that it names, or NULL */
    const HpAddress *other; /* NULL unless that is one of the other models */
    /* For another model, as in other_models.h. Otherwise "messages", "tools" and "options" as in
     * env/dialogue.h, with secrets masked and without the ids of calls. The episode's thread
     * shares this and the answer with those of its connections. jansson counts references
     * atomically, and lets threads share what none of them changes. */
    json_t *request;

    /* The rest is the endpoint's, under its inbox's lock. */
    json_t *answer;
    bool has_left; /* its client has hung up */
} HpModelCall;

void hp_model_call_unref(HpModelCall *call);

/* With a new random key. `other_models` is as in other_models.h. One thread uses an inbox at a
 * time.
 */
HpInbox *hp_inbox_open(GPtrArray *other_models, GError **error);
/* Refuses the calls that have no answer yet, and all later ones. */
void hp_inbox_close(HpInbox *inbox);
const char *hp_inbox_get_key(const HpInbox *inbox);
/* The server's, such as http://127.0.0.1:8000. */
const char *hp_inbox_get_origin(const HpInbox *inbox);

/* A reference to the next call, or NULL if none comes before the deadline. */
HpModelCall *hp_inbox_take(HpInbox *inbox, int64_t deadline);
/* `answer` is consumed. It is an assistant's message, or what another model's provider answered, or
 * JSON's null to refuse the call. */
void hp_inbox_answer_take(HpInbox *inbox, HpModelCall *call, json_t *answer);
/* Refuses the calls that have no answer yet. */
void hp_inbox_clear(HpInbox *inbox);
