/* The backward product of a quantised matrix, for AVX-512-BF16. A patch of it at a time is rounded
 * to bf16 and packed as its transpose, and is then multiplied as any other matrix is. */
#pragma once

#include "kernels/cpu/quantised_backward.h"

#include <immintrin.h>

enum { BF16_PATCH = 512 }; /* outputs and inputs; it stays in the second-level cache */

typedef struct {
    Line lines[BF16_PATCH / PANEL * BF16_PATCH / 2];
    Left dy[BLOCK_ROWS * LEFT_STRIDE];
} Bf16Scratch;
_Static_assert(sizeof(Bf16Scratch) <= HP_SCRATCH_BYTES && (int)BLOCK_PAIRS == PANEL &&
                   QUANTISED_PANEL == 2 * PANEL,
               "a patch fits the scratch, and half a block is a square of words");

/* One input's weights for a quantised panel's outputs, two outputs to a word. */
INLINE __m512i weights_of_input(const Words *block, size_t half, size_t pair, size_t bits)
{
    Unsigned fields = (Unsigned)vec_load(block + 1 + pair % multiples_vectors(bits));
    Vec sides[2];
    UNROLL
    for (size_t side = 0; side < 2; side++) {
        size_t start = 16 * half + field_start(pair / multiples_vectors(bits), side, bits);
        Bits multiples = (Bits)(fields >> start & ((1U << bits) - 1)) - multiples_offset(bits);
        sides[side] = widen(block, side) * __builtin_convertvector(multiples, Vec);
    }
    return (__m512i)_mm512_cvtne2ps_pbh(sides[1], sides[0]);
}

/* Four perfect shuffles transpose a square of 16 by 16 words. */
INLINE void transpose_words(__m512i rows[PANEL])
{
    const Bits fronts = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    const Bits backs = fronts + PANEL / 2;
    UNROLL
    for (size_t shuffle = 0; shuffle < 4; shuffle++) {
        __m512i mixed[PANEL];
        UNROLL
        for (size_t i = 0; i < PANEL / 2; i++) {
            __m512i upper = rows[i], lower = rows[PANEL / 2 + i];
            mixed[2 * i] = _mm512_permutex2var_epi32(upper, (__m512i)fronts, lower);
            mixed[2 * i + 1] = _mm512_permutex2var_epi32(upper, (__m512i)backs, lower);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < PANEL; i++)
            rows[i] = mixed[i];
    }
}

/* `patch` has the block's inputs as its outputs from `in`, and its outputs as inputs from `out`. */
INLINE void transpose_quantised(HpMatrix patch, const Words *block, size_t out, size_t in,
                                size_t bits)
{
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        __m512i rows[PANEL];
#pragma GCC unroll 16
        for (size_t pair = 0; pair < BLOCK_PAIRS; pair++)
            rows[pair] = weights_of_input(block, half, pair, bits);
        transpose_words(rows);
        Line *lines = panel_of(patch, in + half * PANEL) + out / 2;
#pragma GCC unroll 16
        for (size_t i = 0; i < PANEL; i++)
            vec_store(lines + i, (Vec)rows[i]);
    }
}

static HpMatrix fill_bf16_patch(Line *lines, const BackwardPart *part)
{
    HpMatrix patch = {lines, part->ins.n, round_up(part->outs.n, QUANTISED_PANEL), 0};
    for (size_t out = 0; out < part->outs.n; out += QUANTISED_PANEL) {
        for (size_t in = 0; in < part->ins.n; in += HP_BLOCK_WEIGHTS) {
            const Words *block =
                block_of(part->matrix, part->outs.first + out, part->ins.first + in, part->bits);
            if (part->bits == 4)
                transpose_quantised(patch, block, out, in, 4);
            else
                transpose_quantised(patch, block, out, in, 8);
        }
    }
    return patch;
}

static void multiply_bf16_patch(const BackwardPart *part, void *memory)
{
    Bf16Scratch *scratch = memory;
    HpMatrix patch = fill_bf16_patch(scratch->lines, part);
    size_t dy_stride = part->matrix.n_out;
    for (size_t row = 0; row < part->dx.n_rows; row += BLOCK_ROWS) {
        Sums dx = sums_at(part->dx, row, 0, part->ins.n);
        dx.n_rows = min_size(BLOCK_ROWS, part->dx.n_rows - row);
        convert_block(scratch->dy, part->dy + row * dy_stride, dy_stride, dx.n_rows, part->outs.n);
        multiply_block(dx, scratch->dy, patch, 0, 0, part->outs.n);
    }
}

static void quantised_backward_bf16(HpDevice *device, const HpLinear *op, size_t bits)
{
    backward_in_patches(device, op, bits, BF16_PATCH, multiply_bf16_patch);
}
