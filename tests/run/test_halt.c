/* After a halt, no long work starts. It can't be taken back, so this program has one test. */
#include "base/halt.h"
#include "env/env.h"
#include "run/policy.h"
#include "support/support.h"

static float unit_gradient(G_GNUC_UNUSED void *data, G_GNUC_UNUSED size_t sequence,
                           G_GNUC_UNUSED size_t index, G_GNUC_UNUSED float logp)
{
    return 1;
}

/* The tokens that scoring, a backward pass and a generation compute. */
static uint64_t work(HpEngine *engine)
{
    static const HpToken ids[] = {5, 6, 7, 8};
    float logp[2];
    HpSequence sequence = {ids, ids + 2, 2, 2, .logp = logp};
    g_autoptr(HpReply) reply = hp_reply_new();
    HpGeneration generation = {ids, 4, .max_tokens = 9, .reply = reply};
    uint64_t before = hp_engine_info(engine).forward_tokens;
    hp_engine_score(engine, &sequence, 1);
    hp_engine_backward(engine, &sequence, 1, unit_gradient, NULL);
    hp_engine_generate(engine, &generation, 1);
    return hp_engine_info(engine).forward_tokens - before;
}

static void test_halt(void)
{
    g_autofree char *model = hp_test_source_path("tests/fixtures/llama");
    HpPolicySettings settings = {model, .train = "lora", .lora_rank = 1, .lora_alpha = 1,
                                 .threads = 1};
    g_autoptr(HpPolicy) policy = hp_policy_open(&settings, (HpOrigin){0}, 0, (HpProgress){0}, NULL);
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    const char *task = hp_env_get_tasks(env, "test", NULL, NULL)[0];
    HpStep step;
    g_autoptr(HpEnvState) state = hp_env_reset(env, task, 0, &step, NULL);
    g_assert_true(hp_env_step(state, "look", &step, NULL));
    g_assert_cmpuint(work(policy->engine), >, 0);

    hp_halt();
    g_assert_false(hp_halt_has_cut());
    g_assert_cmpuint(work(policy->engine), ==, 0);
    g_assert_true(hp_halt_has_cut());
    g_assert_false(hp_env_step(state, "look", &step, NULL));
    g_assert_null(hp_env_reset(env, task, 0, &step, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/halt/cuts-all-work", test_halt);
    return g_test_run();
}
