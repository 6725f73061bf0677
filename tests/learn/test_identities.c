/* How one categorical decision's logits move, for a student p and a hinted student q.
 *
 * The tiny Llama's head is untied, so the gradient of an action's row is the derivative by its
 * logit times the last hidden state, which is the same for every row. Expectations are exact: each
 * action is in the batch once, weighted by its probability. */
#include "agent/prompt.h"
#include "agent/script.h"
#include "learn/distil.h"
#include "learn/stage_rig.h"

#include <math.h>

enum { N = CUES_N_ACTIONS };

typedef struct {
    Stage *stage;
    HpTree *tree;
    HpBatch *batch;
    HpToken ids[N];
    HpTurn *turns[N];
    double p[N], q[N];
} Decision;

/* Scores the turn's reply after `prompt`, as though it had been sampled there. */
static double sample_under(const Decision *d, HpTurn *turn, const GArray *prompt)
{
    g_autofree float *logp = rig_score(d->stage->rig, prompt, turn->reply);
    g_array_index(turn->reply->logp, float, 0) = logp[0];
    return exp((double)logp[0]);
}

static int compare_ids(const void *a, const void *b)
{
    return *(const HpToken *)a - *(const HpToken *)b;
}

static Decision *decision_new(bool sampled_with_hint)
{
    Decision *d = g_new0(Decision, 1);
    d->stage = stage_new("pivotopd", (RigOptions){.kernels = "portable"});
    stage_expose_gradient(d->stage);
    const HpAgent *agent = d->stage->rig->agent;
    d->tree = rig_script(d->stage->rig, (const char *const[]){NULL});
    d->batch = hp_batch_new_policy(&d->stage->context, (HpPpoSettings){.clip = 0.2});
    HpToken allowed[N];
    for (size_t a = 0; a < N; a++) {
        d->turns[a] = hp_script_turn(agent, d->tree->episodes->pdata[0], CUES_ACTIONS[a]);
        d->ids[a] = allowed[a] = g_array_index(d->turns[a]->reply->ids, HpToken, 0);
    }
    qsort(allowed, N, sizeof *allowed, compare_ids);

    g_autoptr(GArray) hinted = hp_prompt_new_hinted(agent, d->tree->root, "take");
    for (size_t a = 0; a < N; a++) {
        HpTurn *turn = d->turns[a];
        hp_reply_free(turn->reply);
        turn->reply = hp_reply_new();
        hp_reply_add(turn->reply, d->ids[a], 0, allowed, N);
        d->q[a] = sample_under(d, turn, hinted);
        d->p[a] = sample_under(d, turn, turn->prompt);
        if (sampled_with_hint)
            sample_under(d, turn, hinted);
    }
    g_assert_cmpfloat_with_epsilon(d->p[0] + d->p[1] + d->p[2], 1, 1e-6);
    return d;
}

static void decision_free(Decision *d)
{
    hp_batch_free(d->batch);
    for (size_t a = 0; a < N; a++)
        hp_turn_free(d->turns[a]);
    hp_tree_free(d->tree);
    stage_free(d->stage);
    g_free(d);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Decision, decision_free)

/* Updates, and gives the first entry of the gradient of each action's row of the head. */
static void update(Decision *d, double gradient[N])
{
    g_autoptr(HpStepResult) result = hp_step_result_new();
    g_assert_true(hp_batch_update(d->batch, result, NULL));
    HpEngine *engine = d->stage->rig->engine;
    size_t n_params = 0;
    const HpParam *head = hp_engine_params(engine, &n_params);
    for (; !g_str_equal(head->name, "lm_head.weight"); head++)
        g_assert_cmpuint(--n_params, >, 0);
    for (size_t a = 0; a < N; a++) {
        float value = NAN;
        hp_engine_read(engine, HP_STATE_MOMENT1, head->offset + (size_t)d->ids[a] * head->cols, 1,
                       &value);
        gradient[a] = value;
    }
}

/* The loss is a mean over n_samples, and a logit moves against its derivative. */
static void check_moves(Decision *d, double n_samples, const double expected[N])
{
    /* The derivative of -log p_0 by logit 1 is p_1, which lays the hidden state bare. */
    g_autoptr(Decision) probe = decision_new(false);
    hp_batch_add(probe->batch, probe->turns[0], 1);
    double gradient[N];
    update(probe, gradient);
    double hidden = gradient[1] / probe->p[1];

    update(d, gradient);
    g_assert_cmpfloat(fabs(expected[0]) + fabs(expected[1]), >, 1e-3);
    for (size_t a = 0; a < N; a++)
        g_assert_cmpfloat_with_epsilon(-n_samples * gradient[a] / hidden, expected[a], 2e-6);
}

/* p_a (w_a - E_p w) */
static void check_on_policy_moves(Decision *d, const double w[N])
{
    double mean = 0, expected[N];
    for (size_t a = 0; a < N; a++)
        mean += d->p[a] * w[a];
    for (size_t a = 0; a < N; a++)
        expected[a] = d->p[a] * (w[a] - mean);
    check_moves(d, N, expected);
}

static void test_samples_from_p(void)
{
    static const double w[N] = {2, -1, 0.5};
    g_autoptr(Decision) d = decision_new(false);
    for (size_t a = 0; a < N; a++)
        hp_batch_add(d->batch, d->turns[a], d->p[a] * w[a]);
    check_on_policy_moves(d, w);
}

static void test_prevention(void)
{
    g_autoptr(Decision) d = decision_new(false);
    const HpAgent *agent = d->stage->rig->agent;
    g_autoptr(HpLogRatios) gaps = hp_log_ratios_new(agent, agent->engine);
    HpAdvantageTerm terms[N];
    double w[N];
    for (size_t a = 0; a < N; a++) {
        w[a] = log(d->q[a] / d->p[a]);
        terms[a] = (HpAdvantageTerm){.weight = d->p[a], .bound = INFINITY};
        hp_log_ratios_add_recorded(gaps, hp_batch_add(d->batch, d->turns[a], 0),
                                   hp_prompt_new_hinted(agent, d->tree->root, "take"), &terms[a]);
    }
    hp_log_ratios_apply(gaps);
    check_on_policy_moves(d, w);
}

/* A group's advantages sum to 0, so they can't raise an action that no attempt took. */
static void test_never_sampled(void)
{
    g_autoptr(Decision) d = decision_new(false);
    hp_batch_add(d->batch, d->turns[0], 1);
    hp_batch_add(d->batch, d->turns[1], -1);
    check_moves(d, 2, (const double[]){1, -1, 0});
}

/* q_a f_a - p_a E_q f, where f = clip(log q - log p) */
static void test_samples_from_q(gconstpointer clips)
{
    g_autoptr(Decision) d = decision_new(true);
    double widest = 0;
    for (size_t a = 0; a < N; a++)
        widest = fmax(widest, fabs(log(d->q[a] / d->p[a])));
    double bound = clips ? widest / 2 : widest * 2;

    g_autoptr(HpLogRatios) gaps = hp_log_ratios_new(d->stage->rig->agent, d->stage->rig->engine);
    HpAdvantageTerm terms[N];
    double f[N], mean = 0, expected[N];
    for (size_t a = 0; a < N; a++) {
        terms[a] = (HpAdvantageTerm){.weight = d->q[a], .bound = bound};
        hp_log_ratios_add_hinted(gaps, hp_batch_add(d->batch, d->turns[a], 0), &terms[a]);
        f[a] = fmax(-bound, fmin(log(d->q[a] / d->p[a]), bound));
        mean += d->q[a] * f[a];
    }
    hp_log_ratios_apply(gaps);
    for (size_t a = 0; a < N; a++)
        expected[a] = d->q[a] * f[a] - d->p[a] * mean;
    check_moves(d, N, expected);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/identity/samples-from-p/any-weights", test_samples_from_p);
    g_test_add_func("/identity/samples-from-p/prevention", test_prevention);
    g_test_add_func("/identity/samples-from-p/never-sampled", test_never_sampled);
    g_test_add_data_func("/identity/samples-from-q/unclipped", NULL, test_samples_from_q);
    g_test_add_data_func("/identity/samples-from-q/clipped", "clips", test_samples_from_q);
    return g_test_run();
}
