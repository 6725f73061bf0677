#include "teacher/critic.h"

#include "base/cluster.h"
#include "teacher/expert.h"

const char *hp_critic_get_name(const HpCritic *critic)
{
    return critic->teacher ? critic->teacher->name : "none";
}

bool hp_critic_is_expert(const HpCritic *critic)
{
    return critic->teacher && critic->teacher->ops->is_expert;
}

static void compare_with_expert(HpCritic *critic, const HpRanking *ranking)
{
    size_t n = ranking->candidates->len, n_accepted = 0, first = 0;
    g_autofree size_t *refused = g_new0(size_t, n);
    HpRanking expert = {ranking->search, ranking->turn, ranking->candidates, .places = refused};
    if (!hp_expert_rank(&expert, NULL) || !expert.answered)
        return;
    for (size_t i = 0; i < n; i++) {
        n_accepted += !refused[i];
        if (ranking->places[i] < ranking->places[first])
            first = i;
    }
    if (n_accepted == 0 || n_accepted == n)
        return;
    critic->n_compared++;
    critic->n_agreed += !refused[first];
    critic->n_by_chance += (double)n_accepted / (double)n;
}

static bool rank(void *data, GArray *rankings, GError **error)
{
    HpCritic *critic = data;
    if (!hp_teacher_rank(critic->teacher, rankings, error))
        return false;
    for (size_t i = 0; i < rankings->len; i++) {
        const HpRanking *ranking = &g_array_index(rankings, HpRanking, i);
        critic->n_asked++;
        critic->n_unanswered += !ranking->answered;
        if (ranking->answered && !hp_critic_is_expert(critic))
            compare_with_expert(critic, ranking);
    }
    return true;
}

HpRanker hp_critic_ranker(HpCritic *critic)
{
    return (HpRanker){critic->teacher ? rank : NULL, critic};
}

void hp_critic_sum_ranks(HpCritic *critic)
{
    size_t *counts[] = {&critic->n_asked, &critic->n_unanswered, &critic->n_compared,
                        &critic->n_agreed};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        *counts[i] = hp_cluster_count(*counts[i], NULL);
    hp_cluster_sum(&critic->n_by_chance, 1);
}
