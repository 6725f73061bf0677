#include "run/acceptance.h"

#include <math.h>

static const double widest_margin = 0.10, narrowest_margin = 0.04;
/* Standard errors. One look would need 1.65 for an error of 5%, but there may be four. */
static const double certainty = 2.2;

bool hp_accepts(HpPaired paired)
{
    return paired.n_gained >= paired.n_lost;
}

bool hp_call_is_close(HpPaired paired)
{
    /* As in Agresti and Min's interval, half a task joins each of the four kinds, so that a few
     * tasks with equal outcomes don't pass for certainty. */
    double n = (double)paired.n_tasks + 2;
    double gained = ((double)paired.n_gained + 0.5) / n, lost = ((double)paired.n_lost + 0.5) / n;
    double gain = gained - lost, standard_error = sqrt((gained + lost - gain * gain) / n);
    double mean_success = ((double)paired.n_won_by_both + 0.5) / n + (gained + lost) / 2;
    double margin = fmin(fmax(1 - mean_success, narrowest_margin), widest_margin);
    return fabs(gain) + margin < certainty * standard_error;
}
