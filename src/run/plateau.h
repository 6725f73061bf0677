/* Whether a stage has stopped improving. */
#pragma once

#include "base/json.h"

/* An agent that wins a smaller share than this has few wins of its own to learn from. */
#define HP_WEAK_SUCCESS 0.25

/* Whether a validation's "decision" is for weights that clearly beat their rival. */
bool hp_decision_is_gain(const json_t *decision);

/* The step of the first validation that shows so, or 0. It is the second in a row that brought no
 * gain, either in validation or in training, or the first whose rival won every task. While
 * training wins some episodes, but under HP_WEAK_SUCCESS, it is the fourth in a row. The lists
 * are a stage's records, as hp_read_validations and hp_read_steps give them. */
size_t hp_plateau_find(const json_t *validations, const json_t *steps);

/* The first step after which training has next to nothing left to learn from, or 0. That step won
 * every episode, and at most 1% were lost on the last 100 tasks. Each step has n_tasks. */
size_t hp_mastery_find(const json_t *steps, size_t n_tasks);
