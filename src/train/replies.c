#include "train/replies.h"

#include "base/cluster.h"

static void count_episode(HpReplyCounts *counts, const HpEpisode *episode)
{
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        if (!turn->is_sampled)
            continue;
        counts->n_replies++;
        counts->n_cut += turn->is_cut;
        counts->n_tokens += turn->reply->ids->len;
    }
}

HpReplyCounts hp_replies_count(const GPtrArray *trees)
{
    HpReplyCounts counts = {0};
    for (size_t i = 0; i < trees->len; i++) {
        const GPtrArray *episodes = ((const HpTree *)trees->pdata[i])->episodes;
        for (size_t j = 0; j < episodes->len; j++)
            count_episode(&counts, episodes->pdata[j]);
    }
    return counts;
}

void hp_replies_log(HpReplyCounts counts, HpStepResult *result)
{
    if (counts.n_replies == 0)
        return;
    hp_metric_add(result, hp_metric_name(HP_METRIC_REPLIES), (double)counts.n_replies);
    hp_metric_add(result, hp_metric_name(HP_METRIC_CUT_REPLIES), (double)counts.n_cut);
    if (counts.n_tokens > 0)
        hp_metric_add_mean(result, "reply_tokens", (double)counts.n_tokens,
                           (double)counts.n_replies);
}

void hp_replies_explain_idle(HpStepResult *result, HpReplyCounts own, HpBill bill,
                             const char *last_failure)
{
    size_t n_replies = hp_cluster_count(own.n_replies, NULL);
    size_t n_cut = hp_cluster_count(own.n_cut, NULL);
    size_t n_questions = hp_cluster_count(bill.questions, NULL);
    size_t n_failed = hp_cluster_count(bill.failed, NULL);
    GPtrArray *notes = result->notes;
    if (!(result->is_idle || result->made_no_update) || notes->len == 0)
        return;

    if (result->is_idle && 2 * n_failed >= n_questions && n_failed > 0) {
        g_ptr_array_remove_index(notes, notes->len - 1);
        hp_step_result_set_idle(
            result, "%zu of %zu questions to hosted models got no usable reply%s%s", n_failed,
            n_questions, *last_failure ? "; the last: " : "", last_failure);
    } else if (2 * n_cut > n_replies) {
        g_autofree char *seen = g_ptr_array_steal_index(notes, notes->len - 1);
        hp_step_result_note(result, "%s; %zu of %zu replies were cut off at max_reply_tokens", seen,
                            n_cut, n_replies);
    }
}
