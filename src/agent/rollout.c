/* Batched rollouts. Each live episode has one reply under way, and moves on as soon as that is
 * whole. An environment that waits is called beside the model, so a slow step stalls no other
 * episode. */
#include "agent/rollout.h"

#include "agent/agent.h"
#include "agent/async_calls.h"
#include "base/cluster.h"

enum { WATCH_INTERVAL_US = 100 * 1000 };

typedef struct {
    const HpAgent *agent;
    const HpRollout *options;
    GHashTable *players; /* of the live episodes */
    HpAsyncCalls *calls; /* NULL unless the environment waits */
    size_t n_writing;
    HpTally through;
} Table;

typedef struct {
    HpEpisode *episode;
    HpEnvState *state;
    HpTurn *turn; /* whole, and yet to be played */
    bool keeps_states;
    size_t n_played;
} Player;

bool hp_watcher_report(HpWatcher watcher, const char *phase, const HpTally *through,
                       size_t n_episodes, GError **error)
{
    return !watcher.report || watcher.report(watcher.data, phase, through, n_episodes, error);
}

static void player_free(void *data)
{
    Player *player = data;
    hp_env_state_free(player->state);
    g_free(player);
}

static void begin_turn(Table *table, Player *player)
{
    const HpAgent *agent = table->agent;
    bool paused = table->options->n_turns && player->n_played == table->options->n_turns;
    if (hp_episode_goes_on(player->episode, agent->settings.max_turns) && !paused &&
        agent->ops->begin(agent, player->episode, table->options->temperature, player)) {
        table->n_writing++;
        return;
    }
    hp_tally_add(&table->through, player->episode);
    g_hash_table_remove(table->players, player);
}

/* All that a player asks of the environment. It touches no other player's episode. */
static void act(void *data)
{
    Player *player = data;
    if (player->turn)
        player->n_played +=
            hp_turn_play(g_steal_pointer(&player->turn), player->state, player->keeps_states);
    else if (player->episode->end == HP_END_OPEN)
        player->state = hp_episode_restore(player->episode);
}

static void move(Table *table, Player *player)
{
    if (table->calls) {
        hp_async_calls_start(table->calls, act, player);
    } else {
        act(player);
        begin_turn(table, player);
    }
}

static void join(Table *table, HpEpisode *episode)
{
    Player *player = g_new(Player, 1);
    *player = (Player){episode, .keeps_states = table->options->keep_states};
    g_hash_table_add(table->players, player);
    move(table, player);
}

/* Continues the episodes whose environment has answered. If there are none, it lets the model work
 * on replies. */
static bool advance(Table *table, GError **error)
{
    gint64 wait_us = table->n_writing ? 0 : WATCH_INTERVAL_US;
    Player *answered = table->calls ? hp_async_calls_collect(table->calls, wait_us) : NULL;
    if (answered)
        begin_turn(table, answered);
    if (answered || table->n_writing == 0)
        return true;
    void *owner = NULL;
    HpTurn *turn = NULL;
    if (!table->agent->ops->next(table->agent, &owner, &turn, error))
        return false;
    if (owner) {
        table->n_writing--;
        ((Player *)owner)->turn = turn;
        move(table, owner);
    }
    return true;
}

static bool play(const HpAgent *agent, const GPtrArray *episodes, const HpRollout *rollout,
                 GError **error)
{
    g_autoptr(GHashTable) players = g_hash_table_new_full(NULL, NULL, player_free, NULL);
    g_autoptr(HpAsyncCalls) calls =
        hp_env_has(agent->env, HP_ENV_WAITS) ? hp_async_calls_new() : NULL;
    Table table = {agent, rollout, players, .calls = calls};
    for (size_t n_joined = 0;;) {
        while (n_joined < episodes->len &&
               g_hash_table_size(players) < agent->settings.live_episodes)
            join(&table, episodes->pdata[n_joined++]);
        bool is_over = g_hash_table_size(players) == 0;
        if (!hp_env_check_sound(agent->env, error) ||
            !hp_watcher_report(rollout->watcher, rollout->phase, &table.through, episodes->len,
                               error) ||
            !advance(&table, error)) {
            agent->ops->cancel(agent);
            return false;
        }
        if (is_over)
            return true;
    }
}

bool hp_rollout(const HpAgent *agent, const GPtrArray *episodes, const HpRollout *rollout,
                GError **error)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    for (size_t i = 0; i < episodes->len; i++)
        if (((const HpEpisode *)episodes->pdata[i])->end == HP_END_OPEN)
            g_ptr_array_add(open, episodes->pdata[i]);
    if (!play(agent, episodes, rollout, error))
        return false;
    if (!agent->reward_model.score)
        return true;
    return agent->reward_model.score(agent->reward_model.data, open, error);
}

GPtrArray *hp_evaluation_trees_new(const HpEnv *env, const char *const *tasks, size_t n_tasks,
                                   uint64_t seed)
{
    GPtrArray *trees = hp_trees_new();
    HpRandom random = hp_random_fork_text(hp_random_seed(seed), "evaluation");
    HpShare share = hp_own_share(n_tasks);
    for (size_t i = share.first; i < share.end; i++)
        g_ptr_array_add(trees, hp_tree_new(env, tasks[i], random));
    return trees;
}

GPtrArray *hp_evaluate(const HpAgent *agent, const char *const *tasks, size_t n_tasks,
                       uint64_t seed, HpWatcher watcher, GError **error)
{
    g_autoptr(GPtrArray) trees = hp_evaluation_trees_new(agent->env, tasks, n_tasks, seed);
    for (size_t i = 0; i < trees->len; i++)
        hp_episode_branch(((HpTree *)trees->pdata[i])->root, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    HpRollout rollout = {"evaluation", agent->settings.eval_temperature, .watcher = watcher};
    return hp_rollout(agent, episodes, &rollout, error) ? g_steal_pointer(&trees) : NULL;
}
