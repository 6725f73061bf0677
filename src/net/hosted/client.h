/* A model behind an OpenAI-compatible URL. Questions are queued and answered in any order, several
 * at once. Trouble with one question only fails that one. */
#pragma once

#include "net/hosted/account.h"
#include "net/hosted/address.h"

typedef struct HpClient HpClient;

/* `spec` is as for hp_address_new. The account is lent for the client's life. Sends nothing. */
HpClient *hp_client_new(const char *spec, HpAccount *account, GError **error);
void hp_client_free(HpClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpClient, hp_client_free)

typedef struct {
    json_t *messages; /* consumed; in the form of chat/conversation.h, not yet for the wire */
    /* Consumed. If set, the answer is a JSON object with properties of these schemas. It must also
     * repeat a digest of the question, which no text within the question can hold. The last message
     * is then the user's. */
    json_t *properties;
    double temperature;
    uint64_t salt; /* tells questions with the same words apart in the cache */
    void *owner;
    json_t *tools; /* consumed; those that the reply may call. NULL or empty for none. */
} HpQuestion;

typedef struct {
    void *owner;
    char *failure;  /* why there is no answer; else NULL */
    char *text;     /* valid UTF-8, without reasoning, and with any calls as in chat/calls.h */
    json_t *object; /* if properties were asked for. It has them all, but of any type. */
    size_t n_tokens;
    bool is_cut; /* the text ran into the limit on tokens */
} HpAnswer;

void hp_answer_free(HpAnswer *answer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpAnswer, hp_answer_free)

void hp_client_ask(HpClient *client, HpQuestion question);
/* Waits for the next answer, and sets *answer to NULL when no question is left. Fails with
 * HP_ERROR_SERVICE if the server refuses us, most of the latest questions have failed, or the
 * budget is spent. After any error, no question is left. */
bool hp_client_wait(HpClient *client, HpAnswer **answer, GError **error);
/* The same, but *answer is also NULL if none comes within about wait_ms. Questions make progress
 * only during these two calls. The account's `goes_on` is not called if wait_ms is 0. */
bool hp_client_poll(HpClient *client, int wait_ms, HpAnswer **answer, GError **error);
/* The tokens on its account's bill so far. */
uint64_t hp_client_count_billed(const HpClient *client);
/* Drops every question. If that is because another of the account's clients has failed, the
 * requests under way are paid for already, so it first waits to put their answers in the cache. */
void hp_client_cancel(HpClient *client);

/* The wait before a retry: what the server asked for, if above 0, or else a time that doubles with
 * each retry, with jitter by the request's `key`. Under a rate limit, five such waits outlast a
 * minute, which is what most limits count by. No wait passes two minutes. */
double hp_retry_pause_seconds(const char *key, size_t n_retries, double asked_seconds,
                              bool is_rate_limited);
