#include "teacher/questions.h"

#include "agent/resolve.h"

static void advice_clear(void *data)
{
    HpAdvice *advice = data;
    g_strfreev(advice->actions);
}

static void review_clear(void *data)
{
    HpReview *review = data;
    g_free(review->lesson);
    g_array_unref(review->candidates);
}

static void verdict_clear(void *data)
{
    g_free(((HpVerdict *)data)->reason);
}

static const struct {
    size_t size;
    GDestroyNotify clear;
} kinds[] = {
    [HP_DUTY_REVIEW] = {sizeof(HpReview), review_clear},
    [HP_DUTY_ADVISE] = {sizeof(HpAdvice), advice_clear},
    [HP_DUTY_JUDGE] = {sizeof(HpVerdict), verdict_clear},
};

size_t hp_question_size(HpDuty duty)
{
    g_assert(duty < G_N_ELEMENTS(kinds) && kinds[duty].size > 0);
    return kinds[duty].size;
}

GArray *hp_questions_new(HpDuty duty)
{
    GArray *questions = g_array_new(FALSE, FALSE, (guint)hp_question_size(duty));
    g_array_set_clear_func(questions, kinds[duty].clear);
    return questions;
}

GArray *hp_advice_array_new(void)
{
    return hp_questions_new(HP_DUTY_ADVISE);
}

GArray *hp_advice_array_new_before(const GPtrArray *turns)
{
    GArray *advice = hp_advice_array_new();
    for (size_t i = 0; i < turns->len; i++) {
        HpAdvice question = {.turn = ((HpTurn *)turns->pdata[i])->parent};
        g_array_append_val(advice, question);
    }
    return advice;
}

const char **hp_advice_resolve(char **named, const HpTurn *turn)
{
    const char **resolved = g_new0(const char *, (named ? g_strv_length(named) : 0) + 1);
    for (size_t n = 0; named && *named; named++) {
        resolved[n] = hp_action_resolve(*named, (const char *const *)turn->actions);
        n += resolved[n] != NULL;
    }
    return resolved;
}

bool hp_advice_mark(char **named, HpTurn *turn, bool even_if_right)
{
    g_autofree const char **accepted = hp_advice_resolve(named, turn->parent);
    if (accepted[0] && !turn->gold &&
        (even_if_right || !hp_action_is_among(turn->action, accepted)))
        turn->gold = g_strdup(accepted[0]);
    return accepted[0];
}

size_t hp_review_count_most_calls(HpReviewSettings settings)
{
    return 1 + settings.max_candidates;
}

HpReview hp_review_new(const HpEpisode *episode, HpReviewSettings settings)
{
    return (HpReview){episode, settings, .candidates = hp_advice_array_new()};
}

void hp_review_add_take(HpReview *review, HpTurn *turn, char **actions)
{
    HpAdvice candidate = {.turn = turn};
    candidate.actions = actions;
    g_array_append_val(review->candidates, candidate);
    if (!review->lesson && actions)
        review->lesson = g_strdup_printf("On turn %zu, %s.", turn->depth, actions[0]);
}
