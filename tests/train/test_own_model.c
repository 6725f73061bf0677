/* Runs that start from a PEFT adapter or name a chat format, and the command line of serve. */
#include "train/rigged.h"

#include <math.h>
#include <signal.h>

#define COMMON "env: coins\neval_tasks: 2\ntemperature: 4\ncheckpoint_seconds: 0\nthreads: 1\n"
#define SCORE "echo '{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}' | hairpin score "

/* It holds the run `first`, its export as `adapter`, and the recipe next.yaml, which names that. */
static char *desk_with_adapter_new(void)
{
    char *desk = desk_new(COMMON "model: model\nlora_rank: 3\nlora_alpha: 5\n"
                                 "stages: [{method: sft, episodes: 2, steps: 2, lr: 0.01}]\n");
    rigged_ok(desk, "train r.yaml --out first");
    shell_ok(desk, "hairpin export first --format peft --out adapter");
    /* An export names no local base, but other trainers' adapters do. */
    hp_test_edit_json(desk, "adapter/adapter_config.json", "{'base_model_name_or_path': 'model'}");
    hp_test_write(desk, "next.yaml",
                  COMMON "adapter: adapter\n"
                         "stages: [{method: dpo, steps: 3, tasks: 4, group: 4, lr: 0.003}]\n");
    return desk;
}

static void test_run_outlives_its_adapter(void)
{
    g_autofree char *desk = desk_with_adapter_new();
    g_autofree char *bare = shell_text(desk, SCORE "model");
    g_autofree char *trained = shell_text(desk, SCORE "first");
    g_autofree char *adapted = shell_text(desk, SCORE "model adapter=adapter");
    g_assert_cmpstr(adapted, ==, trained);
    g_assert_cmpstr(adapted, !=, bare);

    rigged_ok(desk, "train next.yaml --out whole");
    g_autoptr(Outcome) killed = rigged_run(desk, "train next.yaml --out broken",
                                           (Mishap){.cue = "step 2/3  success", .signal = SIGKILL});
    assert_status(killed, -SIGKILL);
    shell_ok(desk, "rm -r adapter");
    rigged_ok(desk, "resume broken");
    g_assert_true(same_weights(desk, "whole/checkpoints/stage-0", "broken/checkpoints/stage-0"));
    g_autofree char *start = shell_text(desk, SCORE "broken@start");
    g_assert_cmpstr(start, ==, trained);
    /* The reference is the adapter, not the bare model. */
    g_autoptr(json_t) summary = shell_json(desk, "hairpin show whole --json");
    g_assert_cmpfloat_with_epsilon(number_at(summary, "stages.0.history.0.metrics.loss"), M_LN2,
                                   1e-6);
    rigged_ok(desk, "train r.yaml from=whole --out third");
    rigged_ok(desk, "train third/recipe.yaml --out again");
    g_assert_true(same_weights(desk, "third/checkpoints/stage-0", "again/checkpoints/stage-0"));
}

static void test_chat_format_stays_with_the_run(void)
{
    g_autofree char *desk =
        desk_new(COMMON "model: odd\nstages: [{method: sft, episodes: 1, steps: 1}]\n");
    shell_ok(desk, "cp -rL model odd && echo '[INST]' > odd/chat_template.jinja");
    g_autoptr(Outcome) outcome = rigged_run(desk, "train r.yaml --out refused", (Mishap){0});
    assert_refused(outcome, 1, "set chat_format");
    rigged_ok(desk, "train r.yaml chat_format=chatml --out run");
    rigged_ok(desk, "train r.yaml from=run --out next");
    shell_ok(desk, "hairpin export next --format hf --out whole && " SCORE "whole");
}

static void test_refusals(void)
{
    static const struct {
        const char *line;
        int status;
        const char *part;
    } refusals[] = {
        {"hairpin train next.yaml lora_rank=16", 2, "fixes lora_rank at 3"},
        {"hairpin train next.yaml train=full", 2, "merge it first"},
        {"hairpin train next.yaml from=first", 2, "both name the first weights"},
        {SCORE "first adapter=adapter", 2, "is a run"},
        {SCORE "adapter", 1, "add adapter=adapter"},
        {SCORE "model adapter=./missing", 1, "neither a folder nor a hub name"},
        {"hairpin serve model --host 127.0.0.1:1,2", 2, "IPv4 address"},
        {"hairpin serve model style=react", 2, "takes only constrain"},
    };
    g_autofree char *desk = desk_with_adapter_new();
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autoptr(Outcome) outcome = shell(desk, refusals[i].line);
        assert_refused(outcome, refusals[i].status, refusals[i].part);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/own-model/run-outlives-its-adapter", test_run_outlives_its_adapter);
    g_test_add_func("/own-model/chat-format-stays", test_chat_format_stays_with_the_run);
    g_test_add_func("/own-model/refusals", test_refusals);
    return g_test_run();
}
