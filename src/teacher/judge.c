#include "teacher/judge.h"

#include "teacher/question_queue.h"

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
 * its first turn stands on a turn of another, which is not its to score. One that broke later loses
 * its rewards here. */
static bool screen(const HpEpisode *episode)
{
    if (episode->end == HP_END_OPEN || episode->kind == HP_EPISODE_RECOVERY ||
        (episode->error && episode->turns->len == 0))
        return false;
    if (episode->end == HP_END_ERROR)
        forget_rewards(episode);
    return episode->end != HP_END_ERROR;
}

static bool score(void *data, const GPtrArray *played, GError **error)
{
    g_autoptr(GPtrArray) whole = g_ptr_array_new();
    for (size_t i = 0; i < played->len; i++)
        if (screen(played->pdata[i]))
            g_ptr_array_add(whole, played->pdata[i]);
    g_autoptr(GArray) verdicts = hp_judge_settle(data, whole, error);
    return verdicts;
}

/* ---- During a rollout ---- */

typedef struct {
    HpQuestionQueue *queue;
    GPtrArray *exempt; /* episodes that need no verdict, until the next poll */
} Judging;

static void add_episode(void *data, HpEpisode *episode, size_t place)
{
    const Judging *judging = data;
    if (screen(episode))
        hp_question_queue_add(judging->queue, &(HpVerdict){.episode = episode}, place);
    else
        g_ptr_array_add(judging->exempt, episode);
}

static bool is_waiting(const void *data)
{
    const Judging *judging = data;
    return judging->exempt->len > 0 || hp_question_queue_is_waiting(judging->queue);
}

static bool poll_verdicts(void *data, bool is_idle, GPtrArray *scored, GError **error)
{
    const Judging *judging = data;
    g_ptr_array_extend(scored, judging->exempt, NULL, NULL);
    g_ptr_array_set_size(judging->exempt, 0);
    g_autoptr(GPtrArray) verdicts = hp_question_queue_poll(judging->queue, is_idle, error);
    for (size_t i = 0; verdicts && i < verdicts->len; i++) {
        const HpVerdict *verdict = verdicts->pdata[i];
        HpEpisode *episode = (HpEpisode *)verdict->episode; /* as add_episode got it */
        settle(episode, verdict);
        g_ptr_array_add(scored, episode);
    }
    return verdicts;
}

static void judging_free(void *data)
{
    Judging *judging = data;
    hp_question_queue_free(judging->queue);
    g_ptr_array_unref(judging->exempt);
    g_free(judging);
}

static HpFollower follower_new(void *judge)
{
    Judging *judging = g_new(Judging, 1);
    *judging = (Judging){hp_question_queue_new(judge, HP_DUTY_JUDGE, 0), g_ptr_array_new()};
    return (HpFollower){add_episode, is_waiting, poll_verdicts, judging, judging_free};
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
        agent->reward_model = (HpRewardModel){score, follower_new, *judge};
    return *judge;
}
