/* PivotOPD's steps that need no log-probs: review, resolve and detect. */
#include "learn/pivots.h"

#include "learn/likeliest_advice.h"
#include "learn/tasks.h"

const char *hp_hint_choose(bool is_shuffled, const HpTurn *turn, const char *gold, HpRandom random)
{
    return is_shuffled ? hp_random_action(turn, random) : gold;
}

const char *hp_hint_choose_at_pivot(bool is_shuffled, const HpTurn *pivot)
{
    return hp_hint_choose(is_shuffled, pivot->parent, pivot->gold,
                          hp_episode_random(pivot->episode, pivot->depth, "hint"));
}

static void mark(HpTurn *turn, char **named, bool even_if_right, HpPivotCounts *counts)
{
    counts->n_named++;
    counts->n_resolved += hp_advice_mark(named, turn, even_if_right);
}

void hp_reviews_take_lessons(GArray *reviews, const GPtrArray *episodes, HpStepResult *result)
{
    g_assert(reviews->len == episodes->len);
    size_t n_failed = 0, n_misplaced = 0;
    for (size_t i = 0; i < reviews->len; i++) {
        HpReview *one = &g_array_index(reviews, HpReview, i);
        ((HpEpisode *)episodes->pdata[i])->lesson = g_steal_pointer(&one->lesson);
        n_failed += one->failed;
        n_misplaced += one->n_misplaced;
    }
    hp_metric_add(result, "reviews_failed", (double)n_failed);
    hp_metric_add(result, "candidates_misplaced", (double)n_misplaced);
}

bool hp_pivots_need_reviews(HpPivotSettings settings)
{
    return !g_str_equal(settings.source, "last") || settings.needs_lessons;
}

/* A recovery starts just after its pivot. From an early, mild mistake it passes through the states
 * where the decisive one was made, and teaches the right action there. From the decisive one it
 * teaches mostly how to undo it. */
HpReviewSettings hp_pivots_review_settings(HpPivotSettings settings)
{
    return (HpReviewSettings){settings.max_candidates, g_str_equal(settings.source, "earliest")};
}

static bool review(const HpStepContext *context, HpPivotSettings settings,
                   const GPtrArray *episodes, HpPivotCounts *counts, HpStepResult *result,
                   GError **error)
{
    g_autoptr(GArray) reviews =
        settings.reviews ? g_array_ref(settings.reviews)
                         : hp_teacher_review_with(context->teacher, episodes,
                                                  hp_pivots_review_settings(settings), error);
    if (!reviews)
        return false;
    hp_reviews_take_lessons(reviews, episodes, result);
    for (size_t i = 0; i < reviews->len; i++)
        counts->n_failed_reviews += g_array_index(reviews, HpReview, i).failed;
    bool marks = !g_str_equal(settings.source, "last");
    for (size_t i = 0; marks && i < reviews->len; i++) {
        GArray *candidates = g_array_index(reviews, HpReview, i).candidates;
        if (!hp_advice_put_likeliest_first(context->agent, candidates, true, error))
            return false;
        for (size_t j = 0; j < candidates->len; j++) {
            const HpAdvice *candidate = &g_array_index(candidates, HpAdvice, j);
            mark(candidate->turn, candidate->actions, false, counts);
        }
    }
    return true;
}

/* Asks what each of the turns should have done. */
static bool mark_advised(const HpStepContext *context, const GPtrArray *turns, bool even_if_right,
                         HpPivotCounts *counts, GError **error)
{
    g_autoptr(GArray) advice = hp_advice_array_new_before(turns);
    if (!hp_teacher_advise(context->teacher, advice, error))
        return false;
    for (size_t i = 0; i < turns->len; i++)
        mark(turns->pdata[i], g_array_index(advice, HpAdvice, i).actions, even_if_right, counts);
    return true;
}

/* Unmarks the episode's pivots, and adds as many of its turns, drawn at random. */
static void swap_for_random(const HpEpisode *episode, GPtrArray *drawn)
{
    g_autoptr(GPtrArray) turns = g_ptr_array_new();
    size_t n_pivots = 0;
    for (size_t i = 0; i < episode->turns->len; i++) {
        HpTurn *turn = episode->turns->pdata[i];
        n_pivots += turn->gold != NULL;
        g_clear_pointer(&turn->gold, g_free);
        g_ptr_array_add(turns, turn);
    }
    HpRandom random = hp_episode_random(episode, 0, "pivots");
    hp_random_shuffle(&random, turns->pdata, turns->len, sizeof *turns->pdata);
    for (size_t i = 0; i < n_pivots; i++)
        g_ptr_array_add(drawn, turns->pdata[i]);
}

/* The last turn of each task's first lost episode. */
static void add_last_turns(const GPtrArray *episodes, GPtrArray *turns)
{
    const HpTree *served = NULL;
    for (size_t i = 0; i < episodes->len; i++) {
        HpTurn *last = hp_episode_get_last(episodes->pdata[i]);
        if (last->parent && !last->success && last->tree != served) {
            g_ptr_array_add(turns, last);
            served = last->tree;
        }
    }
}

/* The episode's pivot that has `rank` others before it, or NULL. */
static HpTurn *nth_pivot(const HpEpisode *episode, size_t rank)
{
    for (size_t i = 0; i < episode->turns->len; i++) {
        HpTurn *turn = episode->turns->pdata[i];
        if (turn->gold && rank-- == 0)
            return turn;
    }
    return NULL;
}

static GPtrArray *list_pivots(const GPtrArray *episodes)
{
    GPtrArray *pivots = g_ptr_array_new();
    bool found = true;
    for (size_t rank = 0; found; rank++) {
        found = false;
        for (size_t i = 0; i < episodes->len; i++) {
            HpTurn *pivot = nth_pivot(episodes->pdata[i], rank);
            if (pivot)
                g_ptr_array_add(pivots, pivot);
            found |= pivot != NULL;
        }
    }
    return pivots;
}

GPtrArray *hp_pivots_find(const HpStepContext *context, HpPivotSettings settings,
                          const GPtrArray *episodes, HpPivotCounts *counts, HpStepResult *result,
                          GError **error)
{
    bool takes_last = g_str_equal(settings.source, "last");
    bool takes_random = g_str_equal(settings.source, "random");
    *counts = (HpPivotCounts){0};
    g_autoptr(GPtrArray) to_advise = g_ptr_array_new();
    if (takes_last)
        add_last_turns(episodes, to_advise);
    if (hp_pivots_need_reviews(settings) &&
        !review(context, settings, episodes, counts, result, error))
        return NULL;
    for (size_t i = 0; takes_random && i < episodes->len; i++)
        swap_for_random(episodes->pdata[i], to_advise);
    if (to_advise->len > 0 && !mark_advised(context, to_advise, takes_random, counts, error))
        return NULL;

    GPtrArray *pivots = list_pivots(episodes);
    hp_metric_add(result, "pivots", pivots->len);
    hp_metric_add_mean(result, "pivot_rate", pivots->len, (double)hp_tally(episodes).turns);
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_RESOLVED), counts->n_resolved,
                       counts->n_named);
    hp_metric_add(result, "candidates_unresolved", counts->n_named - counts->n_resolved);
    return pivots;
}
