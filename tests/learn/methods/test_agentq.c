/* Agent Q and its baselines: what they train on, what they say when that is nothing, and that they
 * learn. */
#include "learn/pair.h"
#include "learn/siblings.h"
#include "learn/stored.h"

#include <math.h>
#include <string.h>

/* ---- Pairs by hand ---- */

/* The children of one node. e was never visited and f was dropped. At alpha 0.5, the blended values
 * of a to d are 0.75, 0.5, 0.5 and 0.125. */
static const HpNode family[] = {
    {.visits = 2, .value = 0.5, .score = 1},
    {.visits = 4, .value = 1, .score = 0},
    {.visits = 4, .value = 0.25, .score = 0.75},
    {.visits = 1, .value = 0, .score = 0.25},
    {.visits = 0, .value = 0, .score = 1},
    {.visits = 1, .value = 1, .score = 1, .dropped = true},
};

static const struct Case {
    const char *path;
    double alpha, theta;
    bool ranked, trusted;
    const char *pairs; /* each winner, then its loser */
} cases[] = {
    {"/siblings/a-gap-of-theta-is-no-pair", 0.5, 0.25, true, true, "ad bd cd "},
    {"/siblings/lower-theta", 0.5, 0.2, true, true, "ab ac ad bd cd "},
    {"/siblings/untrusted-critic", 0.5, 0.2, true, false, "ac ad bd cd "},
    {"/siblings/critic-alone", 0, 0.25, true, true, "ab ad cb cd "},
    {"/siblings/no-ranking", 0.5, 0.25, false, true, "ba ad bc bd "},
};

static void test_siblings(const void *data)
{
    const struct Case *c = data;
    g_autoptr(GPtrArray) nodes = hp_nodes_new();
    HpNode *root = hp_node_add(nodes, NULL, NULL);
    root->ranked = c->ranked;
    for (const HpNode *given = family; given < family + G_N_ELEMENTS(family); given++) {
        HpNode *child = hp_node_add(nodes, root, NULL);
        child->visits = given->visits;
        child->value = child->ceiling = given->value;
        child->score = given->score;
        child->dropped = given->dropped;
    }
    g_autoptr(GPtrArray) searches = g_ptr_array_new();
    HpSearch search = {.nodes = nodes};
    g_ptr_array_add(searches, &search);
    g_autoptr(GArray) siblings = hp_siblings_new(searches);
    g_autoptr(GArray) preferred = hp_siblings_prefer(siblings, c->alpha, c->theta, c->trusted);
    g_autoptr(GString) pairs = g_string_new(NULL);
    for (size_t i = 0; i < preferred->len; i++) {
        HpSiblings two = g_array_index(preferred, HpSiblings, i);
        g_string_append_printf(pairs, "%c%c ", "-abcdef"[two.winner->index],
                               "-abcdef"[two.loser->index]);
    }
    g_assert_cmpstr(pairs->str, ==, c->pairs);

    HpAgreement concord = hp_siblings_agreement(siblings); /* the critic is wrong wherever b is */
    g_assert_cmpuint(concord.n, ==, 6);
    g_assert_cmpuint(concord.n_agreed, ==, 3);
}

static void test_beating_chance(void)
{
    g_assert_false(hp_agreement_beats_chance((HpAgreement){0, 0}));
    g_assert_false(hp_agreement_beats_chance((HpAgreement){3, 3}));
    g_assert_false(hp_agreement_beats_chance((HpAgreement){100, 59}));
    g_assert_true(hp_agreement_beats_chance((HpAgreement){100, 61}));
}

static bool is_right(const Rig *rig, const HpMove *move)
{
    g_autofree char *prompt = rig_decode(rig, move->prompt);
    g_autofree char *reply = rig_decode(rig, move->reply->ids);
    return g_str_has_prefix(reply, cues_right_action(g_strrstr(prompt, "user")));
}

/* A game of two turns is searched whole. Outcomes tell the right action from the two others at the
 * root and after a right first turn. The expert does so after the two wrong first turns as well. */
static void test_whole_tree(const void *critic)
{
    g_autoptr(Stage) stage = stage_new("agentq", (RigOptions){.max_turns = 2});
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->settings.tasks = 2;
    stage->search.critic = critic;
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "episodes"), ==, 2 * 9);
    g_assert_cmpfloat(metric(result, "solved"), ==, 1);

    g_autoptr(GPtrArray) pairs = hp_pairs_load(store, 0, 0, 0, NULL);
    g_assert_cmpuint(pairs->len, ==, g_str_equal(critic, "expert") ? 2 * 8 : 2 * 4);
    for (size_t i = 0; i < pairs->len; i++) {
        const HpPair *pair = pairs->pdata[i];
        const HpMove *chosen = &g_array_index(pair->sides[HP_CHOSEN], HpMove, 0);
        const HpMove *rejected = &g_array_index(pair->sides[HP_REJECTED], HpMove, 0);
        g_assert_true(arrays_equal(chosen->prompt, rejected->prompt));
        g_assert_true(is_right(stage->rig, chosen));
        g_assert_false(is_right(stage->rig, rejected));
    }
}

static float minus_one(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                       G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return -1;
}

/* That game has one win for each task, whose cross-entropy is all that w_wins adds. It is over the
 * whole vocabulary, although the win was played under masks. */
static void test_wins_are_rehearsed(void)
{
    const RigOptions options = {.max_turns = 2, .kernels = "portable"};
    g_autoptr(Rig) twin = rig_new(options);
    g_autoptr(GArray) without = NULL;
    for (size_t weight = 0; weight <= 3; weight += 3) {
        g_autoptr(Stage) stage = stage_new("agentq", options);
        g_autoptr(HpStore) store = stage_store_new(stage);
        stage->settings.tasks = 2;
        stage->search.critic = "expert";
        stage_set(stage, "w_wins", (double)weight);
        stage_expose_gradient(stage);
        g_autoptr(HpStepResult) result = stage_step(stage);
        g_assert_cmpfloat_with_epsilon(metric(result, "loss"), G_LN2, 1e-6);
        g_autoptr(GArray) added = rig_read(stage->rig, HP_STATE_MOMENT1);
        if (!without) {
            without = g_steal_pointer(&added);
            continue;
        }
        g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_SEARCH);
        for (size_t i = 0; i < turns->len; i++) {
            const HpTurn *last = turns->pdata[i];
            for (const HpTurn *turn = last; last->success && turn->parent; turn = turn->parent) {
                HpSequence sequence = hp_reply_sequence(turn->reply, turn->prompt, 1, NULL);
                g_assert_cmpuint(turn->reply->mask_ids->len, >, 0);
                sequence.masks = (HpMasks){0};
                hp_engine_backward(twin->engine, &sequence, 1, minus_one, NULL);
            }
        }
        for (size_t i = 0; i < added->len; i++)
            g_array_index(added, float, i) =
                (g_array_index(added, float, i) - g_array_index(without, float, i)) *
                (float)stage->settings.tasks / (float)weight;
        g_autoptr(GArray) expected = rig_read(twin, HP_STATE_GRADIENT);
        g_assert_cmpfloat(relative_error(added, expected), <, 1e-4);
    }
}

static double rejected_probability(const HpPair *pair)
{
    const GArray *logp = g_array_index(pair->sides[HP_REJECTED], HpMove, 0).reply->logp;
    double sum = 0;
    for (size_t i = 0; i < logp->len; i++)
        sum += g_array_index(logp, float, i);
    return exp(sum);
}

/* The same whole search, under a rising bound. At 1, only losers that were drawn first are left. */
static void test_unlikely_losers(void)
{
    const double bounds[] = {0, 0.05, 1};
    size_t n_kept[3] = {0}, n_likely[3] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++) {
        g_autoptr(Stage) stage = stage_new("agentq", (RigOptions){.max_turns = 2});
        g_autoptr(HpStore) store = stage_store_new(stage);
        stage->settings.tasks = 4;
        stage->search.critic = "expert";
        stage_set(stage, "min_rejected", bounds[i]);
        g_autoptr(HpStepResult) result = stage_step(stage);
        g_autoptr(GPtrArray) pairs = hp_pairs_load(store, 0, 0, 0, NULL);
        n_kept[i] = pairs->len;
        g_assert_cmpfloat(metric(result, "unlikely_pairs"), ==, 4 * 8 - pairs->len);
        for (size_t j = 0; j < pairs->len; j++)
            n_likely[i] += rejected_probability(pairs->pdata[j]) >= bounds[1];
    }
    g_assert_cmpuint(n_kept[0], ==, 4 * 8);
    g_assert_cmpuint(n_likely[1], ==, n_likely[0]);
    g_assert_cmpuint(n_kept[1] - n_likely[1], ==, n_kept[2] - n_likely[2]);
    g_assert_cmpuint(n_kept[1], <, n_kept[0]);
    g_assert_cmpuint(n_kept[2], <, n_kept[1]);
    g_assert_cmpuint(n_kept[2], >, 0);
}

static void test_dpo_pairs(void)
{
    g_autoptr(Stage) stage = stage_new("dpo", (RigOptions){.quirks = "flaky"});
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->settings.tasks = 12;
    stage_set(stage, "group", 8);
    g_autoptr(HpStepResult) result = stage_step(stage);
    size_t n_expected = 0;
    for (size_t i = 0; i < result->trees->len; i++) {
        HpTally tally = hp_tally(((HpTree *)result->trees->pdata[i])->episodes);
        n_expected += MIN(tally.successes, tally.episodes - tally.successes - tally.errors);
    }
    g_autoptr(GPtrArray) pairs = hp_pairs_load(store, 0, 0, 0, NULL);
    g_assert_cmpuint(n_expected, >, 0);
    g_assert_cmpuint(pairs->len, ==, n_expected);
    for (size_t i = 0; i < pairs->len; i++) {
        for (HpSide side = 0; side < HP_N_SIDES; side++) {
            const GArray *moves = ((HpPair *)pairs->pdata[i])->sides[side];
            size_t n_right = 0;
            for (size_t j = 0; j < moves->len; j++)
                n_right += is_right(stage->rig, &g_array_index(moves, HpMove, j));
            g_assert_cmpint(n_right == 2, ==, side == HP_CHOSEN);
        }
    }
}

static void test_rft_imitates_wins(void)
{
    g_autoptr(Stage) stage = stage_new("rft", (RigOptions){0});
    g_autoptr(Rig) before = rig_new((RigOptions){0});
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_ROLLOUT);
    double sum = 0, n_tokens = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        if (!hp_episode_get_last(turn->episode)->success)
            continue;
        g_autoptr(HpReply) unmasked = hp_reply_new();
        for (size_t j = 0; j < turn->reply->ids->len; j++)
            hp_reply_add(unmasked, g_array_index(turn->reply->ids, HpToken, j), 0, NULL, 0);
        g_autofree float *logp = rig_score(before, turn->prompt, unmasked);
        for (size_t j = 0; j < unmasked->ids->len; j++)
            sum -= logp[j];
        n_tokens += unmasked->ids->len;
    }
    g_assert_cmpfloat(n_tokens, >, 0);
    g_assert_cmpfloat(metric(result, "trained_tokens"), ==, n_tokens);
    g_assert_cmpfloat_with_epsilon(metric(result, "loss"), sum / n_tokens, 1e-9);
}

/* ---- Nothing to learn ---- */

/* No one wins in a single turn. */
static const struct Idle {
    const char *path, *method, *critic;
    size_t rollouts;
    const char *note;
} idles[] = {
    {"/idle/rft", "rft", "none", 0, "none of the 32 episodes succeeded"},
    {"/idle/dpo", "dpo", "none", 0, "no task was both won and lost in its 4 attempt(s)"},
    {"/idle/one-rollout", "agentq", "expert", 1, "raise rollouts"},
    {"/idle/equal-values", "agentq", "none", 4, "theta = 0.25; 0% of rollouts succeeded"},
    {"/idle/unproven-critic", "agentq", "self", 4, "the critic has not beaten chance"},
};

static void test_idle(const void *data)
{
    const struct Idle *idle = data;
    g_autoptr(Stage) stage = stage_new(idle->method, (RigOptions){.max_turns = 1});
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->search.critic = idle->critic;
    stage->search.rollouts = idle->rollouts;
    g_autoptr(HpStepResult) result = stage_step(stage);
    assert_note(result, idle->note);
    g_assert_cmpfloat(metric(result, "updates"), ==, 0);
    g_autoptr(GArray) weights = rig_read(stage->rig, HP_STATE_WEIGHTS);
    g_assert_true(arrays_equal(weights, stage->reference));
}

static void test_drift_is_reported(void)
{
    g_autoptr(Stage) stage = stage_new("agentq", (RigOptions){.quirks = "replay drift"});
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "dropped_branches"), ==, stage->settings.tasks);
    g_assert_cmpfloat(metric(result, "pairs"), ==, 0);
    g_assert_nonnull(strstr(result->notes->pdata[0], "left the record at turn 0"));
}

/* ---- Learning ---- */

/* From a warm start that was cut short. With two turns, a won episode holds no wrong action. */
static void test_learns(const void *method)
{
    g_autoptr(Stage) stage = stage_new(method, (RigOptions){.max_turns = 2});
    double before = stage_warm_up(stage, 56, 0);
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->settings.steps = 15;
    stage_set(stage, "group", 16);
    stage->settings.optimiser.lr = 2e-3;
    stage->search.critic = "none";
    stage->search.rollouts = 6;
    stage_run(stage);
    double after = rig_success(stage->rig);
    g_test_message("success went from %.2f to %.2f", before, after);
    g_assert_cmpfloat(after, >, MAX(0.8, before + 0.2));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].path, &cases[i], test_siblings);
    g_test_add_func("/siblings/beating-chance", test_beating_chance);
    g_test_add_data_func("/agentq/whole-tree/outcomes", "none", test_whole_tree);
    g_test_add_data_func("/agentq/whole-tree/expert", "expert", test_whole_tree);
    g_test_add_func("/agentq/drift", test_drift_is_reported);
    g_test_add_func("/agentq/unlikely-losers", test_unlikely_losers);
    g_test_add_func("/dpo/pairs", test_dpo_pairs);
    g_test_add_func("/rft/imitates-wins", test_rft_imitates_wins);
    for (size_t i = 0; i < G_N_ELEMENTS(idles); i++)
        g_test_add_data_func(idles[i].path, &idles[i], test_idle);
    g_test_add_data_func("/learns/rft", "rft", test_learns);
    g_test_add_data_func("/learns/dpo", "dpo", test_learns);
    g_test_add_data_func("/learns/agentq", "agentq", test_learns);
    g_test_add_func("/agentq/wins-are-rehearsed", test_wins_are_rehearsed);
    return g_test_run();
}
