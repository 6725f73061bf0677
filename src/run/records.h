/* What a run records as it goes, and how that is read back. Nothing added here lasts until the
 * store commits it. */
#pragma once

#include "agent/episode.h"
#include "run/step_record.h"
#include "run/store.h"

/* `trees` holds the HpTree that the step played. */
bool hp_record_step(HpStore *store, const HpStepRecord *record, const GPtrArray *trees,
                    GError **error);
/* A stage's history: those records in order, as JSON. */
json_t *hp_read_steps(HpStore *store, int stage, GError **error);

/* `evaluation` is hp_evaluation_new's, made of `trees` with the weights that `stage` left. */
bool hp_record_evaluation(HpStore *store, int stage, const json_t *evaluation,
                          const GPtrArray *trees, GError **error);
/* JSON null if the stage has not been evaluated. */
json_t *hp_read_evaluation(HpStore *store, int stage, GError **error);

/* `validation` is an evaluation's summary, with the "stage" and "step" after which it was played,
 * the stage's "forward_tokens" until then, its own "seconds", and the "decision" that docs/runs.md
 * describes. */
bool hp_record_validation(HpStore *store, const json_t *validation, GError **error);
/* Those, for one stage or HP_STAGE_START, and in order. */
json_t *hp_read_validations(HpStore *store, int stage, GError **error);
/* False for the end of a stage that was accepted without being measured. */
bool hp_validation_has_figures(const json_t *validation);
/* The one of those that followed that step; NULL if there is none. */
json_t *hp_validation_find(const json_t *validations, size_t step);
typedef struct {
    double tokens;  /* computed in training steps */
    double calls;   /* to teachers and critics */
    double seconds; /* of steps and validations */
} HpSpending;

/* What a stage has spent so far, and what the run spent before it. */
bool hp_read_spending(HpStore *store, int stage, HpSpending *own, HpSpending *earlier,
                      GError **error);

/* The turns from a task's start to the row `last_turn`. Turn 0 has the first "observation" alone;
 * the others add "prompt" and "reply" (ids), "text", "action", "hint", "gold" and "reward". */
json_t *hp_read_turns(HpStore *store, json_int_t last_turn, GError **error);

/* The "task", "seed", "success" and "last_turn" of what the policy played unaided in a step, which
 * counts from 1, or with step 0 in the stage's evaluation. */
json_t *hp_list_rollouts(HpStore *store, int stage, size_t step, GError **error);

typedef struct {
    int stage;
    size_t step;      /* counted from 1; 0 for the evaluation after the stage */
    const char *task; /* NULL for any */
    size_t n;         /* at most this many */
} HpEpisodeQuery;

/* Episodes in the order they were recorded. Each has "task", "kind", "success", "reward", "ending",
 * "error", "lesson" and those "turns". */
json_t *hp_read_episodes(HpStore *store, HpEpisodeQuery query, GError **error);
