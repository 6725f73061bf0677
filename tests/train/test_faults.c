/* A full disk, a damaged run and a broken environment: one message, and nothing stored is lost. */
#include "train/rigged.h"

#include <signal.h>

static const char RECIPE[] = "model: model\nenv: coins\nlora_rank: 1\neval_tasks: 2\n"
                             "checkpoint_seconds: 0\nthreads: 1\n"
                             "stages: [{method: sft, episodes: 3, steps: 3}]\n";

/* Each write of steps 2 and 3 fails in turn, while step 1's checkpoint is there to be lost. */
static void test_each_write_fails(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml --out whole");
    g_autoptr(Outcome) killed = rigged_run(desk, "train r.yaml --out begun",
                                           (Mishap){.cue = "step 2/3", .signal = SIGKILL});
    assert_status(killed, -SIGKILL);
    for (unsigned nth = 1;; nth++) {
        shell_ok(desk, "rm -rf broken && cp -r begun broken");
        g_autoptr(Outcome) outcome = rigged_run(desk, "resume broken", (Mishap){.fail_nth = nth});
        if (outcome->status == 0) {
            g_assert_cmpuint(nth, >, 20);
            return;
        }
        assert_refused(outcome, 1, "No space left on device");
        g_autoptr(Outcome) resumed = rigged_run(desk, "resume broken", (Mishap){0});
        assert_status(resumed, 0);
        g_assert_null(strstr(resumed->err, "step 1/3"));
        assert_same_runs(desk, "whole", "broken");
    }
}

static void test_database_cannot_grow(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.0.episodes=90 --out whole");
    g_autoptr(GBytes) database = hp_test_read(desk, "whole/run.sqlite");
    g_autoptr(Outcome) outcome =
        rigged_run(desk, "train r.yaml stages.0.episodes=90 --out broken",
                   (Mishap){.max_file_bytes = g_bytes_get_size(database) - 5000});
    assert_refused(outcome, 1, "broken/run.sqlite");
    g_autoptr(json_t) summary = shell_json(desk, "hairpin show broken --json");
    g_assert_cmpuint(json_array_size(at(summary, "stages.0.history")), >, 0);
    rigged_ok(desk, "resume broken");
    assert_same_runs(desk, "whole", "broken");
}

static void test_no_room_to_begin(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    g_autoptr(Outcome) outcome =
        rigged_run(desk, "train r.yaml --out run", (Mishap){.max_file_bytes = 5000});
    assert_refused(outcome, 1, "run/run.sqlite");
    /* As a kill at that moment would leave it. */
    shell_ok(desk, "echo half | tee run/run.sqlite.partial run/run.sqlite.partial-journal");
    rigged_ok(desk, "train r.yaml --out run");
    g_assert_false(hp_test_exists(desk, "run/run.sqlite.partial-journal"));
}

#define WEIGHTS "run/checkpoints/stage-0/weights.safetensors"

static const struct Damage {
    const char *path, *harm, *message;
} damages[] = {
    {"/damage/checkpoint-cut-short", "truncate -s -4 " WEIGHTS, "weights.safetensors"},
    {"/damage/checkpoint-missing", "rm " WEIGHTS, "weights.safetensors"},
    {"/damage/checkpoint-not-finite",
     "truncate -s -4 " WEIGHTS " && printf '\\377\\377\\377\\377' >> " WEIGHTS, "not finite"},
    {"/damage/checkpoint-of-another-kind", "cp model/model.safetensors " WEIGHTS,
     "but this run trains 28"},
    {"/damage/another-model", "ln -sfn \"$(readlink model)/../qwen3\" model",
     "not the model that the run was trained on"},
    {"/damage/database-is-text", "cp r.yaml run/run.sqlite", "not a database"},
    {"/damage/database-cut-short", "truncate -s 5000 run/run.sqlite", "run/run.sqlite"},
    {"/damage/database-empty", ": > run/run.sqlite", "holds no run"},
};

static void check_damage(gconstpointer data)
{
    const struct Damage *damage = data;
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.0.steps=1 --out run");
    shell_ok(desk, damage->harm);
    g_autoptr(Outcome) outcome = rigged_run(desk, "eval run", (Mishap){0});
    assert_refused(outcome, 1, damage->message);
}

#define FLIP(file) "printf '\\125' | dd conv=notrunc bs=1 seek=4000 of=broken/checkpoints/" file

/* With a `harm`, the run is killed after step 4 of its second stage, and so has saved steps 2 and 3
 * of it. */
static const struct Setback {
    const char *path, *harm, *message;
} setbacks[] = {
    {"/setback/weights-cut-short",
     "truncate -s -4 broken/checkpoints/stage-1-step-3/weights.safetensors",
     "going back to step 2 of stage 1"},
    {"/setback/one-byte-of-a-moment", FLIP("stage-1-step-3/moment2.safetensors"),
     "moment2.safetensors is damaged"},
    {"/setback/checksums-cut-short", "truncate -s 9 broken/checkpoints/stage-1-step-3/crc32c.json",
     "going back to step 2 of stage 1"},
    {"/setback/into-the-stage-before", "rm -r broken/checkpoints/stage-1-*",
     "going back to step 1 of stage 0"},
    {"/setback/to-the-start", "rm broken/checkpoints/*/weights.safetensors",
     "going back to the start"},
    {"/setback/after-the-end", NULL, "stage-1/weights.safetensors is damaged"},
};

static void check_setback(gconstpointer data)
{
    const struct Setback *setback = data;
    g_autofree char *desk = desk_new(
        "model: model\nenv: coins\nlora_rank: 1\neval_tasks: 2\ncheckpoint_seconds: 0\nthreads: 1\n"
        "temperature: 4\nvalidation_tasks: 2\n"
        "stages: [{method: sft, episodes: 1}, {method: dpo, steps: 4, tasks: 2, validations: "
        "2}]\n");
    rigged_ok(desk, "train r.yaml --out whole");
    g_autoptr(Outcome) first =
        rigged_run(desk, "train r.yaml --out broken",
                   (Mishap){.cue = setback->harm ? "step 4/4  success" : NULL, .signal = SIGKILL});
    shell_ok(desk, setback->harm ? setback->harm : FLIP("stage-1/weights.safetensors"));
    g_autoptr(Outcome) resumed = rigged_run(desk, "resume broken", (Mishap){0});
    assert_status(resumed, 0);
    assert_contains(resumed->err, setback->message);
    assert_same_runs(desk, "whole", "broken");
}

static void test_damaged_weights_are_not_exported(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.0.steps=1 --out broken");
    shell_ok(desk, FLIP("stage-0/weights.safetensors"));
    g_autoptr(Outcome) exported = shell(desk, "hairpin export broken --format peft --out a");
    assert_refused(exported, 1, "weights.safetensors is damaged");
    g_autoptr(Outcome) evaluated = rigged_run(desk, "eval broken", (Mishap){0});
    assert_refused(evaluated, 1, "weights.safetensors is damaged");
}

static void test_records_outlive_the_checkpoints(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.0.steps=1 --out run");
    shell_ok(desk, "rm -r run/checkpoints && cp -r run copy");
    g_autoptr(Outcome) outcome = rigged_run(desk, "resume run", (Mishap){0});
    assert_refused(outcome, 1, "has lost its checkpoints");
    shell_ok(desk, "diff -r run copy");
}

static void test_failed_resets_are_counted(void)
{
    g_autofree char *desk = desk_new(RECIPE);
    rigged_ok(desk, "train r.yaml stages.0.episodes=80 stages.0.steps=20 stages.0.lr=0.02 "
                    "stages.0.hinted=0 lora_rank=8 checkpoint_seconds=1000 --out run");
    g_autoptr(Outcome) outcome =
        rigged_run(desk, "eval run --env coins:flaky --tasks 50 --json", (Mishap){0});
    g_autoptr(json_t) result = json_loads(outcome->out, 0, NULL);
    g_assert_cmpfloat(number_at(result, "tasks"), ==, 10);
    g_assert_cmpfloat(number_at(result, "errors"), ==, 5);
    g_assert_cmpfloat(number_at(result, "by_kind.open.success"), >, 0);
    g_assert_cmpfloat(number_at(result, "success"), ==,
                      number_at(result, "by_kind.open.success") / 2);
    g_autoptr(Outcome) text =
        rigged_run(desk, "eval run --env coins:flaky --tasks 50", (Mishap){0});
    assert_contains(text->out, "of 10 tasks, 5 with errors");
    assert_contains(text->out, "the coin rolled away");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/disk/each-write-fails", test_each_write_fails);
    g_test_add_func("/disk/database-cannot-grow", test_database_cannot_grow);
    g_test_add_func("/disk/no-room-to-begin", test_no_room_to_begin);
    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++)
        g_test_add_data_func(damages[i].path, &damages[i], check_damage);
    for (size_t i = 0; i < G_N_ELEMENTS(setbacks); i++)
        g_test_add_data_func(setbacks[i].path, &setbacks[i], check_setback);
    g_test_add_func("/damage/not-exported", test_damaged_weights_are_not_exported);
    g_test_add_func("/damage/records-outlive-the-checkpoints",
                    test_records_outlive_the_checkpoints);
    g_test_add_func("/environment/failed-resets-are-counted", test_failed_resets_are_counted);
    return g_test_run();
}
