/* The shared update: ratios, the denominator, and what may not reach the optimiser. */
#include "agent/prompt.h"
#include "learn/batch.h"
#include "learn/stage_rig.h"

#include <math.h>

/* Rollouts of three tasks, all in a batch with weights 1, -1, 1 and so on. */
typedef struct {
    Stage *stage;
    GPtrArray *trees, *turns;
    HpBatch *batch;
    HpStepResult *result;
} Played;

static Played *played_new(RigOptions options)
{
    Played *p = g_new(Played, 1);
    p->stage = stage_new("grpo", options);
    stage_expose_gradient(p->stage);
    p->trees = rig_play(p->stage->rig, 3, 2, 1);
    p->turns = rig_list_turns(p->trees, HP_EPISODE_ROLLOUT);
    p->batch = hp_batch_new_policy(&p->stage->context, (HpPpoSettings){.clip = 0.2});
    p->result = hp_step_result_new();
    for (size_t i = 0; i < p->turns->len; i++)
        hp_batch_add(p->batch, p->turns->pdata[i], i % 2 ? -1 : 1);
    return p;
}

static void played_free(Played *p)
{
    hp_step_result_free(p->result);
    hp_batch_free(p->batch);
    g_ptr_array_unref(p->turns);
    g_ptr_array_unref(p->trees);
    stage_free(p->stage);
    g_free(p);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Played, played_free)

/* Returns the gradient. */
static GArray *update(Played *p)
{
    g_assert_true(hp_batch_update(p->batch, p->result, NULL));
    return rig_read(p->stage->rig, HP_STATE_MOMENT1);
}

static void test_ratios_start_at_one(gconstpointer quirks)
{
    g_autoptr(Played) p =
        played_new((RigOptions){.quirks = quirks, .style = "react", .temperature = 0.7});
    g_array_unref(update(p));
    size_t n_split_otherwise = 0;
    for (size_t i = 0; i < p->turns->len; i++) {
        const HpTurn *turn = p->turns->pdata[i];
        g_autoptr(GArray) again = g_array_new(FALSE, FALSE, sizeof(HpToken));
        hp_tokenizer_encode(p->stage->rig->model->tokenizer, turn->text, again);
        n_split_otherwise += turn->stop == HP_STOP_LENGTH && !arrays_equal(again, turn->reply->ids);
        size_t n_bytes = turn->reply->ids->len * sizeof(float);
        g_assert_cmpmem(hp_batch_get(p->batch, turn)->logp, n_bytes, turn->reply->logp->data,
                        n_bytes);
    }
    /* So the loss saw the ids that were sampled, and not those of their text. */
    g_assert_true(!strstr(quirks, "free") || n_split_otherwise > 0);
}

static void test_forced_sample(void)
{
    g_autoptr(Played) plain = played_new((RigOptions){0});
    g_autoptr(Played) padded = played_new((RigOptions){0});
    const HpTurn *first = padded->turns->pdata[0];
    g_autoptr(HpReply) forced = hp_reply_new();
    hp_reply_force(forced, (const HpToken[]){7, 8, 9}, 3);
    HpTurn padding = *first;
    padding.reply = forced;
    hp_batch_add(padded->batch, &padding, INFINITY);

    g_autoptr(GArray) expected = update(plain);
    g_autoptr(GArray) gradient = update(padded);
    g_assert_true(arrays_equal(gradient, expected));
    g_assert_cmpfloat(metric(padded->result, "loss"), ==, metric(plain->result, "loss"));
    json_decref(padding.marks);
}

/* A weight of 1e-30 takes the long way to the same sum. */
static void test_weightless_samples(void)
{
    g_autoptr(Played) skipping = played_new((RigOptions){.kernels = "portable"});
    g_autoptr(Played) computing = played_new((RigOptions){.kernels = "portable"});
    for (size_t i = 2; i < skipping->turns->len; i++) {
        hp_batch_get(skipping->batch, skipping->turns->pdata[i])->weight[0] = 0;
        hp_batch_get(computing->batch, computing->turns->pdata[i])->weight[0] = 1e-30F;
    }
    g_autoptr(GArray) gradient = update(skipping);
    g_autoptr(GArray) expected = update(computing);
    g_assert_cmpfloat(relative_error(gradient, expected), <, 1e-5);
    g_assert_cmpfloat(metric(skipping->result, "trained_tokens"), ==, 2);
    g_assert_cmpuint(2 * hp_engine_info(skipping->stage->rig->engine).backward_tokens, <,
                     hp_engine_info(computing->stage->rig->engine).backward_tokens);
}

static void test_chunks(void)
{
    RigOptions options = {.style = "react", .kernels = "portable", .chunk_tokens = 4096};
    g_autoptr(Played) whole = played_new(options);
    options.chunk_tokens = 23;
    g_autoptr(Played) cut = played_new(options);
    g_autoptr(GArray) expected = update(whole);
    g_autoptr(GArray) gradient = update(cut);
    g_assert_cmpfloat(relative_error(gradient, expected), <, 1e-5);
    g_assert_cmpfloat(metric(cut->result, "loss"), ==, metric(whole->result, "loss"));
}

static void test_mini_batches(void)
{
    static const size_t asked[] = {2, 5}, taken[] = {2, 3}; /* a task is never split */
    for (size_t i = 0; i < G_N_ELEMENTS(asked); i++) {
        g_autoptr(Played) p = played_new((RigOptions){0});
        p->stage->settings.updates = asked[i];
        g_array_unref(update(p));
        g_assert_cmpuint(p->stage->n_updates, ==, taken[i]);
        g_assert_cmpfloat(metric(p->result, "trained_tokens"), ==, p->turns->len);
    }
}

static void test_gap_of_100_nats(void)
{
    g_autoptr(Played) p = played_new((RigOptions){0});
    for (size_t i = 0; i < p->turns->len; i++) {
        HpSample *sample = hp_batch_get(p->batch, p->turns->pdata[i]);
        sample->old_logp[0] -= 100;
        sample->old_logp[1] = -INFINITY; /* the end of turn, which is forced */
    }
    g_array_unref(update(p));
    g_assert_true(isfinite(metric(p->result, "loss")));
    g_autoptr(GArray) weights = rig_read(p->stage->rig, HP_STATE_WEIGHTS);
    double moved = relative_error(weights, p->stage->reference);
    g_assert_true(moved > 0 && moved < 0.01);
}

static void test_nan_is_refused(void)
{
    g_autoptr(Played) p = played_new((RigOptions){0});
    hp_batch_get(p->batch, p->turns->pdata[0])->weight[0] = NAN;
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_batch_update(p->batch, p->result, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_NUMERIC);
    g_autoptr(GArray) weights = rig_read(p->stage->rig, HP_STATE_WEIGHTS);
    g_assert_true(arrays_equal(weights, p->stage->reference));
    g_assert_cmpuint(p->stage->n_updates, ==, 0);
}

static void test_hint_in_a_training_prompt(void)
{
    if (g_test_subprocess()) {
        g_autoptr(Played) p = played_new((RigOptions){0});
        HpTurn *turn = p->turns->pdata[0];
        g_array_unref(turn->prompt);
        turn->prompt = hp_prompt_new_hinted(p->stage->rig->agent, turn->parent, "take");
        hp_batch_add(p->batch, turn, 1);
        return;
    }
    g_test_trap_subprocess(NULL, 0, 0);
    g_test_trap_assert_failed();
    g_test_trap_assert_stderr("*not the unhinted one*");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/batch/ratios-start-at-one/masked", "", test_ratios_start_at_one);
    g_test_add_data_func("/batch/ratios-start-at-one/free", "free", test_ratios_start_at_one);
    g_test_add_func("/batch/forced-sample-changes-nothing", test_forced_sample);
    g_test_add_func("/batch/weightless-samples-are-skipped", test_weightless_samples);
    g_test_add_func("/batch/chunks-change-nothing", test_chunks);
    g_test_add_func("/batch/mini-batches", test_mini_batches);
    g_test_add_func("/batch/gap-of-100-nats", test_gap_of_100_nats);
    g_test_add_func("/batch/nan-is-refused", test_nan_is_refused);
    g_test_add_func("/batch/hint-in-a-training-prompt", test_hint_in_a_training_prompt);
    return g_test_run();
}
