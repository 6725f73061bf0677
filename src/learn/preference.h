/* Direct preference optimisation, as dpo, agentq and pivotq use it. */
#pragma once

#include "learn/loss.h"
#include "learn/method.h"
#include "learn/pair.h"
#include "learn/shared_keys.h"

/* -log sigmoid(beta * margin), and its derivative by the margin: how much more the winner's
 * log-prob has risen over its reference than the loser's has. */
HpLoss hp_loss_dpo(double margin, double beta);

/* Trains on the pairs, and logs the metrics of hp_optimise and of the pairs. Each loss is a mean
 * over its update's pairs. */
bool hp_preferences_train(const HpStepContext *context, HpDpoSettings dpo, const GPtrArray *pairs,
                          HpStepResult *result, GError **error);
/* Adds the step's fresh pairs to the replay buffer, and trains on those of the last `buffer` steps.
 * `wins` is NULL, or else from hp_wins_new. Their cross-entropy then joins the gradient but not the
 * metric "loss", and the gradient is a mean over the update's tasks, so that a step with few pairs
 * makes no more of each. */
bool hp_preferences_learn(const HpStepContext *context, HpDpoSettings dpo, const GPtrArray *fresh,
                          const GPtrArray *wins, HpStepResult *result, GError **error);

/* Gives pairs that no policy sampled the log-probs of the stage's first weights. */
void hp_preferences_score_reference(const HpStepContext *context, const GPtrArray *pairs);
/* The same with the present weights, for a reply that was scripted or drawn with actions barred. */
void hp_preferences_score_now(const HpStepContext *context, const GPtrArray *pairs);
/* The sum of their losses under the present weights. */
double hp_preferences_sum_loss(const HpStepContext *context, HpDpoSettings dpo,
                               const GPtrArray *pairs);
