/* agentq's search at unsure turns, against the rules of the game. */
#include "learn/pair.h"
#include "learn/stored.h"

static Stage *unsure_new(const char *quirks, uint64_t seed)
{
    Stage *stage = stage_new("agentq", (RigOptions){.quirks = quirks, .temperature = 8});
    stage->context.seed = seed;
    stage_set_text(stage, "selection", "unsure");
    stage->search.critic = "none";
    stage->settings.tasks = CUES_N_TASKS;
    stage_set(stage, "w_wins", 0.5);
    return stage;
}

static bool is_won(const HpEpisode *episode)
{
    return hp_episode_get_last(episode)->success;
}

/* Whether any episode that goes through the turn wins. */
static bool leads_to_a_win(const HpTurn *turn)
{
    for (size_t i = 0; i < turn->tree->episodes->len; i++) {
        const HpEpisode *episode = turn->tree->episodes->pdata[i];
        for (const HpTurn *at = hp_episode_get_last(episode); at && is_won(episode);
             at = at->parent)
            if (at == turn)
                return true;
    }
    return false;
}

static void test_only_lost_tasks_are_searched(gconstpointer quirks)
{
    g_autoptr(Stage) stage = unsure_new(quirks, 1);
    g_autoptr(HpStore) store = stage_store_new(stage);
    g_autoptr(HpStepResult) result = stage_step_stored(stage);
    double n_first_won = 0, n_tries = 0;
    for (size_t i = 0; i < result->trees->len; i++) {
        const GPtrArray *episodes = ((const HpTree *)result->trees->pdata[i])->episodes;
        g_assert_cmpint(episodes->len == 1, ==, is_won(episodes->pdata[0]));
        g_assert_cmpuint(episodes->len, <=, stage->search.rollouts);
        n_first_won += is_won(episodes->pdata[0]);
        n_tries += episodes->len;
    }
    g_assert_cmpfloat(metric(result, "success"), ==, n_first_won / CUES_N_TASKS);
    g_assert_cmpfloat(metric(result, "tries"), ==, n_tries);
    g_assert_cmpfloat(metric(result, "solved"), >, metric(result, "success") + 0.3);
    g_assert_cmpfloat_with_epsilon(metric(result, "loss"), G_LN2, 1e-5);

    /* A turn is blamed only if nothing after it could be mended. */
    g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_SEARCH);
    size_t n_chosen = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        if (json_object_get(turn->marks, "rejected"))
            g_assert_false(leads_to_a_win(turn));
        if (json_object_get(turn->marks, "chosen"))
            g_assert_true(is_won(turn->episode));
        n_chosen += json_object_get(turn->marks, "chosen") != NULL;
    }
    g_assert_cmpuint(n_chosen, >, 0);
}

static void test_learns_from_rewards_alone(void)
{
    for (uint64_t seed = 1; seed <= 3; seed++) {
        g_autoptr(Stage) stage = stage_new("agentq", (RigOptions){.quirks = "untaught"});
        g_autoptr(HpStore) store = stage_store_new(stage);
        stage->context.seed = seed;
        stage_set_text(stage, "selection", "unsure");
        stage->search.critic = "none";
        stage_set(stage, "w_wins", 0.5);
        stage_set(stage, "beta", 1);
        stage_set(stage, "buffer", 1);
        stage_set(stage, "replay_wins", 4);
        stage->settings.steps = 40;
        stage->settings.optimiser.lr = 1e-2;
        g_assert_cmpfloat(rig_success(stage->rig), <, 0.5);
        for (size_t i = 0; i < stage->settings.steps; i++)
            hp_step_result_free(stage_step_stored(stage));
        g_assert_cmpfloat(rig_success(stage->rig), >, 0.9);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_data_func("/unsure/only-lost-tasks/copies", "", test_only_lost_tasks_are_searched);
    g_test_add_data_func("/unsure/only-lost-tasks/replays", "replay",
                         test_only_lost_tasks_are_searched);
    g_test_add_func("/unsure/learns-from-rewards-alone", test_learns_from_rewards_alone);
    return g_test_run();
}
