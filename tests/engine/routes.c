#include "engine/routes.h"

#include "engine/block/block.h"
#include "engine/floats.h"

#include <math.h>

struct Routes {
    GQueue logits; /* GArray, for each run of a block of experts */
    bool is_following;
    size_t state_interval;
    size_t n_choices, n_flips;
    double worst_flip; /* the largest error of a logit, among the tokens that flipped */

    /* The block at work, and its engine's own kernels. */
    const HpBlockRun *run;
    const HpKernels *kernels;
};

static Routes *current;

Routes *routes_new(void)
{
    g_assert_null(current);
    return current = g_new0(Routes, 1);
}

void routes_follow(Routes *routes)
{
    g_assert_false(g_queue_is_empty(&routes->logits));
    routes->is_following = true;
}

void routes_free(Routes *routes)
{
    g_queue_clear_full(&routes->logits, (GDestroyNotify)g_array_unref);
    g_free(routes);
    current = NULL;
}

static bool choose_alike(const HpBlockRun *run, const float *a, const float *b)
{
    const HpExpertsConfig *experts = &run->engine->config.experts;
    const HpWeight *bias = hp_weight_in(run->block, HP_ROUTER_BIAS);
    const float shared = 0, *biases = bias ? bias->constants : NULL;
    HpRouting *first = hp_routing_new(experts, 1, a, &shared, biases);
    HpRouting *second = hp_routing_new(experts, 1, b, &shared, biases);
    bool are_alike = memcmp(first->first_pair, second->first_pair,
                            (experts->n + 1) * sizeof *first->first_pair) == 0;
    hp_routing_free(first);
    hp_routing_free(second);
    return are_alike;
}

static void undo_flips(Routes *routes, float *logits, size_t n)
{
    g_autoptr(GArray) recorded = g_queue_pop_head(&routes->logits);
    g_assert_nonnull(recorded);
    g_assert_cmpuint(recorded->len, ==, n);
    size_t width = routes->run->engine->config.experts.n;
    for (size_t row = 0; row < recorded->len; row += width) {
        const float *truth = floats(recorded) + row;
        routes->n_choices++;
        if (choose_alike(routes->run, logits + row, truth))
            continue;
        routes->n_flips++;
        for (size_t i = 0; i < width; i++) {
            g_assert_true(isfinite(logits[row + i]));
            routes->worst_flip = MAX(routes->worst_flip, fabsf(logits[row + i] - truth[i]));
            logits[row + i] = truth[i];
        }
    }
}

static void download_logits(HpDevice *device, float *to, const float *from, size_t n)
{
    const HpBlockRun *run = current->run;
    g_assert_cmpuint(n, ==, run->n_rows * run->engine->config.experts.n);
    run->engine->kernels = current->kernels;
    current->kernels->download(device, to, from, n);
    if (current->is_following)
        undo_flips(current, to, n);
    else
        g_queue_push_tail(&current->logits, g_array_append_vals(floats_new(0), to, n));
}

/* The first thing that the block downloads is its router's logits. */
static const float *forward(const HpBlockRun *run, const float *x)
{
    HpKernels watched = *run->engine->kernels;
    watched.download = download_logits;
    current->run = run;
    current->kernels = run->engine->kernels;
    run->engine->kernels = &watched;
    const float *output = hp_experts_block.forward(run, x);
    run->engine->kernels = current->kernels;
    return output;
}

void routes_attach(HpEngine *engine)
{
    static HpBlockOps watched;
    if (!current)
        return;
    /* It decides which tokens are computed again, and follows from the size of a set's pages. */
    if (current->is_following)
        engine->plan.state_interval = current->state_interval;
    current->state_interval = engine->plan.state_interval;
    watched = hp_experts_block;
    watched.forward = forward;
    for (size_t i = 0; i < engine->n_blocks; i++)
        if (engine->blocks[i].ops == &hp_experts_block)
            engine->blocks[i].ops = &watched;
}

void routes_check_flips(double allowed)
{
    if (!current || !current->is_following)
        return;
    g_assert_true(g_queue_is_empty(&current->logits));
    g_test_message("%zu of %zu choices flipped, with logits off by %.2g; %.2g is allowed",
                   current->n_flips, current->n_choices, current->worst_flip, allowed);
    g_assert_cmpfloat(current->worst_flip, <=, allowed);
}
