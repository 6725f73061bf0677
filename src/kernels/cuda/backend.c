/* The table of operations, and those that work on rows and elements, as commands for the GPU. */
#include "kernels/cuda/backend.h"

#include "kernels/cuda/attention.h"
#include "kernels/cuda/growing.h"
#include "kernels/cuda/links.h"
#include "kernels/cuda/products.h"
#include "kernels/cuda/queue.h"

#include <glib.h>

enum {
    MOST_PARTS = 32, /* that the rows of a sum are shared out in */
    MOST_SQUARES_BLOCKS = 1024,
    LOGITS_PER_THREAD = 16,
};

static void upload(HpDevice *device, float *to, const float *from, size_t n)
{
    hp_cuda_upload(device, to, from, n * sizeof *to);
}

static void download(HpDevice *device, float *to, const float *from, size_t n)
{
    hp_cuda_download(device, to, from, n * sizeof *to);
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
                        NULL,  op->n_rows, op->width, op->eps, op->offset};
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

static void glu(HpDevice *device, const HpGlu *op)
{
    hp_launch_glu(device, hp_grid_of_elements(op->n), *op);
}

static void glu_backward(HpDevice *device, const HpGlu *op)
{
    hp_launch_glu_backward(device, hp_grid_of_elements(op->n), *op);
}

static void rope(HpDevice *device, const HpRope *op)
{
    hp_launch_rope(device, hp_grid_of_rows(op->n_rows, op->n_heads * op->head_dim),
                   (HpRopeArgs){op->x, hp_cuda_stage_indices(device, op->positions, op->n_rows),
                                op->table, op->n_heads, op->head_dim, op->n_rotated,
                                op->inverse ? -1 : 1});
}

static void columns(HpDevice *device, const HpColumns *op)
{
    hp_launch_columns(device, hp_grid_of_rows(op->n_rows, op->width), *op);
}

/* The operation with its lists on the GPU. */
static HpRows staged_rows(HpDevice *device, const HpRows *op)
{
    HpRows args = *op;
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(int32_t));
    if (op->to_rows)
        g_array_append_vals(list, op->to_rows, (guint)op->n);
    if (op->from_rows)
        g_array_append_vals(list, op->from_rows, (guint)op->n);
    const int32_t *staged = hp_cuda_stage_indices(device, (const int32_t *)list->data, list->len);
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

/* ---- Recurrent operations ---- */

static void stage_segments(HpDevice *device, HpStates *states)
{
    states->segments =
        hp_cuda_stage(device, states->segments, states->n_segments * sizeof(HpSegment));
}

/* The blocks that may share the segments out: one, if any starts from another's state. */
static size_t count_segment_parts(const HpStates *states)
{
    enum { MOST_SEGMENT_PARTS = 256 };
    for (size_t i = 0; i < states->n_segments; i++)
        for (size_t j = 0; states->segments[i].from >= 0 && j < states->n_segments; j++)
            if (states->segments[j].to == states->segments[i].from)
                return 1;
    return MIN(states->n_segments, MOST_SEGMENT_PARTS);
}

static void convolution(HpDevice *device, const HpConvolution *op)
{
    HpConvolution args = *op;
    HpGrid grid = grid_of_columns(op->width, 1);
    grid.y = count_segment_parts(&op->states);
    stage_segments(device, &args.states);
    hp_launch_convolution(device, grid, args);
}

static void convolution_backward(HpDevice *device, const HpConvolution *op)
{
    HpConvolution args = *op;
    stage_segments(device, &args.states);
    hp_launch_convolution_backward(device, grid_of_columns(op->width, 1), args);
}

static void scan(HpDevice *device, const HpScan *op)
{
    HpScan args = *op;
    HpGrid grid = {op->n_heads, count_segment_parts(&op->states),
                   hp_round_up(op->value_dim, HP_WARP)};
    stage_segments(device, &args.states);
    hp_launch_scan(device, grid, args);
}

static void scan_backward(HpDevice *device, const HpScan *op)
{
    HpScan args = *op;
    size_t key_bytes = op->n_rows * op->n_key_heads * op->key_dim * sizeof(float);
    hp_cuda_zero(device, op->dq, key_bytes);
    hp_cuda_zero(device, op->dk, key_bytes);
    stage_segments(device, &args.states);
    size_t n_threads = hp_round_up(MAX(op->key_dim, op->value_dim), HP_WARP);
    hp_launch_scan_backward(device, (HpGrid){op->n_key_heads, 1, n_threads}, args);
}

/* ---- The head and the optimiser ---- */

static HpGrid grid_of_picks(const HpSoftmax *op)
{
    size_t widest = 0;
    for (size_t i = 0; i < op->n_picks; i++)
        widest = MAX(widest, op->picks[i].n);
    size_t n_threads = hp_round_up(widest / LOGITS_PER_THREAD, HP_WARP);
    return (HpGrid){op->n_picks, 1, CLAMP(n_threads, 2 * HP_WARP, HP_SOFTMAX_THREADS)};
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

/* The measure of peak speed. It runs for long enough that the cost of a launch doesn't count. */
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
        hp_cuda_wait(device);
        operations += (double)(n_warps * args.n_rounds) * HP_SPIN_CHAINS * MMA_OPERATIONS;
    }
    return operations;
}

static const HpGpu gpu = {
    .free_bytes = hp_cuda_free_bytes,
    .promised_bytes = hp_growing_promised_bytes,
    .taken_bytes = hp_cuda_taken_bytes,
    .alloc_growing = hp_cuda_alloc_growing,
    .grow = hp_cuda_grow,
    .adapted_bytes = hp_cuda_adapted_bytes,
    .place_adapted = hp_cuda_place_adapted,
    .reserve = hp_cuda_reserve,
    .submit = hp_cuda_submit,
    .wait = hp_cuda_wait,
    .link = hp_cuda_link,
    .sum_shards = hp_cuda_sum_shards,
    .spread_shards = hp_cuda_spread_shards,
};

static const HpKernels kernels = {
    .name = "cuda",
    .gpu = &gpu,
    .open = hp_cuda_open,
    .close = hp_cuda_close,
    .alloc = hp_cuda_alloc,
    .zero = hp_cuda_zero,
    .upload = upload,
    .download = download,
    .matrix_bytes = hp_cuda_matrix_bytes,
    .pack = hp_cuda_pack,
    .unpack_rows = hp_cuda_unpack_rows,
    .linear = hp_cuda_linear,
    .outer = hp_cuda_outer,
    .page_bytes = hp_cuda_page_bytes,
    .store = hp_cuda_store,
    .attention = hp_cuda_attention,
    .attention_backward = hp_cuda_attention_backward,
    .convolution = convolution,
    .convolution_backward = convolution_backward,
    .scan = scan,
    .scan_backward = scan_backward,
    .columns = columns,
    .norm = norm,
    .norm_backward = norm_backward,
    .glu = glu,
    .glu_backward = glu_backward,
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
