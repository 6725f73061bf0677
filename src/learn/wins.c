#include "learn/wins.h"

#include "agent/resolve.h"
#include "base/cluster.h"

#include <math.h>

const HpTurn *hp_tree_find_win(const HpTree *tree)
{
    const HpTurn *shortest = NULL;
    for (size_t i = 0; i < tree->episodes->len; i++) {
        const HpEpisode *episode = tree->episodes->pdata[i];
        const HpTurn *last = hp_episode_get_last(episode);
        if (episode->end != HP_END_ERROR && last->success &&
            (!shortest || last->depth < shortest->depth))
            shortest = last;
    }
    return shortest;
}

/* ---- The step's own wins ---- */

static bool look_alike(const HpTurn *a, const HpTurn *b)
{
    return g_strcmp0(a->observation, b->observation) == 0 && a->actions && b->actions &&
           g_strv_equal((const char *const *)a->actions, (const char *const *)b->actions);
}

/* Whether the turn showed nothing new, and the turn after it could have been taken in its place. */
static bool is_idle(const HpTurn *turn, const HpTurn *next)
{
    if (!next || turn->reward != 0 || !turn->parent->actions ||
        !hp_action_is_among(next->action, (const char *const *)turn->parent->actions))
        return false;
    for (const HpTurn *earlier = turn->parent; earlier->parent; earlier = earlier->parent)
        if (look_alike(turn, earlier))
            return true;
    return false;
}

static void add_turns(HpPair *win, const HpTurn *turn, const HpTurn *next, GHashTable *losers)
{
    if (!turn->parent)
        return;
    add_turns(win, turn->parent, turn, losers);
    if (g_hash_table_contains(losers, turn) || is_idle(turn, next))
        return;
    hp_pair_add_turn(win, HP_CHOSEN, turn);
    hp_turn_mark_take(turn, "rehearsed", json_true());
}

/* Collective. The mean length of the step's wins, or 0 if it has none. */
static double mean_turns(const GPtrArray *trees)
{
    HpMean own = {0};
    for (size_t i = 0; i < trees->len; i++) {
        const HpTurn *last = hp_tree_find_win(trees->pdata[i]);
        own.sum += last ? (double)last->depth : 0;
        own.count += last != NULL;
    }
    HpMean turns = hp_mean_pool(own);
    return turns.count > 0 ? hp_mean_get(turns) : 0;
}

static bool took_a_search(const HpTurn *win)
{
    return win->episode->index > 0;
}

/* Collective. Once the policy is good, most tasks are won at the first try, and training on all of
 * those would take most of a step and teach least. So where hard wins are replayed, a step
 * rehearses only as many easy ones. Returns this rank's part of that number. */
static size_t count_room_for_easy(HpWinsSettings settings, const GPtrArray *trees)
{
    size_t n_own = 0, n_before = 0;
    for (size_t i = 0; i < trees->len; i++) {
        const HpTurn *last = hp_tree_find_win(trees->pdata[i]);
        n_own += last && !took_a_search(last);
    }
    hp_cluster_count(n_own, &n_before);
    return settings.replay_wins ? settings.replay_wins - MIN(n_before, settings.replay_wins)
                                : n_own;
}

/* ---- Replay ---- */

static bool add_replayed(const HpStepContext *context, size_t n, GPtrArray *wins, GError **error)
{
    HpRandom stage = hp_random_fork(hp_random_seed(context->seed), context->stage);
    HpRandom random = hp_random_fork(hp_random_fork_text(stage, "replay"), context->step);
    g_autoptr(GPtrArray) drawn =
        hp_wins_draw(context->store, context->stage, context->step, n, random, error);
    if (!drawn)
        return false;
    HpShare own = hp_own_share(drawn->len);
    for (size_t i = own.first; i < own.end; i++)
        g_ptr_array_add(wins, g_ptr_array_steal_index(drawn, (guint)own.first));
    return true;
}

/* A long win holds mistakes that the episode had time to mend, so each turn beyond the step's mean
 * costs a win a factor of `discount` in weight. A short one gains as much, up to this factor. */
#define MOST_WEIGHT 2.0

GPtrArray *hp_wins_new(const HpStepContext *context, HpWinsSettings settings,
                       const GPtrArray *trees, GHashTable *losers, GError **error)
{
    g_autoptr(GPtrArray) wins = hp_pairs_new();
    g_autoptr(GPtrArray) hard_won = g_ptr_array_new();
    double usual = mean_turns(trees);
    size_t room_for_easy = count_room_for_easy(settings, trees);
    for (size_t i = 0; settings.w_wins > 0 && i < trees->len; i++) {
        const HpTree *tree = trees->pdata[i];
        const HpTurn *last = hp_tree_find_win(tree);
        if (!last || (!took_a_search(last) && room_for_easy == 0))
            continue;
        room_for_easy -= !took_a_search(last);
        HpPair *win = hp_pairs_add(wins, tree->task);
        win->weight = fmin(pow(settings.discount, (double)last->depth - usual), MOST_WEIGHT);
        add_turns(win, last, NULL, losers);
        /* Under masks, the model would forget how to write an action unaided: see allowed.h. */
        hp_pair_unmask(win, HP_CHOSEN);
        if (took_a_search(last) && win->sides[HP_CHOSEN]->len > 0)
            g_ptr_array_add(hard_won, win);
    }
    if (settings.replay_wins > 0 &&
        (!hp_wins_save(context->store, context->stage, context->step, hard_won, error) ||
         !add_replayed(context, settings.replay_wins, wins, error)))
        return NULL;
    for (size_t i = 0; i < wins->len; i++)
        ((HpPair *)wins->pdata[i])->weight *= settings.w_wins;
    return g_steal_pointer(&wins);
}
