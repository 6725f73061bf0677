/* Sampling has already given one side of every log-ratio, so each costs one scored branch. */
#include "learn/distil.h"

#include "agent/prompt.h"
#include "agent/resolve.h"

#include <math.h>

typedef struct {
    HpSample *sample;
    HpAdvantageTerm *term;
    GArray *prompt; /* the side to score */
    float *scored;
    bool sampled_with_note;
} LogRatio;

struct HpLogRatios {
    const HpAgent *agent;
    HpEngine *scorer;
    GArray *list;
};

static void log_ratio_clear(void *data)
{
    LogRatio *ratio = data;
    g_array_unref(ratio->prompt);
    g_free(ratio->scored);
}

HpLogRatios *hp_log_ratios_new(const HpAgent *agent, HpEngine *scorer)
{
    HpLogRatios *ratios = g_new(HpLogRatios, 1);
    *ratios = (HpLogRatios){agent, scorer, g_array_new(FALSE, FALSE, sizeof(LogRatio))};
    g_array_set_clear_func(ratios->list, log_ratio_clear);
    return ratios;
}

void hp_log_ratios_free(HpLogRatios *ratios)
{
    if (!ratios)
        return;
    g_array_unref(ratios->list);
    g_free(ratios);
}

void hp_log_ratios_add_recorded(HpLogRatios *ratios, HpSample *sample, GArray *noted_prompt,
                                HpAdvantageTerm *term)
{
    size_t n_reply = sample->turn->reply->ids->len;
    if (!noted_prompt || noted_prompt->len + n_reply > hp_engine_info(ratios->scorer).max_context) {
        g_clear_pointer(&noted_prompt, g_array_unref);
        term->n_unscored++;
        return;
    }
    LogRatio ratio = {sample, term, noted_prompt, g_new(float, n_reply), false};
    g_array_append_val(ratios->list, ratio);
}

void hp_log_ratios_add_episode(HpLogRatios *ratios, const HpBatch *batch, const HpEpisode *episode,
                               const char *lesson, HpAdvantageTerm *term)
{
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        GArray *prompt = lesson ? hp_prompt_new_with_lesson(ratios->agent, turn->parent, lesson)
                                : g_array_ref(turn->prompt);
        hp_log_ratios_add_recorded(ratios, hp_batch_get(batch, turn), prompt, term);
    }
}

void hp_log_ratios_add_hinted(HpLogRatios *ratios, HpSample *sample, HpAdvantageTerm *term)
{
    size_t n_reply = sample->turn->reply->ids->len;
    LogRatio ratio = {sample, term, g_array_ref(sample->prompt), g_new(float, n_reply), true};
    g_array_append_val(ratios->list, ratio);
}

static void apply(const LogRatio *ratio)
{
    const HpReply *reply = ratio->sample->turn->reply;
    const float *sampled = (const float *)reply->logp->data;
    const float *noted = ratio->sampled_with_note ? sampled : ratio->scored;
    const float *plain = ratio->sampled_with_note ? ratio->scored : sampled;
    HpAdvantageTerm *term = ratio->term;
    for (size_t i = 0; i < reply->ids->len; i++) {
        double d = (double)noted[i] - plain[i];
        double added = term->weight * CLAMP(d, -term->bound, term->bound);
        ratio->sample->old_logp[i] = plain[i];
        ratio->sample->weight[i] += (float)added;
        term->sum_d += d;
        term->mass += fabs(added);
    }
    term->n_replies++;
    if (hp_action_equal(ratio->sample->turn->action, ratio->sample->turn->hint)) {
        term->n_followed++;
        term->sum_noted_prob += hp_reply_prob(reply, noted);
        term->sum_plain_prob += hp_reply_prob(reply, plain);
    }
}

void hp_log_ratios_apply(HpLogRatios *ratios)
{
    size_t n = ratios->list->len;
    if (n == 0)
        return;
    g_autofree HpSequence *sequences = g_new(HpSequence, n);
    for (size_t i = 0; i < n; i++) {
        const LogRatio *ratio = &g_array_index(ratios->list, LogRatio, i);
        sequences[i] = hp_reply_sequence(ratio->sample->turn->reply, ratio->prompt,
                                         ratios->agent->settings.temperature, ratio->scored);
    }
    hp_engine_score(ratios->scorer, sequences, n);
    for (size_t i = 0; i < n; i++)
        apply(&g_array_index(ratios->list, LogRatio, i));
    g_array_set_size(ratios->list, 0);
}

void hp_log_ratios_apply_as(HpLogRatios *ratios, const HpTeacher *teacher)
{
    HpUsage before = hp_teacher_usage(teacher);
    hp_log_ratios_apply(ratios);
    hp_teacher_charge(teacher, HP_DUTY_SCORE, before);
}
