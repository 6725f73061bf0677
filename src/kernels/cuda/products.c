/* Matrices are row-major bf16. cuBLAS sees each as its transpose, in column-major order.
 *
 * A weight W and its adapter share one block, padded with zeros:
 *
 *     W     up
 *     down  0
 *
 * Then [x low] [W up]' is the whole projection, and [dy dlow] [W; down] the whole gradient of its
 * input. Either takes one kernel to make the left operand, and one product. */
#include "kernels/cuda/products.h"

#include "kernels/cuda/queue.h"

#include <glib.h>

enum {
    PITCH_ALIGNMENT = 64, /* in bf16 values; cuBLAS is fastest on operands that have it */
    MOST_THIN = 64,       /* the longest short side at which adapter_gradients beats cuBLAS */
};

size_t hp_cuda_matrix_bytes(size_t n_out, size_t n_in)
{
    return n_out * n_in * sizeof(uint16_t);
}

/* A side of the shared block. */
static size_t joined_length(size_t n, size_t rank)
{
    return hp_round_up(n, HP_MMA_SIDE) + hp_round_up(rank, HP_MMA_SIDE);
}

static size_t joined_pitch(size_t n, size_t rank)
{
    return hp_round_up(joined_length(n, rank), PITCH_ALIGNMENT);
}

size_t hp_cuda_adapted_bytes(size_t n_out, size_t n_in, size_t rank)
{
    return hp_cuda_matrix_bytes(joined_length(n_out, rank), joined_pitch(n_in, rank));
}

HpAdapted hp_cuda_place_adapted(void *memory, size_t n_out, size_t n_in, size_t rank)
{
    uint16_t *start = memory;
    size_t pitch = joined_pitch(n_in, rank);
    return (HpAdapted){.weight = {start, n_out, n_in, pitch},
                       .down = {start + hp_round_up(n_out, HP_MMA_SIDE) * pitch, rank, n_in, pitch},
                       .up = {start + hp_round_up(n_in, HP_MMA_SIDE), n_out, rank, pitch}};
}

static size_t pitch_of(HpMatrix matrix, bool is_transposed)
{
    if (matrix.pitch)
        return matrix.pitch;
    return is_transposed ? matrix.n_out : matrix.n_in;
}

void hp_cuda_pack(HpDevice *device, const HpPack *op)
{
    size_t width = op->matrix.n_in, pitch = pitch_of(op->matrix, false);
    uint16_t *to = (uint16_t *)op->matrix.data + op->first_row * pitch;
    hp_launch_pack_rows(device, hp_grid_of_rows(op->n_rows, width),
                        (HpPackArgs){to, op->rows, width, pitch});
}

void hp_cuda_unpack_rows(HpDevice *device, float *to, HpMatrix from, const int32_t *rows, size_t n)
{
    hp_launch_unpack_rows(device, hp_grid_of_rows(n, from.n_in),
                          (HpUnpackArgs){to, from.data, hp_cuda_stage_indices(device, rows, n),
                                         from.n_in, pitch_of(from, false)});
}

static void round_floats(HpDevice *device, uint16_t *to, const float *from, size_t n)
{
    hp_launch_round_floats(device, hp_grid_of_elements(n), (HpRoundArgs){to, from, n});
}

/* For an adapter's kernels: a warp for each HP_STEPS_AHEAD steps of the sum. */
static size_t threads_for(size_t n_terms)
{
    return MIN(hp_divide_up(n_terms, HP_STEPS_AHEAD * HP_MMA_SIDE) * HP_WARP, HP_ADAPTER_THREADS);
}

void hp_cuda_linear(HpDevice *device, const HpLinear *op)
{
    if (op->n_rows == 0)
        return;
    size_t n_in = op->weight.n_in, n_out = op->weight.n_out, rank = op->down.n_out;
    size_t n_terms = op->down.data ? joined_length(n_in, rank) : n_in;
    size_t x_pitch = op->down.data ? joined_pitch(n_in, rank) : n_in;
    uint16_t *x = hp_cuda_scratch(device, op->n_rows * x_pitch * sizeof *x);
    HpStartArgs start = {0};
    if (op->bias || (op->add && op->add != op->y))
        start = (HpStartArgs){op->y, op->bias, op->add, n_out};
    if (op->down.data) {
        g_assert(op->weight.pitch && op->down.pitch == op->weight.pitch);
        HpGrid grid = {hp_divide_up(rank, HP_MMA_SIDE), hp_divide_up(op->n_rows, HP_MMA_SIDE),
                       threads_for(n_in)};
        hp_launch_adapter_operand(device, grid,
                                  (HpAdapterArgs){x, op->low, op->x, op->down.data, op->n_rows,
                                                  n_in, rank, x_pitch, op->down.pitch, start,
                                                  op->scale, op->is_transposed});
    } else {
        round_floats(device, x, op->x, op->n_rows * n_in);
        if (start.y)
            hp_launch_start_rows(device, hp_grid_of_rows(op->n_rows, n_out), start);
    }
    hp_cuda_multiply(device, (HpProduct){op->y, op->weight.data, x, n_out, op->n_rows, n_terms,
                                         pitch_of(op->weight, op->is_transposed), x_pitch,
                                         op->is_transposed ? CUBLAS_OP_N : CUBLAS_OP_T, CUBLAS_OP_N,
                                         1, op->bias || op->add ? 1 : 0});
}

static void wide_outer(HpDevice *device, const HpOuter *op)
{
    size_t n_x = op->n_rows * op->n_in, n_dy = op->n_rows * op->n_out;
    size_t offset = hp_round_up(n_x, 2 * PITCH_ALIGNMENT);
    uint16_t *x = hp_cuda_scratch(device, (offset + n_dy) * sizeof *x), *dy = x + offset;
    round_floats(device, x, op->x, n_x);
    round_floats(device, dy, op->dy, n_dy);
    hp_cuda_multiply(device, (HpProduct){op->sum, x, dy, op->n_in, op->n_out, op->n_rows, op->n_in,
                                         op->n_out, CUBLAS_OP_N, CUBLAS_OP_T, 1, 1});
}

static bool is_thin(const HpOuter *op)
{
    return MIN(op->n_in, op->n_out) <= MOST_THIN;
}

static HpThinOuter thin_outer_of(const HpOuter *op)
{
    if (op->n_out <= op->n_in)
        return (HpThinOuter){op->sum, op->dy, op->x, op->n_rows, op->n_out, op->n_in, op->n_in, 1};
    return (HpThinOuter){op->sum, op->x, op->dy, op->n_rows, op->n_in, op->n_out, 1, op->n_in};
}

/* The two matrices of an adapter come together, and share a launch. */
void hp_cuda_outer(HpDevice *device, const HpOuter *ops, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        if (ops[i].n_rows == 0)
            continue;
        if (!is_thin(&ops[i])) {
            wide_outer(device, &ops[i]);
            continue;
        }
        HpThinOuterArgs args = {.first = thin_outer_of(&ops[i])};
        if (i + 1 < n && is_thin(&ops[i + 1]))
            args.second = thin_outer_of(&ops[++i]);
        args.n_first_blocks = hp_divide_up(args.first.width, HP_OUTER_COLUMNS);
        HpGrid grid = {args.n_first_blocks + hp_divide_up(args.second.width, HP_OUTER_COLUMNS),
                       hp_divide_up(MAX(args.first.rank, args.second.rank), HP_MMA_SIDE),
                       threads_for(args.first.n_rows)};
        hp_launch_adapter_gradients(device, grid, args);
    }
}
