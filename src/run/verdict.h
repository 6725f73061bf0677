/* A run in a few sentences. They are made from its summary (run/summary.h), and name no path. */
#pragma once

#include "base/json.h"

/* Which weights the run's bare name stands for, and why, as one sentence. */
char *hp_weights_choice_dup(const json_t *summary);

/* A list of sentences: what the run gained, what it cost and, if it stalled or was cut short, the
 * likely cause with the key to change. */
json_t *hp_verdict_new(const json_t *summary);

/* Such as "40 s", "12 min" or "3 h". */
char *hp_duration_dup(double seconds);
