/* What a command skipped, cut or left unenforced, totalled in sentences. Each function appends to a
 * JSON list, unless that has the sentence already. */
#pragma once

#include "agent/agent.h"

/* Consumes the sentence, which may be NULL for none. */
void hp_warnings_add_take(json_t *warnings, char *sentence);

/* Of the logs that a plan's stages learn from, after those warnings that the plan holds. */
void hp_warnings_add_plan(json_t *warnings, const json_t *plan);
/* Of the training steps and evaluations in a run's summary. */
void hp_warnings_add_results(json_t *warnings, const json_t *summary);
/* Of one evaluation. */
void hp_warnings_add_evaluation(json_t *warnings, const json_t *evaluation);

/* Of schema keywords, as hp_tools_find_unenforced gathers them. */
void hp_warnings_add_unenforced(json_t *warnings, json_t *found);
/* Collective. Of what the agent has met so far: keywords that its decoding left unenforced, and an
 * environment that ignores its seed. The agent may be NULL. */
void hp_warnings_add_play(json_t *warnings, const HpAgent *agent);
