/* In the browser's environments, a step of pivotopd or agentq makes what it favours more likely. */
#include "agent/prompt.h"
#include "env/browser/server.h"
#include "env/builtin.h"
#include "learn/pair.h"
#include "learn/stored.h"
#include "support/browser.h"
#include "support/files.h"
#include "support/support.h"
#include "teacher/factory.h"

#include <math.h>

/* An adapter starts at 0, so rounding to bf16 can't swallow its step, as it would a whole weight's.
 */
static const RigOptions OPTIONS = {.max_turns = 2, .max_context = 1024, .lora = true};
enum { N_SEEDS = 2 };

/* Some kernels round activations to bf16, whose 8 bits leave logits near 1 this uncertain. A change
 * in a log-prob must be larger to count. */
#define ROUNDING 0x1p-8

static Stage *stage_on(const char *method, const HpEnv *env, uint64_t seed)
{
    Stage *stage = stage_new(method, OPTIONS);
    stage->context.seed = seed;
    Rig *rig = stage->rig;
    HpAgentSettings settings = rig->agent->settings;
    hp_teacher_free(stage->context.teacher);
    hp_agent_free(rig->agent);
    stage->context.agent = rig->agent = hp_agent_new(rig->engine, rig->model, env, &settings, NULL);
    stage->context.teacher = hp_teacher_open("expert", rig->agent, NULL, NULL);
    stage->settings.optimiser.lr = 2e-3;
    return stage;
}

/* Prevention and recovery weight each token by what its hint adds to its log-prob. */
static void check_pivotopd(const HpEnv *env, uint64_t seed)
{
    g_autoptr(Rig) before = rig_new(OPTIONS);
    g_autoptr(Stage) stage = stage_on("pivotopd", env, seed);
    stage->settings.tasks = 2;
    stage_set(stage, "group", 1);
    stage_set(stage, "w_prev", stage_get(stage, "w_rec"));
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "errors") + metric(result, "dropped_replay"), ==, 0);
    g_assert_cmpfloat(metric(result, "grad_norm"), >, 0);

    g_autoptr(GPtrArray) turns = rig_list_turns(result->trees, HP_EPISODE_RECOVERY);
    g_ptr_array_extend_and_steal(turns, rig_list_turns(result->trees, HP_EPISODE_ROLLOUT));
    double gain = 0, squares = 0;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        const char *hint = turn->hint ? turn->hint : turn->gold;
        if (!hint)
            continue;
        g_autoptr(GArray) told = hp_prompt_new_hinted(stage->rig->agent, turn->parent, hint);
        g_autofree float *hinted = rig_score(before, told, turn->reply);
        g_autofree float *old = rig_score(before, turn->prompt, turn->reply);
        g_autofree float *now = rig_score(stage->rig, turn->prompt, turn->reply);
        for (size_t j = 0; j < turn->reply->ids->len; j++) {
            gain += (hinted[j] - old[j]) * (now[j] - old[j]);
            squares += pow(hinted[j] - old[j], 2);
        }
    }
    g_assert_cmpfloat(gain, >, ROUNDING * sqrt(squares));
}

static double change_in_logp(const Rig *rig, const HpPair *pair, HpSide side)
{
    const HpMove *move = &g_array_index(pair->sides[side], HpMove, 0);
    g_autofree float *now = rig_score(rig, move->prompt, move->reply);
    double change = 0;
    for (size_t i = 0; i < move->reply->ids->len; i++)
        change += now[i] - g_array_index(move->reply->logp, float, i);
    return change;
}

static void check_agentq(const HpEnv *env, uint64_t seed)
{
    g_autoptr(Stage) stage = stage_on("agentq", env, seed);
    g_autoptr(HpStore) store = stage_store_new(stage);
    stage->rig->agent->settings.max_turns = 1;
    stage->settings.tasks = 1;
    stage->search.critic = "expert";
    stage->search.proposals = stage->search.rollouts = 6;
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_cmpfloat(metric(result, "errors"), ==, 0);
    g_assert_cmpfloat(metric(result, "grad_norm"), >, 0);

    g_autoptr(GPtrArray) pairs = hp_pairs_load(store, 0, 0, 0, NULL);
    double margin = 0, n_tokens = 0;
    for (size_t i = 0; i < pairs->len; i++) {
        const HpPair *pair = pairs->pdata[i];
        margin += change_in_logp(stage->rig, pair, HP_CHOSEN) -
                  change_in_logp(stage->rig, pair, HP_REJECTED);
        for (HpSide side = 0; side < HP_N_SIDES; side++)
            n_tokens += g_array_index(pair->sides[side], HpMove, 0).reply->ids->len;
    }
    g_assert_cmpfloat(margin, >, ROUNDING * sqrt(n_tokens));
}

static void check_methods(const HpEnvOps *ops, const char *argument)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(HpEnv) env =
        hp_env_new_with(ops, argument, &(HpEnvSettings){true, .timeout_seconds = 60}, &error);
    g_assert_no_error(error);
    for (uint64_t seed = 1; seed <= N_SEEDS; seed++) {
        check_pivotopd(env, seed);
        check_agentq(env, seed);
    }
}

static void test_booking(void)
{
    if (hp_test_has_chromium())
        check_methods(&hp_booking_ops, "pages=short");
}

static void test_miniwob(void)
{
    g_autofree char *path = hp_test_miniwob_path();
    g_autofree char *argument = g_strconcat(path, ",tasks=enter-text,pages=short", NULL);
    if (path)
        check_methods(&hp_miniwob_ops, argument);
}

static void serve(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const HpWebRequest *request,
                  HpWebResponse *response)
{
    g_string_append(response->body, "<a href=#a>a</a> <a href=#b>b</a> <a href=#c>c</a>");
}

static void test_site(void)
{
    if (!hp_test_has_chromium())
        return;
    g_autoptr(HpWebServer) server = hp_web_server_start(serve, NULL, NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    /* A default id would follow the port, and so would the draws. */
    for (const char *link = "ab"; *link; link++)
        g_string_append_printf(lines,
                               "{'id': '%c', 'goal': 'Open %c.', 'url': '%s', 'split': 'train', "
                               "'solution': ['click %c'], 'success': 'location.hash == `#%c`'}\n",
                               *link, *link, hp_web_server_get_origin(server), *link, *link);
    g_autofree char *folder = hp_test_scratch_dir();
    hp_test_write(folder, "tasks.jsonl", g_strdelimit(lines->str, "'", '"'));
    g_autofree char *argument = g_strconcat(folder, "/tasks.jsonl,settle_ms=0,pages=short", NULL);
    check_methods(&hp_site_ops, argument);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/browser/booking", test_booking);
    g_test_add_func("/browser/miniwob", test_miniwob);
    g_test_add_func("/browser/site", test_site);
    return g_test_run();
}
