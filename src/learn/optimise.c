/* The schedule of the learning rate, and the loop of a step's updates. */
#include "learn/optimise.h"

#include "base/cluster.h"
#include "base/halt.h"

#include <math.h>

/* A step in every weight moves a model much further than the same step in an adapter. */
enum { FULL_TRAINING_SLOWDOWN = 10 };
enum { BUDGET_STEPS = 50 }; /* that a budget counts as */

double hp_learning_rate(const HpOptimiserSettings *settings, double peak, size_t step,
                        size_t n_steps)
{
    double n_rising = floor(settings->warmup * (double)n_steps), at = (double)step;
    if (at < n_rising)
        return peak * (at + 1) / (n_rising + 1);
    double fallen = (1 - cos(G_PI * (at - n_rising) / ((double)n_steps - n_rising))) / 2;
    return peak * (1 - settings->decay * fallen);
}

double hp_stage_peak_rate(const HpStageSettings *stage, HpTrainMode train)
{
    if (stage->optimiser.lr > 0)
        return stage->optimiser.lr;
    return hp_stage_method(stage)->lr(stage) /
           (train == HP_TRAIN_FULL ? FULL_TRAINING_SLOWDOWN : 1);
}

/* In an ending, the rate goes in a straight line to where its cosine would have brought it. */
static double in_ending(const HpStepContext *context, double rate, double peak)
{
    HpEnding ending = context->ending;
    if (!ending.end_step)
        return rate;
    double lowest = fmin(rate, peak * (1 - context->settings->optimiser.decay));
    double left = (double)(ending.end_step - 1 - context->step) /
                  (double)(ending.end_step - ending.first_step);
    return lowest + left * (rate - lowest);
}

static HpAdamW adamw_for(const HpStepContext *context)
{
    const HpOptimiserSettings *settings = &context->settings->optimiser;
    const HpMethod *method = hp_stage_method(context->settings);
    double peak =
        hp_stage_peak_rate(context->settings, hp_engine_info(context->agent->engine).train);
    /* The schedule follows whichever will end the stage first. */
    size_t step = context->step, n_steps = method->n_steps(context->settings);
    if ((context->settings->budget_tokens || context->spent_share > 0) &&
        context->spent_share >= (double)step / (double)n_steps) {
        step = MIN((size_t)(context->spent_share * BUDGET_STEPS), BUDGET_STEPS - 1);
        n_steps = BUDGET_STEPS;
    }
    return (HpAdamW){
        .learning_rate = in_ending(context, hp_learning_rate(settings, peak, step, n_steps), peak),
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
    hp_step_result_add_shared(result, "loss", losses / MAX(n_taken, 1));
    hp_step_result_add_shared(result, "grad_norm", norms / MAX(n_taken, 1));
    hp_step_result_add_shared(result, "lr", adamw.learning_rate);
    hp_step_result_add_shared(result, "updates", n_taken);
    hp_step_result_add_shared(result, "trained_tokens", n_trained);
    return true;
}
