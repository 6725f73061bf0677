/* The episode tree, and how the environment's state at any of its turns is restored. */
#include "agent/episode.h"

const char *hp_episode_kind_name(HpEpisodeKind kind)
{
    static const char *const names[] = {
        [HP_EPISODE_ROLLOUT] = "rollout", [HP_EPISODE_DEMONSTRATION] = "demonstration",
        [HP_EPISODE_HINTED] = "hinted",   [HP_EPISODE_RECOVERY] = "recovery",
        [HP_EPISODE_SEARCH] = "search",
    };
    return names[kind];
}

const char *hp_end_name(HpEnd end)
{
    static const char *const names[] = {
        [HP_END_OPEN] = "open",           [HP_END_DONE] = "done",   [HP_END_TURNS] = "turns",
        [HP_END_TRUNCATED] = "truncated", [HP_END_ERROR] = "error",
    };
    return names[end];
}

/* ---- Turns ---- */

HpTurn *hp_turn_new(HpEpisode *episode)
{
    HpTurn *parent = hp_episode_get_last(episode);
    HpTurn *turn = g_new(HpTurn, 1);
    *turn = (HpTurn){parent->tree, episode, parent, parent->depth + 1, .reply = hp_reply_new()};
    return turn;
}

HpTurn *hp_turn_new_of_text(HpEpisode *episode, const char *text, const char *action)
{
    HpTurn *turn = hp_turn_new(episode);
    turn->prompt = g_array_new(FALSE, FALSE, sizeof(HpToken));
    turn->text = g_strdup(text);
    turn->action = g_strdup(action);
    return turn;
}

void hp_turn_free(HpTurn *turn)
{
    if (!turn)
        return;
    g_clear_pointer(&turn->prompt, g_array_unref);
    g_free(turn->hint);
    hp_reply_free(turn->reply);
    g_free(turn->text);
    g_free(turn->action);
    g_free(turn->gold);
    g_free(turn->observation);
    g_strfreev(turn->actions);
    hp_env_state_free(turn->state);
    json_decref(turn->message);
    json_decref(turn->marks);
    g_free(turn);
}

void hp_turn_mark_take(const HpTurn *turn, const char *key, json_t *value)
{
    if (!turn->marks)
        ((HpTurn *)turn)->marks = json_object();
    json_object_set_new(turn->marks, key, value);
}

static void mark_side(const HpTurn *turn, const char *side, size_t pair)
{
    if (!json_object_get(turn->marks, side))
        hp_turn_mark_take(turn, side, json_array());
    json_array_append_new(json_object_get(turn->marks, side), json_integer((json_int_t)pair));
}

void hp_turns_mark_pair(const HpTurn *chosen, const HpTurn *rejected)
{
    size_t pair = ++chosen->tree->n_pairs;
    mark_side(chosen, "chosen", pair);
    mark_side(rejected, "rejected", pair);
}

static bool send_action(const HpTurn *turn, HpEnvState *state, const char *recorded, HpStep *step,
                        GError **error)
{
    return hp_env_step_again(state, turn->action ? turn->action : "", recorded, step, error);
}

static void record(HpTurn *turn, HpEnvState *state, const HpStep *step)
{
    turn->observation = g_strdup(step->observation);
    turn->reward = turn->env_reward = step->reward;
    turn->done = step->done;
    turn->success = step->success;
    if (!step->done)
        turn->actions = g_strdupv((char **)hp_env_get_actions(state));
}

static bool keep_clone(HpTurn *turn, const HpEnvState *state, GError **error)
{
    if (!hp_env_can_dup(turn->tree->env))
        return true;
    turn->state = hp_env_state_dup(state, error);
    return turn->state != NULL;
}

static bool play(HpTurn *turn, HpEnvState *state, const char *recorded, bool keep_state)
{
    g_autoptr(GError) error = NULL;
    HpStep step;
    if (!send_action(turn, state, recorded, &step, &error) ||
        (keep_state && !keep_clone(turn, state, &error))) {
        hp_episode_fail(turn->episode, error);
        hp_turn_free(turn);
        return false;
    }
    record(turn, state, &step);
    g_ptr_array_add(turn->episode->turns, turn);
    return true;
}

bool hp_turn_play(HpTurn *turn, HpEnvState *state, bool keep_state)
{
    return play(turn, state, NULL, keep_state);
}

bool hp_turn_play_again(HpTurn *turn, HpEnvState *state, const char *recorded)
{
    return play(turn, state, recorded, false);
}

void hp_turn_keep(HpTurn *turn, char *observation)
{
    turn->observation = observation;
    g_ptr_array_add(turn->episode->turns, turn);
}

static bool check_record(const HpTurn *turn, const HpStep *step, GError **error)
{
    if (g_str_equal(step->observation, turn->observation) && step->reward == turn->env_reward &&
        step->done == turn->done)
        return true;
    return hp_fail(error, HP_ERROR_INPUT,
                   "a replay of %s left the record at turn %zu: it gave \"%.200s\" and reward %g, "
                   "not \"%.200s\" and %g",
                   turn->tree->task, turn->depth, step->observation, step->reward,
                   turn->observation, turn->env_reward);
}

/* The first reset fills in the root. Any later one must give the same start, or replays would be of
 * another episode. */
static HpEnvState *reset(HpTree *tree, const char *recorded, GError **error)
{
    HpStep first;
    g_autoptr(HpEnvState) state =
        hp_env_reset_again(tree->env, tree->task, tree->seed, recorded, &first, error);
    if (!state)
        return NULL;
    if (tree->root->observation)
        return check_record(tree->root, &first, error) ? g_steal_pointer(&state) : NULL;
    record(tree->root, state, &first);
    tree->goal = g_strdup(hp_env_get_goal(state));
    return keep_clone(tree->root, state, error) ? g_steal_pointer(&state) : NULL;
}

HpEnvState *hp_tree_start_again(HpTree *tree, const char *recorded, GError **error)
{
    g_assert(!tree->root->observation);
    return reset(tree, recorded, error);
}

static HpEnvState *restore_root(HpTree *tree, GError **error)
{
    pthread_mutex_lock(&tree->lock);
    bool is_first = !tree->root->observation;
    HpEnvState *state = is_first ? reset(tree, NULL, error) : NULL;
    pthread_mutex_unlock(&tree->lock);
    if (is_first)
        return state;
    return tree->root->state ? hp_env_state_dup(tree->root->state, error)
                             : reset(tree, tree->root->observation, error);
}

static bool follow(const HpTurn *turn, HpEnvState **state, GError **error)
{
    if (turn->state) {
        hp_env_state_free(*state);
        *state = hp_env_state_dup(turn->state, error);
        return *state != NULL;
    }
    HpStep step;
    return hp_env_check_branching(turn->tree->env, error) &&
           send_action(turn, *state, turn->observation, &step, error) &&
           check_record(turn, &step, error);
}

/* Consumes `failure`, and returns whether that is NULL. */
static bool count_replay(HpTree *tree, GError *failure, GError **error)
{
    pthread_mutex_lock(&tree->lock);
    tree->n_replays++;
    if (failure) {
        tree->n_lost++;
        g_free(tree->why_lost);
        tree->why_lost = g_strdup(failure->message);
    }
    pthread_mutex_unlock(&tree->lock);
    if (failure)
        g_propagate_error(error, failure);
    return !failure;
}

bool hp_turn_follow(const HpTurn *turn, HpEnvState **state, GError **error)
{
    GError *failure = NULL;
    follow(turn, state, &failure);
    return count_replay(turn->tree, failure, error);
}

HpEnvState *hp_turn_restore(HpTurn *turn, GError **error)
{
    if (!turn->parent)
        return restore_root(turn->tree, error);
    g_autoptr(GPtrArray) replayed = g_ptr_array_new();
    for (; turn->parent && !turn->state; turn = turn->parent)
        g_ptr_array_add(replayed, turn);

    GError *failure = NULL;
    g_autoptr(HpEnvState) state =
        turn->parent ? hp_env_state_dup(turn->state, &failure) : restore_root(turn->tree, &failure);
    for (size_t i = replayed->len; !failure && i-- > 0;)
        follow(replayed->pdata[i], &state, &failure);
    return count_replay(turn->tree, failure, error) ? g_steal_pointer(&state) : NULL;
}

/* ---- Episodes ---- */

HpEpisode *hp_episode_new_detached(HpTurn *from)
{
    HpEpisode *episode = g_new0(HpEpisode, 1);
    episode->from = from;
    episode->turns = g_ptr_array_new_with_free_func((GDestroyNotify)hp_turn_free);
    return episode;
}

HpEpisode *hp_episode_branch(HpTurn *from, HpEpisodeKind kind)
{
    HpEpisode *episode = hp_episode_new_detached(from);
    episode->kind = kind;
    episode->index = from->tree->episodes->len;
    g_ptr_array_add(from->tree->episodes, episode);
    return episode;
}

void hp_episode_free(HpEpisode *episode)
{
    g_ptr_array_unref(episode->turns);
    g_free(episode->next_hint);
    g_strfreev(episode->next_barred);
    g_clear_pointer(&episode->next_avoided, g_ptr_array_unref);
    g_free(episode->next_action);
    g_free(episode->lesson);
    g_free(episode->error);
    g_free(episode);
}

void hp_episode_allow_only(HpEpisode *episode, const char *const *actions)
{
    g_autoptr(GStrvBuilder) others = g_strv_builder_new();
    for (char **listed = hp_episode_get_last(episode)->actions; *listed; listed++)
        if (!g_strv_contains(actions, *listed))
            g_strv_builder_add(others, *listed);
    episode->next_barred = g_strv_builder_end(others);
}

HpTurn *hp_episode_get_last(const HpEpisode *episode)
{
    return episode->turns->len ? episode->turns->pdata[episode->turns->len - 1] : episode->from;
}

double hp_episode_return(const HpEpisode *episode)
{
    double sum = 0;
    for (const HpTurn *turn = hp_episode_get_last(episode); turn; turn = turn->parent)
        sum += turn->reward;
    return sum;
}

HpRandom hp_episode_random(const HpEpisode *episode, size_t depth, const char *purpose)
{
    HpRandom attempt = hp_random_fork(episode->from->tree->random, episode->index);
    return hp_random_fork_text(hp_random_fork(attempt, depth), purpose);
}

bool hp_episode_goes_on(HpEpisode *episode, size_t max_turns)
{
    const HpTurn *last = hp_episode_get_last(episode);
    if (episode->end == HP_END_OPEN && (last->done || last->depth >= max_turns))
        episode->end = last->done ? HP_END_DONE : HP_END_TURNS;
    return episode->end == HP_END_OPEN;
}

void hp_episode_fail(HpEpisode *episode, const GError *cause)
{
    g_assert(episode->end == HP_END_OPEN && cause);
    episode->end = HP_END_ERROR;
    episode->error = g_strdup(cause->message);
}

HpEnvState *hp_episode_restore(HpEpisode *episode)
{
    g_autoptr(GError) error = NULL;
    HpEnvState *state = hp_turn_restore(hp_episode_get_last(episode), &error);
    if (!state)
        hp_episode_fail(episode, error);
    return state;
}

/* ---- Trees ---- */

HpTree *hp_tree_new(const HpEnv *env, const char *task, HpRandom random)
{
    HpTree *tree = g_new0(HpTree, 1);
    tree->env = env;
    pthread_mutex_init(&tree->lock, NULL);
    tree->task = g_strdup(task);
    tree->random = hp_random_fork_text(random, task);
    HpRandom for_env = hp_random_fork_text(tree->random, "environment");
    /* 31 bits pass unchanged through JSON, SQLite and any language's generator. */
    tree->seed = hp_random_below(&for_env, (size_t)1 << 31);
    tree->root = g_new0(HpTurn, 1);
    tree->root->tree = tree;
    tree->episodes = g_ptr_array_new_with_free_func((GDestroyNotify)hp_episode_free);
    return tree;
}

void hp_tree_free(HpTree *tree)
{
    if (!tree)
        return;
    g_ptr_array_unref(tree->episodes);
    hp_turn_free(tree->root);
    g_free(tree->goal);
    g_free(tree->why_lost);
    g_free(tree->task);
    g_free(tree);
}

GPtrArray *hp_trees_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)hp_tree_free);
}

GPtrArray *hp_trees_list(const GPtrArray *trees, HpEpisodeKind kind)
{
    GPtrArray *episodes = g_ptr_array_new();
    for (size_t i = 0; i < trees->len; i++) {
        const HpTree *tree = trees->pdata[i];
        for (size_t j = 0; j < tree->episodes->len; j++) {
            HpEpisode *episode = tree->episodes->pdata[j];
            if (episode->kind == kind)
                g_ptr_array_add(episodes, episode);
        }
    }
    return episodes;
}

void hp_tally_add(HpTally *tally, const HpEpisode *episode)
{
    tally->episodes++;
    tally->successes += hp_episode_get_last(episode)->success;
    tally->truncated += episode->end == HP_END_TRUNCATED;
    tally->errors += episode->end == HP_END_ERROR;
    tally->unjudged += episode->unjudged;
    tally->turns += episode->turns->len;
    tally->reward += hp_episode_return(episode);
}

HpTally hp_tally(const GPtrArray *episodes)
{
    HpTally tally = {0};
    for (size_t i = 0; i < episodes->len; i++)
        hp_tally_add(&tally, episodes->pdata[i]);
    return tally;
}
