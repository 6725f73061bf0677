/* Mamba-2. One projection gives a gate, the convolution's input and the time steps. The convolution
 * and SiLU make the scan's values, keys and queries, which the paper calls x, B and C. The scan's
 * output is gated, and then normalised in groups. */
#include "engine/block/recurrent.h"

enum { GATE, PROJECTED, STEPS, CONVOLVED, DELTA, SCANNED }; /* on the tape */
/* In buffers.work. WIDE is as wide as the projection. */
enum { WIDE, GATED, NORMED, RESULT, V, K, Q, DQ, DK, DSTEPS, SPARE, DPROJECTED };

static size_t projection_width(const HpLoadedBlock *block)
{
    return hp_weight_in(block, HP_IN)->rows;
}

static HpBlockNeeds needs(const HpEngine *engine, const HpLoadedBlock *block)
{
    HpScanWidths w = hp_scan_widths(engine);
    size_t heads = engine->config.scan.n_heads;
    return (HpBlockNeeds){
        .saved = {w.values, w.convolved, heads, w.convolved, w.values, w.values},
        .work = {projection_width(block), w.values, w.values, w.values, w.values, w.keys, w.keys},
        .backward_work = {[DQ] = w.keys, w.keys, heads, heads, w.convolved},
        .state_floats = hp_block_state_floats(engine, block)};
}

/* Makes the scan's inputs from the tape. */
static HpScan prepare_scan(const HpBlockRun *run)
{
    HpEngine *engine = run->engine;
    HpScanWidths w = hp_scan_widths(engine);
    float *const *saved = run->tape->saved, *const *work = engine->buffers.work;
    hp_glu(engine, HP_SILU, run->n_rows * w.convolved, saved[CONVOLVED], NULL, work[WIDE]);
    hp_split(engine, run->n_rows, w.values, work[WIDE], w.convolved, work[V]);
    hp_split(engine, run->n_rows, w.keys, work[WIDE] + w.values, w.convolved, work[K]);
    hp_split(engine, run->n_rows, w.keys, work[WIDE] + w.values + w.keys, w.convolved, work[Q]);
    HpScan scan = hp_scan_of(run);
    scan.q = work[Q];
    scan.k = work[K];
    scan.v = work[V];
    scan.a = saved[STEPS];
    scan.delta = saved[DELTA];
    scan.out = saved[SCANNED];
    return scan;
}

static HpNorm group_norm(const HpBlockRun *run)
{
    const HpEngine *engine = run->engine;
    size_t n_groups = engine->config.scan.n_key_heads;
    return hp_plain_norm_of(engine, hp_scan_widths(engine).values / n_groups,
                            engine->buffers.work[GATED], run->n_rows * n_groups);
}

/* The norm's weights differ between groups, so they are applied apart from it. */
static const float *normed_output(const HpBlockRun *run)
{
    float *const *saved = run->tape->saved, *const *work = run->engine->buffers.work;
    hp_glu(run->engine, HP_SILU, run->n_rows * hp_scan_widths(run->engine).values, saved[GATE],
           saved[SCANNED], work[GATED]);
    hp_norm(run->engine, group_norm(run), work[NORMED]);
    hp_convolve(run, HP_INNER_NORM, work[NORMED], work[RESULT]);
    return work[RESULT];
}

static const float *forward(const HpBlockRun *run, const float *x)
{
    HpEngine *engine = run->engine;
    HpScanWidths w = hp_scan_widths(engine);
    size_t pitch = projection_width(run->block);
    float *const *saved = run->tape->saved, *all = engine->buffers.work[WIDE];
    hp_project(run, HP_IN, x, NULL, all);
    hp_split(engine, run->n_rows, w.values, all, pitch, saved[GATE]);
    hp_split(engine, run->n_rows, w.convolved, all + w.values, pitch, saved[PROJECTED]);
    hp_split(engine, run->n_rows, engine->config.scan.n_heads, all + w.values + w.convolved, pitch,
             saved[STEPS]);
    hp_convolve(run, HP_CONV, saved[PROJECTED], saved[CONVOLVED]);
    HpScan scan = prepare_scan(run);
    engine->kernels->scan(engine->device, &scan);
    return normed_output(run);
}

/* Leaves the gradient of the scan's output in GATED, and the gate's on the tape. */
static void output_backward(const HpBlockRun *run, const float *dy)
{
    HpEngine *engine = run->engine;
    size_t width = hp_scan_widths(engine).values;
    float *const *saved = run->tape->saved, *const *work = engine->buffers.work;
    hp_project_backward(run, HP_OUT, normed_output(run), dy, NULL, work[WIDE]);
    hp_convolve_backward(run, HP_INNER_NORM, work[NORMED], work[WIDE], work[RESULT]);
    hp_norm_backward(engine, group_norm(run), work[RESULT], NULL, work[RESULT]);
    hp_scale(engine, run->n_rows, width, 1, saved[SCANNED], NULL, work[GATED]);
    hp_glu_backward(engine, HP_SILU, run->n_rows * width, saved[GATE], work[GATED], work[RESULT]);
}

/* Leaves the gradient of the convolution's output on the tape. */
static void scan_backward(const HpBlockRun *run)
{
    HpEngine *engine = run->engine;
    HpScanWidths w = hp_scan_widths(engine);
    float *const *work = engine->buffers.work;
    HpScan scan = prepare_scan(run);
    scan.dout = work[GATED];
    scan.dq = work[DQ];
    scan.dk = work[DK];
    scan.dv = work[RESULT];
    scan.da = work[DSTEPS];
    scan.db = work[SPARE];
    engine->kernels->scan_backward(engine->device, &scan);
    hp_join(engine, run->n_rows, w.values, scan.dv, work[WIDE], w.convolved);
    hp_join(engine, run->n_rows, w.keys, scan.dk, work[WIDE] + w.values, w.convolved);
    hp_join(engine, run->n_rows, w.keys, scan.dq, work[WIDE] + w.values + w.keys, w.convolved);
    hp_glu_backward(engine, HP_SILU, run->n_rows * w.convolved, run->tape->saved[CONVOLVED], NULL,
                    work[WIDE]);
}

static void backward(const HpBlockRun *run, const float *x, const float *dy, float *dx)
{
    HpEngine *engine = run->engine;
    HpScanWidths w = hp_scan_widths(engine);
    size_t pitch = projection_width(run->block);
    float *const *saved = run->tape->saved, *const *work = engine->buffers.work;
    output_backward(run, dy);
    scan_backward(run);
    hp_convolve_backward(run, HP_CONV, saved[PROJECTED], saved[CONVOLVED], work[DPROJECTED]);
    hp_join(engine, run->n_rows, w.values, saved[GATE], work[WIDE], pitch);
    hp_join(engine, run->n_rows, w.convolved, work[DPROJECTED], work[WIDE] + w.values, pitch);
    hp_join(engine, run->n_rows, engine->config.scan.n_heads, work[DSTEPS],
            work[WIDE] + w.values + w.convolved, pitch);
    hp_project_backward(run, HP_IN, x, work[WIDE], NULL, dx);
}

const HpBlockOps hp_mamba_block = {true, needs, forward, backward};
