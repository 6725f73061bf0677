/* Batched rollouts. Each live episode has one reply under way, and moves on as soon as that is
 * whole. An environment that waits is called beside the model, so a slow step stalls no other
 * episode. An episode that is through goes to the reward model and then to the follow-up, which
 * are polled between the model's passes. */
#include "agent/rollout.h"

#include "agent/agent.h"
#include "agent/async_calls.h"
#include "agent/script.h"
#include "base/cluster.h"

enum {
    WATCH_INTERVAL_US = 100 * 1000,
    POLL_INTERVAL_US = 2 * 1000, /* of followers, while only the environment works */
};

typedef struct {
    const HpAgent *agent;
    const HpRollout *options;
    GPtrArray *episodes; /* those that were given, then those that the follow-up has added */
    size_t n_given, n_joined;
    GHashTable *players; /* of the live episodes */
    HpAsyncCalls *calls; /* NULL unless the environment waits */
    size_t n_writing;
    HpFollower scorer;
    GHashTable *unscored; /* HpEpisode -> its place, while the scorer has it */
    HpTally given_through, added_through;
} Table;

typedef struct {
    HpEpisode *episode;
    size_t place; /* in the table's episodes */
    bool was_open;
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

/* ---- After an episode ---- */

static bool is_waiting(const HpFollower *follower)
{
    return follower->is_waiting && follower->is_waiting(follower->data);
}

static bool any_follower_waits(const Table *table)
{
    return is_waiting(&table->scorer) || is_waiting(&table->options->follow_up.follower);
}

static void follow_up(const Table *table, HpEpisode *episode, size_t place)
{
    const HpFollower *follower = &table->options->follow_up.follower;
    if (follower->add)
        follower->add(follower->data, episode, place);
}

static void leave(Table *table, Player *player)
{
    HpEpisode *episode = player->episode;
    hp_tally_add(player->place < table->n_given ? &table->given_through : &table->added_through,
                 episode);
    if (table->scorer.add && player->was_open) {
        g_hash_table_insert(table->unscored, episode, GSIZE_TO_POINTER(player->place));
        table->scorer.add(table->scorer.data, episode, player->place);
    } else {
        follow_up(table, episode, player->place);
    }
    g_hash_table_remove(table->players, player);
}

static bool is_played_out(const Table *table)
{
    return g_hash_table_size(table->players) == 0 && table->n_joined == table->episodes->len;
}

static bool poll_scorer(Table *table, GError **error)
{
    const HpFollower *scorer = &table->scorer;
    g_autoptr(GPtrArray) scored = g_ptr_array_new();
    if (!scorer->poll(scorer->data, is_played_out(table), scored, error))
        return false;
    for (size_t i = 0; i < scored->len; i++) {
        void *place = NULL;
        g_hash_table_steal_extended(table->unscored, scored->pdata[i], NULL, &place);
        follow_up(table, scored->pdata[i], GPOINTER_TO_SIZE(place));
    }
    return true;
}

static bool poll_followers(Table *table, GError **error)
{
    if (is_waiting(&table->scorer) && !poll_scorer(table, error))
        return false;
    const HpFollower *follower = &table->options->follow_up.follower;
    bool is_idle = is_played_out(table) && !is_waiting(&table->scorer);
    return !is_waiting(follower) || follower->poll(follower->data, is_idle, table->episodes, error);
}

static void follower_clear(const HpFollower *follower)
{
    if (follower->free)
        follower->free(follower->data);
}

/* ---- Playing ---- */

static void player_free(void *data)
{
    Player *player = data;
    hp_env_state_free(player->state);
    g_free(player);
}

/* Returns whether the player is to act at once, as its turn is scripted. */
static bool begin_turn(Table *table, Player *player)
{
    const HpAgent *agent = table->agent;
    const HpRollout *options = table->options;
    HpEpisode *episode = player->episode;
    size_t n_turns = player->place < table->n_given ? options->n_turns : options->follow_up.n_turns;
    bool paused = n_turns && player->n_played == n_turns;
    if (hp_episode_goes_on(episode, agent->settings.max_turns) && !paused) {
        g_autofree char *scripted = g_steal_pointer(&episode->next_action);
        player->turn = scripted ? hp_script_turn(agent, episode, scripted) : NULL;
        if (player->turn)
            return true;
        if (!scripted && agent->ops->begin(agent, episode, options->temperature, player)) {
            table->n_writing++;
            return false;
        }
    }
    leave(table, player);
    return false;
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
        return;
    }
    do
        act(player);
    while (begin_turn(table, player));
}

static void join_next(Table *table)
{
    size_t place = table->n_joined++;
    HpEpisode *episode = table->episodes->pdata[place];
    Player *player = g_new(Player, 1);
    *player = (Player){episode, place, episode->end == HP_END_OPEN,
                       .keeps_states = table->options->keep_states};
    g_hash_table_add(table->players, player);
    move(table, player);
}

/* Continues the episodes whose environment has answered. If there are none, it lets the model work
 * on replies. */
static bool advance(Table *table, GError **error)
{
    gint64 wait_us = 0;
    if (table->n_writing == 0)
        wait_us = any_follower_waits(table) ? POLL_INTERVAL_US : WATCH_INTERVAL_US;
    Player *answered = table->calls ? hp_async_calls_collect(table->calls, wait_us) : NULL;
    if (answered && begin_turn(table, answered))
        move(table, answered);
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

/* The added episodes are shown once the given ones are through. */
static bool report(const Table *table, GError **error)
{
    const HpRollout *options = table->options;
    size_t n_added = table->episodes->len - table->n_given;
    if (n_added > 0 && table->given_through.episodes == table->n_given)
        return hp_watcher_report(options->watcher, options->follow_up.phase, &table->added_through,
                                 n_added, error);
    return hp_watcher_report(options->watcher, options->phase, &table->given_through,
                             table->n_given, error);
}

static bool play(Table *table, GError **error)
{
    const HpAgent *agent = table->agent;
    /* While a hosted model is all that there is to wait for, its account reports that. */
    for (bool was_idle = false;;) {
        while (table->n_joined < table->episodes->len &&
               g_hash_table_size(table->players) < agent->settings.live_episodes)
            join_next(table);
        bool is_idle = is_played_out(table), is_over = is_idle && !any_follower_waits(table);
        bool reports = is_over || !is_idle || !was_idle;
        was_idle = is_idle;
        if (!hp_env_check_sound(agent->env, error) || (reports && !report(table, error)) ||
            !poll_followers(table, error) || !advance(table, error)) {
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
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    g_ptr_array_extend(all, (GPtrArray *)episodes, NULL, NULL);
    g_autoptr(GHashTable) unscored = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) players = g_hash_table_new_full(NULL, NULL, player_free, NULL);
    g_autoptr(HpAsyncCalls) calls =
        hp_env_has(agent->env, HP_ENV_WAITS) ? hp_async_calls_new() : NULL;
    Table table = {
        agent, rollout, all, all->len, .players = players, .calls = calls, .unscored = unscored};
    if (agent->reward_model.follower_new)
        table.scorer = agent->reward_model.follower_new(agent->reward_model.data);
    bool ok = play(&table, error);
    follower_clear(&table.scorer);
    follower_clear(&rollout->follow_up.follower);
    return ok;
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
