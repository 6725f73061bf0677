/* The teacher only says where to search. At each turn that it faults, the policy plays on from its
 * own action and from the teacher's, and a pair is made where the teacher's did better. */
#include "learn/pivotq.h"

#include "agent/draft.h"
#include "learn/grpo.h"
#include "learn/pivots.h"
#include "learn/preference.h"
#include "learn/wins.h"

#include <math.h>

typedef struct {
    HpTurn *turn;
    GPtrArray *episodes; /* that go through the turn, and show what it is worth */
} Side;

typedef struct {
    Side advised, taken;
} Trial;

static void trial_clear(void *data)
{
    Trial *trial = data;
    g_ptr_array_unref(trial->advised.episodes);
    g_ptr_array_unref(trial->taken.episodes);
}

/* The teacher's action, played in the pivot's place; NULL if that can't be done. */
static HpTurn *play_advice(const HpAgent *agent, const HpTurn *pivot)
{
    HpEpisode *episode = hp_episode_branch(pivot->parent, HP_EPISODE_SEARCH);
    g_autoptr(HpEnvState) state = hp_episode_restore(episode);
    HpTurn *turn = state ? hp_script_turn(agent, episode, pivot->gold) : NULL;
    if (!turn || !hp_turn_play(turn, state, true))
        return NULL;
    hp_episode_goes_on(episode, agent->settings.max_turns);
    return turn;
}

/* The turn's own episode counts if it is over. Branches make up the rest, and join `unplayed`. */
static Side side_new(const HpStepContext *context, HpTurn *turn, GPtrArray *unplayed)
{
    Side side = {turn, g_ptr_array_new()};
    if (turn->episode->end != HP_END_OPEN)
        g_ptr_array_add(side.episodes, turn->episode);
    bool goes_on = !turn->done && turn->depth < context->agent->settings.max_turns;
    while (goes_on && side.episodes->len < context->settings->trials) {
        HpEpisode *branch = hp_episode_branch(turn, HP_EPISODE_SEARCH);
        g_ptr_array_add(side.episodes, branch);
        g_ptr_array_add(unplayed, branch);
    }
    return side;
}

static GArray *try_pivots(const HpStepContext *context, const GPtrArray *pivots, GError **error)
{
    g_autoptr(GArray) trials = g_array_new(FALSE, FALSE, sizeof(Trial));
    g_array_set_clear_func(trials, trial_clear);
    g_autoptr(GPtrArray) unplayed = g_ptr_array_new();
    for (size_t i = 0; i < pivots->len; i++) {
        HpTurn *advised = play_advice(context->agent, pivots->pdata[i]);
        if (!advised)
            continue;
        Trial trial = {.advised = side_new(context, advised, unplayed)};
        trial.taken = side_new(context, pivots->pdata[i], unplayed);
        g_array_append_val(trials, trial);
    }
    HpRollout rollout = {"trial", context->agent->settings.temperature,
                         .watcher = context->watcher};
    return hp_rollout(context->agent, unplayed, &rollout, error) ? g_steal_pointer(&trials) : NULL;
}

/* The mean of the discounted rewards from the turn on; NAN if every episode broke. */
static double value(const Side *side, double discount)
{
    double sum = 0;
    size_t n = 0;
    for (size_t i = 0; i < side->episodes->len; i++) {
        const HpEpisode *episode = side->episodes->pdata[i];
        if (episode->end == HP_END_ERROR)
            continue;
        double later = 0;
        for (const HpTurn *turn = hp_episode_get_last(episode); turn != side->turn->parent;
             turn = turn->parent)
            later = turn->reward + discount * later;
        sum += later;
        n++;
    }
    if (n == 0)
        return NAN;
    hp_turn_mark_take(side->turn, "visits", json_integer((json_int_t)n));
    hp_turn_mark_take(side->turn, "value", json_real(sum / (double)n));
    return sum / (double)n;
}

/* Equal outcomes, added in another order, must not look like a difference. */
#define ROUNDING 1e-9

/* Returns the trials that bear the teacher out, and adds to `losers` what is not to be rehearsed.
 */
static GPtrArray *confirm(const HpStageSettings *settings, const GArray *trials, GHashTable *losers,
                          HpStepResult *result)
{
    GPtrArray *confirmed = g_ptr_array_new();
    double n_overruled = 0;
    for (size_t i = 0; i < trials->len; i++) {
        Trial *trial = &g_array_index(trials, Trial, i);
        double gain = settings->trials == 0 ? 1
                                            : value(&trial->advised, settings->discount) -
                                                  value(&trial->taken, settings->discount);
        if (gain > ROUNDING)
            g_ptr_array_add(confirmed, trial);
        n_overruled += gain < -ROUNDING;
        g_hash_table_add(losers, gain > ROUNDING ? trial->taken.turn : trial->advised.turn);
    }
    hp_step_result_add_mean(result, "confirmed", confirmed->len, trials->len);
    hp_step_result_add_mean(result, "overruled", n_overruled, trials->len);
    return confirmed;
}

/* No policy sampled the teacher's turns, so they are scored for their reference. */
static GPtrArray *pairs_new(const HpAgent *agent, const GPtrArray *confirmed)
{
    g_autofree HpSequence *sequences = g_new(HpSequence, confirmed->len);
    for (size_t i = 0; i < confirmed->len; i++) {
        const HpTurn *turn = ((const Trial *)confirmed->pdata[i])->advised.turn;
        sequences[i] = hp_reply_sequence(turn->reply, turn->prompt, agent->settings.temperature,
                                         (float *)turn->reply->logp->data);
    }
    hp_engine_score(agent->engine, sequences, confirmed->len);

    GPtrArray *pairs = hp_pairs_new();
    for (size_t i = 0; i < confirmed->len; i++) {
        const Trial *trial = confirmed->pdata[i];
        hp_pairs_add_turns(pairs, trial->advised.turn, trial->taken.turn);
    }
    return pairs;
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    if (!hp_grpo_roll_out(context, true, result, error))
        return false;
    g_autoptr(GPtrArray) episodes = hp_grpo_list_trained(result->trees);
    g_autoptr(GPtrArray) pivots = hp_pivots_find(context, episodes, result, error);
    g_autoptr(GArray) trials = pivots ? try_pivots(context, pivots, error) : NULL;
    if (!trials)
        return false;

    g_autoptr(GHashTable) losers = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) confirmed = confirm(context->settings, trials, losers, result);
    if (confirmed->len == 0)
        hp_step_result_note(result,
                            "no pairs: the teacher's action did better at none of the %u turns "
                            "that it faulted",
                            pivots->len);
    g_autoptr(GPtrArray) pairs = pairs_new(context->agent, confirmed);
    g_autoptr(GPtrArray) wins = hp_pairs_new();
    for (size_t i = 0; context->settings->w_wins > 0 && i < result->trees->len; i++)
        hp_wins_add_shortest(wins, ((const HpTree *)result->trees->pdata[i])->episodes, losers);
    return hp_preferences_learn(context, pairs, wins, result, error);
}

static double lr(G_GNUC_UNUSED const HpStageSettings *settings)
{
    return 5e-4;
}

const HpMethod hp_pivotq = {
    .name = "pivotq",
    .branches = true,
    .uses_teacher = true,
    .lr = lr,
    .n_steps = hp_grpo_n_steps,
    .step = step,
};
