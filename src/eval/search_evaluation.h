/* Evaluation with search, beside best-of-n sampling. Both have the same budget of tokens for each
 * task, see the true reward of every try, and stop at the first success. */
#pragma once

#include "base/json.h"
#include "teacher/teacher.h"

/* The keys of hp_evaluation_summary_new for the search's best tries, and:
 *   "tries", "tokens" (as the budget counts them), "computed_tokens", "afresh_tokens", "dropped"
 *   "best_of_n"     all of the above, for the baseline
 *   "one_try"       the summary of the baseline's first tries
 *   "over_best_of_n" the paired gain, as from hp_evaluation_gain_new
 *   "budget_tokens" for each task: the settings', or what `rollouts` plain episodes cost
 *   "selection"     "unsure" (search_unsure.h) or "ucb"
 *   "sees"          sentences that say what the search knew
 *   "critic"        "name", "rankings", "unreadable", "compared", and "agreement" with the expert,
 *                   its "interval" and "chance", which are missing where nothing was compared
 * `tasks` holds at least one id. `ranker` is the critic, or NULL. */
json_t *hp_search_evaluation_new(const HpAgent *agent, const HpTeacher *ranker,
                                 const GPtrArray *tasks, uint64_t seed,
                                 const HpSearchSettings *settings, bool where_unsure,
                                 HpWatcher watcher, GError **error);

/* `evaluation` is hp_search_evaluation_new's. */
char *hp_search_table_new(const json_t *evaluation);
