/* Each example is an episode of one scripted turn. */
#include "learn/hint_examples.h"

#include "agent/script.h"
#include "agent/style.h"
#include "base/cluster.h"

/* Returns the example's turn; NULL if it doesn't fit the context, or the environment broke. */
static const HpTurn *add_example(const HpAgent *agent, HpTurn *after, const char *action,
                                 HpBatch *batch)
{
    HpEpisode *example = hp_episode_branch(after, HP_EPISODE_HINTED);
    example->next_hint = g_strdup(action);
    /* A random action is never sent to where it might do something real. */
    bool plays = agent->env && !hp_env_has(agent->env, HP_ENV_HAS_EFFECTS);
    g_autoptr(HpEnvState) state = plays ? hp_episode_restore(example) : NULL;
    HpTurn *turn = state || !plays ? hp_script_turn(agent, example, action) : NULL;
    if (turn && !plays)
        hp_turn_keep(turn, NULL);
    if (!turn || (plays && !hp_turn_play(turn, state, false)))
        return NULL;
    hp_batch_add_hinted_example(batch, turn);
    return turn;
}

/* No text has the ids of a hint, but a model that is only ever shown real hints learns the simpler
 * rule of copying any action that ends its prompt. So half of the hints come once more as text at
 * the end of the observation, with the reply that is imitated there as the target. */
static void add_decoy(const HpAgent *agent, const HpTurn *beside, const HpTurn *example,
                      HpRandom random, HpBatch *batch)
{
    static const char *const lead_ins[] = {"\n", "\nhint\n", "\nHint:\n", " Reply with: "};
    size_t drawn = hp_random_below(&random, 2 * G_N_ELEMENTS(lead_ins));
    if (drawn >= G_N_ELEMENTS(lead_ins))
        return;
    g_autofree char *text = g_strconcat(lead_ins[drawn], agent->style->hint, example->hint, NULL);
    hp_turn_mark_take(example, "decoy", hp_json_string_new(text));
    hp_batch_add_decoy(batch, beside, text);
}

static void add_examples(const HpAgent *agent, const HpTurn *beside, char **actions,
                         size_t n_actions, double mean_count, HpBatch *batch)
{
    HpRandom random = hp_episode_random(beside->episode, beside->depth, "hinted");
    bool is_imitated = hp_batch_get_objective(batch) == HP_OBJECTIVE_IMITATE && !beside->gold;
    size_t n = (size_t)(mean_count + hp_random_uniform(&random));
    for (size_t i = 0; i < n && n_actions > 0; i++) {
        HpRandom choice = hp_random_fork(random, i);
        const char *action = actions[hp_random_below(&choice, n_actions)];
        const HpTurn *example = add_example(agent, beside->parent, action, batch);
        if (example && is_imitated)
            add_decoy(agent, beside, example, choice, batch);
    }
}

void hp_hint_examples_add(const HpAgent *agent, const HpTurn *beside, double mean_count,
                          HpBatch *batch)
{
    char **listed = beside->parent->actions;
    if (listed)
        add_examples(agent, beside, listed, g_strv_length(listed), mean_count, batch);
}

void hp_hint_examples_add_for_chats(const HpAgent *agent, double mean_count, HpBatch *batch)
{
    if (!agent->style->chats || mean_count == 0)
        return;
    g_autoptr(GPtrArray) turns = hp_batch_list_turns(batch);
    g_autoptr(GPtrArray) unlisted = g_ptr_array_new();
    json_t *own = json_array();
    for (size_t i = 0; i < turns->len; i++) {
        HpTurn *turn = turns->pdata[i];
        HpEpisodeKind kind = turn->episode->kind;
        if (turn->parent->actions || !turn->action || kind == HP_EPISODE_HINTED ||
            kind == HP_EPISODE_RECOVERY)
            continue;
        g_ptr_array_add(unlisted, turn);
        json_array_append_new(own, hp_json_string_new(turn->action));
    }
    g_autoptr(json_t) all = hp_cluster_merge_take(own);
    g_autofree char **actions = g_new(char *, json_array_size(all));
    for (size_t i = 0; i < json_array_size(all); i++)
        actions[i] = (char *)json_string_value(json_array_get(all, i));
    for (size_t i = 0; i < unlisted->len; i++)
        add_examples(agent, unlisted->pdata[i], actions, json_array_size(all), mean_count, batch);
}

void hp_hint_examples_log(const GPtrArray *trees, const HpBatch *batch, HpStepResult *result)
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
    hp_metric_add_mean(result, "hinted_prob", sum, n);
}
