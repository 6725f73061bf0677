/* The product with a quantised matrix, in integers, and the table of quantised kernels.
 *
 * Each stretch of a row of x is rounded to 16-bit multiples of a scale of its own, whatever the
 * other rows are. On AVX2, 8 bits would be no faster, since their multiply-add needs a second one
 * to widen its sums, and they would lose as much again as 8-bit weights do.
 *
 * A block's sum is exact, and each output adds its blocks in order. So all fast sets give the same
 * bits. The including set defines dot_pairs. */
#pragma once

#include "kernels/cpu/quantised_backward.h"

enum {
    STRETCH_INPUTS = 1024, /* at most */
    STRETCH_BLOCKS = STRETCH_INPUTS / HP_BLOCK_WEIGHTS,
};

typedef uint16_t UnsignedShorts __attribute__((vector_size(sizeof(Vec))));

/* Adds to each lane of `sum` the two products of its 16-bit halves in a and b. */
INLINE Bits dot_pairs(Bits a, Bits b, Bits sum);

/* The same for a set that has no instruction for it. */
INLINE Bits dot_pairs_by_halves(Bits a, Bits b, Bits sum)
{
    Bits low_a = (Bits)((Unsigned)a << 16) >> 16, low_b = (Bits)((Unsigned)b << 16) >> 16;
    return sum + low_a * low_b + (a >> 16) * (b >> 16);
}

/* ---- Rounding x ---- */

/* Its size is no power of two, or the rows of a tile would compete for one cache set. */
typedef struct {
    _Alignas(64) uint32_t pairs[STRETCH_BLOCKS][BLOCK_PAIRS]; /* paired as the weights are */
    int32_t starts[STRETCH_BLOCKS]; /* of each block's sum, to cancel the weights' offset */
    float scale;
} RoundedRow;
_Static_assert(BLOCK_ROWS * sizeof(RoundedRow) <= HP_SCRATCH_BYTES, "a block fits the scratch");

/* Compared as integers, so that a NaN wins. */
static float largest_magnitude(const float *x, size_t n)
{
    int32_t largest = 0;
    for (size_t i = 0; i < n; i++) {
        int32_t word;
        memcpy(&word, x + i, sizeof word);
        word &= INT32_MAX;
        largest = word > largest ? word : largest;
    }
    float magnitude;
    memcpy(&magnitude, &largest, sizeof magnitude);
    return magnitude;
}

/* Each whole number is in the low bits of a lane. Lanes past the row's end hold 0. */
INLINE Vec round_lanes(const float *x, size_t first, size_t n, float factor)
{
    Vec values = first < n ? vec_load_n(x + first, n - first) : (Vec){0};
    return values * factor + ROUNDING_MAGIC;
}

/* The scale is not finite if a value isn't. */
static void round_row(RoundedRow *row, const float *x, size_t n, size_t bits)
{
    float largest = largest_magnitude(x, n);
    float factor = largest < LEAST_QUANTISED ? 0 : INT16_MAX / largest;
    row->scale = largest / INT16_MAX;
    for (size_t b = 0; b * HP_BLOCK_WEIGHTS < n; b++) {
        Unsigned sums = {0};
        for (size_t i = 0; i < BLOCK_PAIRS; i += LANES) {
            size_t at = b * HP_BLOCK_WEIGHTS + i;
            Unsigned low = (Unsigned)round_lanes(x, at, n, factor) << 16;
            Unsigned high = (Unsigned)round_lanes(x, at + BLOCK_PAIRS, n, factor) << 16;
            vec_store(row->pairs[b] + i, (Vec)(low >> 16 | high));
            sums += (Unsigned)(((Bits)low >> 16) + ((Bits)high >> 16));
        }
        /* The sum is below 2^24, so fp32 holds it exactly. */
        int32_t sum = (int32_t)vec_sum(__builtin_convertvector((Bits)sums, Vec));
        row->starts[b] = -multiples_offset(bits) * sum;
    }
}

/* ---- A tile: up to TILE_ROWS rows times a stretch of one panel ---- */

typedef struct {
    Sums sums;
    const RoundedRow *rows;
    const Words *blocks;
    const Words *ahead; /* as many blocks, to fetch meanwhile */
    size_t n_blocks;
} QuantisedTile;

typedef Bits Dots[TILE_ROWS][2];

INLINE Bits splat_word(uint32_t word)
{
    return (Bits)((Unsigned){0} + word);
}

/* A multiple is left where it lies within its byte, which makes it so many times too large. */
INLINE uint16_t excess(size_t side, size_t bits)
{
    return (uint16_t)(1U << side * bits % 8);
}

INLINE Bits multiples_of(UnsignedShorts fields, size_t round, size_t side, size_t bits)
{
    bool is_high_byte = field_start(round, side, bits) >= 8;
    UnsignedShorts bytes = is_high_byte ? fields >> 8 : fields;
    uint16_t mask = (uint16_t)(((1U << bits) - 1) * excess(side, bits));
    return (Bits)(is_high_byte && bits == 8 ? bytes : bytes & mask);
}

/* Adds the products of one pair of inputs in block b. */
INLINE void dot_step(Dots dots, const QuantisedTile *tile, size_t b, size_t vector, size_t round,
                     size_t n_rows, size_t bits)
{
    const Words *words = tile->blocks + b * block_vectors(bits) + 1 + vector;
    /* Volatile, so that it is loaded anew in each round: there is no register to keep it in. */
    UnsignedShorts fields = *(const volatile UnsignedShorts *)words;
    Bits weights[] = {multiples_of(fields, round, 0, bits), multiples_of(fields, round, 1, bits)};
    UNROLL
    for (size_t r = 0; r < n_rows; r++) {
        Bits left = splat_word(tile->rows[r].pairs[b][round * multiples_vectors(bits) + vector]);
        dots[r][0] = dot_pairs(left, weights[0], dots[r][0]);
        dots[r][1] = dot_pairs(left, weights[1], dots[r][1]);
    }
}

static void add_scaled(const QuantisedTile *tile, Vec sums[TILE_ROWS][2])
{
    Sums y = tile->sums;
    for (size_t r = 0; r < y.n_rows; r++) {
        for (size_t column = 0; column < y.n_columns; column += LANES) {
            size_t at = r * y.stride + column, n = y.n_columns - column;
            Vec before = y.from ? vec_load_n(y.from + at, n) : (Vec){0};
            vec_store_n(y.to + at,
                        vec_fma(sums[r][column / LANES], vec_splat(tile->rows[r].scale), before),
                        n);
        }
    }
}

INLINE void quantised_body(const QuantisedTile *tile, size_t n_rows, size_t bits)
{
    Vec sums[TILE_ROWS][2];
    memset(sums, 0, n_rows * sizeof *sums);
    size_t n_vectors = multiples_vectors(bits);
    for (size_t b = 0; b < tile->n_blocks; b++) {
        const Words *block = tile->blocks + b * block_vectors(bits);
        const Words *ahead = tile->ahead + b * block_vectors(bits);
        Dots dots;
        UNROLL
        for (size_t r = 0; r < n_rows; r++) {
            dots[r][0] = splat_word((uint32_t)tile->rows[r].starts[b]);
            dots[r][1] = (Bits)((Unsigned)dots[r][0] * excess(1, bits));
        }
        __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 2
        for (size_t i = 0; i < n_vectors; i++) {
            __builtin_prefetch(ahead + 1 + i, 0, 2);
            UNROLL
            for (size_t round = 0; round < BLOCK_PAIRS / n_vectors; round++)
                dot_step(dots, tile, b, i, round, n_rows, bits);
        }
        UNROLL
        for (size_t side = 0; side < 2; side++) {
            Vec scales = widen(block, side) / (float)excess(side, bits);
            UNROLL
            for (size_t r = 0; r < n_rows; r++)
                sums[r][side] =
                    vec_fma(__builtin_convertvector(dots[r][side], Vec), scales, sums[r][side]);
        }
    }
    add_scaled(tile, sums);
}

/* The tile's shape is a constant in each case, so that its sums stay in registers. */
#define WITH_ROWS(rows)                                                                            \
    case rows:                                                                                     \
        if (bits == 4)                                                                             \
            quantised_body(tile, rows, 4);                                                         \
        else                                                                                       \
            quantised_body(tile, rows, 8);                                                         \
        break;

static __attribute__((noinline)) void quantised_tile(const QuantisedTile *tile, size_t bits)
{
    switch (tile->sums.n_rows) {
        WITH_ROWS(1)
        WITH_ROWS(2) WITH_ROWS(3) WITH_ROWS(4) WITH_ROWS(5) WITH_ROWS(6) default : break;
    }
}

/* ---- The product ---- */

static void multiply_stretch(Sums y, const RoundedRow *x, HpMatrix matrix, size_t first_out,
                             Extent ins, size_t bits)
{
    QuantisedTile tile = {.n_blocks = divide_up(ins.n, HP_BLOCK_WEIGHTS)};
    for (size_t column = 0; column < y.n_columns; column += QUANTISED_PANEL) {
        size_t out = first_out + column, next = out + QUANTISED_PANEL;
        tile.blocks = block_of(matrix, out, ins.first, bits);
        tile.ahead = block_of(matrix, next < matrix.n_out ? next : out, ins.first, bits);
        for (size_t row = 0; row < y.n_rows; row += TILE_ROWS) {
            tile.sums = sums_at(y, row, column, QUANTISED_PANEL);
            tile.rows = x + row;
            quantised_tile(&tile, bits);
        }
    }
}

static void quantised_block(const HpLinear *op, Sums y, size_t row, size_t out, RoundedRow *x,
                            size_t bits)
{
    size_t n_in = op->weight.n_in;
    size_t stretch = round_up(divide_up(n_in, divide_up(n_in, STRETCH_INPUTS)), HP_BLOCK_WEIGHTS);
    for (size_t in = 0; in < n_in; in += stretch) {
        Extent ins = {in, min_size(stretch, n_in - in)};
        for (size_t r = 0; r < y.n_rows; r++)
            round_row(x + r, op->x + (row + r) * n_in + in, ins.n, bits);
        multiply_stretch(y, x, op->weight, out, ins, bits);
        y.from = y.to;
    }
}

static void int8_block(const HpLinear *op, Sums y, size_t row, size_t out, void *scratch)
{
    quantised_block(op, y, row, out, scratch, 8);
}

static void int4_block(const HpLinear *op, Sums y, size_t row, size_t out, void *scratch)
{
    quantised_block(op, y, row, out, scratch, 4);
}

static void quantised_linear(HpDevice *device, const HpLinear *op, size_t bits)
{
    linear_in_blocks(device, op, QUANTISED_PANEL, bits == 4 ? int4_block : int8_block);
}

static const HpQuantisedKernels quantised_kernels = {
    quantised_bytes, quantised_pack, quantised_unpack_rows, quantised_linear, quantised_backward};
