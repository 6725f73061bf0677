/* Pure losses: log-probs in, a value and its derivative out. Each is for one token. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double value;
    double dlogp; /* the derivative by the token's log-prob */
} HpLoss;

HpLoss hp_loss_cross_entropy(double logp);
/* -min(r A, clip(r, 1 - clip, 1 + clip) A), where r = exp(logp - old_logp). */
HpLoss hp_loss_clipped(double logp, double old_logp, double advantage, double clip);
/* exp(k) - k - 1, where k = reference_logp - logp. */
HpLoss hp_loss_kl(double logp, double reference_logp);

/* What a group's advantages are divided by, after 1e-6 is added to it. */
typedef enum {
    HP_SCALE_NONE,
    HP_SCALE_DEVIATION, /* the sample deviation of its rewards */
    /* Their mean, measured from the lowest. For wins and losses that is the rate of success, as in
     * MaxRL (Tajwar et al., arXiv 2602.02710), so a task counts more the less often it is won. */
    HP_SCALE_MEAN,
} HpScale;

/* What the key `normalise` means by itself. */
static inline HpScale hp_scale_of(bool normalise)
{
    return normalise ? HP_SCALE_DEVIATION : HP_SCALE_NONE;
}

/* Each reward less the group's mean, over its scale. Returns false, with every advantage exactly 0,
 * if the rewards are all equal. */
bool hp_group_advantages(const double *rewards, size_t n, HpScale scale, double *advantages);
