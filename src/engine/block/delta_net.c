/* Gated DeltaNet. A convolution and SiLU make queries, keys and values, the first two get unit
 * length, and the scan's output is normalised and gated. */
#include "engine/block/recurrent.h"

enum { PROJECTED, CONVOLVED, GATE, A, B, DELTA, SCANNED }; /* on the tape */
/* In buffers.work. WIDE is as wide as the convolution. */
enum { WIDE, NORMED, GATED, V, RAW_Q, RAW_K, Q, K, DQ, DK, DA, DB };

static HpBlockNeeds needs(const HpEngine *engine, const HpLoadedBlock *block)
{
    HpScanWidths w = hp_scan_widths(engine);
    size_t heads = engine->config.scan.n_heads;
    return (HpBlockNeeds){
        .saved = {w.convolved, w.convolved, w.values, heads, heads, w.values, w.values},
        .work = {w.convolved, w.values, w.values, w.values, w.keys, w.keys, w.keys, w.keys},
        .backward_work = {[DQ] = w.keys, [DK] = w.keys, [DA] = heads, [DB] = heads},
        .state_floats = hp_block_state_floats(engine, block)};
}

/* x / sqrt(|x|^2 + 1e-6), as an RMS norm. Queries are also divided by the root of their width. */
static HpNorm unit_norm(const HpBlockRun *run, size_t raw)
{
    const HpEngine *engine = run->engine;
    size_t dim = engine->config.scan.key_dim;
    HpNorm norm = hp_plain_norm_of(engine, dim, engine->buffers.work[raw],
                                   run->n_rows * engine->config.scan.n_key_heads);
    norm.eps = 1e-6F / (float)dim;
    norm.offset = raw == RAW_Q ? 1 / (float)dim : 1 / sqrtf((float)dim);
    return norm;
}

/* Makes the scan's inputs from the tape. */
static HpScan prepare_scan(const HpBlockRun *run)
{
    HpEngine *engine = run->engine;
    HpScanWidths w = hp_scan_widths(engine);
    float *const *saved = run->tape->saved, *const *work = engine->buffers.work;
    hp_glu(engine, HP_SILU, run->n_rows * w.convolved, saved[CONVOLVED], NULL, work[WIDE]);
    hp_split(engine, run->n_rows, w.keys, work[WIDE], w.convolved, work[RAW_Q]);
    hp_split(engine, run->n_rows, w.keys, work[WIDE] + w.keys, w.convolved, work[RAW_K]);
    hp_split(engine, run->n_rows, w.values, work[WIDE] + 2 * w.keys, w.convolved, work[V]);
    hp_norm(engine, unit_norm(run, RAW_Q), work[Q]);
    hp_norm(engine, unit_norm(run, RAW_K), work[K]);
    HpScan scan = hp_scan_of(run);
    scan.q = work[Q];
    scan.k = work[K];
    scan.v = work[V];
    scan.a = saved[A];
    scan.b = saved[B];
    scan.delta = saved[DELTA];
    scan.out = saved[SCANNED];
    return scan;
}

static HpNorm output_norm(const HpBlockRun *run)
{
    return hp_block_norm(run, HP_INNER_NORM, run->tape->saved[SCANNED],
                         run->n_rows * run->engine->config.scan.n_heads);
}

static const float *gated_output(const HpBlockRun *run)
{
    float *const *work = run->engine->buffers.work;
    hp_norm(run->engine, output_norm(run), work[NORMED]);
    hp_glu(run->engine, HP_SILU, run->n_rows * hp_scan_widths(run->engine).values,
           run->tape->saved[GATE], work[NORMED], work[GATED]);
    return work[GATED];
}

static const float *forward(const HpBlockRun *run, const float *x)
{
    float *const *saved = run->tape->saved;
    hp_project(run, HP_IN, x, NULL, saved[PROJECTED]);
    hp_project(run, HP_GATE, x, NULL, saved[GATE]);
    hp_project(run, HP_BETA, x, NULL, saved[B]);
    hp_project(run, HP_ALPHA, x, NULL, saved[A]);
    hp_convolve(run, HP_CONV, saved[PROJECTED], saved[CONVOLVED]);
    HpScan scan = prepare_scan(run);
    run->engine->kernels->scan(run->engine->device, &scan);
    return gated_output(run);
}

/* From the gradient of its output in NORMED to that of the convolution's, on the tape. */
static void scan_backward(const HpBlockRun *run)
{
    HpEngine *engine = run->engine;
    HpScanWidths w = hp_scan_widths(engine);
    float *const *work = engine->buffers.work;
    HpScan scan = prepare_scan(run);
    scan.dout = work[NORMED];
    scan.dq = work[DQ];
    scan.dk = work[DK];
    scan.dv = work[GATED];
    scan.da = work[DA];
    scan.db = work[DB];
    engine->kernels->scan_backward(engine->device, &scan);
    hp_norm_backward(engine, unit_norm(run, RAW_Q), scan.dq, NULL, scan.dq);
    hp_norm_backward(engine, unit_norm(run, RAW_K), scan.dk, NULL, scan.dk);
    hp_join(engine, run->n_rows, w.keys, scan.dq, work[WIDE], w.convolved);
    hp_join(engine, run->n_rows, w.keys, scan.dk, work[WIDE] + w.keys, w.convolved);
    hp_join(engine, run->n_rows, w.values, scan.dv, work[WIDE] + 2 * w.keys, w.convolved);
    hp_glu_backward(engine, HP_SILU, run->n_rows * w.convolved, run->tape->saved[CONVOLVED], NULL,
                    work[WIDE]);
}

static void backward(const HpBlockRun *run, const float *x, const float *dy, float *dx)
{
    HpEngine *engine = run->engine;
    float *const *saved = run->tape->saved, *const *work = engine->buffers.work;
    hp_project_backward(run, HP_OUT, gated_output(run), dy, NULL, work[WIDE]);
    hp_glu_backward(engine, HP_SILU, run->n_rows * hp_scan_widths(engine).values, saved[GATE],
                    work[NORMED], work[WIDE]);
    hp_norm_backward(engine, output_norm(run), work[NORMED], NULL, work[NORMED]);
    scan_backward(run);
    hp_convolve_backward(run, HP_CONV, saved[PROJECTED], saved[CONVOLVED], work[WIDE]);
    hp_project_backward(run, HP_IN, x, work[WIDE], NULL, dx);
    hp_project_backward(run, HP_GATE, x, saved[GATE], dx, dx);
    hp_project_backward(run, HP_BETA, x, work[DB], dx, dx);
    hp_project_backward(run, HP_ALPHA, x, work[DA], dx, dx);
}

const HpBlockOps hp_delta_net_block = {true, needs, forward, backward};
