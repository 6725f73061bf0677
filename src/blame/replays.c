#include "blame/replays.h"

#include "agent/style.h"

#include <math.h>

enum { GUIDED_TURNS = 2 };

const char *const hp_replay_names[HP_N_REPLAYS] = {"kept", "resampled", "later_corrected",
                                                   "replaced", "guided"};

/* A way to replay one mistake: corrections are played from `at`, and then the policy takes over. */
typedef struct {
    HpTurn *at; /* NULL if it can't be played */
    size_t n_corrections;
    const char *action; /* of the first correction, if that is known */
    size_t first;       /* of its replays, among all */
} Start;

static HpTurn *draw_later_turn(const HpTrace *trace, const HpTurn *pivot, size_t max_turns)
{
    g_autoptr(GPtrArray) later = g_ptr_array_new();
    for (size_t i = pivot->depth; i < MIN(trace->episode->turns->len, max_turns); i++)
        if (!g_ptr_array_find(trace->pivots, trace->episode->turns->pdata[i], NULL))
            g_ptr_array_add(later, trace->episode->turns->pdata[i]);
    HpRandom random = hp_episode_random(trace->episode, pivot->depth, "later");
    return later->len ? later->pdata[hp_random_below(&random, later->len)] : NULL;
}

static Start start_of(const HpTrace *trace, HpReplayKind kind, size_t max_turns)
{
    HpTurn *pivot = trace->pivots->pdata[0];
    if (kind == HP_REPLAY_LATER) {
        const HpTurn *later = draw_later_turn(trace, pivot, max_turns);
        return (Start){later ? later->parent : NULL, .n_corrections = 1};
    }
    if (kind == HP_REPLAY_REPLACED)
        return (Start){pivot->parent, 1, .action = pivot->gold};
    return (Start){kind == HP_REPLAY_RESAMPLED ? pivot->parent : pivot,
                   .n_corrections = kind == HP_REPLAY_GUIDED ? GUIDED_TURNS : 0};
}

/* `action` is NULL if none could be named. */
static void correct(const HpAgent *policy, Start *start, const char *action)
{
    HpEpisode *episode = hp_episode_branch(start->at, HP_EPISODE_DEMONSTRATION);
    g_autoptr(HpEnvState) state = action ? hp_episode_restore(episode) : NULL;
    start->at = NULL;
    if (!state)
        return;
    g_autofree char *text =
        hp_style_write(policy->style, episode->from->tree->goal, action, episode->from->depth == 0);
    HpTurn *turn = hp_turn_new_of_text(episode, text, action);
    if (hp_turn_play(turn, state, true))
        start->at = turn;
}

/* Plays one correction for each start that is due one. */
static bool correct_all(GArray *starts, const HpReplayPlan *plan, GError **error)
{
    g_autoptr(GArray) advice = hp_advice_array_new();
    g_autoptr(GPtrArray) advised = g_ptr_array_new();
    for (size_t i = 0; i < starts->len; i++) {
        Start *start = &g_array_index(starts, Start, i);
        if (!start->at || start->n_corrections == 0 || start->at->done ||
            start->at->depth >= plan->policy->settings.max_turns)
            continue;
        start->n_corrections--;
        g_autofree char *best =
            start->action ? g_strdup(start->action) : hp_best_action_dup(start->at);
        if (best) {
            correct(plan->policy, start, best);
            continue;
        }
        HpAdvice question = {.turn = start->at};
        g_array_append_val(advice, question);
        g_ptr_array_add(advised, start);
    }
    if (advice->len > 0 && !hp_teacher_advise(plan->teacher, advice, error))
        return false;
    for (size_t i = 0; i < advice->len; i++) {
        const HpAdvice *answer = &g_array_index(advice, HpAdvice, i);
        g_autofree const char **named = hp_advice_resolve(answer->actions, answer->turn);
        correct(plan->policy, advised->pdata[i], named[0]);
    }
    return true;
}

/* A replay that broke says nothing of the policy. If some were never finished, the rest would be
 * the short ones, which are no fair sample. */
static double share_won(const GPtrArray *episodes, const Start *start, size_t n_replays,
                        size_t *n_broken)
{
    HpTally tally = {0};
    for (size_t i = 0; start->at && i < n_replays; i++) {
        const HpEpisode *episode = episodes->pdata[start->first + i];
        if (episode->end == HP_END_OPEN)
            return NAN;
        hp_tally_add(&tally, episode);
    }
    *n_broken += tally.errors;
    size_t n = tally.episodes - tally.errors;
    return n ? (double)tally.successes / (double)n : NAN;
}

GArray *hp_replay(const GPtrArray *traces, const HpReplayPlan *plan, GError **error)
{
    g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(Start));
    for (size_t i = 0; i < (size_t)traces->len * HP_N_REPLAYS; i++) {
        HpReplayKind kind = i % HP_N_REPLAYS;
        Start start = kind < plan->n_kinds ? start_of(traces->pdata[i / HP_N_REPLAYS], kind,
                                                      plan->policy->settings.max_turns)
                                           : (Start){0};
        g_array_append_val(starts, start);
    }
    bool corrected = true;
    for (size_t round = 0; corrected && round < GUIDED_TURNS; round++)
        corrected = correct_all(starts, plan, error);

    g_autoptr(GPtrArray) episodes = g_ptr_array_new();
    for (size_t i = 0; i < starts->len; i++) {
        Start *start = &g_array_index(starts, Start, i);
        start->first = episodes->len;
        for (size_t j = 0; start->at && j < plan->n_replays; j++)
            g_ptr_array_add(episodes, hp_episode_branch(start->at, HP_EPISODE_ROLLOUT));
    }
    HpRollout rollout = {"replays", plan->policy->settings.eval_temperature,
                         .watcher = plan->watcher};
    if (corrected)
        hp_rollout(plan->policy, episodes, &rollout, error);

    GArray *replayed = g_array_new(FALSE, TRUE, sizeof(HpReplayed));
    g_array_set_size(replayed, traces->len);
    for (size_t i = 0; i < starts->len; i++) {
        HpReplayed *one = &g_array_index(replayed, HpReplayed, i / HP_N_REPLAYS);
        one->won[i % HP_N_REPLAYS] =
            share_won(episodes, &g_array_index(starts, Start, i), plan->n_replays, &one->n_broken);
    }
    return replayed;
}
