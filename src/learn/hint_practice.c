#include "learn/hint_practice.h"

#include "agent/prompt.h"
#include "agent/script.h"
#include "base/cluster.h"
#include "learn/hint_examples.h"
#include "learn/tasks.h"

enum { MOST_STEPS = 16, LEAST_UPDATES = 4 };
#define EXAMPLES_PER_TURN 0.5
/* The policy counts as following hints if a hint cuts its negative log-prob (surprise) of a random
 * action to at most this share. */
#define SURPRISE_LEFT 0.05
/* Or if it misses that mark in at most this share of the episodes. One odd action among a step's
 * few would otherwise send a policy that obeys back to imitating its own losses. */
#define MISSES_ALLOWED 0.25

/* Sums over a step's episodes. */
enum { PLAIN, HINTED, N_TRIED, N_MISSED, N_SUMS };

/* A listed action, or else the one that the episode took at another turn. NULL if there is none. */
static const char *draw_action(const HpTurn *turn, HpRandom random)
{
    const GPtrArray *turns = turn->episode->turns;
    if (turn->parent->actions)
        return hp_random_action(turn->parent, random);
    const HpTurn *other = turns->pdata[turn->depth % turns->len];
    return g_strcmp0(other->action, turn->action) != 0 ? other->action : NULL;
}

/* Adds the surprise at one random action of the episode's, without its hint and with it. */
static void add_surprise(const HpAgent *agent, const HpEpisode *episode, double sums[N_SUMS])
{
    double surprise[2] = {0};
    HpRandom random = hp_episode_random(episode, 0, "obedience");
    const HpTurn *at = episode->turns->pdata[hp_random_below(&random, episode->turns->len)];
    const char *action = draw_action(at, random);
    HpEpisode *detached = hp_episode_new_detached(at->parent);
    detached->next_hint = g_strdup(action);
    HpTurn *turn = action ? hp_script_turn(agent, detached, action) : NULL;
    g_autoptr(GArray) hinted = turn ? hp_prompt_new_hinted(agent, at->parent, action) : NULL;
    for (size_t side = 0; turn && side < 2; side++) {
        g_autofree float *logp = g_new(float, turn->reply->ids->len);
        HpSequence sequence = hp_reply_sequence(turn->reply, side ? hinted : turn->prompt, 1, logp);
        hp_engine_score(agent->engine, &sequence, 1);
        for (size_t i = 0; i < turn->reply->ids->len; i++)
            surprise[side] -= logp[i];
    }
    sums[PLAIN] += surprise[PLAIN];
    sums[HINTED] += surprise[HINTED];
    sums[N_TRIED] += turn != NULL;
    sums[N_MISSED] += surprise[HINTED] > SURPRISE_LEFT * surprise[PLAIN];
    g_clear_pointer(&turn, hp_turn_free);
    hp_episode_free(detached);
}

bool hp_hint_practice_may_be_due(const HpStepContext *context)
{
    size_t n_steps = hp_stage_n_steps(context->settings);
    return context->step < MIN(MOST_STEPS, n_steps / 4) && context->spent_share < 0.25;
}

bool hp_hint_practice_is_due(const HpStepContext *context, const GPtrArray *episodes,
                             HpStepResult *result)
{
    if (!hp_hint_practice_may_be_due(context))
        return false;
    double sums[N_SUMS] = {0};
    for (size_t i = 0; i < episodes->len; i++)
        if (((const HpEpisode *)episodes->pdata[i])->turns->len > 0)
            add_surprise(context->agent, episodes->pdata[i], sums);
    hp_metric_add_mean(result, "hint_surprise", sums[HINTED], sums[PLAIN]);
    hp_cluster_sum(sums, G_N_ELEMENTS(sums));
    return sums[HINTED] > SURPRISE_LEFT * sums[PLAIN] &&
           sums[N_MISSED] > MISSES_ALLOWED * sums[N_TRIED];
}

bool hp_hint_practice(const HpStepContext *context, const GPtrArray *episodes, HpStepResult *result,
                      GError **error)
{
    HpStageSettings settings = *context->settings;
    settings.updates = MAX(settings.updates, LEAST_UPDATES);
    HpStepContext practice = *context;
    practice.settings = &settings;
    g_autoptr(HpBatch) batch = hp_batch_new_imitation(&practice);
    bool any_won = hp_cluster_any(hp_tally(episodes).successes > 0);
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (any_won && !hp_episode_get_last(episode)->success)
            continue;
        for (size_t j = 0; j < episode->turns->len; j++) {
            hp_batch_add(batch, episode->turns->pdata[j], 1);
            hp_hint_examples_add(context->agent, episode->turns->pdata[j], EXAMPLES_PER_TURN,
                                 batch);
        }
    }
    hp_hint_examples_add_for_chats(context->agent, EXAMPLES_PER_TURN, batch);
    hp_step_result_note(result, "the student doesn't follow hints yet, so this step teaches that");
    return hp_batch_update(batch, result, error);
}
