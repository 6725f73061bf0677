#include "train/meter.h"

#include "run/verdict.h"
#include "train/limits.h"

#include <math.h>

void hp_progress_env_notes(const HpEnv *env)
{
    for (const char *const *note = env ? hp_env_get_notes(env) : NULL; note && *note; note++)
        hp_progress_note("%s", *note);
}

/* Of the stage, by whichever will end it first. */
static double share_at(const HpMeter *meter, size_t n_done, double spent_share)
{
    return fmin(fmax((double)n_done / (double)MAX(meter->n_steps, 1), spent_share), 1);
}

static double share_done(const HpMeter *meter)
{
    return share_at(meter, meter->n_done, meter->spent_share);
}

void hp_meter_start(HpMeter *meter, const HpEngine *engine, const char *label, size_t n_done,
                    size_t n_steps)
{
    *meter = (HpMeter){.engine = engine,
                       .n_done = n_done,
                       .n_steps = n_steps,
                       .first_n_done = n_done,
                       .success = NAN,
                       .first_tokens = engine ? hp_engine_info(engine).forward_tokens : 0,
                       .start_us = g_get_monotonic_time()};
    meter->pass.reported_us = meter->start_us;
    g_strlcpy(meter->label, label, sizeof meter->label);
    hp_progress_restart();
}

/* An agent asks its teacher less as it improves, so the pace of its calls so far gives no bound on
 * the time that the rest will last. */
static void read_spending(HpMeter *meter)
{
    if (!meter->spent)
        return;
    HpSpending paced = meter->allowed;
    if (meter->shows_bound && meter->spent->calls < paced.calls)
        paced.calls = INFINITY;
    meter->spent_share = hp_spending_share(*meter->spent, paced);
}

void hp_meter_follow_limits(HpMeter *meter, const HpSpending *spent, HpSpending allowed,
                            const size_t *end_step)
{
    meter->spent = spent;
    meter->allowed = allowed;
    meter->end_step = end_step;
    meter->shows_bound = end_step != NULL;
    read_spending(meter);
    meter->first_spent_share = meter->spent_share;
}

static void append_step(GString *text, const HpMeter *meter, size_t step)
{
    if (meter->spent && isfinite(meter->allowed.tokens))
        g_string_append_printf(text, " step %zu (%.0f%% done)", step,
                               floor(100 * share_done(meter)));
    else
        g_string_append_printf(text, " step %zu/%zu", step, meter->n_steps);
}

static double seconds_between(gint64 from_us, gint64 to_us)
{
    return (double)MAX(to_us - from_us, 1) / G_USEC_PER_SEC;
}

double hp_meter_seconds_left(const HpMeter *meter, gint64 now_us)
{
    double share = share_done(meter);
    double first_share = share_at(meter, meter->first_n_done, meter->first_spent_share);
    if (share == first_share)
        return NAN;
    double taken = seconds_between(meter->start_us, meter->stepped_us);
    /* Time beyond a usual step's, such as a long validation's, brings the end no nearer. */
    double of_step = fmin(seconds_between(meter->stepped_us, now_us),
                          taken / (double)(meter->n_done - meter->first_n_done));
    return fmax(taken * (1 - share) / (share - first_share) - of_step, 0);
}

/* `success` and `seconds_left` are NAN where they are unknown. */
static void append_figures(GString *text, const HpMeter *meter, double success, double seconds_left)
{
    if (!isnan(success))
        g_string_append_printf(text, "  success %.0f%%", 100 * success);
    if (meter->engine) {
        uint64_t n_tokens = hp_engine_info(meter->engine).forward_tokens - meter->first_tokens;
        g_string_append_printf(text, "  %.0f tokens/s",
                               (double)n_tokens /
                                   seconds_between(meter->start_us, g_get_monotonic_time()));
    }
    if (!isnan(seconds_left)) {
        g_autofree char *time = hp_duration_dup(seconds_left);
        g_string_append_printf(text, "  %s%s left",
                               meter->end_step && seconds_left > 0 ? "at most " : "", time);
    }
}

/* A pass began after the report before if the phase has changed or the count has gone back. */
static void follow_pass(HpMeter *meter, const char *phase, size_t n_through)
{
    if (!g_str_equal(phase, meter->pass.phase) || n_through < meter->pass.n_through)
        meter->pass.start_us = meter->pass.reported_us;
    g_strlcpy(meter->pass.phase, phase, sizeof meter->pass.phase);
    meter->pass.n_through = n_through;
}

bool hp_meter_report(void *data, const char *phase, const HpTally *through, size_t n_episodes,
                     G_GNUC_UNUSED GError **error)
{
    HpMeter *meter = data;
    if (n_episodes) /* a wait, which counts nothing, may come in the middle of a pass */
        follow_pass(meter, phase, through->episodes);
    meter->pass.reported_us = g_get_monotonic_time();
    if (!hp_progress_is_due())
        return true;
    g_autoptr(GString) text = g_string_new(meter->label);
    if (meter->n_steps)
        append_step(text, meter, meter->n_done + !g_str_equal(phase, "validation"));
    g_string_append_printf(text, " %s", phase);
    if (n_episodes)
        g_string_append_printf(text, " %zu/%zu", through->episodes, n_episodes);

    double n_through = through->episodes ? (double)through->episodes : NAN;
    if (meter->n_steps)
        append_figures(text, meter, meter->success,
                       hp_meter_seconds_left(meter, meter->pass.reported_us));
    else
        append_figures(text, meter, (double)through->successes / n_through,
                       seconds_between(meter->pass.start_us, meter->pass.reported_us) *
                           ((double)n_episodes / n_through - 1));
    hp_progress_show(text->str);
    return true;
}

/* Once a stage knows that it will stop early, the meter counts towards that step. */
static void read_end_step(HpMeter *meter)
{
    if (!meter->end_step || *meter->end_step == 0)
        return;
    meter->n_steps = MIN(meter->n_steps, *meter->end_step);
    meter->end_step = NULL;
}

void hp_meter_step(HpMeter *meter, const HpStepRecord *record)
{
    meter->n_done++;
    read_end_step(meter);
    read_spending(meter);
    meter->stepped_us = g_get_monotonic_time();
    meter->success = hp_step_record_get(record, HP_METRIC_SUCCESS);
    g_autoptr(GString) text = g_string_new(meter->label);
    append_step(text, meter, meter->n_done);
    append_figures(text, meter, meter->success, hp_meter_seconds_left(meter, meter->stepped_us));
    double loss = hp_step_record_get(record, HP_METRIC_LOSS);
    if (!isnan(loss) && !hp_progress_is_live())
        g_string_append_printf(text, "  loss %.3g", loss);
    hp_progress_show(text->str);
}
