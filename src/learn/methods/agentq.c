/* Agent Q (Putta et al., arXiv 2408.07199): each step searches its tasks, and learns by DPO to
 * prefer the better of two sibling turns. */
#include "learn/preference.h"
#include "learn/shared_keys.h"
#include "learn/step_search.h"
#include "learn/text_pairs.h"
#include "learn/wins.h"

#include <math.h>

typedef struct {
    HpDpoSettings dpo;
    HpWinsSettings wins;
    const char *selection;
    double alpha, theta, min_rejected;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, dpo, hp_dpo_keys)},
    {HP_INCLUDE_KEYS(Settings, wins, hp_wins_keys)},
    {HP_KEY(Settings, selection), "unsure",
     "Where the search branches: where the policy was unsure in a lost episode, until one wins; or "
     "by UCB1, as published.",
     HP_CHOICES("unsure", "ucb")},
    {HP_KEY(Settings, alpha), "0.5",
     "The outcomes' share of an action's value, the rest being the critic's.", .max = 1},
    {HP_KEY(Settings, theta), "0.25", "Sibling actions form a pair if their values differ by more.",
     .max = 1e3},
    {HP_KEY(Settings, min_rejected), "0.02",
     "Leave out a pair whose worse action is less likely than this, and was drawn only because "
     "others were barred.",
     .max = 1},
    {0},
};

static bool selects_unsure(const HpStageSettings *stage)
{
    const Settings *settings = hp_own_settings(stage);
    return g_str_equal(settings->selection, "unsure");
}

static void explain_no_pairs(const Settings *settings, const GArray *siblings, HpStepResult *result)
{
    g_autoptr(GArray) by_critic =
        hp_siblings_prefer(siblings, settings->alpha, settings->theta, true);
    double percent = 100 * hp_mean_get(result->success);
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

/* The probability of the action alone, whose tokens are those that have a mask. */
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

/* The won episodes to imitate, without the turns that lost to a sibling. */
static GPtrArray *wins_new(const HpStepContext *context, const GPtrArray *trees,
                           const GArray *preferred, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    g_autoptr(GHashTable) losers = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < preferred->len; i++)
        g_hash_table_add(losers, g_array_index(preferred, HpSiblings, i).loser->turn);
    return hp_wins_new(context, settings->wins, trees, losers, error);
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    /* A hosted model neither says how sure it was, nor can be trained. Its pairs are for export. */
    bool has_logprobs = context->agent->ops->has_logprobs;
    bool where_unsure = selects_unsure(context->settings) && has_logprobs;
    g_auto(HpStepSearch) found = {0};
    if (!hp_step_search(context, where_unsure, &found, result, error))
        return false;

    g_autoptr(GArray) preferred =
        hp_siblings_prefer(found.siblings, settings->alpha, settings->theta, found.trusts_critic);
    if (preferred->len == 0 && !(where_unsure && found.solved_all))
        explain_no_pairs(settings, found.siblings, result);
    if (!has_logprobs) {
        result->is_idle = preferred->len == 0;
        return hp_text_pairs_save(context, preferred, result, error);
    }

    g_autoptr(GPtrArray) pairs = pairs_new(context->agent, preferred, settings->min_rejected);
    hp_metric_add(result, "unlikely_pairs", preferred->len - pairs->len);
    if (preferred->len > 0 && pairs->len == 0)
        hp_step_result_note(result,
                            "no pairs: the policy already gives every worse action a probability "
                            "below min_rejected = %g",
                            settings->min_rejected);
    g_autoptr(GPtrArray) wins = wins_new(context, result->trees, preferred, error);
    return wins && hp_preferences_learn(context, settings->dpo, pairs, wins, result, error);
}

static HpNeeds needs(G_GNUC_UNUSED const HpStageSettings *stage)
{
    return (HpNeeds){.branching = true, .search = true};
}

/* The many pairs of a wide search are noisy, and bear only a low rate. */
static double choose_lr(const HpStageSettings *stage)
{
    return selects_unsure(stage) ? 4e-4 : 5e-5;
}

/* The policy's own probabilities, which the search's outcomes train, already choose its branches.
 */
static HpDefault choose_default(const HpStageSettings *stage, HpRecipeFacts facts)
{
    bool needs_no_critic = selects_unsure(stage) && !facts.is_hosted;
    return needs_no_critic ? (HpDefault){"search.critic", "none"} : (HpDefault){0};
}

const HpMethod hp_agentq = {
    .name = "agentq",
    .purpose = "search each task, and learn from the better branches",
    .step = step,
    .keys = keys,
    HP_DEFAULTS({"tasks", "16"}, {"updates", "4"}, {"beta", "1"}, {"buffer", "1"},
                {"discount", "0.9"}),
    .needs = needs,
    .choose_lr = choose_lr,
    .choose_default = choose_default,
};
