#include "teacher/noise.h"

#include "agent/resolve.h"

/* `taken` is ruled out too, and may be NULL. */
static char **wrong_answer_new(const HpAdvice *advice, const char *taken, HpRandom *random)
{
    g_autofree const char **accepted = hp_advice_resolve(advice->actions, advice->turn);
    g_autoptr(GPtrArray) wrong = g_ptr_array_new();
    for (char **action = advice->turn->actions; action && *action; action++)
        if (!hp_action_is_among(*action, accepted) && !hp_action_equal(*action, taken))
            g_ptr_array_add(wrong, *action);
    if (wrong->len == 0)
        return NULL;
    return g_strdupv((char *[]){wrong->pdata[hp_random_below(random, wrong->len)], NULL});
}

void hp_noise_corrupt_advice(const HpTeacher *teacher, GArray *advice)
{
    for (size_t i = 0; i < advice->len; i++) {
        HpAdvice *one = &g_array_index(advice, HpAdvice, i);
        const HpTurn *turn = one->turn;
        HpRandom random = turn->episode
                              ? hp_episode_random(turn->episode, turn->depth, "wrong advice")
                              : hp_random_fork_text(turn->tree->random, "wrong advice");
        if (!one->actions || hp_random_uniform(&random) >= teacher->error_rate)
            continue;
        char **wrong = wrong_answer_new(one, NULL, &random);
        g_strfreev(one->actions);
        one->actions = wrong;
    }
}

bool hp_noise_corrupt_reviews(const HpTeacher *teacher, GArray *reviews, GError **error)
{
    for (size_t i = 0; i < reviews->len; i++) {
        HpReview *review = &g_array_index(reviews, HpReview, i);
        const GPtrArray *turns = review->episode->turns;
        HpRandom random = hp_episode_random(review->episode, 0, "wrong review");
        if (review->failed || turns->len == 0 || hp_random_uniform(&random) >= teacher->error_rate)
            continue;
        HpTurn *turn = turns->pdata[hp_random_below(&random, turns->len)];
        g_autoptr(GArray) advice = hp_advice_array_new();
        HpAdvice question = {.turn = turn->parent};
        g_array_append_val(advice, question);
        if (!teacher->ops->advise(teacher, advice, error))
            return false;
        g_array_set_size(review->candidates, 0);
        g_clear_pointer(&review->lesson, g_free);
        char **wrong = wrong_answer_new(&g_array_index(advice, HpAdvice, 0), turn->action, &random);
        if (wrong)
            hp_review_add_take(review, turn, wrong);
    }
    return true;
}
