/* A run keeps the precision that it was trained in, whoever chose it. */
#include "engine/engine.h"
#include "train/rigged.h"

#include <signal.h>

static const char RECIPE[] =
    "model: model\nenv: coins\nlora_rank: 2\neval_tasks: 2\ntemperature: 4\n"
    "checkpoint_seconds: 0\nthreads: 1\ndevice: cpu\nchunk_tokens: 32\n"
    "stages: [{method: opd, steps: 3, tasks: 2, group: 1, lr: 0.003, validations: 0}]\n"
    "teacher: model\n";

#define SCORE(arguments)                                                                           \
    "echo '{\"messages\": [{\"role\": \"user\", \"content\": \"hi\"}, "                            \
    "{\"role\": \"assistant\", \"content\": \"ho\"}]}' | hairpin score " arguments " device=cpu"

/* The shortest context with which the recipe's model doesn't fit 2 MiB in bf16. */
static size_t context_too_long(const char *desk)
{
    g_autofree char *path = g_build_filename(desk, "model", "config.json", NULL);
    HpModelConfig config;
    g_assert_true(hp_model_config_read(path, &config, NULL));
    HpEngineOptions options = {"cpu",
                               .memory_bytes = 2 << 20,
                               .max_context = 256,
                               .chunk_tokens = 32,
                               .train = HP_TRAIN_LORA,
                               .lora_rank = 2};
    while (options.max_context < config.max_context && hp_engine_check(&config, &options, NULL))
        options.max_context += 16;
    return options.max_context;
}

static void assert_setting(const char *desk, const char *run, const char *key, const char *value)
{
    g_autofree char *line = g_strdup_printf("hairpin show %s --json", run);
    g_autoptr(json_t) summary = shell_json(desk, line);
    g_assert_cmpstr(json_string_value(json_object_get(at(summary, "settings"), key)), ==, value);
}

static void test_choice_is_told_and_kept(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    g_autofree char *start = g_strdup_printf("train r.yaml max_context=%zu teacher_precision=int4",
                                             context_too_long(desk));
    g_autofree char *asked = g_strconcat(start, " precision=int8 --out asked", NULL);
    g_autofree char *tight = g_strconcat(start, " memory_mb=2 --out tight", NULL);
    g_autoptr(Outcome) whole = rigged_run(desk, asked, (Mishap){0});
    assert_status(whole, 0);
    g_assert_null(strstr(whole->err, "quantised"));
    g_autoptr(Outcome) killed =
        rigged_run(desk, tight, (Mishap){.cue = "step 2/3  success", .signal = SIGKILL});
    assert_status(killed, -SIGKILL);
    assert_contains(killed->err, "quantised to int8");
    rigged_ok(desk, "resume tight memory_mb=0");
    assert_same_runs(desk, "asked", "tight");
    assert_setting(desk, "tight", "precision", "int8");
    assert_setting(desk, "tight", "teacher_precision", "int4");

    g_autofree char *own = shell_text(desk, SCORE("tight"));
    g_autofree char *int8 = shell_text(desk, SCORE("tight precision=int8"));
    g_autofree char *bf16 = shell_text(desk, SCORE("tight precision=bf16"));
    g_assert_cmpstr(own, ==, int8);
    g_assert_cmpstr(own, !=, bf16);
}

/* Such a run stores no precision, as no run did before there was a choice. */
static void test_bf16_run_stays_so(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    g_autofree char *line =
        g_strdup_printf("train r.yaml max_context=%zu --out roomy", context_too_long(desk));
    g_autoptr(Outcome) killed =
        rigged_run(desk, line, (Mishap){.cue = "step 2/3  success", .signal = SIGKILL});
    assert_status(killed, -SIGKILL);
    assert_setting(desk, "roomy", "precision", NULL);
    g_autoptr(Outcome) resumed = rigged_run(desk, "resume roomy memory_mb=2", (Mishap){0});
    assert_refused(resumed, 1, "budget");
    g_autoptr(Outcome) changed = rigged_run(desk, "resume roomy precision=int8", (Mishap){0});
    assert_refused(changed, 1, "can't set precision");
    g_autoptr(Outcome) full =
        rigged_run(desk, "train r.yaml train=full precision=int4", (Mishap){0});
    assert_refused(full, 1, "train=full");
}

static void test_export_names_its_base(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml precision=int4 stages.0.steps=1 --out run");
    g_autoptr(Outcome) adapter = shell(desk, "hairpin export run --format peft --out a");
    assert_status(adapter, 0);
    assert_contains(adapter->err, "goes with the original weights");
    /* Nothing is lost in merging into fp32, so this gap is that between the two bases. */
    g_autoptr(json_t) merged =
        shell_json(desk, "hairpin export run --format hf --dtype fp32 --out b --json");
    g_assert_cmpfloat(number_at(merged, "mean_logprob_gap"), >, 0.05);
    g_autofree char *card = shell_text(desk, "cat b/README.md");
    assert_contains(card, "quantised to `int4`. Here it is merged into the original weights");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/precision/choice-is-told-and-kept", test_choice_is_told_and_kept);
    g_test_add_func("/precision/bf16-run-stays-so", test_bf16_run_stays_so);
    g_test_add_func("/precision/export-names-its-base", test_export_names_its_base);
    return g_test_run();
}
