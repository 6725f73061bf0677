/* PivotOPD's update, against one that is worked out here from the episodes alone. */
#include "agent/prompt.h"
#include "learn/stage_rig.h"
#include "support/support.h"

#include <math.h>

/* ---- The gradient, one sample at a time on an untrained twin ---- */

typedef struct {
    const Rig *rig;
    const Stage *stage;
    double n_tokens;
} Oracle;

static float constant_gradient(void *data, G_GNUC_UNUSED size_t sequence, size_t index,
                               G_GNUC_UNUSED float logp)
{
    const double *advantage = data;
    return (float)-advantage[index];
}

/* At a ratio of 1, the surrogate's derivative is minus the advantage. */
static void add_sample(Oracle *oracle, const HpTurn *turn, double *advantage)
{
    g_autoptr(GArray) prompt = hp_prompt_new(oracle->rig->agent, turn->parent, NULL);
    HpSequence sequence = {.prompt = (const HpToken *)prompt->data,
                           .response = (const HpToken *)turn->reply->ids->data,
                           .n_prompt = prompt->len,
                           .n_response = turn->reply->ids->len,
                           .masks = hp_reply_masks(turn->reply),
                           .temperature = (float)oracle->rig->agent->settings.temperature};
    hp_engine_backward(oracle->rig->engine, &sequence, 1, constant_gradient, advantage);
    for (size_t i = 0; i < sequence.n_response; i++)
        oracle->n_tokens += sequence.masks.starts[i + 1] != sequence.masks.starts[i] + 1;
}

/* Adds weight * clip(D), and frees the prompt with the note. */
static void add_d(const Oracle *oracle, const HpTurn *turn, GArray *noted, double weight,
                  double bound, double *advantage)
{
    g_autoptr(GArray) plain = hp_prompt_new(oracle->rig->agent, turn->parent, NULL);
    g_autofree float *with = rig_score(oracle->rig, noted, turn->reply);
    g_autofree float *without = rig_score(oracle->rig, plain, turn->reply);
    for (size_t i = 0; i < turn->reply->ids->len; i++)
        advantage[i] += weight * fmax(-bound, fmin((double)with[i] - without[i], bound));
    g_array_unref(noted);
}

static double group_advantage(const Oracle *oracle, const HpEpisode *episode)
{
    const GPtrArray *attempts = episode->from->tree->episodes;
    double n = (double)stage_get(oracle->stage, "group"), mean = 0;
    for (size_t i = 0; i < stage_get(oracle->stage, "group"); i++)
        mean += hp_episode_get_last(attempts->pdata[i])->success / n;
    double deviation = sqrt(mean * (1 - mean) * n / (n - 1));
    return (hp_episode_get_last(episode)->success - mean) / (deviation + 1e-6);
}

static void add_rollout(Oracle *oracle, const HpEpisode *episode)
{
    const HpAgent *agent = oracle->rig->agent;
    size_t n_pivots = 0;
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        g_autofree double *advantage = g_new(double, turn->reply->ids->len);
        for (size_t j = 0; j < turn->reply->ids->len; j++)
            advantage[j] = group_advantage(oracle, episode);
        const char *gold = cues_right_action(turn->parent->observation);
        if (g_strcmp0(turn->action, gold) != 0 &&
            n_pivots++ < stage_get(oracle->stage, "candidates"))
            add_d(oracle, turn, hp_prompt_new_hinted(agent, turn->parent, gold),
                  stage_get(oracle->stage, "w_prev"), INFINITY, advantage);
        if (episode->lesson)
            add_d(oracle, turn, hp_prompt_new_with_lesson(agent, turn->parent, episode->lesson),
                  stage_get(oracle->stage, "w_traj"), INFINITY, advantage);
        add_sample(oracle, turn, advantage);
    }
}

static void add_recovery(Oracle *oracle, const HpTurn *turn)
{
    g_autofree double *advantage = g_new0(double, turn->reply->ids->len);
    const char *gold = cues_right_action(turn->parent->observation);
    add_d(oracle, turn, hp_prompt_new_hinted(oracle->rig->agent, turn->parent, gold),
          stage_get(oracle->stage, "w_rec"), stage_get(oracle->stage, "d_clip"), advantage);
    add_sample(oracle, turn, advantage);
}

/* Its reply has no masks, and cross-entropy is taken at temperature 1. */
static void add_rehearsal(Oracle *oracle, const HpTurn *turn)
{
    g_autoptr(GArray) prompt = hp_prompt_new_hinted(oracle->rig->agent, turn->parent, turn->action);
    HpSequence sequence = {(const HpToken *)prompt->data, (const HpToken *)turn->reply->ids->data,
                           prompt->len, .n_response = turn->reply->ids->len};
    double ones[] = {1, 1};
    g_assert_cmpuint(sequence.n_response, ==, G_N_ELEMENTS(ones));
    hp_engine_backward(oracle->rig->engine, &sequence, 1, constant_gradient, ones);
    oracle->n_tokens += (double)sequence.n_response;
}

static GArray *expected_gradient(const Rig *twin, const Stage *stage, const GPtrArray *trees)
{
    Oracle oracle = {twin, stage, 0};
    g_autoptr(GPtrArray) rollouts = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) recovered = rig_list_turns(trees, HP_EPISODE_RECOVERY);
    for (size_t i = 0; i < rollouts->len; i++)
        add_rollout(&oracle, rollouts->pdata[i]);
    for (size_t i = 0; i < recovered->len; i++)
        if (((const HpTurn *)recovered->pdata[i])->action)
            add_recovery(&oracle, recovered->pdata[i]);
    g_autoptr(GPtrArray) rehearsed = rig_list_turns(trees, HP_EPISODE_HINTED);
    g_assert_cmpfloat(rehearsed->len, ==,
                      stage_get(stage, "rehearsal") * (double)hp_tally(rollouts).turns);
    for (size_t i = 0; i < rehearsed->len; i++)
        add_rehearsal(&oracle, rehearsed->pdata[i]);
    GArray *gradient = rig_read(twin, HP_STATE_GRADIENT);
    for (size_t i = 0; i < gradient->len; i++)
        g_array_index(gradient, float, i) /= (float)oracle.n_tokens;
    return gradient;
}

static const struct GradientCase {
    const char *name;
    RigOptions options;
    size_t tasks;
    double w_prev, w_traj, w_rec, rehearsal;
    bool correct;
} gradient_cases[] = {
    {"rewards", {0}, 4, 0, 0, 0, 0, false},
    {"prevention", {.temperature = 0.7}, 4, 1, 0, 0, 0, false},
    {"lessons", {.context = "responses"}, 2, 0, 1, 0, 0, false},
    {"recovery", {.context = "window", .lora = true}, 4, 0, 0, 1, 0, false},
    {"rehearsal", {.temperature = 0.7}, 2, 0.3, 0, 0.7, 1, false},
    {"all/react",
     {.model = "qwen2", .style = "react", .quirks = "replay"},
     1,
     0.3,
     0.2,
     0.7,
     0,
     false},
    {"all/free", {.model = "qwen3", .quirks = "free", .lora = true}, 1, 0.3, 0.2, 0.7, 0, false},
    {"all/thinking",
     {.thinking = "true", .thinking_tokens = 4, .max_turns = 2},
     2,
     0.3,
     0.2,
     0.7,
     0,
     false},
    {"correction", {.lora = true}, 4, 0.3, 0, 0.7, 0, true},
};

static void test_gradient(gconstpointer data)
{
    const struct GradientCase *c = data;
    RigOptions options = c->options;
    options.kernels = "portable";
    g_autoptr(Stage) stage = stage_new("pivotopd", options);
    stage_expose_gradient(stage);

    stage->settings.tasks = c->tasks;
    stage_set(stage, "candidates", 2);
    stage_set(stage, "w_prev", c->w_prev);
    stage_set(stage, "w_traj", c->w_traj);
    stage_set(stage, "w_rec", c->w_rec);
    stage_set(stage, "rehearsal", c->rehearsal);
    stage->settings.steps = 1; /* too few to spend any on teaching hints */
    stage_set(stage, "d_clip", 0.25);
    stage_set_text(stage, "correct", c->correct ? "true" : "false");
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_assert_true(c->w_prev == 0 || metric(result, "share_prev") > 0.01);
    g_assert_true(c->w_traj == 0 || metric(result, "share_traj") > 0.01);
    g_assert_true(c->w_rec == 0 || metric(result, "share_rec") > 0.01);

    g_autoptr(Rig) twin = rig_new(options);
    g_autoptr(GArray) expected = expected_gradient(twin, stage, result->trees);
    g_autoptr(GArray) gradient = rig_read(stage->rig, HP_STATE_MOMENT1);
    g_assert_cmpfloat(relative_error(gradient, expected), <, 1e-5);
}

/* ---- Whole stages ---- */

static void test_every_pivot_is_corrected_once(void)
{
    g_autoptr(Stage) stage = stage_new("pivotopd", (RigOptions){0});
    stage_set_text(stage, "correct", "true");
    stage_set(stage, "recovery_turns", 0);
    stage_set(stage, "group", 1);
    g_autoptr(HpStepResult) result = stage_step(stage);
    g_autoptr(GPtrArray) played = rig_list_turns(result->trees, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) written = rig_list_turns(result->trees, HP_EPISODE_RECOVERY);
    size_t n_pivots = 0;
    for (size_t i = 0; i < played->len; i++) {
        const HpTurn *turn = played->pdata[i];
        size_t n_rivals = 0;
        for (size_t j = 0; j < written->len; j++) {
            const HpTurn *other = written->pdata[j];
            n_rivals += other->parent == turn->parent && g_strcmp0(other->hint, turn->gold) == 0;
        }
        bool is_wrong = !g_str_equal(turn->action, cues_right_action(turn->parent->observation));
        g_assert_cmpuint(n_rivals, ==, is_wrong);
        n_pivots += is_wrong;
    }
    g_assert_cmpuint(n_pivots, >, 0);
    g_assert_cmpuint(written->len, ==, n_pivots);
    g_assert_cmpfloat(metric(result, "corrections"), ==, n_pivots);
}

static void run_briefly(Stage *stage)
{
    stage->settings.steps = 3;
    stage->settings.tasks = 4;
    stage->settings.updates = 2;
    stage_set(stage, "kl_weight", 0.01);
    stage_run(stage);
}

static void check_same_weights(const Stage *a, const Stage *b)
{
    g_autoptr(GArray) a_weights = rig_read(a->rig, HP_STATE_WEIGHTS);
    g_autoptr(GArray) b_weights = rig_read(b->rig, HP_STATE_WEIGHTS);
    g_assert_true(arrays_equal(a_weights, b_weights));
    g_assert_false(arrays_equal(a_weights, a->reference));
}

static void test_equals_grpo(gconstpointer lora)
{
    RigOptions options = {.lora = lora != NULL};
    g_autoptr(Stage) grpo = stage_new("grpo", options);
    g_autoptr(Stage) pivotopd = stage_new("pivotopd", options);
    stage_set(pivotopd, "w_prev", 0);
    stage_set(pivotopd, "w_traj", 0);
    stage_set(pivotopd, "w_rec", 0);
    stage_set(pivotopd, "rehearsal", 1); /* with no use for hints, it rehearses none */
    run_briefly(grpo);
    run_briefly(pivotopd);
    check_same_weights(grpo, pivotopd);
    g_assert_cmpuint(hp_engine_info(pivotopd->rig->engine).forward_tokens, ==,
                     hp_engine_info(grpo->rig->engine).forward_tokens);
}

/* Nor does it matter whether states are cloned or replayed, or in what order episodes finish. */
static void test_seed_fixes_the_weights(void)
{
    g_autoptr(Stage) a = stage_new("pivotopd", (RigOptions){0});
    g_autoptr(Stage) b =
        stage_new("pivotopd", (RigOptions){.quirks = "replay", .n_threads = 2, .live_episodes = 3});
    stage_set(a, "rehearsal", 0.5);
    stage_set(b, "rehearsal", 0.5);
    run_briefly(a);
    run_briefly(b);
    check_same_weights(a, b);
}

static void test_hints_teach(gconstpointer hints)
{
    if (hp_test_skip_if_sanitized("gradient"))
        return;
    g_autoptr(Stage) stage = stage_new("sft", (RigOptions){.context = "window"});
    stage_set(stage, "episodes", 240);
    stage_set(stage, "noise", 1);
    stage_set(stage, "hinted", 1); /* it learns to obey, but not to play */
    stage->settings.optimiser.lr = 1e-2;
    stage_run(stage);
    double before = rig_success(stage->rig);

    stage_follow(stage, "pivotopd");
    stage_set_text(stage, "hints", hints);
    stage_set(stage, "group", 1);  /* so rewards teach nothing */
    stage_set(stage, "w_prev", 0); /* under any hint, prevention tells which turns were wrong */
    stage->settings.steps = 60;
    stage_set(stage, "rehearsal", 1);
    stage->settings.optimiser.lr = 3e-3;
    stage->settings.tasks = 48;
    g_autoptr(HpStepResult) first = stage_step(stage);
    stage->settings.tasks = 8;
    stage_run(stage);
    double after = rig_success(stage->rig);
    g_test_message("success %.2f, then %.2f; hint_lift %.2f", before, after,
                   metric(first, "hint_lift"));
    g_assert_cmpfloat(metric(first, "hints_followed"), >, 0.8);
    /* Unaided, it takes the hinted action one time in three. */
    g_assert_cmpfloat_with_epsilon(metric(first, "hint_lift"), 2.0 / 3, 0.15);
    g_assert_cmpfloat(before, <, 0.5);
    g_assert_true(g_str_equal(hints, "teacher") ? after > 0.8 : after < 0.5);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(gradient_cases); i++) {
        g_autofree char *path = g_strconcat("/pivotopd/gradient/", gradient_cases[i].name, NULL);
        g_test_add_data_func(path, &gradient_cases[i], test_gradient);
    }
    g_test_add_data_func("/pivotopd/weights-at-zero-equal-grpo/full", NULL, test_equals_grpo);
    g_test_add_data_func("/pivotopd/weights-at-zero-equal-grpo/lora", "lora", test_equals_grpo);
    g_test_add_func("/pivotopd/every-pivot-is-corrected-once", test_every_pivot_is_corrected_once);
    g_test_add_func("/pivotopd/seed-fixes-the-weights", test_seed_fixes_the_weights);
    g_test_add_data_func("/pivotopd/learns/from-the-teacher", "teacher", test_hints_teach);
    g_test_add_data_func("/pivotopd/learns/nothing-from-shuffled-hints", "shuffled",
                         test_hints_teach);
    return g_test_run();
}
