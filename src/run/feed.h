/* A run's figures for other programs to follow: metrics.jsonl, and a TensorBoard event file.
 *
 * Both grow with each step, saved or not. They are only copies: each process that trains the run
 * writes them afresh from the store, so what a crash takes from that is gone from them too. */
#pragma once

#include "run/step_record.h"
#include "run/store.h"

typedef struct HpFeed HpFeed;

/* For the leader of a run's writers. The store is lent for the feed's life. */
HpFeed *hp_feed_new(HpStore *store, GError **error);
void hp_feed_free(HpFeed *feed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpFeed, hp_feed_free)

/* Each takes what the store is given (run/records.h), and does nothing with a NULL feed. */
bool hp_feed_step(HpFeed *feed, const HpStepRecord *record, GError **error);
bool hp_feed_validation(HpFeed *feed, const json_t *validation, GError **error);
bool hp_feed_evaluation(HpFeed *feed, int stage, const json_t *evaluation, GError **error);
