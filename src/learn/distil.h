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
} HpAdvantageTerm;

/* The log-ratios D that are still to be scored. They are scored together, to share their
 * prefixes. */
typedef struct HpLogRatios HpLogRatios;

/* `scorer` is the student's engine, or that of a teacher with its vocabulary. */
HpLogRatios *hp_log_ratios_new(const HpAgent *agent, HpEngine *scorer);
void hp_log_ratios_free(HpLogRatios *ratios);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpLogRatios, hp_log_ratios_free)

/* For a reply that was sampled unaided. Takes the prompt with the note. */
void hp_log_ratios_add_recorded(HpLogRatios *ratios, HpSample *sample, GArray *noted_prompt,
                                HpAdvantageTerm *term);
/* That for each of the episode's turns, with a lesson as the note, or with none if that is NULL. */
void hp_log_ratios_add_episode(HpLogRatios *ratios, const HpBatch *batch, const HpEpisode *episode,
                               const char *lesson, HpAdvantageTerm *term);
/* For a reply that was sampled with a hint. Its old_logp becomes that of the unhinted prompt. */
void hp_log_ratios_add_hinted(HpLogRatios *ratios, HpSample *sample, HpAdvantageTerm *term);
/* Scores the side of each log-ratio that sampling didn't give, and adds the terms to the
 * weights. */
void hp_log_ratios_apply(HpLogRatios *ratios);
/* The same where the scorer is that teacher's, who is charged for it. */
void hp_log_ratios_apply_as(HpLogRatios *ratios, const HpTeacher *teacher);
