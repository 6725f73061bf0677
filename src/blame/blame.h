/* Where episodes went wrong. They are added one at a time, and only those that are to be replayed
 * stay in memory. docs/runs.md describes the report. */
#pragma once

#include "base/file.h"
#include "blame/replays.h"

typedef struct {
    /* It finds the pivots where no distance does, and with checks_teacher is compared with the
     * distance elsewhere. The expert can't review what is not replayed: a pivot is then the turn at
     * which a trial parts from a won one. */
    const HpTeacher *teacher;
    bool checks_teacher;
    size_t max_candidates; /* turns that it may name in an episode */
    size_t max_mistakes;   /* drawn at random to be replayed; 0 without a policy */
    size_t max_turns;      /* the policy's: a later mistake can't be replayed */
    uint64_t seed;
    /* Says which episodes were lost, but for those that have an outcome. NULL if the environment
     * does. */
    const HpTeacher *judge;
    HpWriter *pairs; /* for chats: takes a preference line for each first mistake; may be NULL */
    const json_t *known_tools; /* judge the corrections of an episode that has none; may be NULL */
} HpBlameSettings;

typedef struct HpBlame HpBlame;

/* What the settings point to is lent for its life. */
HpBlame *hp_blame_new(HpBlameSettings settings);
void hp_blame_free(HpBlame *blame);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpBlame, hp_blame_free)

/* `number` names the episode in the report. Episodes are taken up in batches, the last of them by
 * hp_blame_flush. Both fail only if the teacher or the judge can't work at all, or the pairs can't
 * be written. */
bool hp_blame_add_take(HpBlame *blame, HpTrace *trace, size_t number, GError **error);
bool hp_blame_flush(HpBlame *blame, GError **error);

/* The report on all that was taken up. May be called once. `plan` is NULL for no replays. If they
 * fail, the report has those that were finished, and says why in "replays_stopped". */
json_t *hp_blame_report_new(HpBlame *blame, const HpReplayPlan *plan);
