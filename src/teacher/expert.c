/* The expert teacher brings the environment back to each state, and asks its expert there. */
#include "teacher/expert.h"

#include "agent/resolve.h"

const char *const *hp_expert_get_actions(HpEnvState *state, GError **error)
{
    const char *const *actions = hp_env_get_expert(state);
    if (!actions)
        g_set_error(error, HP_ERROR, HP_ERROR_UNSUPPORTED,
                    "this environment has no expert to learn from: " HP_TEACHER_WAYS_OUT);
    return actions;
}

static bool sets_back(int before, int after)
{
    return before >= 0 && (after > before || after == HP_DISTANCE_DEAD_END);
}

/* The turns whose actions the expert doesn't accept. The most decisive are those that raise the
 * distance to the goal, which `blame` calls pivots; the others may only have wasted a turn. */
static bool review_episode(HpReview *review, GError **error)
{
    size_t max_candidates = review->settings.max_candidates;
    const GPtrArray *turns = review->episode->turns;
    g_autoptr(HpEnvState) state = hp_turn_restore(review->episode->from, NULL);
    g_autoptr(GArray) others = hp_advice_array_new();
    int distance =
        state && !review->settings.names_earliest ? hp_env_distance(state) : HP_DISTANCE_UNKNOWN;
    review->failed = !state;
    for (size_t i = 0; !review->failed && i < turns->len; i++) {
        bool may_rise = distance >= 0;
        if (review->candidates->len + (may_rise ? 0 : others->len) >= max_candidates)
            break;
        HpTurn *turn = turns->pdata[i];
        const char *const *listed = hp_expert_get_actions(state, error);
        if (!listed)
            return false;
        HpAdvice mistake = {.turn = turn};
        if (!hp_action_is_among(turn->action, listed))
            mistake.actions = g_strdupv((char **)listed);
        bool goes_on = i + 1 < turns->len &&
                       review->candidates->len + others->len + !!mistake.actions < max_candidates;
        int before = distance;
        if (may_rise || goes_on)
            review->failed = !hp_turn_follow(turn, &state, NULL);
        if (may_rise && !review->failed)
            distance = hp_env_distance(state);
        if (mistake.actions && sets_back(before, distance))
            hp_review_add_take(review, turn, mistake.actions);
        else if (mistake.actions)
            g_array_append_val(others, mistake);
    }
    for (size_t i = 0; i < others->len && review->candidates->len < max_candidates; i++) {
        HpAdvice *mistake = &g_array_index(others, HpAdvice, i);
        hp_review_add_take(review, mistake->turn, g_steal_pointer(&mistake->actions));
    }
    return true;
}

static bool review_all(G_GNUC_UNUSED const HpTeacher *teacher, GArray *reviews, GError **error)
{
    for (size_t i = 0; i < reviews->len; i++)
        if (!review_episode(&g_array_index(reviews, HpReview, i), error))
            return false;
    return true;
}

static bool advise_all(G_GNUC_UNUSED const HpTeacher *teacher, GArray *advice, GError **error)
{
    for (size_t i = 0; i < advice->len; i++) {
        HpAdvice *one = &g_array_index(advice, HpAdvice, i);
        g_autoptr(HpEnvState) restored = one->state ? NULL : hp_turn_restore(one->turn, NULL);
        HpEnvState *state = one->state ? one->state : restored;
        one->failed = !state;
        if (one->failed)
            continue;
        one->actions = g_strdupv((char **)hp_expert_get_actions(state, error));
        if (!one->actions)
            return false;
    }
    return true;
}

/* The expert only accepts actions or doesn't, so there are two places. If the node's state can't be
 * restored there is no answer, and the search finds out why when it next goes there. */
bool hp_expert_rank(HpRanking *ranking, GError **error)
{
    g_autoptr(HpEnvState) state = hp_turn_restore(ranking->turn, NULL);
    if (!state)
        return true;
    const char *const *accepted = hp_expert_get_actions(state, error);
    if (!accepted)
        return false;
    for (size_t i = 0; i < ranking->candidates->len; i++) {
        const HpTurn *candidate = ranking->candidates->pdata[i];
        ranking->places[i] = !hp_action_is_among(candidate->action, accepted);
    }
    ranking->answered = true;
    return true;
}

static bool rank_all(G_GNUC_UNUSED const HpTeacher *teacher, GArray *rankings, GError **error)
{
    for (size_t i = 0; i < rankings->len; i++)
        if (!hp_expert_rank(&g_array_index(rankings, HpRanking, i), error))
            return false;
    return true;
}

static bool judge_all(G_GNUC_UNUSED const HpTeacher *teacher, GArray *verdicts,
                      G_GNUC_UNUSED GError **error)
{
    for (size_t i = 0; i < verdicts->len; i++) {
        HpVerdict *verdict = &g_array_index(verdicts, HpVerdict, i);
        verdict->answered = true;
        verdict->won = hp_episode_get_last(verdict->episode)->success;
    }
    return true;
}

const HpTeacherOps hp_expert_teacher = {review_all, advise_all, rank_all, judge_all,
                                        .is_expert = true};
