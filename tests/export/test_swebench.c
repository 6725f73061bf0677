/* Predictions from a stored evaluation, which git must be able to apply. */
#include "env/swe/swe.h"
#include "env/swe/turn.h"
#include "export/swebench.h"
#include "run/records.h"
#include "support/files.h"
#include "support/support.h"
#include "support/toy_repo.h"

static HpEpisode *play(const HpEnv *env, const char *task, const char *action, GPtrArray *trees)
{
    HpTree *tree = hp_tree_new(env, task, hp_random_seed(1));
    g_ptr_array_add(trees, tree);
    HpEpisode *episode = hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT);
    g_autoptr(HpEnvState) state = hp_episode_restore(episode);
    g_assert_true(hp_turn_play(hp_turn_new_of_text(episode, action, action), state, false));
    return episode;
}

static HpStore *store_new(const char *env)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autoptr(json_t) plan =
        json_pack("{s:s, s:{s:s, s:s}, s:[], s:i}", "model_identity", "", "settings", "env", env,
                  "model", "org/name", "stages", "earlier_stages", 0);
    return hp_store_create(folder, plan, NULL);
}

static void test_predictions(void)
{
    g_autofree char *folder = toy_repo_new();
    if (!folder)
        return;
    g_autofree char *argument = toy_repo_argument_dup(folder, "");
    g_autoptr(HpEnv) env = hp_env_new(&hp_swe_ops, argument, NULL);
    g_autoptr(GPtrArray) trees = hp_trees_new();
    hp_episode_goes_on(play(env, "test", TOY_FIX "; printf 'é\\xff' >new; " HP_SWE_SUBMIT, trees),
                       1);
    hp_episode_goes_on(play(env, "train", TOY_FIX "; echo Submitted. x; git diff", trees), 1);
    g_autoptr(GError) broken = g_error_new_literal(HP_ERROR, HP_ERROR_IO, "broken");
    hp_episode_fail(play(env, "validation", "", trees), broken);
    g_autoptr(HpStore) store = store_new("swe:x");
    g_autoptr(json_t) evaluation = hp_test_json("{'decoding': 'free', 'outcomes': []}");
    g_assert_true(hp_record_evaluation(store, 0, evaluation, trees, NULL));

    g_autofree char *out = g_build_filename(folder, "out.jsonl", NULL);
    g_autoptr(GError) error = NULL;
    HpPredictionCounts counts;
    g_assert_false(hp_export_swebench(store, 1, out, &counts, &error));
    hp_test_assert_says(error, "no evaluated episode");
    g_assert_true(hp_export_swebench(store, 0, out, &counts, NULL));
    g_assert_true(counts.n_lines == 2 && counts.n_empty == 1 && counts.n_left_out == 1);
    g_assert_false(hp_export_swebench(store, 0, out, &counts, NULL));

    g_autofree char *text = NULL;
    g_assert_true(g_file_get_contents(out, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_assert_cmpstr(lines[1], ==,
                    "{\"instance_id\": \"train\", \"model_name_or_path\": \"org/name\", "
                    "\"model_patch\": \"\"}");
    g_autoptr(json_t) first = json_loads(lines[0], 0, NULL);
    hp_test_write(folder, "patch", hp_json_get_string(first, "model_patch"));
    toy_shell(folder,
              "cd toy-1; git apply ../patch; grep -q 'a + b' calc.py; printf 'é\\377' | cmp - new");
}

static void test_other_environment(void)
{
    g_autoptr(HpStore) store = store_new("household");
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_export_swebench(store, 0, "unused", &(HpPredictionCounts){0}, &error));
    hp_test_assert_says(error, "its environment is not swe:PATH");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/export/swebench/predictions", test_predictions);
    g_test_add_func("/export/swebench/other-environment", test_other_environment);
    return g_test_run();
}
