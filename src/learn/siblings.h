/* Step-level preferences: which of two sibling turns of a search is the better. */
#pragma once

#include "agent/search.h"

typedef struct {
    const HpNode *winner, *loser;
} HpSiblings;

/* An array of HpSiblings, in no order of merit: every two children of one node, in each HpSearch,
 * that have both been visited and were not dropped. */
GArray *hp_siblings_new(const GPtrArray *searches);

/* Of the siblings that both the critic and their outcomes tell apart: their number, and those on
 * whose order the two agree. */
typedef struct {
    size_t n, n_agreed;
} HpAgreement;

HpAgreement hp_siblings_agreement(const GArray *siblings);
/* Whether the 95% interval of that share lies above a half. */
bool hp_agreement_beats_chance(HpAgreement agreement);

/* A new array of those whose values differ by more than theta, the winner first. A value is
 * alpha * outcome + (1 - alpha) * score, or the outcome alone where no critic has ranked them.
 * The loser's outcome is its ceiling.
 * Unless the critic is trusted, the winner's outcome must be the higher too. */
GArray *hp_siblings_prefer(const GArray *siblings, double alpha, double theta, bool trusted);
