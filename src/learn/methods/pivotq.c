/* pivotq: PivotOPD's pivots, tried by rollouts as in Agent Q, and learnt as Agent Q's pairs.
 *
 * The teacher only says where to search. It reviews a lost episode, the policy plays on from the
 * teacher's action at the turn that was faulted, and if that loses too, the teacher looks again.
 * Only what then does better is trained on, so wrong advice costs tokens and teaches little. */
#include "learn/preference.h"
#include "learn/repair.h"
#include "learn/wins.h"

#include <math.h>

typedef struct {
    size_t group, candidates;
    HpDpoSettings dpo;
    HpWinsSettings wins;
    size_t repairs, trials;
} Settings;

static const HpKey keys[] = {
    {HP_INCLUDE_KEYS(Settings, group, hp_group_key)},
    {HP_INCLUDE_KEYS(Settings, candidates, hp_candidates_key)},
    {HP_INCLUDE_KEYS(Settings, dpo, hp_dpo_keys)},
    {HP_INCLUDE_KEYS(Settings, wins, hp_wins_keys)},
    {HP_KEY(Settings, repairs), "3", "The most times that the teacher reviews one task in a step.",
     .min = 1, .max = 1e3},
    {HP_KEY(Settings, trials), "1",
     "Episodes that try the teacher's action at a pivot, and as many for the student's; 0 trusts "
     "the teacher, as a control.",
     .max = 1024},
    {0},
};

/* ---- Further trials ---- */

static HpTurn *advised_turn(const HpRepair *repair)
{
    return repair->branch->turns->len ? repair->branch->turns->pdata[0] : NULL;
}

/* One episode has gone through each of the two actions. This plays the others. */
static bool play_further_trials(const HpStepContext *context, const HpRepairs *all, size_t n_trials,
                                GError **error)
{
    g_autoptr(GPtrArray) unplayed = g_ptr_array_new();
    for (size_t i = 0; i < all->list->len; i++) {
        const HpRepair *repair = &g_array_index(all->list, HpRepair, i);
        HpTurn *sides[] = {advised_turn(repair), repair->taken};
        for (size_t side = 0; sides[0] && side < G_N_ELEMENTS(sides); side++) {
            HpTurn *turn = sides[side];
            bool goes_on = !turn->done && turn->depth < context->agent->settings.max_turns;
            for (size_t n = 1; goes_on && n < n_trials; n++)
                g_ptr_array_add(unplayed, hp_episode_branch(turn, HP_EPISODE_SEARCH));
        }
    }
    HpRollout rollout = {"trial", context->agent->settings.temperature, .keep_states = true,
                         .watcher = context->watcher};
    return hp_rollout(context->agent, unplayed, &rollout, error);
}

/* ---- Checking advice against outcomes ---- */

/* The mean, over the episodes through the turn, of the rewards from there on; NAN if all broke. */
static double value(HpTurn *turn)
{
    const GPtrArray *episodes = turn->tree->episodes;
    double sum = 0;
    size_t n = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        const HpTurn *at = hp_episode_get_last(episode);
        double later = at->reward;
        for (; at->depth > turn->depth; at = at->parent)
            later += at->parent->reward;
        if (at != turn || episode->end == HP_END_ERROR || episode->turns->len == 0)
            continue;
        sum += later;
        n++;
    }
    if (n == 0)
        return NAN;
    hp_turn_mark_take(turn, "visits", json_integer((json_int_t)n));
    hp_turn_mark_take(turn, "value", json_real(sum / (double)n));
    return sum / (double)n;
}

/* Equal outcomes, added in another order, must not look like a difference. */
#define ROUNDING 1e-9

/* Returns a pair for each repair that outcomes bear out, and adds to `losers` what is not to be
 * rehearsed. */
static GPtrArray *confirm(const HpRepairs *all, bool was_tried, GHashTable *losers,
                          HpStepResult *result)
{
    GPtrArray *pairs = hp_pairs_new();
    double n_tried = 0, n_overruled = 0;
    for (size_t i = 0; i < all->list->len; i++) {
        const HpRepair *repair = &g_array_index(all->list, HpRepair, i);
        HpTurn *advised = advised_turn(repair);
        if (!advised)
            continue;
        double gain = was_tried ? value(advised) - value(repair->taken) : 1;
        if (gain > ROUNDING)
            hp_pairs_add_turns(pairs, advised, repair->taken);
        n_tried++;
        n_overruled += gain < -ROUNDING;
        g_hash_table_add(losers, gain > ROUNDING ? repair->taken : advised);
    }
    hp_metric_add(result, "pivots", n_tried);
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_CONFIRMED), pairs->len, n_tried);
    hp_metric_add_mean(result, "overruled", n_overruled, n_tried);
    return pairs;
}

static void log_repairs(const HpRepairs *all, const GPtrArray *pairs, HpStepResult *result)
{
    double n_solved = 0;
    for (size_t i = 0; i < result->trees->len; i++)
        n_solved += hp_tree_find_win(result->trees->pdata[i]) != NULL;
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_SOLVED), n_solved, result->trees->len);
    hp_metric_add_mean(result, hp_metric_name(HP_METRIC_RESOLVED), all->n_resolved, all->n_named);
    hp_metric_add(result, "candidates_unresolved", all->n_named - all->n_resolved);
    hp_metric_add(result, "candidates_misplaced", all->n_misplaced);
    hp_metric_add(result, "reviews_failed", all->n_failed);
    if (pairs->len == 0 && n_solved == 0)
        hp_step_result_set_idle(result,
                                "no task was won, and the teacher's action did better at none of "
                                "the %u turns that it faulted",
                                all->list->len);
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const Settings *settings = hp_own_settings(context->settings);
    HpRepairSettings how = {settings->group, settings->repairs, settings->candidates,
                            .plays_on = settings->trials > 0};
    g_autoptr(HpRepairs) all = hp_repairs_play(context, how, result, error);
    if (!all || !play_further_trials(context, all, settings->trials, error))
        return false;
    g_autoptr(GHashTable) losers = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) pairs = confirm(all, settings->trials > 0, losers, result);
    hp_preferences_score_now(context, pairs);
    log_repairs(all, pairs, result);
    g_autoptr(GPtrArray) wins = hp_wins_new(context, settings->wins, result->trees, losers, error);
    return wins && hp_preferences_learn(context, settings->dpo, pairs, wins, result, error);
}

static HpNeeds needs(G_GNUC_UNUSED const HpStageSettings *stage)
{
    return (HpNeeds){.teacher = true, .branching = true};
}

const HpMethod hp_pivotq = {
    .name = "pivotq",
    .purpose = "have the teacher repair lost episodes, and learn from the repairs that win",
    .lr = 4e-4,
    .step = step,
    .keys = keys,
    HP_DEFAULTS({"tasks", "16"}, {"updates", "4"}, {"group", "1"}, {"beta", "1"}, {"buffer", "1"},
                {"discount", "0.9"}),
    .needs = needs,
};
