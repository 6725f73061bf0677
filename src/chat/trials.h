/* Where a lost trial of a task parts from a won one.
 *
 * If the two are the same until the agent acts differently, they part at that reply. Often they are
 * not, since a customer words things anew in each trial. They are then compared by their calls, and
 * each parts at its first call that the other never made. A trial that has no such call parts where
 * the other's call was due. */
#pragma once

#include "chat/survey.h"

typedef struct {
    size_t lost, won;       /* the two trials, as indices of the survey's rows */
    size_t lost_at, won_at; /* the replies at which they part, as indices of their messages */
    bool is_exact;          /* all before them is the same, but for words beside calls */
} HpDivergence;

/* Compares two lists of messages, and fills in all of `divergence` but the rows. False if they
 * don't part at a reply, as when they are the same or one stops short. */
bool hp_trials_part(const json_t *lost, const json_t *won, HpDivergence *divergence);

/* A new array with an HpDivergence for each lost row that has one, in the rows' order. Its partner
 * is the won trial of its task that it follows the longest. */
GArray *hp_divergences_new(const HpLog *log, const GArray *rows, GError **error);
