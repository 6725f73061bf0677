/* What a command works on: MODEL, RUN or RUN@STAGE, where STAGE is a number, "start", "last" or
 * "best". RUN alone names the weights that validation has accepted. */
#pragma once

#include "recipe/recipe.h"

typedef struct {
    HpStore *store; /* NULL for a model */
    int stage;      /* that the weights belong to, or HP_STAGE_START */
    bool names_stage;
    bool is_validations_choice;
    HpRecipe recipe; /* a run's keys, but for its machine and stages, under the overrides */
    const HpPosition *position; /* NULL if the run has no copy of its starting weights */
    char *checkpoint;           /* its folder */
} HpTarget;

/* `overrides` may be NULL, and may set the keys of `groups`. */
HpTarget *hp_target_open(const char *operand, GStrv overrides, unsigned groups, GError **error);
/* These two refuse anything but a run. */
HpTarget *hp_target_open_run(const char *operand, GError **error);
HpTarget *hp_target_open_run_with(const char *operand, GStrv overrides, unsigned groups,
                                  GError **error);
void hp_target_free(HpTarget *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTarget, hp_target_free)

/* Fails unless a run's weights will stay what they are: those of a finished stage that was named,
 * or any of a finished run. `name` is the operand. */
bool hp_target_check_settled(const HpTarget *target, const char *name, GError **error);
/* Where the store has the evaluation of these weights, if it has one: their stage, or
 * HP_STAGE_ACCEPTED where that went on past them. */
int hp_target_evaluation_stage(const HpTarget *target);
/* The stage of a training step's episodes, or with step 0 that of the evaluation's. RUN alone means
 * the steps of the last stage. */
int hp_target_episodes_stage(const HpTarget *target, size_t step);
/* A name for a run's stage that means the same later, and in any folder. */
char *hp_target_exact_name_dup(const HpTarget *target);
/* Lent for the target's life. */
HpOrigin hp_target_get_origin(const HpTarget *target);
/* Says on standard error which of a run's weights these are, and why, unless its name says so. */
bool hp_target_note_weights(const HpTarget *target, GError **error);
/* Says there too what the run's plan warns of. */
void hp_target_note_warnings(const HpTarget *target);
/* A sentence if `spec` is the run's own environment, and its tasks are no longer those that the run
 * began with; else NULL. */
char *hp_target_tasks_warning_dup(const HpTarget *target, const char *spec, const HpEnv *env);
/* How it plays the environment `spec`. In its own, a run keeps the values of recipe/resolved.h. */
HpAgentSettings hp_target_agent_settings(const HpTarget *target, const char *spec);
/* If it is quantised, the target's recipe then names the precision. */
HpPolicy *hp_target_open_policy(HpTarget *target, GError **error);
