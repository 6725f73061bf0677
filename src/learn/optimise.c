/* The schedule of the learning rate, and the loop of a step's updates. */
#include "learn/optimise.h"

#include "base/cluster.h"
#include "base/halt.h"

#include <math.h>

enum { BUDGET_STEPS = 50 }; /* the schedule treats a budget as this many steps */

double hp_learning_rate(const HpOptimiserSettings *settings, double peak, size_t step,
                        size_t n_steps)
{
    double n_rising = floor(settings->warmup * (double)n_steps), at = (double)step;
    if (at < n_rising)
        return peak * (at + 1) / (n_rising + 1);
    double fallen = (1 - cos(G_PI * (at - n_rising) / ((double)n_steps - n_rising))) / 2;
    return peak * (1 - settings->decay * fallen);
}

/* In a cooldown, the rate goes in a straight line to where its cosine would have brought it. */
static double in_cooldown(const HpStepContext *context, double rate, double peak)
{
    HpCooldown cooldown = context->cooldown;
    if (!cooldown.end_step)
        return rate;
    double lowest = fmin(rate, peak * (1 - context->settings->optimiser.decay));
    double left = fmax((double)cooldown.end_step - 1 - (double)context->step, 0) /
                  (double)(cooldown.end_step - cooldown.first_step);
    return lowest + left * (rate - lowest);
}

static HpAdamW adamw_for(const HpStepContext *context)
{
    const HpOptimiserSettings *settings = &context->settings->optimiser;

    double peak =
        hp_stage_peak_rate(context->settings, hp_engine_info(context->agent->engine).train);
    /* The schedule follows whichever will end the stage first. */
    size_t step = context->step, n_steps = hp_stage_n_steps(context->settings);
    if ((context->settings->budget_tokens || context->spent_share > 0) &&
        context->spent_share >= (double)step / (double)n_steps) {
        step = MIN((size_t)(context->spent_share * BUDGET_STEPS), BUDGET_STEPS - 1);
        n_steps = BUDGET_STEPS;
    }
    return (HpAdamW){
        .learning_rate =
            in_cooldown(context, hp_learning_rate(settings, peak, step, n_steps), peak),
        .beta1 = settings->beta1,
        .beta2 = settings->beta2,
        .epsilon = settings->epsilon,
        .weight_decay = settings->weight_decay,
        .max_grad_norm = settings->grad_clip,
    };
}

bool hp_optimise(const HpStepContext *context, size_t n, HpBackward backward, void *data,
                 HpStepResult *result, GError **error)
{
    if (!hp_watcher_report(context->watcher, "update", &(HpTally){0}, 0, error))
        return false;
    HpAdamW adamw = adamw_for(context);
    double losses = 0, norms = 0, n_taken = 0, n_trained = 0;
    for (size_t i = 0; i < n; i++) {
        double loss = 0, norm = 0;
        size_t n_own = backward(data, i, &loss);
        if (hp_halt_has_cut())
            return hp_fail(error, HP_ERROR_IO, "interrupted");
        size_t n_tokens = hp_cluster_count(n_own, NULL);
        hp_cluster_sum(&loss, 1);
        if (!hp_cluster_check(error))
            return false;
        if (n_tokens == 0)
            continue;
        adamw.step = *context->n_updates + 1;
        if (!hp_engine_step(context->agent->engine, &adamw, &norm, error))
            return false;
        *context->n_updates = adamw.step;
        losses += loss;
        norms += norm;
        n_trained += (double)n_tokens;
        n_taken++;
    }
    result->made_no_update = n_taken == 0;
    hp_metric_add_shared(result, hp_metric_name(HP_METRIC_LOSS), losses / MAX(n_taken, 1));
    hp_metric_add_shared(result, "grad_norm", norms / MAX(n_taken, 1));
    hp_metric_add_shared(result, "lr", adamw.learning_rate);
    hp_metric_add_shared(result, "updates", n_taken);
    hp_metric_add_shared(result, "trained_tokens", n_trained);
    return true;
}
