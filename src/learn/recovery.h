/* Playing on from pivotal turns, with hints. */
#pragma once

#include "learn/method.h"

typedef struct {
    size_t n_turns;        /* hinted turns after a pivot */
    size_t max_recoveries; /* in a step */
    bool shuffles_hints;   /* see hp_hint_choose */
} HpRecoverySettings;

/* Branches a recovery off each pivot, up to the step's cap. Returns a new array that lends the
 * hinted turns that are fit to train on, and sets the share of all hinted turns that obeyed. */
GPtrArray *hp_pivots_recover(const HpStepContext *context, HpRecoverySettings settings,
                             const GPtrArray *pivots, HpMean *hints_followed, HpStepResult *result,
                             GError **error);
/* The same for one hinted turn in the place of each pivot. */
GPtrArray *hp_pivots_correct(const HpStepContext *context, HpRecoverySettings settings,
                             const GPtrArray *pivots, HpStepResult *result, GError **error);
