/* The fast sets' quantised matrices.
 *
 * A quantised panel is two vectors of outputs wide, and is a row of blocks. A block starts with a
 * vector of scales, and goes on with 2 * bits vectors of multiples. Lane c of each serves the
 * outputs c and LANES + c, whose bits take turns. Among the multiples, the low half of a lane has
 * inputs from 0 to 15, and its high half has the inputs 16 further on. So a mask or a shift gives
 * the pairs of 16-bit integers that a multiply-add takes. Multiples are stored with an offset that
 * makes them unsigned, since extending their signs would take two shifts. */
#pragma once

#include "kernels/cpu/quantise.h"
#include "kernels/cpu/tile.h"

enum { QUANTISED_PANEL = 2 * LANES, BLOCK_PAIRS = HP_BLOCK_WEIGHTS / 2 };

/* GCC would unroll a short loop, and then find nothing to vectorise. */
#define KEEP_LOOP _Pragma("GCC unroll 1")

typedef struct {
    uint32_t lanes[LANES];
} Words;

/* Vectors of multiples in a block. The pair of inputs p and p + 16 is in vector p modulo this. */
INLINE size_t multiples_vectors(size_t bits)
{
    return 2 * bits;
}

INLINE size_t block_vectors(size_t bits)
{
    return 1 + multiples_vectors(bits);
}

/* The first bit of a multiple within its half of a lane. `side` is 1 for the second vector of
 * outputs. `round` is the pair's number divided by multiples_vectors. */
INLINE size_t field_start(size_t round, size_t side, size_t bits)
{
    return (2 * round + side) * bits;
}

INLINE int32_t multiples_offset(size_t bits)
{
    return 1 << (bits - 1);
}

static size_t quantised_bytes(size_t n_out, size_t n_in, size_t bits)
{
    return divide_up(n_out, QUANTISED_PANEL) * divide_up(n_in, HP_BLOCK_WEIGHTS) *
           block_vectors(bits) * sizeof(Words);
}

/* The block that holds a weight. */
INLINE Words *block_of(HpMatrix matrix, size_t out, size_t in, size_t bits)
{
    size_t index =
        out / QUANTISED_PANEL * divide_up(matrix.n_in, HP_BLOCK_WEIGHTS) + in / HP_BLOCK_WEIGHTS;
    return (Words *)matrix.data + index * block_vectors(bits);
}

/* ---- Packing ---- */

/* Leaves the bits of the lane's other output as they are. */
INLINE void write_column(Words *block, size_t out, const RoundedBlock *rounded, size_t bits)
{
    size_t lane = out % LANES, side = out / LANES % 2, n_vectors = multiples_vectors(bits);
    uint32_t *scales = &block[0].lanes[lane];
    *scales = (*scales & 0xffff0000U >> 16 * side) | (uint32_t)rounded->scale << 16 * side;
    uint32_t words[BLOCK_PAIRS] = {0}, own = 0;
    for (size_t round = 0; round < BLOCK_PAIRS / n_vectors; round++) {
        const int32_t *low = rounded->multiples + round * n_vectors, *high = low + BLOCK_PAIRS;
        uint32_t start = (uint32_t)field_start(round, side, bits);
        own |= ((1U << bits) - 1) * 0x10001U << start;
        KEEP_LOOP
        for (size_t i = 0; i < n_vectors; i++)
            words[i] |= ((uint32_t)(low[i] + multiples_offset(bits)) |
                         (uint32_t)(high[i] + multiples_offset(bits)) << 16)
                        << start;
    }
    for (size_t i = 0; i < n_vectors; i++)
        block[1 + i].lanes[lane] = (block[1 + i].lanes[lane] & ~own) | words[i];
}

typedef struct {
    const HpPack *op;
    size_t bits;
} QuantisedPack;

/* Outputs share their bytes, so threads share out the inputs. */
static void quantised_pack_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const HpPack *op = ((const QuantisedPack *)data)->op;
    size_t bits = ((const QuantisedPack *)data)->bits, n_in = op->matrix.n_in;
    for (size_t row = 0, out = op->first_row; row < op->n_rows; row++, out++) {
        for (size_t in = first * HP_BLOCK_WEIGHTS; in < end * HP_BLOCK_WEIGHTS;
             in += HP_BLOCK_WEIGHTS) {
            RoundedBlock rounded;
            round_block(&rounded, op->rows + row * n_in + in, n_in - in, bits);
            if (bits == 4)
                write_column(block_of(op->matrix, out, in, 4), out, &rounded, 4);
            else
                write_column(block_of(op->matrix, out, in, 8), out, &rounded, 8);
        }
    }
}

static void quantised_pack(HpDevice *device, const HpPack *op, size_t bits)
{
    hp_cpu_for(device, divide_up(op->matrix.n_in, HP_BLOCK_WEIGHTS), op->n_rows * HP_BLOCK_WEIGHTS,
               quantised_pack_range, &(QuantisedPack){op, bits});
}

/* ---- Unpacking ---- */

INLINE void read_fields(float *restrict low, float *restrict high, const Words *block, size_t out,
                        size_t bits)
{
    size_t lane = out % LANES, side = out / LANES % 2, n_vectors = multiples_vectors(bits);
    float scale = hp_bf16_to_float((uint16_t)(block[0].lanes[lane] >> 16 * side));
    uint32_t mask = (1U << bits) - 1;
    int32_t offset = multiples_offset(bits);
    /* GCC gathers this many words in a register. With more it goes through memory, which stalls. */
    enum { GROUP = 8 };
    UNROLL
    for (size_t first = 0; first < BLOCK_PAIRS; first += GROUP) {
        uint32_t words[GROUP], start = (uint32_t)field_start(first / n_vectors, side, bits);
        for (size_t i = 0; i < GROUP; i++)
            words[i] = block[1 + first % n_vectors + i].lanes[lane];
        KEEP_LOOP
        for (size_t i = 0; i < GROUP; i++) {
            uint32_t word = words[i] >> start;
            low[first + i] = scale * (float)((int32_t)(word & mask) - offset);
            high[first + i] = scale * (float)((int32_t)(word >> 16 & mask) - offset);
        }
    }
}

/* The exact weights of one output in the block from input `in`: 16 to `low`, and 16 to `high`. */
static void read_column(float *low, float *high, HpMatrix matrix, size_t out, size_t in,
                        size_t bits)
{
    if (bits == 4)
        read_fields(low, high, block_of(matrix, out, in, 4), out, 4);
    else
        read_fields(low, high, block_of(matrix, out, in, 8), out, 8);
}

typedef struct {
    float *to;
    HpMatrix from;
    const int32_t *rows;
    size_t bits;
} QuantisedUnpack;

static void quantised_unpack_range(const void *data, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const QuantisedUnpack *op = data;
    size_t n_in = op->from.n_in;
    for (size_t i = first; i < end; i++) {
        for (size_t in = 0; in < n_in; in += HP_BLOCK_WEIGHTS) {
            float values[HP_BLOCK_WEIGHTS];
            read_column(values, values + BLOCK_PAIRS, op->from, op->rows[i], in, op->bits);
            memcpy(op->to + i * n_in + in, values,
                   min_size(HP_BLOCK_WEIGHTS, n_in - in) * sizeof *values);
        }
    }
}

static void quantised_unpack_rows(HpDevice *device, float *to, HpMatrix from, const int32_t *rows,
                                  size_t n, size_t bits)
{
    hp_cpu_for(device, n, 8 * from.n_in, quantised_unpack_range,
               &(QuantisedUnpack){to, from, rows, bits});
}
