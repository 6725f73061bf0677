/* The losses' formulas. */
#include "learn/loss.h"

#include <math.h>

/* A larger ratio would leave the range of the floats that gradients are kept in. At e^20 the token
 * already decides the direction of the clipped gradient, so holding it there changes no step. */
#define MAX_LOG_RATIO 20.0

HpLoss hp_loss_cross_entropy(double logp)
{
    return (HpLoss){-logp, -1};
}

HpLoss hp_loss_clipped(double logp, double old_logp, double advantage, double clip)
{
    double ratio = exp(fmin(logp - old_logp, MAX_LOG_RATIO));
    double gain = advantage * ratio;
    double capped = advantage * fmin(fmax(ratio, 1 - clip), 1 + clip);
    /* The ratio is its own derivative; where the cap binds, the loss is flat. */
    return capped < gain ? (HpLoss){-capped, 0} : (HpLoss){-gain, -gain};
}

HpLoss hp_loss_kl(double logp, double reference_logp)
{
    double k = fmin(reference_logp - logp, MAX_LOG_RATIO);
    return (HpLoss){expm1(k) - k, -expm1(k)};
}

bool hp_group_advantages(const double *rewards, size_t n, HpScale scale, double *advantages)
{
    /* Measured from the first reward, equal rewards are exactly 0 and nothing is left to round. */
    double mean = 0, squares = 0, lowest = 0;
    for (size_t i = 0; i < n; i++)
        mean += (rewards[i] - rewards[0]) / (double)n;
    for (size_t i = 0; i < n; i++) {
        advantages[i] = rewards[i] - rewards[0] - mean;
        squares += advantages[i] * advantages[i];
        lowest = fmin(lowest, advantages[i]);
    }
    if (squares == 0)
        return false;
    double divisor = scale == HP_SCALE_MEAN ? -lowest : sqrt(squares / (double)(n - 1));
    for (size_t i = 0; scale != HP_SCALE_NONE && i < n; i++)
        advantages[i] /= divisor + 1e-6;
    return true;
}
