/* Attention over the cache's pages. */
#include "engine/block/attention.h"

#include "engine/block/block.h"

#include <math.h>

/* On the tape. What is raw has not yet been through its heads' own norm. */
enum { Q, RAW_Q, RAW_K, RAW_V, ATTENDED, LOG_SUM_EXP, GATE };

bool hp_attention_writes(size_t saved)
{
    return saved == ATTENDED || saved == LOG_SUM_EXP;
}

static size_t query_width(const HpEngine *engine, const HpLoadedBlock *block)
{
    return engine->config.n_heads * block->shape.head_dim;
}

static size_t key_width(const HpLoadedBlock *block)
{
    return block->shape.n_kv_heads * block->shape.head_dim;
}

static HpBlockNeeds needs(const HpEngine *engine, const HpLoadedBlock *block)
{
    const HpModelConfig *config = &engine->config;
    size_t queries = query_width(engine, block), gates = config->gates_attention ? queries : 0;
    size_t keys = hp_weight_in(block, HP_K) ? key_width(block) : 0;
    HpBlockNeeds needs = {.saved = {[Q] = queries,
                                    [RAW_Q] = config->qk_norm ? queries : 0,
                                    [RAW_K] = config->qk_norm ? keys : 0,
                                    [RAW_V] = config->v_norm ? keys : 0,
                                    [ATTENDED] = queries,
                                    [LOG_SUM_EXP] = config->n_heads,
                                    [GATE] = gates},
                          .work = {keys, keys, 2 * gates},
                          .backward_work = {queries, queries, queries + gates}};
    if (keys)
        needs.page_bytes =
            engine->kernels->page_bytes(block->shape.n_kv_heads, block->shape.head_dim);
    return needs;
}

static HpAttention attention_of(const HpBlockRun *run)
{
    const HpEngine *engine = run->engine;
    const HpBlock *shape = &run->block->shape;
    return (HpAttention){
        .pages = {engine->pages + engine->blocks[shape->kv_block].page_offset_bytes,
                  engine->page_bytes, shape->n_kv_heads, shape->head_dim},
        .spans = (const HpSpan *)run->pass->spans->data,
        .n_spans = run->pass->spans->len,
        .n_rows = run->n_rows,
        .n_heads = engine->config.n_heads,
        .window = shape->window,
        .q = run->tape->saved[Q],
        .out = run->tape->saved[ATTENDED],
        .log_sum_exp = run->tape->saved[LOG_SUM_EXP]};
}

static void rotate(const HpBlockRun *run, float *heads, size_t n_heads, bool inverse)
{
    const HpRopeTable *table = run->block->rope;
    if (!table)
        return;
    HpRope op = {.n_rows = run->n_rows,
                 .n_heads = n_heads,
                 .head_dim = table->head_dim,
                 .n_rotated = hp_rope_width(table->config, table->head_dim),
                 .positions = run->pass->positions,
                 .table = table->values,
                 .inverse = inverse};
    op.x = heads;
    run->engine->kernels->rope(run->engine->device, &op);
}

/* The kernels divide scores by the root of head_dim, so the queries make up any difference. */
static void rescale_queries(const HpBlockRun *run, float *q)
{
    double divisor = run->engine->config.score_divisor, usual = (double)run->block->shape.head_dim;
    if (divisor > 0 && divisor != usual)
        hp_scale(run->engine, run->n_rows, query_width(run->engine, run->block),
                 sqrt(usual / divisor), q, NULL, q);
}

/* With a gate, q_proj gives each head's query and then its gate. */
static void make_queries(const HpBlockRun *run, const float *x)
{
    HpEngine *engine = run->engine;
    float *const *saved = run->tape->saved, *raw = saved[engine->config.qk_norm ? RAW_Q : Q];
    size_t n = run->n_rows * engine->config.n_heads, dim = run->block->shape.head_dim;
    if (engine->config.gates_attention) {
        float *both = engine->buffers.work[2];
        hp_project(run, HP_Q, x, NULL, both);
        hp_split(engine, n, dim, both, 2 * dim, raw);
        hp_split(engine, n, dim, both + dim, 2 * dim, saved[GATE]);
    } else {
        hp_project(run, HP_Q, x, NULL, raw);
    }
    if (engine->config.qk_norm)
        hp_norm(engine, hp_block_norm(run, HP_Q_NORM, raw, n), saved[Q]);
    rotate(run, saved[Q], engine->config.n_heads, false);
    rescale_queries(run, saved[Q]);
}

/* Without a v_proj, the raw keys are the raw values too. */
static HpNorm value_norm(const HpBlockRun *run)
{
    const HpBlock *shape = &run->block->shape;
    const float *raw = run->tape->saved[hp_weight_in(run->block, HP_V) ? RAW_V : RAW_K];
    return hp_plain_norm_of(run->engine, shape->head_dim, raw, run->n_rows * shape->n_kv_heads);
}

static void store_keys(const HpBlockRun *run, const float *x, HpPages pages)
{
    HpEngine *engine = run->engine;
    const HpPass *pass = run->pass;
    float *const *saved = run->tape->saved;
    float *k = engine->buffers.work[0], *v = engine->buffers.work[1];
    hp_project(run, HP_K, x, NULL, engine->config.qk_norm ? saved[RAW_K] : k);
    if (hp_weight_in(run->block, HP_V))
        hp_project(run, HP_V, x, NULL, engine->config.v_norm ? saved[RAW_V] : v);
    if (engine->config.qk_norm)
        hp_norm(engine, hp_block_norm(run, HP_K_NORM, saved[RAW_K], run->n_rows * pages.n_kv_heads),
                k);
    if (engine->config.v_norm)
        hp_norm(engine, value_norm(run), v);
    rotate(run, k, pages.n_kv_heads, false);
    engine->kernels->store(engine->device,
                           &(HpCaching){pages, k, v, pass->slots, run->n_rows,
                                        (const HpFork *)pass->forks->data, pass->forks->len});
}

static const float *gated_output(const HpBlockRun *run)
{
    HpEngine *engine = run->engine;
    float *const *saved = run->tape->saved;
    if (!engine->config.gates_attention)
        return saved[ATTENDED];
    hp_glu(engine, HP_SIGMOID, run->n_rows * query_width(engine, run->block), saved[GATE],
           saved[ATTENDED], engine->buffers.work[2]);
    return engine->buffers.work[2];
}

static const float *forward(const HpBlockRun *run, const float *x)
{
    HpAttention op = attention_of(run);
    if (hp_weight_in(run->block, HP_K))
        store_keys(run, x, op.pages);
    if (run->pass->attending == HP_ATTEND_KEYS_ONLY)
        return NULL;
    make_queries(run, x);
    if (run->pass->attending == HP_ATTEND_FULLY)
        run->engine->kernels->attention(run->engine->device, &op);
    return gated_output(run);
}

/* ---- Backward ---- */

/* Sets dout to the gradient of the attention's own output. The tape's gate becomes its gradient. */
static void output_backward(const HpBlockRun *run, const float *dy, float *dout)
{
    HpEngine *engine = run->engine;
    if (!engine->config.gates_attention) {
        hp_project_backward(run, HP_OUT, gated_output(run), dy, NULL, dout);
        return;
    }
    size_t width = query_width(engine, run->block);
    float *dgated = engine->buffers.work[0];
    hp_project_backward(run, HP_OUT, gated_output(run), dy, NULL, dgated);
    hp_scale(engine, run->n_rows, width, 1, run->tape->saved[ATTENDED], NULL, dout);
    hp_glu_backward(engine, HP_SIGMOID, run->n_rows * width, run->tape->saved[GATE], dout, dgated);
}

static void queries_backward(const HpBlockRun *run, const float *x, float *dq, float *dx)
{
    HpEngine *engine = run->engine;
    size_t n = run->n_rows * engine->config.n_heads, dim = run->block->shape.head_dim;
    rescale_queries(run, dq);
    rotate(run, dq, engine->config.n_heads, true);
    if (engine->config.qk_norm)
        hp_norm_backward(engine, hp_block_norm(run, HP_Q_NORM, run->tape->saved[RAW_Q], n), dq,
                         NULL, dq);
    if (engine->config.gates_attention) {
        float *both = engine->buffers.work[2];
        hp_join(engine, n, dim, dq, both, 2 * dim);
        hp_join(engine, n, dim, run->tape->saved[GATE], both + dim, 2 * dim);
        dq = both;
    }
    hp_project_backward(run, HP_Q, x, dq, NULL, dx);
}

/* Adds to dx. Any later block that shares these keys has already added to dk and dv. */
static void keys_backward(const HpBlockRun *run, const float *x, float *dx)
{
    HpEngine *engine = run->engine;
    float *dk = run->block->dk, *dv = run->block->dv;
    size_t n_heads = run->block->shape.n_kv_heads;
    bool has_v_proj = hp_weight_in(run->block, HP_V) != NULL;
    rotate(run, dk, n_heads, true);
    if (engine->config.qk_norm)
        hp_norm_backward(
            engine, hp_block_norm(run, HP_K_NORM, run->tape->saved[RAW_K], run->n_rows * n_heads),
            dk, NULL, dk);
    if (engine->config.v_norm)
        hp_norm_backward(engine, value_norm(run), dv, has_v_proj ? NULL : dk, has_v_proj ? dv : dk);
    hp_project_backward(run, HP_K, x, dk, dx, dx);
    if (has_v_proj)
        hp_project_backward(run, HP_V, x, dv, dx, dx);
}

static void backward(const HpBlockRun *run, const float *x, const float *dy, float *dx)
{
    HpEngine *engine = run->engine;
    float *const *work = engine->buffers.work;
    const HpLoadedBlock *keys = &engine->blocks[run->block->shape.kv_block];
    HpAttention op = attention_of(run);
    if (run->pass->attending == HP_ATTEND_KEYS_ONLY) {
        engine->kernels->zero(engine->device, dx, run->n_rows * engine->config.hidden * sizeof *dx);
    } else {
        output_backward(run, dy, work[1]);
        op.dout = work[1];
        op.dq = work[0];
        op.spare = work[2];
        op.dk = keys->dk;
        op.dv = keys->dv;
        engine->kernels->attention_backward(engine->device, &op);
        queries_backward(run, x, op.dq, dx);
    }
    if (keys == run->block)
        keys_backward(run, x, dx);
}

const HpBlockOps hp_attention_block = {true, needs, forward, backward};
