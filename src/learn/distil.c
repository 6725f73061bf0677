/* Sampling has already given one side of every gap, so each costs one scored branch. */
#include "learn/distil.h"

#include "agent/prompt.h"
#include "agent/resolve.h"

#include <math.h>

typedef struct {
    HpSample *sample;
    HpTerm *term;
    GArray *prompt; /* the side to score */
    float *scored;
    bool sampled_with_note;
} Gap;

struct HpGaps {
    const HpAgent *agent;
    HpEngine *scorer;
    GArray *list;
};

static void gap_clear(void *data)
{
    Gap *gap = data;
    g_array_unref(gap->prompt);
    g_free(gap->scored);
}

HpGaps *hp_gaps_new(const HpAgent *agent, HpEngine *scorer)
{
    HpGaps *gaps = g_new(HpGaps, 1);
    *gaps = (HpGaps){agent, scorer, g_array_new(FALSE, FALSE, sizeof(Gap))};
    g_array_set_clear_func(gaps->list, gap_clear);
    return gaps;
}

void hp_gaps_free(HpGaps *gaps)
{
    if (!gaps)
        return;
    g_array_unref(gaps->list);
    g_free(gaps);
}

void hp_gaps_add_recorded(HpGaps *gaps, HpSample *sample, GArray *noted_prompt, HpTerm *term)
{
    size_t n_reply = sample->turn->reply->ids->len;
    if (noted_prompt->len + n_reply > hp_engine_info(gaps->scorer).max_context) {
        g_array_unref(noted_prompt);
        term->n_unscored++;
        return;
    }
    Gap gap = {sample, term, noted_prompt, g_new(float, n_reply), false};
    g_array_append_val(gaps->list, gap);
}

void hp_gaps_add_episode(HpGaps *gaps, const HpBatch *batch, const HpEpisode *episode,
                         const char *lesson, HpTerm *term)
{
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        GArray *prompt = lesson ? hp_prompt_new_with_lesson(gaps->agent, turn->parent, lesson)
                                : g_array_ref(turn->prompt);
        hp_gaps_add_recorded(gaps, hp_batch_get(batch, turn), prompt, term);
    }
}

void hp_gaps_add_hinted(HpGaps *gaps, HpSample *sample, HpTerm *term)
{
    size_t n_reply = sample->turn->reply->ids->len;
    Gap gap = {sample, term, g_array_ref(sample->prompt), g_new(float, n_reply), true};
    g_array_append_val(gaps->list, gap);
}

static void apply(const Gap *gap)
{
    const HpReply *reply = gap->sample->turn->reply;
    const float *sampled = (const float *)reply->logp->data;
    const float *noted = gap->sampled_with_note ? sampled : gap->scored;
    const float *plain = gap->sampled_with_note ? gap->scored : sampled;
    HpTerm *term = gap->term;
    for (size_t i = 0; i < reply->ids->len; i++) {
        double d = (double)noted[i] - plain[i];
        double added = term->weight * CLAMP(d, -term->bound, term->bound);
        gap->sample->old_logp[i] = plain[i];
        gap->sample->weight[i] += (float)added;
        term->sum_d += d;
        term->mass += fabs(added);
    }
    term->n_replies++;
    if (hp_action_equal(gap->sample->turn->action, gap->sample->turn->hint)) {
        term->n_followed++;
        term->sum_noted_prob += hp_reply_prob(reply, noted);
        term->sum_plain_prob += hp_reply_prob(reply, plain);
    }
}

void hp_gaps_apply(HpGaps *gaps)
{
    size_t n = gaps->list->len;
    if (n == 0)
        return;
    g_autofree HpSequence *sequences = g_new(HpSequence, n);
    for (size_t i = 0; i < n; i++) {
        const Gap *gap = &g_array_index(gaps->list, Gap, i);
        sequences[i] = hp_reply_sequence(gap->sample->turn->reply, gap->prompt,
                                         gaps->agent->settings.temperature, gap->scored);
    }
    hp_engine_score(gaps->scorer, sequences, n);
    for (size_t i = 0; i < n; i++)
        apply(&g_array_index(gaps->list, Gap, i));
    g_array_set_size(gaps->list, 0);
}

void hp_gaps_apply_as(HpGaps *gaps, const HpTeacher *teacher)
{
    HpEffort before = hp_teacher_effort(teacher);
    hp_gaps_apply(gaps);
    hp_teacher_charge(teacher, HP_DUTY_SCORE, before);
}
