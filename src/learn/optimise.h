/* The optimiser updates that end a step of any method. */
#pragma once

#include "learn/method.h"

/* The learning rate at a step of a stage of n_steps. */
double hp_learning_rate(const HpOptimiserSettings *settings, double peak, size_t step,
                        size_t n_steps);

/* Adds the gradient of a step's index-th update to the engine's, and sets its loss. Returns the
 * number of tokens trained. Each is this rank's part, and no tokens on any rank leaves the update
 * out. */
typedef size_t (*HpBackward)(void *data, size_t index, double *loss);

/* Takes n updates, which may be 0, and adds the metrics "loss", "grad_norm", "lr", "updates" and
 * "trained_tokens". */
bool hp_optimise(const HpStepContext *context, size_t n, HpBackward backward, void *data,
                 HpStepResult *result, GError **error);
