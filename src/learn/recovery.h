/* Playing on from pivotal turns, with hints. */
#pragma once

#include "learn/method.h"

/* Branches a recovery off each pivot, up to the step's cap. Returns a new array that lends the
 * hinted turns that are fit to train on. */
GPtrArray *hp_pivots_recover(const HpStepContext *context, const GPtrArray *pivots,
                             HpStepResult *result, GError **error);
/* The same for one hinted turn in the place of each pivot. */
GPtrArray *hp_pivots_correct(const HpStepContext *context, const GPtrArray *pivots,
                             HpStepResult *result, GError **error);
