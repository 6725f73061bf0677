/* A result is an evaluation with its origin: all that `compare` needs to know of who played it. It
 * reads alike from a run and from a file that `eval --json` wrote. */
#pragma once

#include "recipe/target.h"

/* The origin of an evaluation of the target. `model` is NULL if not open.
 *   "settings"  the keys that bear on the result, with their text. A key that the evaluation
 *               changed has the text that a run trained with under "trained.KEY"
 *   "digests"   for keys that name something, what that held. That of `from` leaves out the seed
 *   "training"  for weights that a run trained: the "computed_tokens", "seconds", "hosted_tokens"
 *               and "teacher_calls" (null if it didn't count them) of its own stages */
json_t *hp_result_origin_new(const HpTarget *target, const HpModel *model, bool searches,
                             GError **error);

/* RUN, RUN@STAGE or a file, as an entrant of eval/comparison.h. */
json_t *hp_result_load(const char *operand, GError **error);
