/* PivotOPD and Agent Q on question answering and on code repair. A tiny model first learns to take
 * the expert's action or a useless one at even odds, and to obey a hint of either. A method's steps
 * must then move the odds towards the expert. */
#include "agent/script.h"
#include "env/builtin.h"
#include "env/swe/swe.h"
#include "learn/batch.h"
#include "learn/stored.h"
#include "support/files.h"
#include "support/support.h"
#include "support/toy_repo.h"

enum { WARM_STEPS = 70 };

static HpEnv *open_searchqa(void)
{
    g_autofree char *folder = hp_test_copy_folder("tests/fixtures/searchqa");
    hp_test_write(folder, "toy.train.jsonl",
                  "{\"question\": \"harbour\", \"golden_answers\": [\"1820\"]}");
    g_autofree char *argument = g_strconcat(folder, ",results=1,words=6,answers=listed", NULL);
    return hp_env_new(&hp_searchqa_ops, argument, NULL);
}

static HpEnv *open_swe(void)
{
    g_autofree char *folder = toy_repo_new();
    g_autofree char *argument = folder ? toy_repo_argument_dup(folder, "") : NULL;
    return argument ? hp_env_new(&hp_swe_ops, argument, NULL) : NULL;
}

static const struct Case {
    const char *path;
    HpEnv *(*open)(void);
    size_t n_turns;
    const char *useless[2]; /* at each turn of the expert's way */
} cases[] = {
    {"/environments/searchqa", open_searchqa, 2, {"<answer>no</answer>", "<answer>no</answer>"}},
    {"/environments/swe", open_swe, 1, {"cat nothing"}},
};

/* For each turn, the expert's and then the useless one; then the same two under their hints. */
static GPtrArray *script_turns(const struct Case *c, const HpAgent *agent, HpTree *tree)
{
    GPtrArray *turns = g_ptr_array_new();
    HpTurn *after = tree->root;
    for (size_t depth = 0; depth < c->n_turns; depth++, after = turns->pdata[turns->len - 4]) {
        for (size_t i = 0; i < 4; i++) {
            HpEpisode *episode =
                hp_episode_branch(after, i < 2 ? HP_EPISODE_DEMONSTRATION : HP_EPISODE_HINTED);
            g_autoptr(HpEnvState) state = hp_episode_restore(episode);
            const char *action = i % 2 ? c->useless[depth] : hp_env_get_expert(state)[0];
            episode->next_hint = i < 2 ? NULL : g_strdup(action);
            HpTurn *turn = hp_script_turn(agent, episode, action);
            g_assert_true(hp_turn_play(turn, state, true));
            g_ptr_array_add(turns, turn);
        }
    }
    return turns;
}

static void warm_up(Stage *stage, const GPtrArray *turns)
{
    stage->settings.steps = WARM_STEPS;
    stage->settings.optimiser.lr = 2e-2;
    for (; stage->context.step < WARM_STEPS; stage->context.step++) {
        g_autoptr(HpBatch) batch = hp_batch_new_imitation(&stage->context);
        for (size_t i = 0; i < turns->len; i++) {
            if (i % 4 < 2)
                hp_batch_add(batch, turns->pdata[i], 1);
            else
                hp_batch_add_hinted_example(batch, turns->pdata[i]);
        }
        g_autoptr(HpStepResult) result = hp_step_result_new();
        g_assert_true(hp_batch_update(batch, result, NULL));
    }
}

/* That the policy takes the expert's action at every turn. */
static double expert_prob(const Rig *rig, const GPtrArray *turns)
{
    double prob = 1;
    for (size_t i = 0; i < turns->len; i += 4) {
        const HpTurn *turn = turns->pdata[i];
        g_autofree float *logp = rig_score(rig, turn->prompt, turn->reply);
        prob *= hp_reply_prob(turn->reply, logp);
    }
    return prob;
}

static void check_method(Stage *stage, const char *method, const GPtrArray *turns)
{
    stage_follow(stage, method);
    g_autoptr(HpStore) store = stage_store_new(stage);

    stage->settings.tasks = stage->settings.steps = 1;
    stage_set(stage, "group", 6);
    stage->search.critic = "expert";
    stage->search.rollouts = 6;
    stage->settings.optimiser.lr = 5e-4;
    double before = expert_prob(stage->rig, turns);
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    double after = expert_prob(stage->rig, turns);
    g_test_message("%s: the expert's way went from %.3f to %.3f", method, before, after);
    g_assert_cmpfloat(metric(result, g_str_equal(method, "agentq") ? "pairs" : "pivots"), >, 0);
    g_assert_cmpfloat(metric(result, "grad_norm"), >, 0);
    g_assert_cmpfloat(metric(result, "errors"), ==, 0);
    g_assert_cmpfloat(after, >, before);
}

static void test_environment(const void *data)
{
    const struct Case *c = data;
    HpEnv *env = c->open();
    if (g_test_failed() && !env) /* skipped */
        return;
    g_autoptr(Stage) stage =
        stage_new("sft", (RigOptions){.max_turns = c->n_turns, .max_reply_tokens = 32});
    hp_env_describe(env, "You", hp_env_turn_limit(env)); /* one token, to save time */
    Rig *rig = stage->rig;
    hp_env_free(rig->env);
    rig->agent->env = rig->env = env;
    g_autoptr(HpTree) tree =
        hp_tree_new(env, hp_env_get_tasks(env, "train", NULL, NULL)[0], hp_random_seed(1));
    g_autoptr(GPtrArray) turns = script_turns(c, rig->agent, tree);
    warm_up(stage, turns);
    g_autoptr(GArray) warm = rig_read(rig, HP_STATE_WEIGHTS);
    check_method(stage, "pivotopd", turns);
    hp_engine_write(rig->engine, HP_STATE_WEIGHTS, 0, warm->len, (const float *)warm->data);
    check_method(stage, "agentq", turns);
}

/* How many of a step's pivots on `household` come after an action that the expert rejects. `pivots`
 * may be NULL. */
static size_t count_late_pivots(const char *pivots)
{
    g_autoptr(Stage) stage = stage_new("pivotopd", (RigOptions){.max_turns = 5});
    Rig *rig = stage->rig;
    hp_env_free(rig->env);
    rig->agent->env = rig->env = hp_env_open("household:easy", NULL);
    stage->settings.tasks = 6;
    stage_set(stage, "candidates", 1);
    stage->settings.steps = 1;
    stage_set(stage, "group", 1);
    stage_set(stage, "recovery_turns", 0);
    if (pivots)
        stage_set_text(stage, "pivots", pivots);
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "pivots"), >, 0);
    g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_ROLLOUT);
    size_t n_late = 0;
    bool has_erred = false;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        has_erred &= turn->depth > 1;
        n_late += has_erred && turn->gold;
        g_autoptr(HpEnvState) state = hp_turn_restore(turn->parent, NULL);
        has_erred |= !g_strv_contains(hp_env_get_expert(state), turn->action);
    }
    return n_late;
}

static void test_pivot_is_the_earliest_mistake(void)
{
    g_assert_cmpuint(count_late_pivots(NULL), ==, 0);
    g_assert_cmpuint(count_late_pivots("teacher"), >, 0);
}

int main(int argc, char **argv)
{
    g_autofree char *cache = hp_test_scratch_dir();
    g_setenv("XDG_CACHE_HOME", cache, TRUE);
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_test_add_data_func(cases[i].path, &cases[i], test_environment);
    g_test_add_func("/environments/pivot-is-the-earliest-mistake",
                    test_pivot_is_the_earliest_mistake);
    return g_test_run();
}
