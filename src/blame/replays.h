/* Proof by replay: a policy plays on from an episode's first pivot, with and without corrections.
 */
#pragma once

#include "blame/trace.h"
#include "teacher/teacher.h"

typedef enum {
    HP_REPLAY_KEPT,      /* from just after the mistake: this is the recovery rate */
    HP_REPLAY_RESAMPLED, /* from just before it */
    HP_REPLAY_LATER,     /* the best action at a random later turn that was no pivot */
    HP_REPLAY_REPLACED,  /* the best action in its place */
    HP_REPLAY_GUIDED,    /* the mistake, and then the best action twice */
    HP_N_REPLAYS,
} HpReplayKind;

extern const char *const hp_replay_names[HP_N_REPLAYS];

typedef struct {
    const HpAgent *policy;
    const HpTeacher *teacher; /* names the best action where no distance does */
    size_t n_replays;         /* of each mistake, in each way */
    size_t n_kinds;           /* the first so many ways are played */
    HpWatcher watcher;
} HpReplayPlan;

/* The share of its replays that were won, in each way; NAN where none could be played. */
typedef struct {
    double won[HP_N_REPLAYS];
    size_t n_broken;
} HpReplayed;

/* A new array with an HpReplayed for each HpTrace, which must have a pivot within the policy's
 * turns. After an error it holds what was finished. */
GArray *hp_replay(const GPtrArray *traces, const HpReplayPlan *plan, GError **error);
