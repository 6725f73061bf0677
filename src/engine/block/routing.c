#include "engine/block/routing.h"

#include <math.h>

static float sigmoid(float x)
{
    return 1 / (1 + expf(-x));
}

static void score_row(const HpExpertsConfig *config, const float *logits, float *scores)
{
    if (config->sigmoid_scale > 0) {
        for (size_t i = 0; i < config->n; i++)
            scores[i] = sigmoid(logits[i]);
        return;
    }
    float top = logits[0], total = 0;
    for (size_t i = 1; i < config->n; i++)
        top = fmaxf(top, logits[i]);
    for (size_t i = 0; i < config->n; i++)
        total += scores[i] = expf(logits[i] - top);
    for (size_t i = 0; i < config->n; i++)
        scores[i] /= total;
}

static float merit_of(const float *scores, const float *bias, size_t expert)
{
    return bias ? scores[expert] + bias[expert] : scores[expert];
}

/* Lists the active experts, best first. Of equals, the earlier wins. */
static void choose(const HpExpertsConfig *config, const float *scores, const float *bias,
                   size_t *chosen)
{
    for (size_t expert = 0; expert < config->n; expert++) {
        size_t place = MIN(expert, config->n_active);
        float merit = merit_of(scores, bias, expert);
        for (; place > 0 && merit > merit_of(scores, bias, chosen[place - 1]); place--)
            if (place < config->n_active)
                chosen[place] = chosen[place - 1];
        if (place < config->n_active)
            chosen[place] = expert;
    }
}

/* `next` has each expert's first free pair. */
static void add_pairs(HpRouting *routing, const HpExpertsConfig *config, size_t row,
                      const size_t *chosen, size_t *next)
{
    const float *scores = routing->scores + row * config->n;
    float total = config->normalises ? 1e-20F : 1;
    for (size_t i = 0; config->normalises && i < config->n_active; i++)
        total += scores[chosen[i]];
    float scale = config->sigmoid_scale > 0 ? (float)config->sigmoid_scale : 1;
    for (size_t i = 0; i < config->n_active; i++) {
        size_t pair = next[chosen[i]]++;
        routing->rows[pair] = (int32_t)row;
        routing->weights[pair] = scores[chosen[i]] / total * scale;
    }
    if (config->shared_width) {
        routing->rows[next[config->n]] = (int32_t)row;
        routing->weights[next[config->n]++] = routing->shared_scores[row];
    }
}

HpRouting *hp_routing_new(const HpExpertsConfig *config, size_t n_rows, const float *logits,
                          const float *shared_logits, const float *bias)
{
    size_t n_pairs = n_rows * (config->n_active + (config->shared_width > 0));
    HpRouting *routing = g_new(HpRouting, 1);
    *routing = (HpRouting){.n_rows = n_rows,
                           .n_pairs = n_pairs,
                           .first_pair = g_new0(size_t, config->n + 2),
                           .rows = g_new(int32_t, n_pairs),
                           .weights = g_new(float, n_pairs),
                           .scores = g_new(float, n_rows * config->n),
                           .shared_scores = g_new(float, n_rows)};
    g_autofree size_t *chosen = g_new0(size_t, n_rows * config->n_active);
    for (size_t row = 0; row < n_rows; row++) {
        score_row(config, logits + row * config->n, routing->scores + row * config->n);
        choose(config, routing->scores + row * config->n, bias, chosen + row * config->n_active);
        routing->shared_scores[row] = config->gates_shared ? sigmoid(shared_logits[row]) : 1;
    }
    for (size_t i = 0; i < n_rows * config->n_active; i++)
        routing->first_pair[chosen[i] + 1]++;
    for (size_t expert = 0; expert < config->n; expert++)
        routing->first_pair[expert + 1] += routing->first_pair[expert];
    routing->first_pair[config->n + 1] = n_pairs;
    g_autofree size_t *next = g_memdup2(routing->first_pair, (config->n + 1) * sizeof *next);
    for (size_t row = 0; row < n_rows; row++)
        add_pairs(routing, config, row, chosen + row * config->n_active, next);
    return routing;
}

void hp_routing_free(HpRouting *routing)
{
    if (!routing)
        return;
    g_free(routing->first_pair);
    g_free(routing->rows);
    g_free(routing->weights);
    g_free(routing->scores);
    g_free(routing->shared_scores);
    g_free(routing);
}

/* A weight is a constant times its score over a total: of the active experts' scores if they are
 * normalised, and otherwise of a softmax's terms. `weighted` is the gradient of its logarithm. */
void hp_routing_backward(const HpRouting *routing, const HpExpertsConfig *config,
                         const float *weighted, float *dlogits, float *dshared_logits)
{
    bool is_sigmoid = config->sigmoid_scale > 0;
    size_t n_routed = routing->first_pair[config->n];
    g_autofree float *sums = g_new0(float, routing->n_rows);
    for (size_t pair = 0; pair < n_routed; pair++)
        sums[routing->rows[pair]] += weighted[pair];
    for (size_t i = 0; i < routing->n_rows * config->n; i++)
        dlogits[i] =
            is_sigmoid || config->normalises ? 0 : -routing->scores[i] * sums[i / config->n];
    for (size_t expert = 0; expert < config->n; expert++) {
        for (size_t pair = routing->first_pair[expert]; pair < routing->first_pair[expert + 1];
             pair++) {
            size_t row = (size_t)routing->rows[pair], i = row * config->n + expert;
            float share = routing->weights[pair] / (is_sigmoid ? (float)config->sigmoid_scale : 1);
            float dlog_score = weighted[pair] - (config->normalises ? share * sums[row] : 0);
            dlogits[i] += is_sigmoid ? dlog_score * (1 - routing->scores[i]) : dlog_score;
        }
    }
    for (size_t row = 0; config->gates_shared && row < routing->n_rows; row++)
        dshared_logits[row] = weighted[n_routed + row] * (1 - routing->shared_scores[row]);
}
