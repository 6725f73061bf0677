/* Repairing lost episodes. The teacher reviews a task's lost episode, the policy plays on from the
 * teacher's action at the turn that was faulted, and if that loses too, the teacher looks again. */
#pragma once

#include "learn/method.h"

typedef struct {
    size_t group;          /* attempts at each task */
    size_t max_rounds;     /* reviews of one task */
    size_t max_candidates; /* turns that one review may fault */
    bool plays_on;         /* or else a branch stops after the teacher's action */
} HpRepairSettings;

/* A faulted turn, and the episode that begins with the teacher's action in its place. */
typedef struct {
    HpTurn *taken;
    HpEpisode *branch;
    size_t round, task; /* each counted from 0 */
} HpRepair;

typedef struct {
    GArray *list;                 /* HpRepair, by round and then by task */
    double n_named, n_resolved;   /* the teacher's actions: all, and those that are allowed ones */
    double n_failed, n_misplaced; /* see HpReview */
} HpRepairs;

/* As hp_groups_play, and then repairs each task that was lost. With a hosted teacher, no task waits
 * for another: its review goes out as its episodes end, and its repair starts as the answer comes.
 */
HpRepairs *hp_repairs_play(const HpStepContext *context, HpRepairSettings settings,
                           HpStepResult *result, GError **error);
void hp_repairs_free(HpRepairs *repairs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpRepairs, hp_repairs_free)
