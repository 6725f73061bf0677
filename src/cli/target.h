/* What a command works on: MODEL, RUN or RUN@STAGE, where STAGE is a number, "start" or "best". */
#pragma once

#include "cli/options.h"

typedef struct {
    HpStore *store; /* NULL for a model */
    /* The stage that was named, or else the last with a checkpoint; HP_STAGE_START if none has. */
    int stage;
    bool names_stage;
    HpRecipe recipe; /* a run's keys, but for its machine and stages, under the overrides */
    const HpPosition *position; /* the best checkpoint, or else that stage's; NULL if it has none */
    char *checkpoint;           /* its folder */
} HpTarget;

/* `overrides` may be NULL, and may set the keys of `groups`. */
HpTarget *hp_target_open(const char *operand, GStrv overrides, unsigned groups, GError **error);
/* Refuses anything but a run. */
HpTarget *hp_target_open_run(const char *operand, GError **error);
void hp_target_free(HpTarget *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTarget, hp_target_free)

/* Fails unless a run's weights will stay what they are: those of a finished stage, or the best of a
 * finished run. `name` is the operand. */
bool hp_target_check_settled(const HpTarget *target, const char *name, GError **error);
/* Whether the stage went on past these weights, so that its evaluation is not theirs. */
bool hp_target_is_superseded(const HpTarget *target);
/* A name for a run's stage that means the same later, and in any folder. */
char *hp_target_exact_name_dup(const HpTarget *target);
/* Lent for the target's life. */
HpOrigin hp_target_get_origin(const HpTarget *target);
/* Says on standard error where the weights are not those of a finished stage. */
void hp_target_note_unfinished(const HpTarget *target);
HpPolicy *hp_target_open_policy(const HpTarget *target, GError **error);
