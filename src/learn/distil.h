/* Distillation: D = logp(reply | prompt + note) - logp(reply | prompt), token by token, becomes a
 * term of the advantage. The second is the student's as the step began, and the first is its own
 * too, or a teacher's. */
#pragma once

#include "learn/batch.h"

/* One term of the advantage: weight * clip(D, -bound, bound). */
typedef struct {
    double weight, bound;
    double n_replies, sum_d; /* what it has been added to, and their unclipped D */
    double n_followed, sum_noted_prob, sum_plain_prob; /* of the replies that obeyed a hint */
    double mass;       /* the sum of the absolute values that it has added */
    double n_unscored; /* notes that left their reply no room in the context */
} HpTerm;

/* The gaps D that are still to be scored. They are scored together, to share their prefixes. */
typedef struct HpGaps HpGaps;

/* `scorer` is the student's engine, or that of a teacher with its vocabulary. */
HpGaps *hp_gaps_new(const HpAgent *agent, HpEngine *scorer);
void hp_gaps_free(HpGaps *gaps);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpGaps, hp_gaps_free)

/* For a reply that was sampled unaided. Takes the prompt with the note. */
void hp_gaps_add_recorded(HpGaps *gaps, HpSample *sample, GArray *noted_prompt, HpTerm *term);
/* That for each of the episode's turns, with a lesson as the note, or with none if that is NULL. */
void hp_gaps_add_episode(HpGaps *gaps, const HpBatch *batch, const HpEpisode *episode,
                         const char *lesson, HpTerm *term);
/* For a reply that was sampled with a hint. Its old_logp becomes that of the unhinted prompt. */
void hp_gaps_add_hinted(HpGaps *gaps, HpSample *sample, HpTerm *term);
/* Scores the side of each gap that sampling didn't give, and adds the terms to the weights. */
void hp_gaps_apply(HpGaps *gaps);
/* The same where the scorer is that teacher's, who is charged for it. */
void hp_gaps_apply_as(HpGaps *gaps, const HpTeacher *teacher);
