/* What the store gives back, and what it refuses. tests/train stops and resumes whole runs. */
#include "agent/rollout.h"
#include "run/policy.h"
#include "run/records.h"
#include "support/files.h"
#include "support/support.h"

static HpStore *store_new(const char *folder)
{
    g_autoptr(json_t) plan =
        hp_test_json("{'model_identity': 'x', 'settings': {}, 'stages': [], 'earlier_stages': 0}");
    HpStore *store = hp_store_create(folder, plan, NULL);
    g_assert_nonnull(store);
    return store;
}

static GPtrArray *play(const HpEnv *env, const char *context)
{
    g_autofree char *model = hp_test_source_path("tests/fixtures/llama");
    g_autoptr(HpPolicy) policy = hp_policy_open(&(HpPolicySettings){.model = model}, (HpOrigin){0},
                                                0, (HpProgress){0}, NULL);
    HpAgentSettings settings = {"action",
                                context,
                                .window = 1,
                                .max_turns = 4,
                                .max_reply_tokens = 3,
                                .live_episodes = 2,
                                .eval_temperature = 1};
    g_autoptr(HpAgent) agent = hp_agent_new(policy->engine, policy->model, env, &settings, NULL);
    return hp_evaluate(agent, hp_env_get_tasks(env, "test", NULL, NULL), 2, 0, (HpWatcher){0},
                       NULL);
}

static void record_step(HpStore *store, size_t step, const GPtrArray *trees)
{
    g_autoptr(json_t) phases = hp_test_json("{'score': 1.0, 'other': 0.5}");
    g_autoptr(json_t) metrics = hp_test_json("{'loss': 0.1}");
    HpStepRecord record = {0, step, 1.5, 3, 2, 1, phases, .metrics = metrics};
    g_assert_true(hp_record_step(store, &record, trees, NULL));
}

static void assert_same_ids(const json_t *list, const GArray *ids)
{
    g_assert_cmpuint(json_array_size(list), ==, ids->len);
    for (size_t i = 0; i < ids->len; i++)
        g_assert_cmpint(json_integer_value(json_array_get(list, i)), ==,
                        g_array_index(ids, HpToken, i));
}

/* Only what a prompt adds to its parent's is stored, and under "window" it also drops some. */
static void check_episodes_come_back(gconstpointer context)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(HpStore) store = store_new(folder);
    g_autoptr(HpEnv) env = hp_env_open("household:easy", NULL);
    g_autoptr(GPtrArray) trees = play(env, context);
    const HpTree *tree = trees->pdata[1];
    HpEpisode *episode = tree->episodes->pdata[0];
    episode->lesson = g_strdup("'); DROP TABLE turns; -- half a character: \xe2\x82");
    record_step(store, 1, trees);

    g_autoptr(json_t) episodes =
        hp_read_episodes(store, (HpEpisodeQuery){0, 1, tree->task, 9}, NULL);
    g_assert_cmpuint(json_array_size(episodes), ==, 1);
    g_assert_true(g_str_has_prefix(hp_json_get_string(json_array_get(episodes, 0), "lesson"),
                                   "'); DROP TABLE turns; -- half a character: \xef\xbf\xbd"));
    const json_t *turns = json_object_get(json_array_get(episodes, 0), "turns");
    g_assert_cmpuint(json_array_size(turns), ==, 5);
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        const json_t *stored = json_array_get(turns, i + 1);
        assert_same_ids(json_object_get(stored, "prompt"), turn->prompt);
        assert_same_ids(json_object_get(stored, "reply"), turn->reply->ids);
        g_assert_cmpstr(hp_json_get_string(stored, "text"), ==, turn->text);
        g_assert_cmpstr(hp_json_get_string(stored, "observation"), ==, turn->observation);
    }
}

static size_t count_steps(HpStore *store)
{
    g_autoptr(json_t) steps = hp_read_steps(store, 0, NULL);
    g_assert_nonnull(steps);
    return json_array_size(steps);
}

static void test_only_commits_last(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(GPtrArray) trees = hp_trees_new();
    HpStore *writer = store_new(folder);
    g_autoptr(HpStore) reader = hp_store_open(folder, false, NULL);
    for (int step = 1; step <= 2; step++) {
        g_assert_true(hp_store_begin_step(writer, NULL));
        record_step(writer, step, trees);
    }
    g_assert_true(hp_store_undo_step(writer, NULL));
    g_assert_cmpuint(count_steps(reader), ==, 0);
    g_assert_true(hp_store_commit(writer, NULL));
    g_assert_cmpuint(count_steps(reader), ==, 1);
    record_step(writer, 2, trees);
    hp_store_free(writer);
    g_assert_cmpuint(count_steps(reader), ==, 1);
}

static void test_newer_format_is_refused(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(HpStore) store = store_new(folder);
    g_assert_true(
        hp_database_script(hp_store_get_database(store), "PRAGMA user_version = 99", NULL));
    g_assert_true(hp_store_commit(store, NULL));
    g_autoptr(GError) error = NULL;
    g_assert_null(hp_store_open(folder, false, &error));
    hp_test_assert_says(error, "written by a newer hairpin, in format 99");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; hp_context_name(i); i++) {
        g_autofree char *path = g_strconcat("/store/episodes-come-back/", hp_context_name(i), NULL);
        g_test_add_data_func(path, hp_context_name(i), check_episodes_come_back);
    }
    g_test_add_func("/store/only-commits-last", test_only_commits_last);
    g_test_add_func("/store/newer-format-is-refused", test_newer_format_is_refused);
    return g_test_run();
}
