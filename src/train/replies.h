/* Replies that were of little use to a step: the student's that ran into their limit on tokens, and
 * hosted models' that could not be read. No method need look for these itself. */
#pragma once

#include "learn/method.h"

typedef struct {
    size_t n_replies, n_cut, n_tokens; /* a hosted model's replies have no tokens here */
} HpReplyCounts;

/* Of the replies in the trees that a model wrote. */
HpReplyCounts hp_replies_count(const GPtrArray *trees);

/* Adds the metrics "replies", "cut_replies" and "reply_tokens" (a mean), if the step sampled any.
 */
void hp_replies_log(HpReplyCounts counts, HpStepResult *result);

/* Collective. A method that learnt nothing says what it saw, such as equal rewards or no allowed
 * action. Where such replies are the likelier cause, this says so in its note. The result is that
 * of all ranks; the counts and the step's bill are this rank's. */
void hp_replies_explain_idle(HpStepResult *result, HpReplyCounts own, HpBill bill,
                             const char *last_failure);
