/* The kernel set for Intel's AMX. Linear layers multiply tiles of bf16, and all else is avx512f's.
 *
 * It reads that set's matrices (packing.h), whose lines are just what a tile of weights has for
 * rows. Tiles are used for any number of rows, since they round unlike any other instruction. */
#include "kernels/cpu/device.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <pthread.h>
#include <string.h>

/* A tile has 16 lines of 64 bytes: 16 sums, or 32 steps of a row of x, or 2 steps of 16 outputs. */
enum { TILE = 16, TILE_STEPS = 32, LINE_BYTES = 64, TILE_BYTES = TILE * LINE_BYTES };

enum {
    /* A block of x stays in the second-level cache while the weights stream past. */
    BLOCK_ROWS = 128,
    BLOCK_STEPS = 1024,
    /* Not a power of two, or the rows of a tile would compete for one cache set. */
    LEFT_STRIDE = BLOCK_STEPS + TILE_STEPS,
    SQUARE = 2 * TILE, /* the side of the sums that four tiles hold */
};

typedef struct {
    uint16_t left[BLOCK_ROWS][LEFT_STRIDE];
    float low[BLOCK_ROWS * HP_MAX_RANK];
    float square[SQUARE][SQUARE];
    char last_weights[2][TILE_BYTES];
} Scratch;
_Static_assert(sizeof(Scratch) <= HP_SCRATCH_BYTES && (int)HP_MAX_RANK <= BLOCK_STEPS,
               "a block fits the scratch, and an adapter fits a block");

/* Each task does this and releases the tiles after, since the configuration belongs to a thread,
 * and other code on that thread may have its own. */
static void configure_tiles(void)
{
    static const struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t line_bytes[16];
        uint8_t n_lines[16];
    } eight_whole_tiles = {.palette = 1,
                           .line_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
                           .n_lines = {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&eight_whole_tiles);
}

/* GCC's _tile_loadd doesn't tell the optimiser that it reads memory. */
static inline void finish_writing(void)
{
    __asm__ volatile("" : : : "memory");
}

/* The first n lanes, or all. */
static inline __mmask16 lanes_up_to(size_t n)
{
    return (__mmask16)((1U << min_size(n, TILE)) - 1);
}

/* Rounds rows of n floats to bf16, and pads them with zeros to whole tiles of steps. */
static void convert_block(Scratch *s, const float *from, size_t stride, size_t n_rows, size_t n)
{
    for (size_t row = 0; row < n_rows; row++) {
        for (size_t i = 0; i < round_up(n, TILE_STEPS); i += TILE) {
            size_t first = min_size(i, n);
            __m512 values =
                _mm512_maskz_loadu_ps(lanes_up_to(n - first), from + row * stride + first);
            _mm256_storeu_si256((__m256i *)&s->left[row][i], (__m256i)_mm512_cvtneps_pbh(values));
        }
    }
}

/* to = from + bias + a product, where `from` and `bias` are optional. */
typedef struct {
    float *to;
    const float *from, *bias;
    size_t stride, n_rows, n_columns;
} Sums;

/* One or two panels of 16 outputs each, over some steps. */
typedef struct {
    const char *panels[2]; /* the second may be NULL */
    size_t n_steps;        /* a multiple of 16 */
} Weights;

/* Tiles 0 to 3 hold the sums, 4 and 5 the rows of x, and 6 and 7 the weights. Rows past the last
 * hold leftovers, which reach only their own sums. */
static void multiply_square(Scratch *s, size_t row, bool has_lower_half, Weights weights)
{
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    finish_writing();
    for (size_t step = 0; step < weights.n_steps; step += TILE_STEPS) {
        bool is_whole = step + TILE_STEPS <= weights.n_steps;
        size_t offset = step / 2 * LINE_BYTES;
        _tile_loadd(4, &s->left[row][step], sizeof *s->left);
        _tile_loadd(6, is_whole ? weights.panels[0] + offset : s->last_weights[0], LINE_BYTES);
        _tile_dpbf16ps(0, 4, 6);
        if (weights.panels[1]) {
            _tile_loadd(7, is_whole ? weights.panels[1] + offset : s->last_weights[1], LINE_BYTES);
            _tile_dpbf16ps(1, 4, 7);
        }
        if (has_lower_half) {
            _tile_loadd(5, &s->left[row + TILE][step], sizeof *s->left);
            _tile_dpbf16ps(2, 5, 6);
            if (weights.panels[1])
                _tile_dpbf16ps(3, 5, 7);
        }
    }
    _tile_stored(0, &s->square[0][0], sizeof *s->square);
    _tile_stored(1, &s->square[0][TILE], sizeof *s->square);
    if (has_lower_half) {
        _tile_stored(2, &s->square[TILE][0], sizeof *s->square);
        _tile_stored(3, &s->square[TILE][TILE], sizeof *s->square);
    }
}

static void add_square(const Scratch *s, Sums sums, size_t row, size_t column)
{
    for (size_t r = 0; r < min_size(SQUARE, sums.n_rows - row); r++) {
        for (size_t c = 0; c < min_size(SQUARE, sums.n_columns - column); c += TILE) {
            __mmask16 lanes = lanes_up_to(sums.n_columns - column - c);
            size_t offset = (row + r) * sums.stride + column + c;
            __m512 sum = _mm512_maskz_loadu_ps(lanes, &s->square[r][c]);
            if (sums.from)
                sum += _mm512_maskz_loadu_ps(lanes, sums.from + offset);
            if (sums.bias)
                sum += _mm512_maskz_loadu_ps(lanes, sums.bias + column + c);
            _mm512_mask_storeu_ps(sums.to + offset, lanes, sum);
        }
    }
}

/* A panel may end half way through a tile, so that half is copied to a tile that ends in zeros. */
static void copy_last_weights(Scratch *s, Weights weights)
{
    for (size_t i = 0; i < 2 && weights.panels[i]; i++) {
        const char *end = weights.panels[i] + weights.n_steps / 2 * LINE_BYTES;
        memcpy(s->last_weights[i], end - TILE_BYTES / 2, TILE_BYTES / 2);
        memset(s->last_weights[i] + TILE_BYTES / 2, 0, TILE_BYTES / 2);
    }
}

/* Adds the converted block times the matrix's outputs from `first_out` and inputs from
 * `first_step`. Further products then add to these sums. */
static void multiply_block(Scratch *s, Sums *sums, HpMatrix matrix, size_t first_out,
                           size_t first_step, size_t n_steps)
{
    size_t panel_bytes = round_up(matrix.n_in, TILE) / 2 * LINE_BYTES;
    for (size_t column = 0; column < sums->n_columns; column += SQUARE) {
        const char *panel = (const char *)matrix.data + (first_out + column) / TILE * panel_bytes +
                            first_step / 2 * LINE_BYTES;
        Weights weights = {{panel, column + TILE < sums->n_columns ? panel + panel_bytes : NULL},
                           round_up(n_steps, TILE)};
        if (weights.n_steps % TILE_STEPS)
            copy_last_weights(s, weights);
        for (size_t row = 0; row < sums->n_rows; row += SQUARE) {
            multiply_square(s, row, row + TILE < sums->n_rows, weights);
            add_square(s, *sums, row, column);
        }
    }
    sums->from = sums->to;
    sums->bias = NULL;
}

static void linear_block(const HpLinear *op, size_t row, size_t n_rows, size_t out, size_t n_out,
                         Scratch *s)
{
    size_t n_in = op->weight.n_in, rank = op->down.n_out, offset = row * op->weight.n_out + out;
    Sums y = {op->y + offset,
              op->add ? op->add + offset : NULL,
              op->bias ? op->bias + out : NULL,
              op->weight.n_out,
              n_rows,
              n_out};
    Sums low = {s->low, NULL, NULL, rank, n_rows, rank};
    for (size_t step = 0; step < n_in; step += BLOCK_STEPS) {
        size_t n_steps = min_size(BLOCK_STEPS, n_in - step);
        convert_block(s, op->x + row * n_in + step, n_in, n_rows, n_steps);
        multiply_block(s, &y, op->weight, out, step, n_steps);
        if (op->down.data)
            multiply_block(s, &low, op->down, 0, step, n_steps);
    }
    if (!op->down.data)
        return;
    for (size_t i = 0; i < n_rows * rank; i++)
        s->low[i] *= op->scale;
    if (out == 0)
        memcpy(op->low + row * rank, s->low, n_rows * rank * sizeof *s->low);
    convert_block(s, s->low, rank, n_rows, rank);
    multiply_block(s, &y, op->up, out, 0, rank);
}

typedef struct {
    const HpLinear *op;
    size_t n_out_parts;
} Grid;

static void linear_range(const void *data, size_t first, size_t end, void *scratch)
{
    const Grid *grid = data;
    const HpLinear *op = grid->op;
    size_t n_squares = divide_up(op->weight.n_out, SQUARE);
    configure_tiles();
    for (size_t task = first; task < end; task++) {
        size_t row = task / grid->n_out_parts * BLOCK_ROWS, part = task % grid->n_out_parts;
        size_t out = n_squares * part / grid->n_out_parts * SQUARE;
        size_t out_end = n_squares * (part + 1) / grid->n_out_parts * SQUARE;
        linear_block(op, row, min_size(BLOCK_ROWS, op->n_rows - row), out,
                     min_size(out_end, op->weight.n_out) - out, scratch);
    }
    _tile_release();
}

/* Threads share out the blocks of rows, and the outputs too where the blocks don't go round. */
static void linear(HpDevice *device, const HpLinear *op)
{
    size_t n_blocks = divide_up(op->n_rows, BLOCK_ROWS);
    Grid grid = {op, 1};
    while (n_blocks * grid.n_out_parts % device->n_threads &&
           n_blocks * grid.n_out_parts < 4 * device->n_threads &&
           grid.n_out_parts * SQUARE < op->weight.n_out)
        grid.n_out_parts++;
    size_t cost = op->weight.n_out * op->weight.n_in / grid.n_out_parts;
    hp_cpu_for(device, n_blocks * grid.n_out_parts, cost, linear_range, &grid);
}

enum { SPIN_ROUNDS = 1 << 17 };

static void spin_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)data;
    (void)scratch;
    configure_tiles();
    for (size_t round = 0; round < (end - first) * SPIN_ROUNDS; round++) {
        _tile_dpbf16ps(0, 4, 6);
        _tile_dpbf16ps(1, 4, 7);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
    _tile_release();
}

static double spin(HpDevice *device)
{
    hp_cpu_for(device, device->n_threads, HP_COSTLY, spin_range, NULL);
    return 2.0 * (double)device->n_threads * SPIN_ROUNDS * SQUARE * SQUARE * TILE_STEPS;
}

static HpKernels table;

static void fill_table(void)
{
    table = hp_kernels_avx512f;
    table.name = "amx";
    table.if_wrong = hp_kernels_avx512f.name;
    table.linear = linear;
    table.spin = spin;
}

const HpKernels *hp_kernels_amx(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    return &table;
}
#endif
