#include "learn/recovery.h"

#include "agent/resolve.h"
#include "agent/style.h"
#include "base/cluster.h"
#include "learn/likeliest_advice.h"
#include "learn/pivots.h"

typedef enum {
    DROP_ENDED,
    DROP_CAP,
    DROP_UNRESOLVED,
    DROP_REPLAY,
    DROP_CONTEXT,
    DROP_NO_ACTION,
    DROP_MENTION,
    N_DROPS,
} Drop;

static const char *const drop_names[N_DROPS] = {
    [DROP_ENDED] = "dropped_ended",           [DROP_CAP] = "dropped_cap",
    [DROP_UNRESOLVED] = "dropped_unresolved", [DROP_REPLAY] = "dropped_replay",
    [DROP_CONTEXT] = "dropped_context",       [DROP_NO_ACTION] = "dropped_no_action",
    [DROP_MENTION] = "dropped_mention",
};

typedef struct {
    const HpStepContext *context;
    HpRecoverySettings settings;
    GPtrArray *going; /* the recoveries that are to play another turn */
    GPtrArray *kept;
    double n_recoveries, n_hinted, n_followed, n_dropped[N_DROPS];
} Recoveries;

static size_t count_earlier_pivots(const HpTurn *pivot)
{
    size_t n = 0;
    for (const HpTurn *turn = pivot->parent; turn; turn = turn->parent)
        n += turn->gold != NULL;
    return n;
}

/* The cap is on all ranks together, and takes every episode's first pivot before any second. */
static void branch_off(Recoveries *all, const GPtrArray *pivots)
{
    size_t room = all->settings.max_recoveries;
    for (size_t nth = 0, next = 0; hp_cluster_any(next < pivots->len); nth++) {
        g_autoptr(GPtrArray) open = g_ptr_array_new();
        for (; next < pivots->len && count_earlier_pivots(pivots->pdata[next]) == nth; next++) {
            HpTurn *pivot = pivots->pdata[next];
            if (pivot->done || pivot->depth >= all->context->agent->settings.max_turns)
                all->n_dropped[DROP_ENDED]++;
            else
                g_ptr_array_add(open, pivot);
        }
        size_t n_before = 0, n_open = hp_cluster_count(open->len, &n_before);
        for (size_t i = 0; i < open->len; i++) {
            if (n_before + i < room)
                g_ptr_array_add(all->going, hp_episode_branch(open->pdata[i], HP_EPISODE_RECOVERY));
            else
                all->n_dropped[DROP_CAP]++;
        }
        room -= MIN(room, n_open);
    }
}

/* Gives each recovery its next hint, and stops those that get none. */
static bool ask_for_hints(Recoveries *all, GError **error)
{
    g_autoptr(GPtrArray) asking = g_steal_pointer(&all->going);
    all->going = g_ptr_array_new();
    g_autoptr(GArray) advice = hp_advice_array_new();
    for (size_t i = 0; i < asking->len; i++) {
        HpAdvice question = {.turn = hp_episode_get_last(asking->pdata[i])};
        g_array_append_val(advice, question);
    }
    if (!hp_teacher_advise(all->context->teacher, advice, error) ||
        !hp_advice_put_likeliest_first(all->context->agent, advice, false, error))
        return false;

    for (size_t i = 0; i < asking->len; i++) {
        HpEpisode *episode = asking->pdata[i];
        const HpAdvice *answer = &g_array_index(advice, HpAdvice, i);
        g_autofree const char **named = hp_advice_resolve(answer->actions, answer->turn);
        HpRandom random = hp_episode_random(episode, answer->turn->depth + 1, "hint");
        if (named[0])
            episode->next_hint = g_strdup(
                hp_hint_choose(all->settings.shuffles_hints, answer->turn, named[0], random));
        if (episode->next_hint)
            g_ptr_array_add(all->going, episode);
        else
            all->n_dropped[answer->failed ? DROP_REPLAY : DROP_UNRESOLVED]++;
    }
    return true;
}

/* Judges the turn that the recovery has just tried, and returns whether it may go on. */
static bool keep_turn(Recoveries *all, const HpEpisode *episode)
{
    if (episode->error) {
        all->n_dropped[episode->end == HP_END_TRUNCATED ? DROP_CONTEXT : DROP_REPLAY]++;
        return false;
    }
    HpTurn *turn = hp_episode_get_last(episode);
    all->n_hinted++;
    all->n_followed += hp_action_equal(turn->action, turn->hint);
    if (!turn->action || hp_mentions_hint(turn->text, turn->action)) {
        all->n_dropped[turn->action ? DROP_MENTION : DROP_NO_ACTION]++;
        return false;
    }
    g_ptr_array_add(all->kept, turn);
    all->n_recoveries += episode->turns->len == 1;
    return episode->end == HP_END_OPEN;
}

static bool play_turn(Recoveries *all, GError **error)
{
    const HpStepContext *context = all->context;
    HpRollout rollout = {"recovery", context->agent->settings.temperature, .n_turns = 1,
                         .keep_states = true, .watcher = context->watcher};
    if (!hp_rollout(context->agent, all->going, &rollout, error))
        return false;
    g_autoptr(GPtrArray) played = g_steal_pointer(&all->going);
    all->going = g_ptr_array_new();
    for (size_t i = 0; i < played->len; i++)
        if (keep_turn(all, played->pdata[i]))
            g_ptr_array_add(all->going, played->pdata[i]);
    return true;
}

GPtrArray *hp_pivots_recover(const HpStepContext *context, HpRecoverySettings settings,
                             const GPtrArray *pivots, HpMean *hints_followed, HpStepResult *result,
                             GError **error)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    Recoveries all = {context, settings, g_ptr_array_new(), .kept = kept};
    branch_off(&all, pivots);
    bool ok = true;
    for (size_t k = 0; ok && all.going->len > 0 && k < settings.n_turns; k++)
        ok = ask_for_hints(&all, error) && play_turn(&all, error);
    g_ptr_array_unref(all.going);
    if (!ok)
        return NULL;

    hp_metric_add(result, "recoveries", all.n_recoveries);
    hp_metric_add(result, "recovery_turns", kept->len);
    *hints_followed = (HpMean){all.n_followed, all.n_hinted};
    hp_metric_add_mean(result, "hints_followed", all.n_followed, all.n_hinted);
    for (size_t i = 0; i < N_DROPS; i++)
        hp_metric_add(result, drop_names[i], all.n_dropped[i]);
    return g_steal_pointer(&kept);
}

GPtrArray *hp_pivots_correct(const HpStepContext *context, HpRecoverySettings settings,
                             const GPtrArray *pivots, HpStepResult *result, GError **error)
{
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    Recoveries all = {context, settings, g_ptr_array_new(), .kept = kept};
    for (size_t i = 0; i < pivots->len; i++) {
        const HpTurn *pivot = pivots->pdata[i];
        const char *hint = hp_hint_choose_at_pivot(settings.shuffles_hints, pivot);
        if (!hint)
            continue;
        HpEpisode *episode = hp_episode_branch(pivot->parent, HP_EPISODE_RECOVERY);
        episode->next_hint = g_strdup(hint);
        g_ptr_array_add(all.going, episode);
    }
    bool ok = play_turn(&all, error);
    g_ptr_array_unref(all.going);
    hp_metric_add(result, "corrections", kept->len);
    return ok ? g_steal_pointer(&kept) : NULL;
}
