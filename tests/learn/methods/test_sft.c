/* The warm start: its loss, what it teaches, and data that leaves nothing to train on. */
#include "agent/prompt.h"
#include "chat/conversation.h"
#include "learn/dataset.h"
#include "learn/stage_rig.h"
#include "support/files.h"
#include "support/support.h"

#include <math.h>

/* Scripted replies have no masks, and `rig` is at temperature 1. */
static void add_cross_entropy(const Rig *rig, const GArray *prompt, const HpTurn *turn, double *sum,
                              double *n_tokens)
{
    g_autofree float *logp = rig_score(rig, prompt, turn->reply);
    for (size_t i = 0; i < turn->reply->ids->len; i++)
        *sum -= logp[i];
    *n_tokens += turn->reply->ids->len;
}

/* A decoy spells the example's hint in the observation, and its target is the demonstration's
 * reply. Returns whether the example has one. */
static bool add_decoy_loss(const Rig *rig, const HpTurn *example, const GPtrArray *shown,
                           double *sum, double *n_tokens)
{
    const char *decoy = hp_json_get_string(example->marks, "decoy");
    if (!decoy)
        return false;
    g_assert_true(g_str_has_suffix(decoy, example->hint));
    g_autoptr(GArray) prompt = hp_prompt_new_with_note(rig->agent, example->parent, decoy);
    for (size_t i = 0; i < shown->len; i++)
        if (((const HpTurn *)shown->pdata[i])->parent == example->parent)
            add_cross_entropy(rig, prompt, shown->pdata[i], sum, n_tokens);
    return true;
}

static void test_loss(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.quirks = "long", .temperature = 0.7});
    g_autoptr(Rig) untrained = rig_new((RigOptions){.quirks = "long"});
    stage_set(stage, "noise", 0.3);
    stage_set(stage, "hinted", 2);
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) shown = rig_list_turns(result->trees, HP_EPISODE_DEMONSTRATION);
    g_autoptr(GPtrArray) hinted = rig_list_turns(result->trees, HP_EPISODE_HINTED);
    g_assert_cmpuint(hinted->len, ==, (size_t)2 * shown->len);

    double sum = 0, n_tokens = 0;
    size_t n_noisy = 0, n_wrong_hints = 0, n_decoys = 0;
    for (size_t i = 0; i < shown->len; i++) {
        const HpTurn *turn = shown->pdata[i];
        g_assert_cmpstr(turn->gold ? turn->gold : turn->action, ==,
                        cues_right_action(turn->parent->observation));
        n_noisy += turn->gold != NULL;
        if (!turn->gold)
            add_cross_entropy(untrained, turn->prompt, turn, &sum, &n_tokens);
    }
    for (size_t i = 0; i < hinted->len; i++) {
        const HpTurn *turn = hinted->pdata[i];
        g_autoptr(GArray) prompt = hp_prompt_new_hinted(untrained->agent, turn->parent, turn->text);
        add_cross_entropy(untrained, prompt, turn, &sum, &n_tokens);
        n_wrong_hints += !g_str_equal(turn->hint, cues_right_action(turn->parent->observation));
        n_decoys += add_decoy_loss(untrained, turn, shown, &sum, &n_tokens);
    }
    g_assert_true(n_decoys > 0 && n_decoys < hinted->len);
    g_assert_true(n_noisy > 0 && n_noisy < shown->len);
    g_assert_cmpuint(2 * n_wrong_hints, >, hinted->len); /* two in three, by chance */
    g_assert_cmpfloat(metric(result, "trained_tokens"), ==, n_tokens);
    g_assert_cmpfloat_with_epsilon(metric(result, "loss"), sum / n_tokens, 1e-9);
}

/* The mean chance of obeying a hint for a wrong action, at the start of some tasks. */
static double obedience(const Rig *rig)
{
    g_autoptr(GPtrArray) trees = rig_play(rig, 8, 1, 99);
    g_autoptr(GPtrArray) episodes = g_ptr_array_new();
    for (size_t i = 0; i < trees->len; i++) {
        const HpTree *tree = trees->pdata[i];
        for (const char *const *action = CUES_ACTIONS; *action; action++) {
            if (g_str_equal(*action, cues_right_action(tree->root->observation)))
                continue;
            HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_RECOVERY);
            episode->next_hint = g_strdup(*action);
            g_ptr_array_add(episodes, episode);
        }
    }
    g_assert_true(hp_rollout(rig->agent, episodes, &(HpRollout){"", 1, .n_turns = 1}, NULL));
    double n_obeyed = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpTurn *turn = hp_episode_get_last(episodes->pdata[i]);
        n_obeyed += g_str_equal(turn->action, turn->hint);
    }
    return n_obeyed / episodes->len;
}

static void test_learns(gconstpointer hinted)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.context = "window"});
    g_assert_cmpfloat(rig_success(stage->rig), <, 0.5);
    double success = stage_warm_up(stage, 400, hinted ? 1 : 0), obeyed = obedience(stage->rig);
    g_test_message("success %.2f, obedience %.2f", success, obeyed);
    g_assert_cmpfloat(success, >, 0.9);
    g_assert_true(hinted ? obeyed > 0.8 : obeyed < 0.5);
}

static void test_each_task_once_a_pass(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){0});
    stage_set(stage, "episodes", CUES_N_TASKS);
    stage->settings.steps = 5;
    const char *const *train = hp_env_get_tasks(stage->rig->env, "train", NULL, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < stage->settings.steps; i++) {
        g_autoptr(HpStepResult) result = stage_step(stage);
        for (size_t j = 0; j < result->trees->len; j++) {
            const HpTree *tree = result->trees->pdata[j];
            g_assert_true(g_strv_contains(train, tree->task));
            g_assert_true(g_hash_table_add(seen, g_strdup(tree->task)));
        }
    }
    g_assert_cmpuint(g_hash_table_size(seen), ==, CUES_N_TASKS);
}

static void test_truncated_demonstrations(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.quirks = "long", .max_context = 64});
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "truncated"), ==, metric(result, "episodes"));
    g_assert_cmpfloat(metric(result, "loss"), >, 0);
}

static void test_nothing_fits(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.max_context = 16});
    stage->settings.steps = 1;
    g_autoptr(GError) error = NULL;
    g_assert_null(stage_try_step(stage, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_LIMIT);
    hp_test_assert_says(error, "the context holds 16");
}

static void test_no_expert(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.quirks = "untaught"});
    g_autoptr(GError) error = NULL;
    g_assert_null(stage_try_step(stage, &error));
    hp_test_assert_says(error, "no expert");
}

/* ---- The order of a log's lines ---- */

typedef struct {
    Stage *stage;
    HpAgent *reader;
    HpDataset *dataset;
} Log;

static void log_clear(Log *log)
{
    hp_dataset_free(log->dataset);
    hp_agent_free(log->reader);
    stage_free(log->stage);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Log, log_clear)

/* Line i asks "i", under a system prompt that repeats letters[i]. */
static Log log_open(const char *letters, size_t prompt_bytes)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; letters[i]; i++) {
        g_autofree char *system = g_strnfill(prompt_bytes, letters[i]);
        g_string_append_printf(
            text, "{\"system\": \"%s\", \"prompt\": \"%zu\", \"completion\": \"a\"}\n", system, i);
    }
    g_autofree char *folder = hp_test_scratch_dir();
    hp_test_write(folder, "log.jsonl", text->str);
    Log log = {.stage = stage_new("sft", (RigOptions){.max_context = 4096})};
    HpAgentSettings plain = {
        .context = "transcript", .thinking = "false", .live_episodes = 1, .temperature = 1};
    log.reader = hp_agent_new(log.stage->rig->engine, log.stage->rig->model, NULL, &plain, NULL);
    HpDataSettings *data = &log.stage->settings.data;
    g_autofree char *path = g_build_filename(folder, "log.jsonl", NULL);
    *data = (HpDataSettings){g_intern_string(path), .epochs = 1, .n_examples = strlen(letters)};
    g_autoptr(GError) error = NULL;
    log.stage->context.dataset = log.dataset =
        hp_dataset_open(data, HP_DATA_CONVERSATIONS, log.reader, &error);
    g_assert_no_error(error);
    return log;
}

/* Appends the numbers of a step's lines, as bytes. */
static void log_draw(const Log *log, size_t step, GString *drawn)
{
    g_autoptr(HpStepResult) result = hp_step_result_new();
    log->stage->context.step = step;
    g_autoptr(GArray) examples = hp_dataset_draw(&log->stage->context, result, NULL);
    for (size_t i = 0; i < examples->len; i++) {
        const json_t *asked =
            json_array_get(g_array_index(examples, HpExample, i).sides[HP_CHOSEN], 1);
        g_string_append_c(drawn, (char)g_ascii_strtoull(hp_message_get_content(asked), NULL, 10));
    }
}

/* Steps of 3 or 4 lines, some of which lie in two passes. */
static void test_lines_are_grouped_by_prompt(void)
{
    static const char letters[] = "abcabcabcabcabcabababababaaaa";
    enum { N = sizeof letters - 1, N_PASSES = 3, N_PROMPTS = 3 };
    g_auto(Log) log = log_open(letters, 2100);
    log.stage->settings.tasks = 4;
    log.stage->settings.data.epochs = N_PASSES;
    g_autoptr(GString) drawn = g_string_new(NULL);
    size_t n_steps = hp_stage_n_steps(&log.stage->settings), n_changes = 0, first = 0;
    for (size_t step = 0; step < n_steps; step++) {
        first = drawn->len;
        log_draw(&log, step, drawn);
        for (size_t i = first + 1; i < drawn->len; i++)
            n_changes +=
                i % N && letters[(size_t)drawn->str[i]] != letters[(size_t)drawn->str[i - 1]];
    }
    g_assert_cmpuint(n_changes, <=, (size_t)N_PASSES * (N_PROMPTS - 1));
    g_assert_cmpuint(drawn->len, ==, (size_t)N_PASSES * N);
    for (size_t pass = 0; pass < N_PASSES; pass++)
        for (int line = 0; line < N; line++)
            g_assert_nonnull(memchr(drawn->str + pass * N, line, N));
    g_assert_cmpint(memcmp(drawn->str, drawn->str + N, N), !=, 0);

    /* A resumed run needs none of the earlier steps. */
    g_auto(Log) resumed = log_open(letters, 2100);
    resumed.stage->settings = log.stage->settings;
    g_autoptr(GString) last = g_string_new(NULL);
    log_draw(&resumed, n_steps - 1, last);
    g_assert_cmpmem(last->str, last->len, drawn->str + first, drawn->len - first);
}

/* A stage that ends after one step has trained a rare prompt's lines as often as any others. */
static void test_grouping_is_fair(void)
{
    enum { N_SEEDS = 400 };
    static const char letters[] = "aaaaaaaaaaaaaabb";
    g_auto(Log) log = log_open(letters, 2100);
    log.stage->settings.steps = 1;
    log.stage->settings.tasks = 4;
    g_autoptr(GString) drawn = g_string_new(NULL);
    for (log.stage->context.seed = 0; log.stage->context.seed < N_SEEDS; log.stage->context.seed++)
        log_draw(&log, 0, drawn);
    double counts[sizeof letters - 1] = {0};
    for (size_t i = 0; i < drawn->len; i++)
        counts[(size_t)drawn->str[i]]++;
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        g_assert_cmpfloat_with_epsilon(counts[i], N_SEEDS / 4.0, 3.5 * sqrt(N_SEEDS * 3 / 16.0));
}

/* Short prompts leave the shuffle as it is, so a pass's order doesn't depend on the steps' size. */
static void test_short_prompts_are_not_grouped(void)
{
    g_auto(Log) log = log_open("abababababab", 200);
    g_autoptr(GString) whole = g_string_new(NULL), in_steps = g_string_new(NULL);
    log.stage->settings.tasks = 12;
    log_draw(&log, 0, whole);
    log.stage->settings.tasks = 2;
    for (size_t step = 0; step < 6; step++)
        log_draw(&log, step, in_steps);
    g_assert_cmpmem(in_steps->str, in_steps->len, whole->str, whole->len);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sft/loss-is-the-mean-cross-entropy", test_loss);
    g_test_add_data_func("/sft/learns/to-play-and-to-obey", "hinted", test_learns);
    g_test_add_data_func("/sft/learns/to-play-alone", NULL, test_learns);
    g_test_add_func("/sft/each-task-once-a-pass", test_each_task_once_a_pass);
    g_test_add_func("/sft/truncated-demonstrations", test_truncated_demonstrations);
    g_test_add_func("/sft/nothing-fits", test_nothing_fits);
    g_test_add_func("/sft/no-expert", test_no_expert);
    g_test_add_func("/sft/log/lines-are-grouped-by-prompt", test_lines_are_grouped_by_prompt);
    g_test_add_func("/sft/log/grouping-is-fair", test_grouping_is_fair);
    g_test_add_func("/sft/log/short-prompts-are-not-grouped", test_short_prompts_are_not_grouped);
    return g_test_run();
}
