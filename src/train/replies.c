#include "train/replies.h"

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

void hp_replies_account(HpStepResult *result)
{
    HpReplyCounts counts = hp_replies_count(result->trees);
    if (counts.n_replies == 0)
        return;
    hp_step_result_add(result, "replies", (double)counts.n_replies);
    hp_step_result_add(result, "cut_replies", (double)counts.n_cut);
    if (counts.n_tokens > 0)
        hp_step_result_add_mean(result, "reply_tokens", (double)counts.n_tokens,
                                (double)counts.n_replies);
}

void hp_replies_explain_idle(HpStepResult *result, const HpAccount *account)
{
    GPtrArray *notes = result->notes;
    bool is_idle = result->is_idle || hp_step_result_get(result, "updates") == 0;
    if (!is_idle || notes->len == 0)
        return;
    double n_failed = hp_step_result_get(result, "hosted_failed");
    double n_questions = hp_step_result_get(result, "hosted_questions");
    double n_cut = hp_step_result_get(result, "cut_replies");
    double n_replies = hp_step_result_get(result, "replies");
    if (result->is_idle && 2 * n_failed >= n_questions && n_failed > 0) {
        g_ptr_array_remove_index(notes, notes->len - 1);
        hp_step_result_set_idle(
            result, "%.0f of %.0f questions to hosted models got no usable reply%s%s", n_failed,
            n_questions, *account->last_failure ? "; the last: " : "", account->last_failure);
    } else if (2 * n_cut > n_replies) {
        g_autofree char *seen = g_ptr_array_steal_index(notes, notes->len - 1);
        hp_step_result_note(result, "%s; %.0f of %.0f replies were cut off at max_reply_tokens",
                            seen, n_cut, n_replies);
    }
}
