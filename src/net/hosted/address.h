/* Where a hosted model is, written URL#MODEL[,key=VARIABLE][,FIELD=VALUE...], and what goes with
 * each request to it. */
#pragma once

#include "base/json.h"

typedef struct {
    char *url;      /* of its chat completions */
    char *model;    /* NULL if none is named, which suits a server that has only one */
    char *key;      /* NULL for none. Never to be stored or printed. */
    json_t *fields; /* to set in each request's body; one that is null is left out of it */
    bool is_loopback;
} HpAddress;

/* Whether a model's name is such an address. */
bool hp_is_hosted(const char *name);

/* OPENAI_API_KEY goes unasked only to OpenAI. A URL with a user or a query is refused, as is a
 * field that is named like a credential, since either could carry a key into a run's settings.
 * Errors are HP_ERROR_USAGE. */
HpAddress *hp_address_new(const char *spec, GError **error);
void hp_address_free(HpAddress *address);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpAddress, hp_address_free)

/* The text with "[key]" in place of the address's key, which servers quote. A placeholder such as
 * "none" or "EMPTY" is no secret, and stays, since a reply may well hold that word. */
char *hp_address_mask_dup(const HpAddress *address, const char *text);
