#include "teacher/judge.h"

static void forget_rewards(const HpEpisode *episode)
{
    for (HpTurn *turn = hp_episode_get_last(episode); turn; turn = turn->parent) {
        turn->reward = 0;
        turn->success = false;
    }
}

static void settle(HpEpisode *episode, const HpVerdict *verdict)
{
    forget_rewards(episode);
    if (verdict->answered) {
        hp_episode_get_last(episode)->reward = verdict->score;
        hp_episode_get_last(episode)->success = verdict->won;
        return;
    }
    episode->end = HP_END_ERROR;
    episode->unjudged = true;
    g_free(episode->error);
    episode->error = g_strconcat("the judge gave no answer", verdict->reason ? ": " : NULL,
                                 verdict->reason, NULL);
}

GArray *hp_judge_settle(const HpTeacher *judge, const GPtrArray *episodes, GError **error)
{
    GArray *verdicts = hp_teacher_judge(judge, episodes, error);
    for (size_t i = 0; verdicts && i < verdicts->len; i++)
        settle(episodes->pdata[i], &g_array_index(verdicts, HpVerdict, i));
    return verdicts;
}

/* Nothing reads the outcome of a recovery, so it isn't paid for. An episode that was stopped before
 * its first turn stands on a turn of another, which is not its to score. */
static bool score(void *data, const GPtrArray *played, GError **error)
{
    g_autoptr(GPtrArray) whole = g_ptr_array_new();
    for (size_t i = 0; i < played->len; i++) {
        HpEpisode *episode = played->pdata[i];
        if (episode->end == HP_END_OPEN || episode->kind == HP_EPISODE_RECOVERY ||
            (episode->error && episode->turns->len == 0))
            continue;
        if (episode->end == HP_END_ERROR)
            forget_rewards(episode);
        else
            g_ptr_array_add(whole, episode);
    }
    g_autoptr(GArray) verdicts = hp_judge_settle(data, whole, error);
    return verdicts;
}

bool hp_judge_appoint(HpAgent *agent, const HpTeacherFactory *teacher_factory, HpTeacher **judge,
                      GError **error)
{
    const char *spec = teacher_factory->settings.judge;
    *judge = NULL;
    if (!spec && teacher_factory->settings.rubric)
        return hp_fail(error, HP_ERROR_USAGE,
                       "a rubric needs a judge: set judge=URL#MODEL, or to a model, a run or self");
    if (!spec || g_str_equal(spec, "none"))
        return true;
    if (g_str_equal(spec, "expert") || g_str_equal(spec, "teacher"))
        return hp_fail(error, HP_ERROR_USAGE,
                       "judge must be self, a model, a run, URL#MODEL or none, not %s", spec);
    *judge = hp_teacher_open(spec, agent, teacher_factory, error);
    if (*judge)
        agent->reward_model = (HpRewardModel){score, *judge};
    return *judge;
}
