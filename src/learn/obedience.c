/* Each example is an episode of one scripted turn. */
#include "learn/obedience.h"

#include "agent/draft.h"
#include "agent/style.h"
#include "learn/tasks.h"

static void add_example(const HpAgent *agent, HpTurn *after, const char *action, HpBatch *batch)
{
    HpEpisode *example = hp_episode_branch(after, HP_EPISODE_HINTED);
    example->next_hint = g_strdup(action);
    /* A random action is never sent to where it might do something real. */
    bool plays = agent->env && !hp_env_has(agent->env, HP_ENV_HAS_EFFECTS);
    g_autoptr(HpEnvState) state = plays ? hp_episode_restore(example) : NULL;
    HpTurn *turn = state || !plays ? hp_script_turn(agent, example, action) : NULL;
    if (turn && !plays)
        hp_turn_keep(turn, NULL);
    if (turn && (!plays || hp_turn_play(turn, state, false)))
        hp_batch_add_hinted_example(batch, turn);
}

void hp_obedience_add(const HpAgent *agent, const HpTurn *beside, double mean_count, HpBatch *batch)
{
    HpRandom random = hp_episode_random(beside->episode, beside->depth, "hinted");
    size_t n = (size_t)(mean_count + hp_random_uniform(&random));
    for (size_t i = 0; i < n; i++) {
        const char *action = hp_random_action(beside->parent, hp_random_fork(random, i));
        if (!action && agent->style->chats)
            action = hp_batch_random_action(batch, hp_random_fork(random, i));
        if (action)
            add_example(agent, beside->parent, action, batch);
    }
}

void hp_obedience_account(const GPtrArray *trees, const HpBatch *batch, HpStepResult *result)
{
    g_autoptr(GPtrArray) examples = hp_trees_list(trees, HP_EPISODE_HINTED);
    double sum = 0, n = 0;
    for (size_t i = 0; i < examples->len; i++) {
        const HpEpisode *example = examples->pdata[i];
        if (example->error)
            continue;
        const HpSample *sample = hp_batch_get(batch, hp_episode_get_last(example));
        sum += hp_reply_prob(sample->turn->reply, sample->logp);
        n++;
    }
    hp_step_result_add_mean(result, "hinted_prob", sum, n);
}
