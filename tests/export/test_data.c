/* Conversations and pairs as JSON lines. tests/peers has TRL train on them. */
#include "export/data.h"
#include "learn/pair.h"
#include "learn/stored.h"
#include "run/records.h"
#include "support/files.h"
#include "support/support.h"

#include <string.h>

typedef bool (*Exporter)(HpStore *store, const HpModel *model, const char *out, size_t *n_lines,
                         GError **error);

static json_t *export_lines(const Stage *stage, Exporter exporter)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "data.jsonl", NULL);
    g_autoptr(GError) error = NULL;
    size_t n_lines = 0;
    exporter(stage->context.store, stage->rig->model, path, &n_lines, &error);
    g_assert_no_error(error);
    g_autofree char *text = NULL;
    g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_assert_cmpuint(g_strv_length(lines), ==, n_lines + 1);
    json_t *values = json_array();
    for (size_t i = 0; i < n_lines; i++)
        g_assert_cmpint(json_array_append_new(values, json_loads(lines[i], 0, NULL)), ==, 0);
    return values;
}

static void add_message(json_t *messages, const char *role, const char *content)
{
    json_array_append_new(messages, json_pack("{s:s, s:s}", "role", role, "content", content));
}

/* The conversation up to a turn's reply, from the game's own text. */
static json_t *transcript_new(const HpTurn *turn)
{
    json_t *messages = turn->depth > 1 ? transcript_new(turn->parent) : json_array();
    if (turn->depth == 1)
        add_message(messages, "system", "You");
    add_message(messages, "user", turn->parent->observation);
    add_message(messages, "assistant", turn->action);
    return messages;
}

static bool holds(const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return true;
    return false;
}

static void expect(json_t *expected, const HpTurn *last)
{
    g_autoptr(json_t) line =
        json_pack("{s:s, s:o}", "task", last->tree->task, "messages", transcript_new(last));
    if (!holds(expected, line))
        json_array_append(expected, line);
}

static const struct Case {
    const char *path;
    RigOptions options;
} cases[] = {
    {"/export/sft/llama", {.model = "llama", .quirks = "forge"}},
    {"/export/sft/qwen2", {.model = "qwen2", .context = "window"}},
    {"/export/sft/qwen3", {.model = "qwen3"}},
};

static void test_conversations(const void *data)
{
    g_autoptr(Stage) stage = stage_new("sft", ((const struct Case *)data)->options);
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage_set(stage, "episodes", 8);
    stage->settings.steps = 1;
    stage_set(stage, "noise", 0.3);
    g_autoptr(HpStepResult) shown = stage_step_stored(stage);
    stage_follow(stage, "rft");
    stage_set(stage, "group", 8);
    g_autoptr(HpStepResult) played = stage_step_stored(stage);
    g_autoptr(GPtrArray) held_out = rig_play(stage->rig, CUES_N_TASKS, 1, 7);
    g_autoptr(json_t) evaluation = hp_test_json("{'decoding': 'free', 'outcomes': []}");
    g_assert_true(hp_record_evaluation(store, 1, evaluation, held_out, NULL));

    g_autoptr(json_t) expected = json_array();
    size_t n_cut = 0;
    for (size_t i = 0; i < shown->trees->len; i++) {
        const HpEpisode *episode = ((HpTree *)shown->trees->pdata[i])->episodes->pdata[0];
        size_t n = 0;
        while (n < episode->turns->len && !((HpTurn *)episode->turns->pdata[n])->gold)
            n++;
        n_cut += n < episode->turns->len;
        if (n > 0)
            expect(expected, episode->turns->pdata[n - 1]);
    }
    g_autoptr(GPtrArray) episodes = hp_trees_list(played->trees, HP_EPISODE_ROLLOUT);
    for (size_t i = 0; i < episodes->len; i++)
        if (hp_episode_get_last(episodes->pdata[i])->success)
            expect(expected, hp_episode_get_last(episodes->pdata[i]));
    g_assert_cmpuint(n_cut, >, 0);
    g_assert_cmpfloat(metric(played, "success"), >, 0);
    g_autoptr(json_t) lines = export_lines(stage, hp_export_sft);
    g_assert_true(json_equal(lines, expected));
}

static const char *content(const json_t *messages, size_t index)
{
    return hp_json_get_string(json_array_get(messages, index), "content");
}

/* The prompt and each side together are the transcript of something that was played. */
static void test_pairs(const void *method)
{
    g_autoptr(Stage) stage = stage_new(method, (RigOptions){0});
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->search.critic = "expert";
    stage->search.rollouts = 6;
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    bool by_step = g_str_equal(method, "agentq");
    g_autoptr(GPtrArray) turns =
        rig_list_turns(result->trees, by_step ? HP_EPISODE_SEARCH : HP_EPISODE_ROLLOUT);
    g_autoptr(json_t) played = json_array();
    for (size_t i = 0; i < turns->len; i++)
        json_array_append_new(played, transcript_new(turns->pdata[i]));

    g_autoptr(json_t) lines = export_lines(stage, hp_export_dpo);
    if (by_step)
        g_assert_cmpfloat(json_array_size(lines), ==, metric(result, "pairs"));
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        for (HpSide side = 0; side < HP_N_SIDES; side++) {
            g_autoptr(json_t) whole = json_copy(json_object_get(line, "prompt"));
            json_array_extend(whole,
                              json_object_get(line, side == HP_CHOSEN ? "chosen" : "rejected"));
            g_assert_true(holds(played, whole));
            size_t n_right = 0;
            for (size_t j = 2; j < json_array_size(whole); j += 2)
                n_right += g_str_equal(content(whole, j), cues_right_action(content(whole, j - 1)));
            if (!by_step)
                g_assert_cmpint(n_right == 2, ==, side == HP_CHOSEN);
        }
    }
}

static void test_refusals(void)
{
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){0});
    g_autoptr(HpStore) store = stage_store_new(stage);
    hp_step_result_free(stage_step_stored(stage));
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "data.jsonl", NULL);
    size_t n_lines = 0;
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_export_dpo(store, stage->rig->model, path, &n_lines, &error));
    hp_test_assert_says(error, "holds no pairs: only stages of dpo, agentq and pivotq make them");
    g_assert_false(hp_test_exists(folder, "data.jsonl"));

    g_clear_error(&error);
    hp_test_write(folder, "data.jsonl", "mine");
    g_assert_false(hp_export_sft(store, stage->rig->model, path, &n_lines, &error));
    hp_test_assert_says(error, "data.jsonl exists");
    g_autoptr(GBytes) kept = hp_test_read(folder, "data.jsonl");
    g_assert_cmpuint(g_bytes_get_size(kept), ==, strlen("mine"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].path, &cases[i], test_conversations);
    g_test_add_data_func("/export/dpo/steps", "agentq", test_pairs);
    g_test_add_data_func("/export/dpo/episodes", "dpo", test_pairs);
    g_test_add_func("/export/refusals", test_refusals);
    return g_test_run();
}
