#include "learn/step_search.h"

#include "base/cluster.h"
#include "learn/tasks.h"
#include "teacher/critic.h"

static void mark_nodes(const HpSearch *search)
{
    for (size_t i = 0; i < search->nodes->len; i++) {
        const HpNode *node = search->nodes->pdata[i];
        hp_turn_mark_take(node->turn, "visits", json_integer((json_int_t)node->visits));
        if (node->visits > 0)
            hp_turn_mark_take(node->turn, "value", json_real(node->value));
        if (node->parent && node->parent->ranked)
            hp_turn_mark_take(node->turn, "score", json_real(node->score));
        if (node->dropped)
            hp_turn_mark_take(node->turn, "dropped", json_true());
    }
}

static bool log_searches(const HpStepContext *context, HpStepSearch *found, bool where_unsure,
                         HpStepResult *result, GError **error)
{
    const GPtrArray *searches = found->searches;
    g_autoptr(GPtrArray) rollouts = g_ptr_array_new();
    double n_solved = 0, n_tries = 0, n_nodes = 0, n_dropped = 0;
    for (size_t i = 0; i < searches->len; i++) {
        const HpSearch *search = searches->pdata[i];
        mark_nodes(search);
        /* Where only lost tasks are searched on, all tries together would understate the policy. */
        for (size_t j = 0; j < (where_unsure ? 1 : search->rollouts->len); j++)
            g_ptr_array_add(rollouts, search->rollouts->pdata[j]);
        n_tries += search->rollouts->len;
        n_solved += hp_episode_get_last(hp_search_get_best(search))->success;
        n_nodes += search->nodes->len;
        if (search->dropped->len > 0 && n_dropped == 0)
            hp_step_result_note(result, "%s", (const char *)search->dropped->pdata[0]);
        n_dropped += search->dropped->len;
    }
    found->solved_all = searches->len > 0 && n_solved == searches->len;
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_SOLVED), n_solved, searches->len);
    hp_metric_add(result, "tries", n_tries);
    hp_metric_add(result, "nodes", n_nodes);
    hp_metric_add(result, "dropped_branches", n_dropped);
    return hp_tasks_log_outcomes(context, rollouts, result, error);
}

/* Collective. Logs how the critic did, and returns whether the critic's word alone may make a
 * pair. */
static bool assess_critic(const HpCritic *critic, HpAgreement agreement, HpStepResult *result)
{
    if (!critic->teacher)
        return false;
    HpAgreement of_all = {.n = hp_cluster_count(agreement.n, NULL)};
    of_all.n_agreed = hp_cluster_count(agreement.n_agreed, NULL);
    bool trusted = hp_critic_is_expert(critic) || hp_agreement_beats_chance(of_all);
    hp_metric_add(result, "rankings", critic->n_asked);
    hp_metric_add(result, "unreadable_rankings", critic->n_unanswered);
    hp_metric_add_mean(result, "critic_vs_outcomes", agreement.n_agreed, agreement.n);
    hp_metric_add_mean(result, "critic_vs_expert", critic->n_agreed, critic->n_compared);
    hp_metric_add_mean(result, "chance_vs_expert", critic->n_by_chance, critic->n_compared);
    hp_metric_add_shared(result, "critic_trusted", trusted);
    return trusted;
}

bool hp_step_search(const HpStepContext *context, bool where_unsure, HpStepSearch *found,
                    HpStepResult *result, GError **error)
{
    size_t n_tasks = context->settings->tasks;
    if (!hp_tasks_draw(context, context->step * n_tasks, n_tasks, result, error))
        return false;
    HpCritic critic = {.teacher = context->critic};
    HpSearchPlan plan = {context->search, hp_critic_ranker(&critic), .where_unsure = where_unsure,
                         .watcher = context->watcher};
    found->searches = hp_search(context->agent, result->trees, &plan, error);
    if (!found->searches || !log_searches(context, found, where_unsure, result, error))
        return false;
    found->siblings = hp_siblings_new(found->searches);
    found->trusts_critic = assess_critic(&critic, hp_siblings_agreement(found->siblings), result);
    return true;
}

void hp_step_search_clear(HpStepSearch *found)
{
    g_clear_pointer(&found->siblings, g_array_unref);
    g_clear_pointer(&found->searches, g_ptr_array_unref);
}
