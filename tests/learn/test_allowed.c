/* The loss that keeps a model to its constraint, against sums over each allowed token. */
#include "learn/allowed.h"
#include "learn/pair.h"
#include "learn/stored.h"

#include <math.h>

static float no_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                         G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return 0;
}

/* The derivative of 1 - mass by the log-prob of one of the tokens that make up that mass. */
static float minus_probability(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                               G_GNUC_UNUSED size_t index, float logp)
{
    return -expf(logp);
}

/* Returns the loss at one token, and adds its gradient to the engine's. */
static double add_token_by_token(const Rig *rig, const HpTurn *turn, size_t index)
{
    HpMasks masks = hp_reply_masks(turn->reply);
    size_t n = masks.starts[index + 1] - masks.starts[index];
    g_autoptr(GArray) prompt = g_array_copy(turn->prompt);
    g_array_append_vals(prompt, turn->reply->ids->data, (guint)index);
    g_autofree HpSequence *sequences = g_new(HpSequence, n);
    g_autofree float *logp = g_new(float, n);
    for (size_t i = 0; i < n; i++)
        sequences[i] = (HpSequence){(const HpToken *)prompt->data,
                                    masks.ids + masks.starts[index] + i,
                                    prompt->len,
                                    1,
                                    .temperature = (float)rig->agent->settings.temperature,
                                    .logp = logp + i};
    hp_engine_backward(rig->engine, sequences, n, minus_probability, NULL);
    double mass = 0;
    for (size_t i = 0; i < n; i++)
        mass += expf(logp[i]);
    return 1 - mass;
}

static double add_turns(const Rig *rig, const GPtrArray *turns)
{
    g_autofree HpSequence *sequences = g_new(HpSequence, turns->len);
    g_autofree const HpReply **replies = g_new(const HpReply *, turns->len);
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        replies[i] = turn->reply;
        sequences[i] =
            hp_reply_sequence(turn->reply, turn->prompt, rig->agent->settings.temperature,
                              (float *)turn->reply->logp->data);
    }
    HpMaskedPass pass = {sequences, replies, turns->len, .gradient = no_gradient};
    return hp_backward_allowed(rig->engine, pass, 1);
}

/* The untrained model runs every thought into its limit, so the replies hold free, constrained,
 * forced and filler tokens. */
static void test_against_each_token(void)
{
    const RigOptions options = {.style = "react", .temperature = 0.7, .kernels = "portable"};
    g_autoptr(Rig) rig = rig_new(options);
    g_autoptr(Rig) twin = rig_new(options);
    g_autoptr(GPtrArray) trees = rig_play(rig, 2, 1, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    double expected = 0;
    size_t n_filler = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        const uint32_t *starts = hp_reply_masks(turn->reply).starts;
        for (size_t j = 0; j < turn->reply->ids->len; j++) {
            bool is_filler = hp_reply_is_filler(turn->reply, j);
            n_filler += is_filler;
            if (starts[j + 1] > starts[j] && !is_filler)
                expected += add_token_by_token(twin, turn, j);
        }
        g_assert_cmpint(turn->reply->filler->len > 0, ==, turn->is_cut);
    }
    g_assert_cmpuint(n_filler, >, 0);
    g_assert_cmpfloat_with_epsilon(add_turns(rig, turns), expected, 1e-5 * expected);
    g_autoptr(GArray) gradient = rig_read(rig, HP_STATE_GRADIENT);
    g_autoptr(GArray) summed = rig_read(twin, HP_STATE_GRADIENT);
    g_assert_cmpfloat(relative_error(gradient, summed), <, 1e-4);
}

static void test_chance_of_a_whole_reply(void)
{
    g_autoptr(Rig) rig = rig_new((RigOptions){.style = "react", .kernels = "portable"});
    g_autoptr(GPtrArray) trees = rig_play(rig, 1, 1, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    const HpTurn *turn = turns->pdata[0];
    const uint32_t *starts = hp_reply_masks(turn->reply).starts;
    double expected = 0;
    for (size_t i = 0; i < turn->reply->ids->len; i++)
        if (starts[i + 1] > starts[i] && !hp_reply_is_filler(turn->reply, i))
            expected += log(1 - add_token_by_token(rig, turn, i));
    g_assert_cmpfloat(expected, <, -1);
    g_assert_cmpfloat_with_epsilon(log(hp_turn_measure_allowed(rig->engine, turn)), expected,
                                   -1e-4 * expected);
}

/* The tokens of a turn that the model would get wrong unaided, on average. */
static double count_slips(const Rig *rig)
{
    g_autoptr(GPtrArray) trees = rig_play(rig, 16, 1, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    return add_turns(rig, turns) / turns->len;
}

static double count_slips_after(const char *method, uint64_t seed, double w_allowed)
{
    g_autoptr(Stage) stage = stage_new(method, (RigOptions){0});
    stage->context.seed = seed;
    stage_warm_up(stage, 16, 0);
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->settings.steps = 20;
    stage->settings.optimiser.lr = 3e-3;
    stage_set(stage, "rehearsal", 0); /* its examples would teach the form too */
    stage_set(stage, "group", 4);
    stage_set(stage, "w_allowed", w_allowed);
    stage_run(stage);
    return count_slips(stage->rig);
}

/* After a warm start, the same steps with and without the loss. One seed of gigpo keeps anything
 * from 15% to 58% of its slips, so the seeds are pooled. */
static void test_method(gconstpointer method)
{
    double without = 0, with = 0;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        without += count_slips_after(method, seed, 0);
        with += count_slips_after(method, seed, 1);
    }
    g_test_message("%g slips without it, and %g with it", without, with);
    g_assert_cmpfloat(with, <, without / 2);
}

/* A thought that the limit ended would otherwise teach the model to break off. */
static void test_filler_stays_forced(void)
{
    g_autoptr(Stage) stage = stage_new(
        "dpo", (RigOptions){.chat_format = "qwen3", .thinking = "true", .thinking_tokens = 2});
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(GPtrArray) trees = rig_play(stage->rig, 1, 1, 1);
    g_autoptr(GPtrArray) turns = rig_list_turns(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) wins = hp_pairs_new();
    hp_pair_add_turn(hp_pairs_add(wins, "task"), HP_CHOSEN, turns->pdata[0]);
    g_assert_true(hp_wins_save(store, 0, 0, wins, NULL));
    g_autoptr(GPtrArray) loaded = hp_wins_load(store, 0, 0, NULL);
    HpPair *win = loaded->pdata[0];
    hp_pair_unmask(win, HP_CHOSEN);

    const HpReply *reply = g_array_index(win->sides[HP_CHOSEN], HpMove, 0).reply;
    g_autoptr(GArray) untrained = g_array_new(FALSE, FALSE, sizeof(HpToken));
    for (size_t i = 0; i < reply->ids->len; i++)
        if (!hp_reply_chose(reply, i))
            g_array_append_val(untrained, g_array_index(reply->ids, HpToken, i));
    g_autofree char *text = rig_decode(stage->rig, untrained);
    g_assert_cmpstr(text, ==, "\n</think>\n\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/allowed/against-each-token", test_against_each_token);
    g_test_add_func("/allowed/chance-of-a-whole-reply", test_chance_of_a_whole_reply);
    g_test_add_func("/allowed/filler-stays-forced", test_filler_stays_forced);
    static const char *const methods[] = {"grpo", "gigpo", "opsd", "pivotopd", "dpo"};
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        g_autofree char *path = g_strdup_printf("/allowed/is-taught-by/%s", methods[i]);
        g_test_add_data_func(path, methods[i], test_method);
    }
    return g_test_run();
}
