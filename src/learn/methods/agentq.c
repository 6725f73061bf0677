/* Each step searches its tasks, and learns to prefer the better of two sibling turns. */
#include "learn/methods/agentq.h"

#include "base/cluster.h"
#include "learn/methods/grpo.h"
#include "learn/preference.h"
#include "learn/siblings.h"
#include "learn/tasks.h"
#include "learn/text_pairs.h"
#include "learn/wins.h"
#include "teacher/critic.h"

#include <math.h>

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

static bool account_searches(const HpStepContext *context, const GPtrArray *searches,
                             bool where_unsure, HpStepResult *result, GError **error)
{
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
    hp_step_result_add_mean(result, "solved", n_solved, searches->len);
    hp_step_result_add(result, "tries", n_tries);
    hp_step_result_add(result, "nodes", n_nodes);
    hp_step_result_add(result, "dropped_branches", n_dropped);
    return hp_tasks_account(context, rollouts, result, error);
}

/* Returns whether the critic's word alone may make a pair. */
static bool account_critic(const HpCritic *critic, HpConcord concord, HpStepResult *result)
{
    if (!critic->teacher)
        return false;
    HpConcord of_all = {.n = hp_cluster_count(concord.n, NULL)};
    of_all.n_agreed = hp_cluster_count(concord.n_agreed, NULL);
    bool trusted = hp_critic_is_expert(critic) || hp_concord_beats_chance(of_all);
    hp_step_result_add(result, "rankings", critic->n_asked);
    hp_step_result_add(result, "unreadable_rankings", critic->n_unanswered);
    hp_step_result_add_mean(result, "critic_vs_outcomes", concord.n_agreed, concord.n);
    hp_step_result_add_mean(result, "critic_vs_expert", critic->n_agreed, critic->n_compared);
    hp_step_result_add_mean(result, "chance_vs_expert", critic->n_by_chance, critic->n_compared);
    hp_step_result_add_shared(result, "critic_trusted", trusted);
    return trusted;
}

static void explain_no_pairs(const HpStageSettings *settings, const GArray *siblings,
                             HpStepResult *result)
{
    g_autoptr(GArray) by_critic =
        hp_siblings_prefer(siblings, settings->alpha, settings->theta, true);
    double percent = 100 * hp_step_result_get(result, "success");
    if (siblings->len == 0)
        hp_step_result_note(result, "no pairs: no two different actions were both tried at one "
                                    "node; raise rollouts, proposals or the temperature");
    else if (by_critic->len > 0)
        hp_step_result_note(result,
                            "no pairs: the critic has not beaten chance, and outcomes bear out "
                            "none of its %u preferences; %.0f%% of rollouts succeeded",
                            by_critic->len, percent);
    else
        hp_step_result_note(result,
                            "no pairs: no two siblings differ in value by more than theta = %g; "
                            "%.0f%% of rollouts succeeded",
                            settings->theta, percent);
}

/* A reply that was drawn without replacement, or at the temperature of evaluation, doesn't have the
 * log-probs that training would give it. */
static void score_again(const HpAgent *agent, const GArray *preferred)
{
    g_autoptr(GArray) sequences = g_array_new(FALSE, FALSE, sizeof(HpSequence));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < 2 * (size_t)preferred->len; i++) {
        HpSiblings two = g_array_index(preferred, HpSiblings, i / 2);
        HpTurn *turn = (i % 2 ? two.loser : two.winner)->turn;
        if (!g_hash_table_add(seen, turn))
            continue;
        HpSequence sequence =
            hp_reply_sequence(turn->reply, turn->prompt, agent->settings.temperature,
                              (float *)turn->reply->logp->data);
        g_array_append_val(sequences, sequence);
    }
    hp_engine_score(agent->engine, (const HpSequence *)sequences->data, sequences->len);
}

/* Of the action alone, whose tokens are those that have a mask. */
static double action_probability(const HpReply *reply)
{
    const uint32_t *starts = hp_reply_masks(reply).starts;
    double logp = 0;
    for (size_t i = 0; i < reply->ids->len; i++)
        if (starts[i + 1] > starts[i])
            logp += g_array_index(reply->logp, float, i);
    return exp(logp);
}

/* Drawing without replacement forces out actions that the policy would never take. DPO weighs a
 * pair against one as much as any other, so such pairs would drown out the real mistakes. */
static GPtrArray *pairs_new(const HpAgent *agent, const GArray *preferred, double min_rejected)
{
    score_again(agent, preferred);
    GPtrArray *pairs = hp_pairs_new();
    for (size_t i = 0; i < preferred->len; i++) {
        HpSiblings two = g_array_index(preferred, HpSiblings, i);
        const HpTurn *loser = two.loser->turn;
        if (!loser->barred || action_probability(loser->reply) >= min_rejected)
            hp_pairs_add_turns(pairs, two.winner->turn, loser);
    }
    return pairs;
}

/* Without the turns that lost to a sibling. */
static GPtrArray *wins_new(const HpStepContext *context, const GPtrArray *trees,
                           const GArray *preferred, GError **error)
{
    g_autoptr(GHashTable) losers = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < preferred->len; i++)
        g_hash_table_add(losers, g_array_index(preferred, HpSiblings, i).loser->turn);
    return hp_wins_new(context, trees, losers, error);
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const HpStageSettings *settings = context->settings;
    HpCritic critic = {.teacher = context->critic};
    if (!hp_tasks_draw(context, context->step * settings->tasks, settings->tasks, result, error))
        return false;
    HpSearchPlan plan = {&settings->search, hp_critic_ranker(&critic), .watcher = context->watcher};
    /* A hosted model doesn't say how sure it was. */
    plan.where_unsure = g_str_equal(settings->selection, "unsure") && !context->agent->client;
    g_autoptr(GPtrArray) searches = hp_search(context->agent, result->trees, &plan, error);
    if (!searches || !account_searches(context, searches, plan.where_unsure, result, error))
        return false;

    g_autoptr(GArray) siblings = hp_siblings_new(searches);
    bool trusted = account_critic(&critic, hp_siblings_concord(siblings), result);
    g_autoptr(GArray) preferred =
        hp_siblings_prefer(siblings, settings->alpha, settings->theta, trusted);
    if (preferred->len == 0 && !(plan.where_unsure && hp_step_result_get(result, "solved") == 1))
        explain_no_pairs(settings, siblings, result);
    if (context->agent->client) {
        result->is_idle = preferred->len == 0;
        return hp_text_pairs_save(context, preferred, result, error);
    }
    g_autoptr(GPtrArray) pairs = pairs_new(context->agent, preferred, settings->min_rejected);
    hp_step_result_add(result, "unlikely_pairs", preferred->len - pairs->len);
    if (preferred->len > 0 && pairs->len == 0)
        hp_step_result_note(result,
                            "no pairs: the policy already gives every worse action a probability "
                            "below min_rejected = %g",
                            settings->min_rejected);
    g_autoptr(GPtrArray) wins = wins_new(context, result->trees, preferred, error);
    return wins && hp_preferences_learn(context, pairs, wins, result, error);
}

/* The many pairs of a wide search are noisy, and bear only a low rate. */
static double lr(const HpStageSettings *settings)
{
    return g_str_equal(settings->selection, "unsure") ? 4e-4 : 5e-5;
}

const HpMethod hp_agentq = {
    .name = "agentq",
    .branches = true,
    .searches = true,
    .lr = lr,
    .n_steps = hp_grpo_n_steps,
    .step = step,
};
