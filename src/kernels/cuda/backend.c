/* Each operation of the table, as commands for the GPU. */
#include "kernels/cuda/backend.h"

#include "kernels/cuda/queue.h"

#include <glib.h>

enum {
    MOST_PARTS = 32, /* that the rows of a sum are shared out in */
    MOST_SQUARES_BLOCKS = 1024,
    WIDE_PICK = 4096,        /* logits that repay a block of more than one warp */
    PRODUCT_ALIGNMENT = 128, /* in bf16 values; cuBLAS is fastest on operands that have it */
};

static void upload(HpDevice *device, float *to, const float *from, size_t n)
{
    hp_cuda_upload(device, to, from, n * sizeof *to);
}

static void download(HpDevice *device, float *to, const float *from, size_t n)
{
    hp_cuda_download(device, to, from, n * sizeof *to);
}

static const int32_t *stage_indices(HpDevice *device, const int32_t *indices, size_t n)
{
    return n > 0 ? hp_cuda_stage(device, indices, n * sizeof *indices) : NULL;
}

/* ---- Matrices are row-major bf16. cuBLAS sees each as its transpose, in column-major order. ----
 */

static size_t matrix_bytes(size_t n_out, size_t n_in)
{
    return n_out * n_in * sizeof(uint16_t);
}

static void round_floats(HpDevice *device, uint16_t *to, const float *from, size_t n)
{
    hp_launch_round_floats(device, hp_grid_of_elements(n), (HpRoundArgs){to, from, n});
}

static void pack(HpDevice *device, const HpPack *op)
{
    size_t width = op->matrix.n_in;
    round_floats(device, (uint16_t *)op->matrix.data + op->first_row * width, op->rows,
                 op->n_rows * width);
}

static void unpack_rows(HpDevice *device, float *to, HpMatrix from, const int32_t *rows, size_t n)
{
    hp_launch_unpack_rows(device, hp_grid_of_rows(n, from.n_in),
                          (HpUnpackArgs){to, from.data, stage_indices(device, rows, n), from.n_in});
}

/* Room for two operands. Returns the first's. */
static uint16_t *operands(HpDevice *device, size_t n_first, size_t n_second, uint16_t **second)
{
    size_t offset = hp_divide_up(n_first, PRODUCT_ALIGNMENT) * PRODUCT_ALIGNMENT;
    uint16_t *first = hp_cuda_scratch(device, (offset + n_second) * sizeof *first);
    *second = first + offset;
    return first;
}

/* y = alpha x weight' + beta y. */
static void project(HpDevice *device, const HpLinear *op, float *y, const uint16_t *x,
                    HpMatrix weight, float alpha, float beta)
{
    hp_cuda_multiply(device, (HpProduct){y, weight.data, x, weight.n_out, op->n_rows, weight.n_in,
                                         op->is_turned ? CUBLAS_OP_N : CUBLAS_OP_T, CUBLAS_OP_N,
                                         alpha, beta});
}

static void linear(HpDevice *device, const HpLinear *op)
{
    size_t n_x = op->n_rows * op->weight.n_in,
           n_low = op->down.data ? op->n_rows * op->down.n_out : 0;
    if (n_x == 0)
        return;
    uint16_t *low = NULL, *x = operands(device, n_x, n_low, &low);
    round_floats(device, x, op->x, n_x);
    if (op->bias || (op->add && op->add != op->y))
        hp_launch_start_rows(device, hp_grid_of_rows(op->n_rows, op->weight.n_out),
                             (HpStartArgs){op->y, op->bias, op->add, op->weight.n_out});
    project(device, op, op->y, x, op->weight, 1, op->bias || op->add ? 1 : 0);
    if (!op->down.data)
        return;
    project(device, op, op->low, x, op->down, op->scale, 0);
    round_floats(device, low, op->low, n_low);
    project(device, op, op->y, low, op->up, 1, 1);
}

static void outer(HpDevice *device, const HpOuter *op)
{
    size_t n_x = op->n_rows * op->n_in, n_dy = op->n_rows * op->n_out;
    if (n_x == 0)
        return;
    uint16_t *dy = NULL, *x = operands(device, n_x, n_dy, &dy);
    round_floats(device, x, op->x, n_x);
    round_floats(device, dy, op->dy, n_dy);
    hp_cuda_multiply(device, (HpProduct){op->sum, x, dy, op->n_in, op->n_out, op->n_rows,
                                         CUBLAS_OP_N, CUBLAS_OP_T, 1, 1});
}

/* ---- Attention ---- */

static size_t page_bytes(size_t n_kv_heads, size_t head_dim)
{
    return n_kv_heads * 2 * HP_PAGE_TOKENS * hp_page_pitch(head_dim) * sizeof(uint16_t);
}

static void store(HpDevice *device, const HpCaching *op)
{
    size_t n_heads = op->pages.n_kv_heads;
    hp_launch_store(
        device, (HpGrid){op->n_rows, n_heads, HP_WARP},
        (HpStoreArgs){op->pages, op->k, op->v, stage_indices(device, op->slots, op->n_rows)});
    if (op->n_forks == 0)
        return;
    const HpFork *forks = hp_cuda_stage(device, op->forks, op->n_forks * sizeof *forks);
    size_t n_words = HP_PAGE_TOKENS * hp_page_pitch(op->pages.head_dim) / 2;
    hp_launch_fork_pages(device,
                         (HpGrid){hp_divide_up(n_words, HP_MOST_THREADS), n_heads, HP_MOST_THREADS},
                         (HpForkArgs){op->pages, forks, op->n_forks});
}

/* Returns where they start. */
static int32_t append(GArray *list, const void *words, size_t size_bytes)
{
    g_assert(list->len + size_bytes / sizeof(int32_t) <= G_MAXINT32);
    int32_t offset = (int32_t)list->len;
    g_array_append_vals(list, words, (guint)(size_bytes / sizeof(int32_t)));
    return offset;
}

typedef struct {
    HpAttentionArgs args;
    HpGrid of_queries, of_keys;
} Listed;

/* Stages the spans, their tiles, their pages and, going backwards, their key rows. */
static Listed list_spans(HpDevice *device, const HpAttention *op, bool is_backward)
{
    g_autoptr(GArray) list = g_array_new(FALSE, TRUE, sizeof(int32_t));
    g_array_set_size(list, (guint)(op->n_spans * sizeof(HpListedSpan) / sizeof(int32_t)));
    size_t n_kv_heads = op->pages.n_kv_heads, group = op->n_heads / n_kv_heads, n_tiles = 0,
           longest = 0;
    g_assert(op->n_rows * group <= G_MAXINT32 - HP_ATTENTION_ROWS);
    for (size_t i = 0; i < op->n_spans; i++)
        for (size_t first = 0; first < op->spans[i].n_rows * group;
             first += HP_ATTENTION_ROWS, n_tiles++)
            append(list, &(HpListedTile){(int32_t)i, (int32_t)first}, sizeof(HpListedTile));
    for (size_t i = 0; i < op->n_spans; i++) {
        const HpSpan *span = &op->spans[i];
        size_t end = span->first_position + span->n_rows;
        HpListedSpan listed = {(int32_t)span->first_row, (int32_t)span->n_rows,
                               (int32_t)span->first_position, 0, 0};
        listed.pages_offset =
            append(list, span->pages, hp_divide_up(end, HP_PAGE_TOKENS) * sizeof *span->pages);
        if (is_backward)
            listed.key_rows_offset = append(list, span->key_rows, end * sizeof *span->key_rows);
        g_array_index(list, HpListedSpan, i) = listed;
        longest = MAX(longest, end);
    }
    return (Listed){{op->pages, stage_indices(device, (const int32_t *)list->data, list->len),
                     op->n_spans, op->n_heads, op->q, op->dout, op->out, op->log_sum, op->dq,
                     op->dk, op->dv, op->spare},
                    {n_tiles, n_kv_heads, HP_ATTENTION_THREADS},
                    {hp_divide_up(longest, HP_ATTENTION_ROWS), n_kv_heads, HP_ATTENTION_THREADS}};
}

static const struct Sized {
    size_t dim;
    void (*forward)(HpDevice *, HpGrid, HpAttentionArgs);
    void (*dq)(HpDevice *, HpGrid, HpAttentionArgs);
    void (*dkv)(HpDevice *, HpGrid, HpAttentionArgs);
} sizes[] = {
    {64, hp_launch_attention_64, hp_launch_attention_dq_64, hp_launch_attention_dkv_64},
    {128, hp_launch_attention_128, hp_launch_attention_dq_128, hp_launch_attention_dkv_128},
    {HP_MAX_HEAD_DIM, hp_launch_attention_256, hp_launch_attention_dq_256,
     hp_launch_attention_dkv_256},
};

static const struct Sized *sized_for(const HpAttention *op)
{
    const struct Sized *sized = sizes;
    while (sized->dim < op->pages.head_dim)
        sized++;
    return sized;
}

static void attention(HpDevice *device, const HpAttention *op)
{
    Listed listed = list_spans(device, op, false);
    sized_for(op)->forward(device, listed.of_queries, listed.args);
}

static void attention_backward(HpDevice *device, const HpAttention *op)
{
    Listed listed = list_spans(device, op, true);
    hp_launch_attention_means(device, hp_grid_of_rows(op->n_rows * op->n_heads, op->pages.head_dim),
                              listed.args);
    sized_for(op)->dq(device, listed.of_queries, listed.args);
    sized_for(op)->dkv(device, listed.of_keys, listed.args);
}

/* ---- Rows and elements ---- */

/* A thread for each column, in each of up to n parts. */
static HpGrid grid_of_columns(size_t width, size_t n)
{
    size_t n_threads = MIN(hp_divide_up(width, HP_WARP) * HP_WARP, HP_MOST_THREADS);
    return (HpGrid){hp_divide_up(width, n_threads), MIN(n, MOST_PARTS), n_threads};
}

static HpNormArgs norm_args(const HpNorm *op, float *to)
{
    return (HpNormArgs){op->x, op->weight, op->dy,    op->add, to,
                        NULL,  op->n_rows, op->width, op->eps};
}

static void norm(HpDevice *device, const HpNorm *op)
{
    hp_launch_norm(device, hp_grid_of_rows(op->n_rows, op->width), norm_args(op, op->y));
}

/* The weight's gradient comes first, since dx may overwrite dy. */
static void norm_backward(HpDevice *device, const HpNorm *op)
{
    HpGrid rows = hp_grid_of_rows(op->n_rows, op->width);
    if (op->dweight && op->n_rows > 0) {
        HpGrid parts = grid_of_columns(op->width, op->n_rows);
        HpNormArgs args = norm_args(
            op, hp_cuda_scratch(device, (parts.y * op->width + op->n_rows) * sizeof(float)));
        args.inverse_rms = args.to + parts.y * op->width;
        hp_launch_norm_scales(device, rows, args);
        hp_launch_norm_weight_parts(device, parts, args);
        hp_launch_add_parts(
            device, grid_of_columns(op->width, 1),
            (HpRows){.to = op->dweight, .from = args.to, .n = parts.y, .width = op->width});
    }
    hp_launch_norm_backward(device, rows, norm_args(op, op->dx));
}

static void swiglu(HpDevice *device, const HpSwiglu *op)
{
    hp_launch_swiglu(device, hp_grid_of_elements(op->n), *op);
}

static void swiglu_backward(HpDevice *device, const HpSwiglu *op)
{
    hp_launch_swiglu_backward(device, hp_grid_of_elements(op->n), *op);
}

static void rope(HpDevice *device, const HpRope *op)
{
    hp_launch_rope(device, hp_grid_of_rows(op->n_rows, op->n_heads * op->head_dim),
                   (HpRopeArgs){op->x, stage_indices(device, op->positions, op->n_rows), op->table,
                                op->n_heads, op->head_dim, op->back ? -1 : 1});
}

/* The operation with its lists on the GPU. */
static HpRows staged_rows(HpDevice *device, const HpRows *op)
{
    HpRows args = *op;
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(int32_t));
    if (op->to_rows)
        append(list, op->to_rows, op->n * sizeof *op->to_rows);
    if (op->from_rows)
        append(list, op->from_rows, op->n * sizeof *op->from_rows);
    const int32_t *staged = stage_indices(device, (const int32_t *)list->data, list->len);
    args.to_rows = op->to_rows ? staged : NULL;
    args.from_rows = op->from_rows && staged ? staged + (list->len - op->n) : NULL;
    return args;
}

static void copy_rows(HpDevice *device, const HpRows *op)
{
    hp_launch_copy_rows(device, hp_grid_of_rows(op->n, op->width), staged_rows(device, op));
}

static void add_rows(HpDevice *device, const HpRows *op)
{
    hp_launch_add_rows(device, grid_of_columns(op->width, op->n), staged_rows(device, op));
}

static void dot_rows(HpDevice *device, const HpRows *op)
{
    hp_launch_dot_rows(device, hp_grid_of_rows(op->n, op->width), staged_rows(device, op));
}

/* ---- The head and the optimiser ---- */

static HpGrid grid_of_picks(const HpSoftmax *op)
{
    size_t widest = 0;
    for (size_t i = 0; i < op->n_picks; i++)
        widest = MAX(widest, op->picks[i].n);
    return (HpGrid){op->n_picks, 1, widest >= WIDE_PICK ? HP_MOST_THREADS : HP_WARP};
}

static void softmax(HpDevice *device, const HpSoftmax *op)
{
    g_autofree HpPicked *made = g_new(HpPicked, op->n_picks);
    HpPicked *on_gpu = hp_cuda_scratch(device, op->n_picks * sizeof *made);
    const HpPick *picks = hp_cuda_stage(device, op->picks, op->n_picks * sizeof *picks);
    hp_launch_softmax(device, grid_of_picks(op), (HpSoftmaxArgs){op->logits, picks, on_gpu});
    hp_cuda_download(device, made, on_gpu, op->n_picks * sizeof *made);
    for (size_t i = 0; i < op->n_picks; i++) {
        HpPick *pick = &op->picks[i];
        pick->index = made[i].index;
        pick->logp = made[i].logp;
        pick->top = made[i].top;
        pick->total = made[i].total;
    }
}

static void softmax_backward(HpDevice *device, const HpSoftmax *op)
{
    const HpPick *picks = hp_cuda_stage(device, op->picks, op->n_picks * sizeof *picks);
    hp_launch_softmax_backward(device, grid_of_picks(op), (HpSoftmaxArgs){op->logits, picks, NULL});
}

static double sum_squares(HpDevice *device, const float *x, size_t n)
{
    double sums[MOST_SQUARES_BLOCKS], total = 0;
    HpGrid grid = hp_grid_of_elements(n);
    grid.x = CLAMP(grid.x, 1, MOST_SQUARES_BLOCKS);
    double *on_gpu = hp_cuda_scratch(device, sizeof sums);
    hp_launch_sum_squares(device, grid, (HpSquaresArgs){x, n, on_gpu});
    hp_cuda_download(device, sums, on_gpu, grid.x * sizeof *sums);
    for (size_t i = 0; i < grid.x; i++)
        total += sums[i];
    return total;
}

static void update(HpDevice *device, const HpUpdate *op)
{
    size_t unpadded_bytes = offsetof(HpUpdate, root_correction2) + sizeof op->root_correction2;
    hp_cuda_launch(device, HP_KERNEL_update, hp_grid_of_elements(op->n), op, unpadded_bytes);
}

/* Goes on for long enough that the cost of a launch doesn't count. */
static double spin(HpDevice *device)
{
    enum { BLOCKS_PER_PROCESSOR = 2, MMA_OPERATIONS = 2 * 16 * 8 * 16, LEAST_US = 20000 };
    HpGrid grid = {(size_t)hp_cuda.n_processors * BLOCKS_PER_PROCESSOR, 1, HP_MOST_THREADS};
    size_t n_threads = grid.x * grid.n_threads, n_warps = n_threads / HP_WARP;
    HpSpinArgs args = {hp_cuda_scratch(device, n_threads * sizeof(float)), 16};
    double operations = 0;
    for (gint64 start_us = g_get_monotonic_time(); g_get_monotonic_time() - start_us < LEAST_US;
         args.n_rounds *= 2) {
        hp_launch_spin(device, grid, args);
        hp_cuda_gpu.wait(device);
        operations += (double)(n_warps * args.n_rounds) * HP_SPIN_CHAINS * MMA_OPERATIONS;
    }
    return operations;
}

static const HpKernels kernels = {
    .name = "cuda",
    .gpu = &hp_cuda_gpu,
    .open = hp_cuda_open,
    .close = hp_cuda_close,
    .alloc = hp_cuda_alloc,
    .zero = hp_cuda_zero,
    .upload = upload,
    .download = download,
    .matrix_bytes = matrix_bytes,
    .pack = pack,
    .unpack_rows = unpack_rows,
    .linear = linear,
    .outer = outer,
    .page_bytes = page_bytes,
    .store = store,
    .attention = attention,
    .attention_backward = attention_backward,
    .norm = norm,
    .norm_backward = norm_backward,
    .swiglu = swiglu,
    .swiglu_backward = swiglu_backward,
    .rope = rope,
    .copy_rows = copy_rows,
    .add_rows = add_rows,
    .dot_rows = dot_rows,
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .sum_squares = sum_squares,
    .update = update,
    .spin = spin,
};

HpCudaSearch hp_cuda_search(void)
{
    HpCudaSearch search = {0};
    search.obstacle = hp_cuda_start(&search.is_present);
    search.kernels = search.obstacle ? NULL : &kernels;
    return search;
}
