/* What all the hosted models of one command share: limits, a cache of answers, and the bill. */
#pragma once

#include "base/json.h"

#include <stdint.h>

typedef struct {
    size_t concurrency; /* requests under way at once to one model, at least 1 */
    size_t retries;
    double timeout_seconds;
    size_t max_tokens;    /* of one reply, its reasoning included */
    size_t budget_tokens; /* no request is sent once this many are spent; 0 for no limit */
} HpHostedSettings;

typedef struct {
    /* Sets *text to a new string, or to NULL if there is no such answer. */
    bool (*find)(void *data, const char *key, char **text, size_t *n_tokens, GError **error);
    /* `text` is NULL for a reply that was paid for but is of no use. */
    bool (*keep)(void *data, const char *key, const char *text, size_t n_tokens, GError **error);
    void *data;
} HpAnswerCache;

typedef struct {
    size_t questions, cached, retries, failed;
    uint64_t tokens;
} HpBill;

typedef struct {
    HpHostedSettings settings;
    HpAnswerCache cache; /* zeroed for none */
    /* Optional. Called several times a second during a wait, which it cancels by failing. */
    bool (*goes_on)(void *data, GError **error);
    void *data;
    /* Optional. Tells the user of trouble that the work goes on after. */
    void (*note)(const char *format, ...) G_GNUC_PRINTF(1, 2);
    bool is_used;    /* a hosted model has been opened */
    bool has_failed; /* a wait has failed, uncancelled, since the latest question was asked */
    HpBill bill;
    char last_failure[512]; /* why the latest of the failed questions did */
} HpAccount;

/* What has been added to a bill since it stood at `before`. */
HpBill hp_bill_since(HpBill before, HpBill now);
/* Under the names of its fields. */
json_t *hp_bill_json_new(HpBill bill);
