/* GRPO's steps: what they learn, and what they do when episodes go wrong. The gradient itself is
 * checked in test_pivotopd.c. */
#include "learn/stage_rig.h"
#include "support/files.h"

#include <string.h>

/* The tiny model explores little. At a temperature of 1, a quarter of the seeds gain nothing. */
static void test_learns(void)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        g_autoptr(Stage) stage =
            stage_new("grpo", (RigOptions){.context = "window", .temperature = 4});
        stage->context.seed = seed;
        stage->settings.optimiser.lr = 3e-3;
        stage->settings.steps = 40;
        double before = rig_success(stage->rig);
        stage_run(stage);
        double after = rig_success(stage->rig);
        g_test_message("success %.2f, then %.2f", before, after);
        g_assert_cmpfloat(after, >, before + 0.3);
    }
}

/* A lone winner among four gets 3 by the mean, and 1.5 by the deviation. */
static void test_normalises_by_the_mean(void)
{
    g_autoptr(Stage) stage = stage_new("grpo", (RigOptions){0});
    stage->settings.tasks = CUES_N_TASKS;
    stage_set_text(stage, "normalise_by", "mean");
    g_autoptr(HpStepResult) result = stage_step(stage);
    size_t n_lone = 0;
    for (size_t i = 0; i < result->trees->len; i++) {
        const GPtrArray *group = ((const HpTree *)result->trees->pdata[i])->episodes;
        const HpTurn *winner = NULL;
        size_t n_won = 0;
        for (size_t j = 0; j < group->len; j++) {
            const HpTurn *last = hp_episode_get_last(group->pdata[j]);
            n_won += last->success;
            winner = last->success ? last : winner;
        }
        if (n_won != 1)
            continue;
        n_lone++;
        const json_t *weights = json_object_get(winner->marks, "weights");
        json_int_t most = 0;
        for (size_t j = 0; j < json_array_size(weights); j++)
            most = MAX(most, json_integer_value(json_array_get(weights, j)));
        g_assert_cmpint(most, ==, 3000);
    }
    g_assert_cmpuint(n_lone, >, 0);
}

/* One turn can't win. */
static void test_equal_rewards(void)
{
    g_autoptr(Stage) stage = stage_new("grpo", (RigOptions){.max_turns = 1});
    stage->settings.optimiser.weight_decay = 0.1;
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "equal_groups"), ==, 1);
    g_assert_nonnull(strstr(result->notes->pdata[0], "rewards were equal"));
    g_assert_cmpuint(hp_engine_info(stage->rig->engine).backward_tokens, ==, 0);
    g_autoptr(GArray) weights = rig_read(stage->rig, HP_STATE_WEIGHTS);
    g_assert_true(arrays_equal(weights, stage->reference));
}

static void test_reference_is_the_stage_start(void)
{
    g_autoptr(Stage) stage = stage_new("grpo", (RigOptions){.lora = true});
    stage_warm_up(stage, 8, 0);
    stage_set(stage, "kl_weight", 0.01);
    stage->settings.optimiser.lr = 1e-2;
    g_autoptr(HpStepResult) first = stage_step(stage);
    g_autoptr(HpStepResult) second = stage_step(stage);
    g_assert_cmpfloat(metric(first, "kl"), ==, 0);
    g_assert_cmpfloat(metric(second, "kl"), >, 0);
}

/* Each step plays every task, with weights that stay as they are, since one turn can't win. */
static void test_no_stream_is_used_twice(void)
{
    g_autoptr(Stage) stage = stage_new("grpo", (RigOptions){.style = "react", .max_turns = 1});
    stage->settings.tasks = CUES_N_TASKS;
    stage_set(stage, "group", 2);
    g_autoptr(GHashTable) texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int step = 0; step < 2; step++) {
        g_autoptr(HpStepResult) result = stage_step(stage);
        g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_ROLLOUT);
        for (size_t i = 0; i < turns->len; i++)
            g_hash_table_add(texts, g_strdup(((const HpTurn *)turns->pdata[i])->text));
    }
    g_assert_cmpuint(g_hash_table_size(texts), ==, (size_t)2 * 2 * CUES_N_TASKS);
}

static void test_flaky_environment(void)
{
    g_autoptr(Stage) stage = stage_new("grpo", (RigOptions){.quirks = "flaky"});
    stage->settings.tasks = CUES_N_TASKS;
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_ROLLOUT);
    double n_won = 0;
    for (size_t i = 0; i < turns->len; i++)
        n_won += ((const HpTurn *)turns->pdata[i])->success;
    g_assert_cmpfloat(n_won, >, 0);
    g_assert_cmpfloat(metric(result, "success"), ==, n_won / 96);
    g_assert_cmpfloat(metric(result, "errors"), ==, 48);
    g_assert_cmpfloat(metric(result, "updates"), ==, 1);
}

static void test_truncation_is_survived(void)
{
    g_autoptr(Stage) stage = stage_new("grpo", (RigOptions){.quirks = "long", .max_context = 64});
    for (int i = 0; i < 4; i++) {
        g_autoptr(HpStepResult) result = stage_step(stage);
        g_assert_cmpfloat(metric(result, "truncated"), ==, 32);
        g_assert_cmpfloat(metric(result, "episodes"), ==, 32);
    }
}

static const struct BarrenCase {
    const char *path;
    RigOptions options;
    const char *cause;
} barren_cases[] = {
    {"/grpo/lasting-trouble/environment", {.quirks = "broken"}, "won't start"},
    {"/grpo/lasting-trouble/context", {.max_context = 16}, "the context holds 16"},
};

static void test_lasting_trouble(gconstpointer data)
{
    const struct BarrenCase *c = data;
    g_autoptr(Stage) stage = stage_new("grpo", c->options);
    for (int i = 0; i < 2; i++) {
        g_autoptr(HpStepResult) result = stage_step(stage);
        g_assert_cmpuint(result->notes->len, ==, 1);
        g_assert_nonnull(strstr(result->notes->pdata[0], c->cause));
    }
    g_autoptr(GError) error = NULL;
    g_assert_null(stage_try_step(stage, &error));
    hp_test_assert_says(error, c->cause);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/grpo/learns", test_learns);
    g_test_add_func("/grpo/normalises-by-the-mean", test_normalises_by_the_mean);
    g_test_add_func("/grpo/equal-rewards-say-so", test_equal_rewards);
    g_test_add_func("/grpo/reference-is-the-stage-start", test_reference_is_the_stage_start);
    g_test_add_func("/grpo/no-stream-is-used-twice", test_no_stream_is_used_twice);
    g_test_add_func("/grpo/flaky-environment", test_flaky_environment);
    g_test_add_func("/grpo/truncation-is-survived", test_truncation_is_survived);
    for (size_t i = 0; i < G_N_ELEMENTS(barren_cases); i++)
        g_test_add_data_func(barren_cases[i].path, &barren_cases[i], test_lasting_trouble);
    return g_test_run();
}
