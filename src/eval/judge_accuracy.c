#include "eval/judge_accuracy.h"

#include "base/cluster.h"

json_t *hp_verdicts_new(const HpTeacher *judge, const GPtrArray *episodes, GError **error)
{
    g_autoptr(GPtrArray) whole = g_ptr_array_new();
    for (size_t i = 0; i < episodes->len; i++)
        if (((const HpEpisode *)episodes->pdata[i])->end != HP_END_ERROR)
            g_ptr_array_add(whole, episodes->pdata[i]);
    g_autoptr(GArray) verdicts = hp_teacher_judge(judge, whole, error);
    if (!verdicts)
        return NULL;
    int n_right = 0, n_false_wins = 0, n_false_losses = 0, n_unanswered = 0;
    for (size_t i = 0; i < verdicts->len; i++) {
        HpVerdict verdict = g_array_index(verdicts, HpVerdict, i);
        if (!verdict.answered)
            n_unanswered++;
        else if (verdict.won == hp_episode_get_last(verdict.episode)->success)
            n_right++;
        else if (verdict.won)
            n_false_wins++;
        else
            n_false_losses++;
    }
    return hp_cluster_merge_take(json_pack("{s:i, s:i, s:i, s:i}", "right", n_right, "false_wins",
                                           n_false_wins, "false_losses", n_false_losses,
                                           "unanswered", n_unanswered));
}
