/* Evaluations: which tasks are played, what came of each, and what that adds up to. */
#pragma once

#include "agent/agent.h"
#include "base/json.h"
#include "run/acceptance.h"

/* A new array that lends n of the split's task ids, or all if it has no more, in sorted order.
 * They are a random sample that depends on the ids alone, and a smaller sample is part of a larger.
 */
GPtrArray *hp_sample_tasks(const HpEnv *env, const char *split, size_t n, GError **error);

/* {"decoding": "constrained", "listed" (to a hosted model) or "free", "outcomes": [...]} for one
 * HpEpisode on each task. An outcome has "task", "kind", "success", "reward", "turns", "invalid"
 * (those of its turns that held no action which the environment offers), "tokens" (of each turn's
 * prompt and reply, as a hosted model bills them), "ending" and, if it was cut short, "error".
 * "cut_replies" counts those that ran into their limit on tokens, if any did. */
json_t *hp_evaluation_new(const HpAgent *agent, const GPtrArray *episodes);

/* The evaluation with its totals: "tasks", "success", "interval", "reward", "turns", "truncated",
 * "errors" and "by_kind", and where the outcomes have them, "invalid" (a share of the turns) and
 * "episode_tokens" (a mean). Every task counts, however its episode ended, but for those that a
 * judge gave no answer on. Their outcomes are marked "unjudged", and the totals count them under
 * that name. Success and reward leave them out, and are null if that leaves none.
 *
 * Each task may have several outcomes, as many as the others. Success is then the mean of those
 * tries, and "all_tries" has their number as "tries", and the "success" and "interval" of winning
 * them all. A task is unjudged if any try is. */
json_t *hp_evaluation_summary_new(const json_t *evaluation);
/* Those totals alone, without "by_kind". */
json_t *hp_outcomes_totals_new(const json_t *outcomes);

/* An object that holds a list of outcomes under each of their texts for `key`, such as "task". */
json_t *hp_outcomes_group_new(const json_t *outcomes, const char *key);
/* The share of one task's outcomes that were won; NAN if any is unjudged. */
double hp_tries_share_won(const json_t *tries);

/* By task, which is the order of hp_sample_tasks. */
void hp_outcomes_sort(json_t *outcomes);
/* Over the tasks that both lists have, once each, and that a judge has answered on. */
HpPaired hp_outcomes_pair(const json_t *before, const json_t *after);

/* "gain" in success with its "interval", and the tasks "gained" and "lost", between two evaluations
 * of the same tasks in the same order. JSON null if their tasks differ. */
json_t *hp_evaluation_gain_new(const json_t *before, const json_t *after);

/* The low (0) or high (1) end of the "interval" of a summary or a gain, in percent. */
double hp_interval_percent(const json_t *object, size_t end);

/* Fails, with a cause, if most of an evaluation's episodes broke: its rate would say nothing of the
 * agent. */
bool hp_evaluation_check(const json_t *evaluation, GError **error);
