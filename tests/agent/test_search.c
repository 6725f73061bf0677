/* Tree search: its arithmetic on trees worked out by hand, its cost, and what goes wrong in it. */
#include "agent/rig.h"
#include "agent/search.h"

#include <math.h>
#include <string.h>

static const HpSearchSettings defaults = {
    .proposals = 3, .rollouts = 100, .exploration = 1, .live_tasks = 8};

typedef struct {
    GPtrArray *trees, *searches;
} Found;

static void found_clear(Found *found)
{
    g_clear_pointer(&found->searches, g_ptr_array_unref);
    g_ptr_array_unref(found->trees);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Found, found_clear)

static Found search(const Rig *rig, size_t n_tasks, HpSearchPlan plan)
{
    Found found = {.trees = rig_play(rig, n_tasks, 0, 1)};
    g_autoptr(GError) error = NULL;
    found.searches = hp_search(rig->agent, found.trees, &plan, &error);
    g_assert_no_error(error);
    return found;
}

static bool is_right(const HpTurn *turn)
{
    return g_str_equal(turn->action, cues_right_action(turn->parent->observation));
}

/* Every node with its statistics and its reply, log-probs included. */
static char *describe(const Found *found)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < found->searches->len; i++) {
        const HpSearch *one = found->searches->pdata[i];
        g_string_append_printf(text, "%zu tokens\n", one->n_tokens);
        for (size_t j = 1; j < one->nodes->len; j++) {
            const HpNode *node = one->nodes->pdata[j];
            g_string_append_printf(text, "%zu %zu %a %s", node->parent->index, node->visits,
                                   node->value, node->turn->text);
            for (size_t k = 0; k < node->turn->reply->logp->len; k++)
                g_string_append_printf(text, " %a",
                                       g_array_index(node->turn->reply->logp, float, k));
        }
    }
    return g_string_free(text, FALSE);
}

/* ---- By hand ---- */

static void test_scores(void)
{
    static const struct {
        size_t places[4];
        double scores[4];
    } cases[] = {
        {{2, 0, 3, 1}, {1 / 3.0, 1, 0, 2 / 3.0}},
        {{1, 0, 1, 1}, {1 / 3.0, 1, 1 / 3.0, 1 / 3.0}},
        {{0, 0, 0, 0}, {0.5, 0.5, 0.5, 0.5}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) nodes = hp_nodes_new();
        HpNode *root = hp_node_add(nodes, NULL, NULL), *children[4];
        for (size_t j = 0; j < 4; j++)
            children[j] = hp_node_add(nodes, root, NULL);
        hp_node_score(children, cases[i].places, 4);
        for (size_t j = 0; j < 4; j++)
            g_assert_cmpfloat(children[j]->score, ==, cases[i].scores[j]);
    }
}

/* The critic scores a, b and c as 0.5, 1 and 0. With c = 1 their bounds are:
 *   N = 0   0.500  1.000  0.000   b, which loses
 *   N = 1   0.500  0.000  0.000   a, which wins
 *   N = 2   1.589  0.589  0.833   a, which loses
 *   N = 3   1.105  0.741  1.048   a, which loses
 *   N = 4   0.922  0.833  1.177   c, which loses
 *   N = 5   0.968  0.897  0.897   a, which loses
 *   N = 6   0.849  0.947  0.947   b, the earlier of the two, which wins */
static void test_selection(void)
{
    static const size_t order[] = {1, 0, 0, 0, 2, 0, 1};
    static const double outcomes[] = {0, 1, 0, 0, 0, 0, 1};
    g_autoptr(GPtrArray) nodes = hp_nodes_new();
    HpNode *root = hp_node_add(nodes, NULL, NULL), *children[3];
    for (size_t i = 0; i < 3; i++)
        children[i] = hp_node_add(nodes, root, NULL);
    root->n_expansions = 1;
    hp_node_score(children, (size_t[]){1, 0, 2}, 3);
    for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
        g_assert_true(hp_node_select(root, 1) == children[order[i]]);
        hp_node_back_up(children[order[i]], outcomes[i]);
    }
    static const size_t visits[] = {7, 4, 2, 1};
    static const double values[] = {2 / 7.0, 0.25, 0.5, 0};
    for (size_t i = 0; i < nodes->len; i++) {
        const HpNode *node = nodes->pdata[i];
        g_assert_cmpuint(node->visits, ==, visits[i]);
        g_assert_cmpfloat_with_epsilon(node->value, values[i], 1e-15);
    }
}

/* In two turns there are nine episodes, and one wins. Whatever the policy, a search plays each of
 * them once and then stops. */
static void test_whole_tree(const void *quirks)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = quirks, .max_turns = 2});
    g_auto(Found) found = search(rig, 3, (HpSearchPlan){.settings = &defaults});
    for (size_t i = 0; i < found.searches->len; i++) {
        const HpSearch *one = found.searches->pdata[i];
        g_assert_cmpuint(one->rollouts->len, ==, 9);
        g_assert_cmpuint(one->nodes->len, ==, 13);
        g_assert_true(hp_episode_get_last(hp_search_get_best(one))->success);
        for (size_t j = 0; j < one->nodes->len; j++) {
            const HpNode *node = one->nodes->pdata[j];
            bool can_win = true;
            for (const HpTurn *turn = node->turn; turn->parent; turn = turn->parent)
                can_win &= is_right(turn);
            size_t n_leaves = (size_t[]){9, 3, 1}[node->turn->depth];
            g_assert_cmpuint(node->visits, ==, n_leaves);
            g_assert_cmpfloat_with_epsilon(node->value, can_win / (double)n_leaves, 1e-15);
        }
    }
}

/* ---- With a ranker ---- */

static bool rank_truly(void *answers, GArray *rankings, G_GNUC_UNUSED GError **error)
{
    for (size_t i = 0; i < rankings->len; i++) {
        HpRanking *ranking = &g_array_index(rankings, HpRanking, i);
        for (size_t j = 0; j < ranking->candidates->len; j++)
            ranking->places[j] = !is_right(ranking->candidates->pdata[j]);
        ranking->answered = answers != NULL;
    }
    return true;
}

static void test_ranker(const void *answers)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){0});
    HpSearchSettings settings = defaults;
    settings.rollouts = 1;
    g_auto(Found) found = search(
        rig, CUES_N_TASKS, (HpSearchPlan){&settings, .ranker = {rank_truly, (void *)answers}});
    size_t n_right = 0;
    for (size_t i = 0; i < CUES_N_TASKS; i++) {
        const HpSearch *one = found.searches->pdata[i];
        const HpEpisode *first = one->rollouts->pdata[0];
        n_right += is_right(first->turns->pdata[0]);
        const HpNode *child = one->nodes->pdata[1];
        g_assert_cmpfloat(child->score, ==, !answers ? 0.5 : is_right(child->turn) ? 1 : 0.25);
    }
    g_assert_cmpint(n_right == CUES_N_TASKS, ==, answers != NULL);
}

/* ---- Proposals and budgets ---- */

static void test_free_replies_merge(void)
{
    g_autoptr(Rig) rig =
        rig_new((RigOptions){.quirks = "free", .max_reply_tokens = 1, .temperature = 0.05});
    HpSearchSettings settings = defaults;
    settings.proposals = 8;
    settings.rollouts = 1;
    g_auto(Found) found = search(rig, 1, (HpSearchPlan){.settings = &settings});
    const HpSearch *one = found.searches->pdata[0];
    g_assert_cmpuint(one->tree->episodes->len, ==, 8);
    g_autoptr(GHashTable) actions = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < 8; i++) {
        const HpTurn *turn = ((HpEpisode *)one->tree->episodes->pdata[i])->turns->pdata[0];
        g_hash_table_add(actions, turn->action ? turn->action : "");
    }
    g_assert_cmpuint(g_hash_table_size(actions), <, 8);
    g_assert_cmpuint(((HpNode *)one->nodes->pdata[0])->children->len, ==,
                     g_hash_table_size(actions));
}

static void test_counting_tokens(void)
{
    static const HpToken ids[] = {1, 2, 3, 4, 5, 6, 7};
    static const struct {
        guint n_prompt, n_reply;
        size_t n_tokens, n_afresh;
    } turns[] = {{3, 2, 5, 5}, {3, 2, 7, 10}, {6, 1, 9, 17}};
    g_autoptr(GHashTable) prefixes = g_hash_table_new(NULL, NULL);
    HpSearch one = {.prefixes = prefixes};
    for (size_t i = 0; i < G_N_ELEMENTS(turns); i++) {
        g_autoptr(GArray) prompt = g_array_new(FALSE, FALSE, sizeof(HpToken));
        g_autoptr(GArray) reply = g_array_new(FALSE, FALSE, sizeof(HpToken));
        g_array_append_vals(prompt, ids, turns[i].n_prompt);
        g_array_append_vals(reply, ids + turns[i].n_prompt, turns[i].n_reply);
        hp_search_spend(&one, prompt, reply);
        g_assert_cmpuint(one.n_tokens, ==, turns[i].n_tokens);
        g_assert_cmpuint(one.n_afresh_tokens, ==, turns[i].n_afresh);
    }
}

/* A task stops at its first success, or within one try of its budget. */
static void test_budget(const void *kind)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.max_turns = 2});
    HpSearchSettings settings = defaults;
    settings.tokens = 55;
    HpSearchPlan plan = {&settings, .stop_at_success = true,
                         .where_unsure = g_str_equal(kind, "unsure"),
                         .best_of_n = g_str_equal(kind, "best-of-n")};
    g_auto(Found) found = search(rig, CUES_N_TASKS, plan);
    size_t n_won = 0;
    for (size_t i = 0; i < CUES_N_TASKS; i++) {
        const HpSearch *one = found.searches->pdata[i];
        HpTally tally = hp_tally(one->rollouts);
        g_assert_cmpuint(tally.successes, <=, 1);
        n_won += tally.successes;
        const HpTurn *last = hp_episode_get_last(one->rollouts->pdata[tally.episodes - 1]);
        g_assert_true(last->success || one->n_tokens >= settings.tokens);
        g_assert_cmpuint(one->n_tokens, <, settings.tokens + last->prompt->len);
    }
    g_assert_cmpuint(n_won, >, 0);
    g_assert_cmpuint(n_won, <, CUES_N_TASKS);
}

/* ---- Cost and invariance ---- */

static void test_prefixes_are_computed_once(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "long"});
    HpSearchSettings settings = defaults;
    settings.rollouts = 16;
    g_auto(Found) found = search(rig, 2, (HpSearchPlan){.settings = &settings});
    size_t n_afresh = 0;
    for (size_t i = 0; i < found.trees->len; i++)
        n_afresh += ((HpSearch *)found.searches->pdata[i])->n_afresh_tokens;
    g_autoptr(GPtrArray) turns = rig_list_turns(found.trees, HP_EPISODE_SEARCH);
    size_t n_recorded = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        n_recorded += turn->prompt->len + turn->reply->ids->len;
    }
    g_assert_cmpuint(n_afresh, ==, n_recorded);
    uint64_t n_computed = hp_engine_info(rig->engine).forward_tokens;
    g_test_message("%zu tokens computed, %zu afresh", (size_t)n_computed, n_afresh);
    g_assert_cmpuint(4 * n_computed, <=, n_afresh);
}

static void test_batching_changes_nothing(void)
{
    HpSearchSettings settings = defaults;
    settings.rollouts = 6;
    g_autoptr(Rig) wide = rig_new((RigOptions){.style = "agentq"});
    g_auto(Found) together = search(wide, 3, (HpSearchPlan){.settings = &settings});
    settings.live_tasks = 1;
    g_autoptr(Rig) narrow = rig_new((RigOptions){.style = "agentq",
                                                 .quirks = "replay",
                                                 .live_episodes = 1,
                                                 .n_threads = 2,
                                                 .chunk_tokens = 17});
    g_auto(Found) alone = search(narrow, 3, (HpSearchPlan){.settings = &settings});
    g_autofree char *a = describe(&together), *b = describe(&alone);
    g_assert_cmpstr(a, ==, b);
}

enum { SMALL_BUDGET_BYTES = 1344 * 1024 };

static void test_small_memory(void)
{
    HpSearchSettings settings = defaults;
    settings.rollouts = 230;
    RigOptions options = {
        .quirks = "long", .lora = true, .max_context = 256, .memory_bytes = 256 << 20};
    g_autoptr(Rig) roomy = rig_new(options);
    g_auto(Found) kept = search(roomy, 1, (HpSearchPlan){.settings = &settings});
    options.memory_bytes = SMALL_BUDGET_BYTES;
    g_autoptr(Rig) tight = rig_new(options);
    g_auto(Found) evicted = search(tight, 1, (HpSearchPlan){.settings = &settings});

    const HpSearch *one = evicted.searches->pdata[0];
    HpEngineInfo info = hp_engine_info(tight->engine);
    uint64_t n_roomy = hp_engine_info(roomy->engine).forward_tokens;
    g_test_message("%u nodes of %zu tokens in a cache of %zu: %zu computed, against %zu",
                   one->nodes->len, one->n_tokens, info.cache_tokens, (size_t)info.forward_tokens,
                   (size_t)n_roomy);
    g_assert_cmpuint(one->nodes->len, >=, 1000);
    g_assert_cmpuint(4 * info.cache_tokens, <, one->n_tokens);
    g_assert_cmpuint(info.forward_tokens, >, n_roomy);
    g_autofree char *a = describe(&kept), *b = describe(&evicted);
    g_assert_cmpstr(a, ==, b);
}

/* ---- What goes wrong ---- */

/* Rewrites the record of the root's first wrong candidate, so that no replay can match it. */
static bool spoil_a_branch(void *spoilt, GArray *rankings, G_GNUC_UNUSED GError **error)
{
    const HpRanking *ranking = &g_array_index(rankings, HpRanking, 0);
    if (ranking->turn->depth == 0) {
        HpTurn *turn = ranking->candidates->pdata[is_right(ranking->candidates->pdata[0])];
        turn->observation[0] = '#';
        *(HpTurn **)spoilt = turn;
    }
    return true;
}

static void test_replay_leaves_the_record(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.quirks = "replay", .max_turns = 2});
    HpTurn *spoilt = NULL;
    g_auto(Found) found =
        search(rig, 1, (HpSearchPlan){&defaults, .ranker = {spoil_a_branch, &spoilt}});
    const HpSearch *one = found.searches->pdata[0];
    g_assert_cmpuint(one->dropped->len, ==, 1);
    g_assert_cmpstr(
        one->dropped->pdata[0], ==,
        "a branch of cues-00 was dropped: a replay of cues-00 left the record at turn 1: it gave "
        "\"Nothing egg\" and reward 0, not \"#othing egg\" and 0");
    for (size_t i = 0; i < one->nodes->len; i++) {
        const HpNode *node = one->nodes->pdata[i];
        g_assert_cmpint(node->dropped, ==, node->turn == spoilt);
    }
    const HpNode *root = one->nodes->pdata[0];
    g_assert_cmpuint(root->visits, ==, 6);
    g_assert_cmpfloat_with_epsilon(root->value, 1 / 6.0, 1e-15);
}

static const struct Trouble {
    const char *path;
    RigOptions options;
    HpEnd ends[4]; /* of the best try at each task; HP_END_OPEN for any sound one */
} troubles[] = {
    {"/search/trouble/flaky", {.quirks = "flaky"}, {HP_END_ERROR, HP_END_ERROR}},
    {"/search/trouble/broken",
     {.quirks = "broken"},
     {HP_END_ERROR, HP_END_ERROR, HP_END_ERROR, HP_END_ERROR}},
    {"/search/trouble/no-room",
     {.max_context = 8},
     {HP_END_TRUNCATED, HP_END_TRUNCATED, HP_END_TRUNCATED, HP_END_TRUNCATED}},
    {"/search/trouble/little-room",
     {.quirks = "long", .max_context = 64},
     {HP_END_TRUNCATED, HP_END_TRUNCATED, HP_END_TRUNCATED, HP_END_TRUNCATED}},
};

/* Every task ends with a try to count, even under a budget that its tries don't use up. */
static void test_trouble(const void *data)
{
    const struct Trouble *trouble = data;
    g_autoptr(Rig) rig = rig_new(trouble->options);
    HpSearchSettings settings = defaults;
    settings.tokens = 150;
    for (int best_of_n = 0; best_of_n < 2; best_of_n++) {
        g_auto(Found) found = search(rig, 4, (HpSearchPlan){&settings, .best_of_n = best_of_n});
        for (size_t i = 0; i < 4; i++) {
            const HpEpisode *best = hp_search_get_best(found.searches->pdata[i]);
            g_assert_cmpint(best->error ? best->end : HP_END_OPEN, ==, trouble->ends[i]);
        }
    }
}

static bool cancel(void *n_left, G_GNUC_UNUSED const char *phase,
                   G_GNUC_UNUSED const HpTally *through, G_GNUC_UNUSED size_t n, GError **error)
{
    return --*(int *)n_left > 0 || hp_fail(error, HP_ERROR_IO, "stopped");
}

static void test_cancel(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){0});
    g_autoptr(GPtrArray) trees = rig_play(rig, 4, 0, 1);
    int n_left = 20;
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_search(rig->agent, trees,
                            &(HpSearchPlan){&defaults, .watcher = {cancel, &n_left}}, &error));
    g_assert_cmpstr(error->message, ==, "stopped");
    g_assert_null(hp_engine_poll(rig->engine));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/search/by-hand/scores", test_scores);
    g_test_add_func("/search/by-hand/selection", test_selection);
    g_test_add_func("/search/by-hand/tokens", test_counting_tokens);
    g_test_add_data_func("/search/by-hand/whole-tree-by-clone", "", test_whole_tree);
    g_test_add_data_func("/search/by-hand/whole-tree-by-replay", "replay", test_whole_tree);
    g_test_add_data_func("/search/ranker/orders-the-unvisited", "yes", test_ranker);
    g_test_add_data_func("/search/ranker/no-answer-is-no-order", NULL, test_ranker);
    g_test_add_func("/search/free-replies-merge", test_free_replies_merge);
    g_test_add_data_func("/search/budget/ucb", "ucb", test_budget);
    g_test_add_data_func("/search/budget/unsure", "unsure", test_budget);
    g_test_add_data_func("/search/budget/best-of-n", "best-of-n", test_budget);
    g_test_add_func("/search/prefixes-are-computed-once", test_prefixes_are_computed_once);
    g_test_add_func("/search/batching-changes-nothing", test_batching_changes_nothing);
    g_test_add_func("/search/small-memory", test_small_memory);
    g_test_add_func("/search/replay-leaves-the-record", test_replay_leaves_the_record);
    for (size_t i = 0; i < G_N_ELEMENTS(troubles); i++)
        g_test_add_data_func(troubles[i].path, &troubles[i], test_trouble);
    g_test_add_func("/search/cancel", test_cancel);
    return g_test_run();
}
