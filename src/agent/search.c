/* The rounds of a search. In each, every live task expands nodes until it reaches an unvisited one,
 * and then all of them roll out together. A rollout's turns stay as nodes, so the one that it took
 * at a node is also the first proposal there. */
#include "agent/search.h"

#include "agent/search_unsure.h"

typedef struct {
    const HpAgent *agent;
    const HpSearchPlan *plan;
    GPtrArray *live; /* HpSearch */
    HpTally through; /* the best tries of the searches that are over */
    size_t n_searches;
} Rounds;

/* A node that is due an expansion or a rollout. */
typedef struct {
    HpSearch *search;
    HpNode *node;
    size_t n_wanted;   /* proposals still to be made */
    size_t first, end; /* in the tree, of the episodes that are now being played */
} Visit;

/* ---- One task's search ---- */

static HpSearch *search_new(HpTree *tree)
{
    HpSearch *search = g_new(HpSearch, 1);
    *search =
        (HpSearch){tree, hp_nodes_new(), g_ptr_array_new(), g_ptr_array_new_with_free_func(g_free),
                   .prefixes = g_hash_table_new(NULL, NULL)};
    hp_node_add(search->nodes, NULL, tree->root);
    return search;
}

static void search_free(void *data)
{
    HpSearch *search = data;
    g_ptr_array_unref(search->nodes);
    g_ptr_array_unref(search->rollouts);
    g_ptr_array_unref(search->dropped);
    g_clear_pointer(&search->prefixes, g_hash_table_unref);
    g_free(search);
}

/* Extends *hash over the ids, and returns how many of the prefixes on the way are new. */
static size_t add_prefixes(HpSearch *search, const GArray *ids, HpRandom *hash)
{
    size_t n_new = 0;
    for (size_t i = 0; i < ids->len; i++) {
        *hash = hp_random_fork(*hash, (uint64_t)g_array_index(ids, HpToken, i));
        n_new += g_hash_table_add(search->prefixes, GSIZE_TO_POINTER(hash->key));
    }
    return n_new;
}

void hp_search_spend(HpSearch *search, const GArray *prompt, const GArray *reply)
{
    HpRandom hash = hp_random_seed(0);
    /* A reply counts even if it was written before: it had to be sampled to find that out. */
    search->n_tokens += add_prefixes(search, prompt, &hash) + reply->len;
    add_prefixes(search, reply, &hash);
    search->n_afresh_tokens += prompt->len + reply->len;
}

static void spend_on(HpSearch *search, const HpTurn *turn)
{
    hp_search_spend(search, turn->prompt, turn->reply->ids);
    search->n_tokens += turn->n_billed;
    search->n_afresh_tokens += turn->n_billed;
}

static bool won(const HpEpisode *episode)
{
    return episode->end != HP_END_ERROR && hp_episode_get_last(episode)->success;
}

static bool is_better(const HpEpisode *a, const HpEpisode *b)
{
    if (a->end == HP_END_ERROR || b->end == HP_END_ERROR)
        return a->end != HP_END_ERROR;
    return won(a) != won(b) ? won(a) : hp_episode_return(a) > hp_episode_return(b);
}

const HpEpisode *hp_search_get_best(const HpSearch *search)
{
    const HpEpisode *best = search->rollouts->pdata[0];
    for (size_t i = 1; i < search->rollouts->len; i++)
        if (is_better(search->rollouts->pdata[i], best))
            best = search->rollouts->pdata[i];
    return best;
}

static bool is_solved(const HpSearchPlan *plan, const HpSearch *search)
{
    const GPtrArray *tries = search->rollouts;
    return plan->stop_at_success && tries->len && won(tries->pdata[tries->len - 1]);
}

static size_t count_tries_left(const HpSearchPlan *plan, const HpSearch *search)
{
    const HpSearchSettings *settings = plan->settings;
    size_t n_tries = search->rollouts->len;
    if (is_solved(plan, search))
        return 0;
    if (settings->tokens)
        return n_tries && search->n_tokens >= settings->tokens ? 0 : SIZE_MAX;
    return settings->rollouts - MIN(n_tries, settings->rollouts);
}

/* Leaves both arrays empty if the search is over. */
static void select_due(const HpSearchPlan *plan, const HpSearch *search, GPtrArray *to_expand,
                       GPtrArray *to_roll_out)
{
    size_t n_left = count_tries_left(plan, search);
    if (n_left == 0)
        return;
    if (plan->where_unsure) {
        /* Where one win is enough, branches side by side would only overshoot the budget. */
        size_t n_now = plan->stop_at_success ? 1 : n_left;
        hp_unsure_select(search, n_now, plan->settings->proposals, to_expand, to_roll_out);
        return;
    }
    HpNode *node = hp_node_select(search->nodes->pdata[0], plan->settings->exploration);
    if (node)
        g_ptr_array_add(
            plan->best_of_n || (node->parent && node->visits == 0) ? to_roll_out : to_expand, node);
}

static bool can_restore(const HpNode *node)
{
    g_autoptr(HpEnvState) state = hp_turn_restore(node->turn, NULL);
    return state != NULL;
}

static void drop(HpNode *node)
{
    node->dropped = true;
    for (size_t i = 0; i < node->children->len; i++)
        drop(node->children->pdata[i]);
    hp_node_close(node);
}

/* An episode broke on its way on from the visit's node. If that node's state can't be restored
 * either, the whole branch is dropped, from the first turn that no replay reaches. */
static void report_loss(const Visit *visit, const HpEpisode *broken)
{
    HpNode *lost = NULL;
    for (HpNode *node = visit->node; node && !can_restore(node); node = node->parent)
        lost = node;
    if (lost)
        drop(lost);
    g_ptr_array_add(visit->search->dropped,
                    g_strdup_printf("a branch of %s was dropped: %s", visit->search->tree->task,
                                    broken->error));
}

/* ---- Playing ---- */

static bool report(void *data, const char *phase, G_GNUC_UNUSED const HpTally *through,
                   G_GNUC_UNUSED size_t n_episodes, GError **error)
{
    const Rounds *rounds = data;
    return hp_watcher_report(rounds->plan->watcher, phase, &rounds->through, rounds->n_searches,
                             error);
}

static bool play(Rounds *rounds, const GPtrArray *episodes, size_t n_turns, double temperature,
                 GError **error)
{
    bool best_of_n = rounds->plan->best_of_n;
    HpRollout rollout = {
        .phase = best_of_n ? "best-of-n" : "search",
        .temperature = temperature,
        .n_turns = n_turns,
        .keep_states = !best_of_n,
        .watcher = {report, rounds},
    };
    return hp_rollout(rounds->agent, episodes, &rollout, error);
}

/* ---- Expansion ---- */

static char **actions_taken_new(const HpNode *node)
{
    char **actions = g_new0(char *, node->children->len + 1);
    for (size_t i = 0; i < node->children->len; i++) {
        const HpNode *child = node->children->pdata[i];
        actions[i] = g_strdup(child->turn->action ? child->turn->action : "");
    }
    return actions;
}

static GPtrArray *replies_taken_new(const HpNode *node)
{
    GPtrArray *replies = g_ptr_array_new();
    for (size_t i = 0; i < node->children->len; i++)
        g_ptr_array_add(replies, ((const HpNode *)node->children->pdata[i])->turn->reply);
    return replies;
}

/* Whether the node's replies are held to tools, and drawn without replacement. */
static bool avoids_replies(const Rounds *rounds, const HpNode *node)
{
    const HpAgent *agent = rounds->agent;
    return rounds->plan->where_unsure && agent->vocab && agent->settings.temperature > 0 &&
           !hp_agent_picks_action(agent, node->turn);
}

/* What is drawn without replacement is drawn one by one, and other replies all at once. Whether the
 * root lists actions is known only once its first proposal has reached it. */
static void propose(const Rounds *rounds, Visit *visit, GPtrArray *episodes)
{
    const HpNode *node = visit->node;
    bool listed = hp_agent_picks_action(rounds->agent, node->turn),
         avoids = avoids_replies(rounds, node);
    if (listed && node->children->len == g_strv_length(node->turn->actions))
        visit->n_wanted = 0;
    size_t n =
        listed || avoids || !node->turn->observation ? MIN(visit->n_wanted, 1) : visit->n_wanted;
    visit->first = visit->search->tree->episodes->len;
    visit->end = visit->first + n;
    visit->n_wanted -= n;
    for (size_t i = 0; i < n; i++) {
        HpEpisode *episode = hp_episode_branch(node->turn, HP_EPISODE_SEARCH);
        if (listed && node->children->len)
            episode->next_barred = actions_taken_new(node);
        if (avoids && node->children->len)
            episode->next_avoided = replies_taken_new(node);
        g_ptr_array_add(episodes, episode);
    }
}

static bool has_child(const HpNode *node, const char *action)
{
    for (size_t i = 0; i < node->children->len; i++) {
        const HpNode *child = node->children->pdata[i];
        if (g_strcmp0(child->turn->action, action) == 0)
            return true;
    }
    return false;
}

static void take_proposals(const HpSearchPlan *plan, Visit *visit)
{
    HpSearch *search = visit->search;
    for (size_t i = visit->first; i < visit->end; i++) {
        HpEpisode *episode = search->tree->episodes->pdata[i];
        if (episode->turns->len) {
            HpTurn *turn = episode->turns->pdata[0];
            spend_on(search, turn);
            if (!has_child(visit->node, turn->action))
                hp_node_add(search->nodes, visit->node, turn);
            if (plan->stop_at_success && turn->success) {
                g_ptr_array_add(search->rollouts, episode);
                visit->n_wanted = 0;
            }
            continue;
        }
        if (episode->end == HP_END_ERROR && !visit->node->dropped)
            report_loss(visit, episode);
        if (episode->end != HP_END_ERROR || visit->node->dropped)
            visit->n_wanted = 0;
    }
}

static void ranking_clear(void *data)
{
    HpRanking *ranking = data;
    g_ptr_array_unref(ranking->candidates);
    g_free(ranking->places);
}

/* Adds a question about the node's children, and returns them in the order that it shows them. */
static GPtrArray *ask(const Visit *visit, size_t max_picks, GArray *rankings)
{
    const HpNode *node = visit->node;
    GPtrArray *shown = g_ptr_array_copy(node->children, NULL, NULL);
    HpRandom random =
        hp_random_fork(hp_random_fork_text(visit->search->tree->random, "critic"), node->index);
    hp_random_shuffle(&random, shown->pdata, shown->len, sizeof *shown->pdata);
    HpRanking ranking = {visit->search, node->turn, g_ptr_array_new(), max_picks,
                         .places = g_new0(size_t, shown->len)};
    for (size_t i = 0; i < shown->len; i++)
        g_ptr_array_add(ranking.candidates, ((HpNode *)shown->pdata[i])->turn);
    g_array_append_val(rankings, ranking);
    return shown;
}

static bool rank(const HpSearchPlan *plan, const GArray *visits, GError **error)
{
    g_autoptr(GArray) rankings = g_array_new(FALSE, FALSE, sizeof(HpRanking));
    g_array_set_clear_func(rankings, ranking_clear);
    g_autoptr(GPtrArray) shown = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (size_t i = 0; i < visits->len; i++) {
        const Visit *visit = &g_array_index(visits, Visit, i);
        if (visit->node->children->len > 1 && !visit->node->dropped &&
            !is_solved(plan, visit->search))
            g_ptr_array_add(shown, ask(visit, plan->settings->picks, rankings));
    }
    if (!plan->ranker.rank(plan->ranker.data, rankings, error))
        return false;
    for (size_t i = 0; i < rankings->len; i++) {
        const HpRanking *ranking = &g_array_index(rankings, HpRanking, i);
        const GPtrArray *children = shown->pdata[i];
        if (ranking->answered)
            hp_node_score((HpNode *const *)children->pdata, ranking->places, children->len);
    }
    return true;
}

static bool expand(Rounds *rounds, GArray *visits, GError **error)
{
    while (true) {
        g_autoptr(GPtrArray) episodes = g_ptr_array_new();
        for (size_t i = 0; i < visits->len; i++)
            propose(rounds, &g_array_index(visits, Visit, i), episodes);
        if (episodes->len == 0)
            break;
        if (!play(rounds, episodes, 1, rounds->agent->settings.temperature, error))
            return false;
        for (size_t i = 0; i < visits->len; i++)
            take_proposals(rounds->plan, &g_array_index(visits, Visit, i));
    }
    for (size_t i = 0; i < visits->len; i++) {
        HpNode *node = g_array_index(visits, Visit, i).node;
        node->n_expansions++;
        hp_node_close_if_spent(node);
    }
    return !rounds->plan->ranker.rank || rank(rounds->plan, visits, error);
}

/* ---- Rollouts ---- */

static void take_rollout(const HpSearchPlan *plan, const Visit *visit, HpEpisode *episode)
{
    HpSearch *search = visit->search;
    HpNode *node = visit->node;
    g_ptr_array_add(search->rollouts, episode);
    /* Below the root, the episode's first turn is the node's own, which has been counted. */
    size_t first = node->parent != NULL;
    for (size_t i = first; i < episode->turns->len; i++)
        spend_on(search, episode->turns->pdata[i]);
    if (episode->end == HP_END_ERROR)
        report_loss(visit, episode);

    if (plan->best_of_n) {
        node->closed |= episode->turns->len == 0; /* such tries would never use up the budget */
    } else if (episode->end == HP_END_ERROR) {
        drop(node);
    } else {
        for (size_t i = first; i < episode->turns->len; i++)
            node = hp_node_add(search->nodes, node, episode->turns->pdata[i]);
        double outcome = plan->settings->graded ? hp_episode_return(episode) : won(episode);
        (plan->where_unsure ? hp_node_back_up_first : hp_node_back_up)(node, outcome);
        hp_node_close(node);
    }
}

/* A branch at an unsure turn is played as in evaluation, so that its outcome is that turn's doing
 * and not the luck of later draws. */
static bool roll_out(Rounds *rounds, const GArray *visits, GError **error)
{
    const HpAgentSettings *settings = &rounds->agent->settings;
    g_autoptr(GPtrArray) episodes = g_ptr_array_new();
    g_autoptr(GPtrArray) usual = g_ptr_array_new();
    g_autoptr(GPtrArray) as_in_evaluation = g_ptr_array_new();
    for (size_t i = 0; i < visits->len; i++) {
        HpTurn *turn = g_array_index(visits, Visit, i).node->turn;
        HpEpisodeKind kind = rounds->plan->best_of_n ? HP_EPISODE_ROLLOUT : HP_EPISODE_SEARCH;
        HpEpisode *episode = turn->parent ? turn->episode : hp_episode_branch(turn, kind);
        g_ptr_array_add(episodes, episode);
        g_ptr_array_add(rounds->plan->where_unsure && turn->parent ? as_in_evaluation : usual,
                        episode);
    }
    if (!play(rounds, usual, 0, settings->temperature, error) ||
        !play(rounds, as_in_evaluation, 0, settings->eval_temperature, error))
        return false;
    for (size_t i = 0; i < visits->len; i++)
        take_rollout(rounds->plan, &g_array_index(visits, Visit, i), episodes->pdata[i]);
    return true;
}

/* ---- Rounds ---- */

static void finish(Rounds *rounds, HpSearch *search)
{
    /* Where the search never got past the start, the proposal that was stopped tells why. */
    for (size_t i = search->tree->episodes->len; search->rollouts->len == 0;) {
        HpEpisode *proposal = search->tree->episodes->pdata[--i];
        if (proposal->turns->len == 0)
            g_ptr_array_add(search->rollouts, proposal);
    }
    g_clear_pointer(&search->prefixes, g_hash_table_unref);
    hp_tally_add(&rounds->through, hp_search_get_best(search));
}

/* With no critic to choose among them, one action that is sure to be new is as good as several. */
static size_t count_wanted(const Rounds *rounds, const HpNode *node)
{
    const HpSearchPlan *plan = rounds->plan;
    bool is_new = hp_agent_picks_action(rounds->agent, node->turn) || avoids_replies(rounds, node);
    size_t room = plan->settings->proposals - MIN(node->children->len, plan->settings->proposals);
    return plan->where_unsure && is_new && !plan->ranker.rank ? MIN(room, 1) : room;
}

static void add_visits(const Rounds *rounds, HpSearch *search, const GPtrArray *nodes,
                       GArray *visits)
{
    for (size_t i = 0; i < nodes->len; i++) {
        Visit visit = {search, nodes->pdata[i], .n_wanted = count_wanted(rounds, nodes->pdata[i])};
        g_array_append_val(visits, visit);
    }
}

/* Sorts the live searches into those that need an expansion and those that need a rollout, and
 * drops those that are over. */
static void select_nodes(Rounds *rounds, GArray *to_expand, GArray *to_roll_out)
{
    for (guint i = 0; i < rounds->live->len;) {
        HpSearch *search = rounds->live->pdata[i];
        g_autoptr(GPtrArray) expanded = g_ptr_array_new();
        g_autoptr(GPtrArray) rolled_out = g_ptr_array_new();
        select_due(rounds->plan, search, expanded, rolled_out);
        add_visits(rounds, search, expanded, to_expand);
        add_visits(rounds, search, rolled_out, to_roll_out);
        if (expanded->len + rolled_out->len == 0)
            finish(rounds, g_ptr_array_steal_index(rounds->live, i));
        else
            i++;
    }
}

GPtrArray *hp_search(const HpAgent *agent, const GPtrArray *trees, const HpSearchPlan *plan,
                     GError **error)
{
    g_assert(plan->settings->proposals > 0 && plan->settings->live_tasks > 0);
    if (!hp_env_check_branching(agent->env, error))
        return NULL;
    g_autoptr(GPtrArray) searches = g_ptr_array_new_with_free_func(search_free);
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    Rounds rounds = {agent, plan, live, .n_searches = trees->len};
    while (rounds.through.episodes < trees->len) {
        while (searches->len < trees->len && live->len < plan->settings->live_tasks) {
            HpSearch *search = search_new(trees->pdata[searches->len]);
            g_ptr_array_add(searches, search);
            g_ptr_array_add(live, search);
        }
        g_autoptr(GArray) to_expand = g_array_new(FALSE, FALSE, sizeof(Visit));
        g_autoptr(GArray) to_roll_out = g_array_new(FALSE, FALSE, sizeof(Visit));
        select_nodes(&rounds, to_expand, to_roll_out);
        if (!(to_expand->len ? expand(&rounds, to_expand, error)
                             : roll_out(&rounds, to_roll_out, error)))
            return NULL;
    }
    return g_steal_pointer(&searches);
}
