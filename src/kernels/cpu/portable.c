/* The reference kernels: plain loops over row-major fp32 weights, keys and values. PyTorch checks
 * these, and these check the fast sets. */
enum { LANES = 4, SPIN_PRODUCTS = 1 };

#include "kernels/cpu/quantise.h"
#include "kernels/cpu/table.h"
#include "kernels/cpu/unmasked.h"

INLINE Vec vec_fma(Vec a, Vec b, Vec c)
{
    return a * b + c;
}

INLINE Vec multiply_add(Vec left, Vec weights, Vec sum)
{
    return vec_fma(left, sum, weights);
}

INLINE Vec vec_max(Vec a, Vec b)
{
    return vec_select(a > b, a, b);
}

/* ---- Matrices ---- */

static size_t matrix_bytes(size_t n_out, size_t n_in)
{
    return n_out * n_in * sizeof(float);
}

static float *matrix_row(HpMatrix matrix, size_t row)
{
    return (float *)matrix.data + row * matrix.n_in;
}

static void pack(HpDevice *device, const HpPack *op)
{
    hp_cpu_copy(device, matrix_row(op->matrix, op->first_row), op->rows,
                op->n_rows * op->matrix.n_in);
}

static void transpose(HpDevice *device, HpMatrix to, HpMatrix from)
{
    (void)device;
    for (size_t out = 0; out < from.n_out; out++)
        for (size_t in = 0; in < from.n_in; in++)
            matrix_row(to, in)[out] = matrix_row(from, out)[in];
}

static void unpack_rows(HpDevice *device, float *to, HpMatrix from, const int32_t *rows, size_t n)
{
    copy_rows(
        device,
        &(HpRows){.to = to, .from = from.data, .from_rows = rows, .n = n, .width = from.n_in});
}

enum { ROWS_AT_ONCE = 4 };

/* Sets y[r] to row_dot of w with row r of x, for up to ROWS_AT_ONCE rows. One sum alone would
 * spend most of its time waiting for its last addition. */
static void row_dots(float *y, const float *x, size_t n_rows, const float *w, size_t n)
{
    if (n_rows < ROWS_AT_ONCE) {
        for (size_t r = 0; r < n_rows; r++)
            y[r] = row_dot(x + r * n, w, n);
        return;
    }
    Vec sums[ROWS_AT_ONCE] = {{0}};
    size_t whole = n / LANES * LANES;
    for (size_t i = 0; i < whole; i += LANES) {
        UNROLL
        for (size_t r = 0; r < ROWS_AT_ONCE; r++)
            sums[r] = vec_fma(vec_load(x + r * n + i), vec_load(w + i), sums[r]);
    }
    Vec rest = vec_load_part(w + whole, n - whole);
    for (size_t r = 0; r < ROWS_AT_ONCE; r++)
        y[r] = vec_sum(vec_fma(vec_load_part(x + r * n + whole, n - whole), rest, sums[r]));
}

static void linear_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpLinear *op = data;
    size_t n_in = op->weight.n_in, n_out = op->weight.n_out, rank = op->down.n_out;
    for (size_t out = first; out < end; out++) {
        float dots[ROWS_AT_ONCE];
        for (size_t row = 0; row < op->n_rows; row++) {
            if (row % ROWS_AT_ONCE == 0)
                row_dots(dots, op->x + row * n_in, op->n_rows - row, matrix_row(op->weight, out),
                         n_in);
            float y = dots[row % ROWS_AT_ONCE];
            if (op->down.data)
                y += row_dot(op->low + row * rank, matrix_row(op->up, out), rank);
            if (op->bias)
                y += op->bias[out];
            op->y[row * n_out + out] = op->add ? y + op->add[row * n_out + out] : y;
        }
    }
}

static void linear(HpDevice *device, const HpLinear *op)
{
    size_t cost = op->n_rows * op->weight.n_in;
    if (op->down.data) {
        HpLinear down = {.y = op->low, .x = op->x, .n_rows = op->n_rows, .weight = op->down};
        hp_cpu_for(device, op->down.n_out, cost, linear_range, &down);
        for (size_t i = 0; i < op->n_rows * op->down.n_out; i++)
            op->low[i] *= op->scale;
    }
    hp_cpu_for(device, op->weight.n_out, cost, linear_range, op);
}

static void outer_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpOuter *op = data;
    for (size_t out = first; out < end; out++)
        for (size_t row = 0; row < op->n_rows; row++)
            row_add(op->sum + out * op->n_in, op->x + row * op->n_in, op->dy[row * op->n_out + out],
                    op->n_in);
}

static void outer(HpDevice *device, const HpOuter *ops, size_t n)
{
    for (const HpOuter *op = ops; op < ops + n; op++)
        hp_cpu_for(device, op->n_out, op->n_rows * op->n_in, outer_range, op);
}

/* ---- Quantised matrices. They hold the rounded values in fp32, and so save no memory. ---- */

static size_t quantised_bytes(size_t n_out, size_t n_in, size_t bits)
{
    (void)bits;
    return matrix_bytes(n_out, n_in);
}

static void quantised_pack(HpDevice *device, const HpPack *op, size_t bits)
{
    (void)device;
    size_t n_in = op->matrix.n_in;
    for (size_t row = 0; row < op->n_rows; row++) {
        float *to = matrix_row(op->matrix, op->first_row + row);
        for (size_t in = 0; in < n_in; in += HP_BLOCK_WEIGHTS) {
            RoundedBlock block;
            round_block(&block, op->rows + row * n_in + in, n_in - in, bits);
            for (size_t i = 0; i < min_size(HP_BLOCK_WEIGHTS, n_in - in); i++)
                to[in + i] = hp_bf16_to_float(block.scale) * (float)block.multiples[i];
        }
    }
}

static void quantised_unpack_rows(HpDevice *device, float *to, HpMatrix from, const int32_t *rows,
                                  size_t n, size_t bits)
{
    (void)bits;
    unpack_rows(device, to, from, rows, n);
}

static void quantised_linear(HpDevice *device, const HpLinear *op, size_t bits)
{
    (void)bits;
    linear(device, op);
}

static void backward_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpLinear *op = data;
    size_t n_in = op->weight.n_in, n_out = op->weight.n_out;
    for (size_t row = first; row < end; row++) {
        float *y = op->y + row * n_in;
        for (size_t in = 0; in < n_in; in++)
            y[in] = op->add ? op->add[row * n_in + in] : 0;
        for (size_t out = 0; out < n_out; out++)
            row_add(y, matrix_row(op->weight, out), op->x[row * n_out + out], n_in);
    }
}

static void quantised_backward(HpDevice *device, const HpLinear *op, size_t bits)
{
    (void)bits;
    hp_cpu_for(device, op->n_rows, op->weight.n_out * op->weight.n_in, backward_range, op);
}

static const HpQuantisedKernels *quantised(void)
{
    static const HpQuantisedKernels kernels = {quantised_bytes, quantised_pack,
                                               quantised_unpack_rows, quantised_linear,
                                               quantised_backward};
    return &kernels;
}

/* ---- Attention. A slot holds the keys of every head, and then the values. ---- */

static size_t page_bytes(size_t n_kv_heads, size_t head_dim)
{
    return 2 * n_kv_heads * head_dim * HP_PAGE_TOKENS * sizeof(float);
}

static size_t kv_width(const HpPages *pages)
{
    return pages->n_kv_heads * pages->head_dim;
}

static float *slot_at(const HpPages *pages, size_t page, size_t place)
{
    return (float *)(pages->data + page * pages->page_stride_bytes) + place * 2 * kv_width(pages);
}

static const float *key_at(const HpPages *pages, const HpSpan *span, size_t position, size_t head)
{
    return slot_at(pages, span->pages[position / HP_PAGE_TOKENS], position % HP_PAGE_TOKENS) +
           head * pages->head_dim;
}

static void store(HpDevice *device, const HpCaching *op)
{
    size_t width = kv_width(&op->pages);
    for (size_t row = 0; row < op->n_rows; row++) {
        float *slot =
            slot_at(&op->pages, op->slots[row] / HP_PAGE_TOKENS, op->slots[row] % HP_PAGE_TOKENS);
        hp_cpu_copy(device, slot, op->k + row * width, width);
        hp_cpu_copy(device, slot + width, op->v + row * width, width);
    }
    for (size_t i = 0; i < op->n_forks; i++)
        hp_cpu_copy(device, slot_at(&op->pages, op->forks[i].to, 0),
                    slot_at(&op->pages, op->forks[i].from, 0), 2 * width * op->forks[i].n_slots);
}

/* One head of one row. */
typedef struct {
    const HpSpan *span;
    size_t index; /* row * n_heads + head */
    size_t kv_head, first_key, end_key;
} Query;

static void attend(const HpAttention *op, Query query, float *scores)
{
    size_t dim = op->pages.head_dim;
    float scale = 1 / sqrtf((float)dim), *out = op->out + query.index * dim;
    for (size_t i = query.first_key; i < query.end_key; i++)
        scores[i] = scale * row_dot(op->q + query.index * dim,
                                    key_at(&op->pages, query.span, i, query.kv_head), dim);
    double top = row_max(scores + query.first_key, query.end_key - query.first_key), total = 0;
    for (size_t i = query.first_key; i < query.end_key; i++)
        total += exp(scores[i] - top);
    double log_sum_exp = top + log(total);
    op->log_sum_exp[query.index] = (float)log_sum_exp;
    memset(out, 0, dim * sizeof *out);
    for (size_t i = query.first_key; i < query.end_key; i++)
        row_add(out, key_at(&op->pages, query.span, i, query.kv_head) + kv_width(&op->pages),
                (float)exp(scores[i] - log_sum_exp), dim);
}

static void attend_backward(const HpAttention *op, Query query)
{
    size_t dim = op->pages.head_dim, width = kv_width(&op->pages), at = query.index * dim;
    const float *q = op->q + at, *dout = op->dout + at;
    float scale = 1 / sqrtf((float)dim), mean = row_dot(dout, op->out + at, dim);
    memset(op->dq + at, 0, dim * sizeof *op->dq);
    for (size_t i = query.first_key; i < query.end_key; i++) {
        const float *key = key_at(&op->pages, query.span, i, query.kv_head);
        float prob = expf(scale * row_dot(q, key, dim) - op->log_sum_exp[query.index]);
        float dscore = scale * prob * (row_dot(dout, key + width, dim) - mean);
        size_t key_offset = query.span->key_rows[i] * width + query.kv_head * dim;
        row_add(op->dq + at, key, dscore, dim);
        row_add(op->dk + key_offset, q, dscore, dim);
        row_add(op->dv + key_offset, dout, prob, dim);
    }
}

/* A thread takes whole key heads, so that no two add to the same gradient. */
static void attention_range(const void *data, size_t first, size_t end, void *scratch)
{
    const HpAttention *op = data;
    size_t group = op->n_heads / op->pages.n_kv_heads;
    for (size_t head = first * group; head < end * group; head++) {
        for (const HpSpan *span = op->spans; span < op->spans + op->n_spans; span++) {
            for (size_t i = 0; i < span->n_rows; i++) {
                Query query = {span, (span->first_row + i) * op->n_heads + head, head / group,
                               window_start(op, span->first_position + i),
                               span->first_position + i + 1};
                if (op->dout)
                    attend_backward(op, query);
                else
                    attend(op, query, scratch);
            }
        }
    }
}

static void attention_backward(HpDevice *device, const HpAttention *op)
{
    hp_cpu_for(device, op->pages.n_kv_heads, HP_COSTLY, attention_range, op);
}

static void attention(HpDevice *device, const HpAttention *op)
{
    HpAttention forward = *op;
    forward.dout = NULL;
    hp_cpu_for(device, op->pages.n_kv_heads, HP_COSTLY, attention_range, &forward);
}

const HpKernels hp_kernels_portable = CPU_KERNELS("portable");
