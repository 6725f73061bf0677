/* LFM2's gated short convolution. The projection gives B, C and x, and the result is C conv(B x).
 */
#include "engine/block/recurrent.h"

enum { B, C, X, CONVOLVED }; /* on the tape, the first three in the projection's order */

static HpBlockNeeds needs(const HpEngine *engine, const HpLoadedBlock *block)
{
    size_t width = engine->config.hidden;
    return (HpBlockNeeds){.saved = {width, width, width, width},
                          .work = {3 * width, width},
                          .backward_work = {[2] = width},
                          .state_floats = hp_block_state_floats(engine, block)};
}

/* The product of two things on the tape, in work[1]. */
static const float *multiply(const HpBlockRun *run, size_t left, size_t right)
{
    float *product = run->engine->buffers.work[1];
    hp_glu(run->engine, HP_IDENTITY, run->n_rows * run->engine->config.hidden,
           run->tape->saved[left], run->tape->saved[right], product);
    return product;
}

static const float *forward(const HpBlockRun *run, const float *x)
{
    size_t width = run->engine->config.hidden;
    float *all = run->engine->buffers.work[0];
    hp_project(run, HP_IN, x, NULL, all);
    for (size_t i = B; i <= X; i++)
        hp_split(run->engine, run->n_rows, width, all + i * width, 3 * width, run->tape->saved[i]);
    hp_convolve(run, HP_CONV, multiply(run, B, X), run->tape->saved[CONVOLVED]);
    return multiply(run, C, CONVOLVED);
}

static void backward(const HpBlockRun *run, const float *x, const float *dy, float *dx)
{
    HpEngine *engine = run->engine;
    size_t width = engine->config.hidden, n = run->n_rows * width;
    float *const *saved = run->tape->saved;
    float *dall = engine->buffers.work[0], *dproduct = engine->buffers.work[2];
    hp_project_backward(run, HP_OUT, multiply(run, C, CONVOLVED), dy, NULL, dproduct);
    hp_glu_backward(engine, HP_IDENTITY, n, saved[C], saved[CONVOLVED], dproduct);
    hp_convolve_backward(run, HP_CONV, multiply(run, B, X), saved[CONVOLVED], dproduct);
    hp_glu_backward(engine, HP_IDENTITY, n, saved[B], saved[X], dproduct);
    for (size_t i = B; i <= X; i++)
        hp_join(engine, run->n_rows, width, saved[i], dall + i * width, 3 * width);
    hp_project_backward(run, HP_IN, x, dall, NULL, dx);
}

const HpBlockOps hp_convolution_block = {true, needs, forward, backward};
