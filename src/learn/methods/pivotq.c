/* pivotq: PivotOPD's pivots, tried by rollouts as in Agent Q, and learnt as Agent Q's pairs.
 *
 * The teacher only says where to search. It reviews a lost episode, the policy plays on from the
 * teacher's action at the turn that was faulted, and if that loses too, the teacher looks again.
 * Only what then does better is trained on, so wrong advice costs tokens and teaches little. */
#include "agent/resolve.h"
#include "agent/script.h"
#include "learn/groups.h"
#include "learn/preference.h"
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

/* A faulted turn, and the episode that begins with the teacher's action in its place. */
typedef struct {
    HpTurn *taken;
    HpEpisode *branch;
} Repair;

typedef struct {
    const HpStepContext *context;
    const Settings *settings;
    GArray *list; /* Repair */
    double n_named, n_resolved, n_failed, n_misplaced;
} Repairs;

/* ---- Repairing ---- */

/* Where actions are listed, the policy draws among those that the teacher accepts. It then keeps
 * its own taste among equally good ones, and its reply has the same masks as the one that it
 * replaces. */
static HpEpisode *branch_by_advice(const HpAgent *agent, HpTurn *after, const char *const *accepted)
{
    HpEpisode *branch = hp_episode_branch(after, HP_EPISODE_SEARCH);
    if (agent->settings.constrain && after->actions) {
        hp_episode_allow_only(branch, accepted);
        return branch;
    }
    g_autoptr(HpEnvState) state = hp_episode_restore(branch);
    HpTurn *turn = state ? hp_script_turn(agent, branch, accepted[0]) : NULL;
    if (turn)
        hp_turn_play(turn, state, true);
    return branch;
}

static void take_review(Repairs *all, HpReview *review, GPtrArray *unplayed)
{
    all->n_failed += review->failed;
    all->n_misplaced += (double)review->n_misplaced;
    for (size_t i = 0; i < review->candidates->len; i++) {
        const HpAdvice *candidate = &g_array_index(review->candidates, HpAdvice, i);
        HpTurn *taken = candidate->turn;
        g_autofree const char **accepted = hp_advice_resolve(candidate->actions, taken->parent);
        all->n_named++;
        all->n_resolved += hp_advice_mark(candidate->actions, taken, false);
        if (!accepted[0] || hp_action_is_among(taken->action, accepted))
            continue;
        Repair repair = {taken, branch_by_advice(all->context->agent, taken->parent, accepted)};
        g_array_append_val(all->list, repair);
        if (repair.branch->end == HP_END_OPEN &&
            (all->settings->trials || !repair.branch->turns->len))
            g_ptr_array_add(unplayed, repair.branch);
    }
}

/* The episode as if it had started at the root, so that a review may fault any of its turns. It
 * lends all that it holds but its array of turns. */
static HpEpisode whole_episode_new(const HpEpisode *episode)
{
    HpEpisode whole = *episode;
    HpTurn *turn = hp_episode_get_last(episode);
    whole.turns = g_ptr_array_new();
    g_ptr_array_set_size(whole.turns, (int)turn->depth);
    for (; turn->parent; turn = turn->parent)
        whole.turns->pdata[turn->depth - 1] = turn;
    whole.from = turn;
    return whole;
}

static void whole_episode_clear(void *data)
{
    g_ptr_array_unref(((HpEpisode *)data)->turns);
}

/* Has the teacher review the episodes. Returns the branches that are then to be played. */
static GPtrArray *review(Repairs *all, const GPtrArray *lost, GError **error)
{
    g_autoptr(GArray) wholes = g_array_sized_new(FALSE, FALSE, sizeof(HpEpisode), lost->len);
    g_array_set_clear_func(wholes, whole_episode_clear);
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    for (size_t i = 0; i < lost->len; i++) {
        HpEpisode whole = whole_episode_new(lost->pdata[i]);
        g_array_append_val(wholes, whole);
        g_ptr_array_add(shown, &g_array_index(wholes, HpEpisode, i));
    }
    /* All that comes before a repair is imitated with its win, so it should hold no mistake. */
    HpTeacher teacher = *all->context->teacher;
    teacher.names_earliest = true;
    g_autoptr(GArray) reviews =
        hp_teacher_review(&teacher, shown, all->settings->candidates, error);
    if (!reviews)
        return NULL;
    GPtrArray *unplayed = g_ptr_array_new();
    for (size_t i = 0; i < reviews->len; i++) {
        HpReview *one = &g_array_index(reviews, HpReview, i);
        ((HpEpisode *)lost->pdata[i])->lesson = g_steal_pointer(&one->lesson);
        take_review(all, one, unplayed);
    }
    return unplayed;
}

/* For each task that is still not won, the first of the episodes that was lost on it. */
static GPtrArray *list_lost(const GPtrArray *episodes)
{
    GPtrArray *lost = g_ptr_array_new();
    const HpTree *served = NULL;
    for (size_t i = 0; i < episodes->len; i++) {
        HpEpisode *episode = episodes->pdata[i];
        const HpTree *tree = episode->from->tree;
        if (tree == served || episode->turns->len == 0 || episode->end == HP_END_ERROR ||
            episode->end == HP_END_OPEN || hp_tree_find_win(tree))
            continue;
        g_ptr_array_add(lost, episode);
        served = tree;
    }
    return lost;
}

/* With n_turns above 0, only so many turns of each. */
static bool play(const HpStepContext *context, const GPtrArray *episodes, size_t n_turns,
                 GError **error)
{
    HpRollout rollout = {"trial", context->agent->settings.temperature, n_turns,
                         .keep_states = true, .watcher = context->watcher};
    return hp_rollout(context->agent, episodes, &rollout, error);
}

static bool repair_lost(Repairs *all, const GPtrArray *trees, GError **error)
{
    const Settings *settings = all->settings;
    g_autoptr(GPtrArray) played = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    for (size_t round = 0; round < settings->repairs; round++) {
        g_autoptr(GPtrArray) lost = list_lost(played);
        g_ptr_array_unref(played);
        played = review(all, lost, error);
        if (!played || !play(all->context, played, settings->trials == 0, error))
            return false;
    }
    return true;
}

static HpTurn *advised_turn(const Repair *repair)
{
    return repair->branch->turns->len ? repair->branch->turns->pdata[0] : NULL;
}

/* One episode has gone through each of the two actions. This plays the others. */
static bool play_further_trials(const Repairs *all, GError **error)
{
    g_autoptr(GPtrArray) unplayed = g_ptr_array_new();
    for (size_t i = 0; i < all->list->len; i++) {
        const Repair *repair = &g_array_index(all->list, Repair, i);
        HpTurn *sides[] = {advised_turn(repair), repair->taken};
        for (size_t side = 0; sides[0] && side < G_N_ELEMENTS(sides); side++) {
            HpTurn *turn = sides[side];
            bool goes_on = !turn->done && turn->depth < all->context->agent->settings.max_turns;
            for (size_t n = 1; goes_on && n < all->settings->trials; n++)
                g_ptr_array_add(unplayed, hp_episode_branch(turn, HP_EPISODE_SEARCH));
        }
    }
    return play(all->context, unplayed, 0, error);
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
static GPtrArray *confirm(const Repairs *all, GHashTable *losers, HpStepResult *result)
{
    GPtrArray *pairs = hp_pairs_new();
    double n_tried = 0, n_overruled = 0;
    for (size_t i = 0; i < all->list->len; i++) {
        const Repair *repair = &g_array_index(all->list, Repair, i);
        HpTurn *advised = advised_turn(repair);
        if (!advised)
            continue;
        double gain = all->settings->trials ? value(advised) - value(repair->taken) : 1;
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

static void log_repairs(const Repairs *all, const GPtrArray *pairs, HpStepResult *result)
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
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(Repair));
    Repairs all = {context, settings, .list = list};
    if (!hp_groups_play(context, settings->group, true, result, error) ||
        !repair_lost(&all, result->trees, error) || !play_further_trials(&all, error))
        return false;
    g_autoptr(GHashTable) losers = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) pairs = confirm(&all, losers, result);
    hp_preferences_score_now(context, pairs);
    log_repairs(&all, pairs, result);
    g_autoptr(GPtrArray) wins = hp_wins_new(context, settings->wins, result->trees, losers, error);
    return wins && hp_preferences_learn(context, settings->dpo, pairs, wins, result, error);
}

static HpNeeds needs(G_GNUC_UNUSED const HpStageSettings *stage)
{
    return (HpNeeds){.teacher = true, .branching = true};
}

const HpMethod hp_pivotq = {
    .name = "pivotq",
    .lr = 4e-4,
    .step = step,
    .keys = keys,
    HP_DEFAULTS({"tasks", "16"}, {"updates", "4"}, {"group", "1"}, {"beta", "1"}, {"buffer", "1"},
                {"discount", "0.9"}),
    .needs = needs,
};
