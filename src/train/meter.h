/* The progress of training or of an evaluation, as a status line (base/progress.h). */
#pragma once

#include "agent/rollout.h"
#include "base/progress.h"
#include "run/records.h"
#include "run/step_record.h"

/* Prints what the environment decided for the user on opening. `env` may be NULL. */
void hp_progress_env_notes(const HpEnv *env);

/* Follows a stage's training, or an evaluation. */
typedef struct {
    const HpEngine *engine; /* whose speed it shows; NULL to show none */
    char label[64];
    size_t n_done, n_steps;  /* n_steps is 0 in an evaluation */
    const HpSpending *spent; /* NULL unless it follows limits */
    HpSpending allowed;
    const size_t *end_step; /* NULL unless n_steps is only the most that the stage may take */
    bool shows_bound;    /* it began with an end_step, and so with the most time that may be left */
    double spent_share;  /* as the last step ended */
    size_t first_n_done; /* when the meter started */
    double first_spent_share;
    double success; /* in the last step; NAN before there is one */
    uint64_t first_tokens;
    gint64 start_us, stepped_us;
    /* An evaluation may go through its tasks several times. This is the pass that is under way. */
    struct {
        char phase[64];
        size_t n_through;
        gint64 start_us, reported_us;
    } pass;
} HpMeter;

void hp_meter_start(HpMeter *meter, const HpEngine *engine, const char *label, size_t n_done,
                    size_t n_steps);
/* Just after the start: the stage may also end when `spent`, which is lent and may be NULL, reaches
 * any of the limits, or at `end_step`, as in HpStageProgress. */
void hp_meter_follow_limits(HpMeter *meter, const HpSpending *spent, HpSpending allowed,
                            const size_t *end_step);
/* An HpWatcher's `report`, whose data is the meter. */
bool hp_meter_report(void *meter, const char *phase, const HpTally *through, size_t n_episodes,
                     GError **error);

void hp_meter_step(HpMeter *meter, const HpStepRecord *record);
/* Of a stage, at its pace so far. NAN until a step has ended. */
double hp_meter_seconds_left(const HpMeter *meter, gint64 now_us);
