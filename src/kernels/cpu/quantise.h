/* Rounds a block of weights to whole multiples of one scale. Every CPU set stores these values. */
#pragma once

#include "base/bf16.h"
#include "kernels/cpu/device.h"

#include <math.h>

/* Adding this to a float below 2^22 rounds it to a whole number, which is left in the low bits. */
#define ROUNDING_MAGIC 0x1.8p23F
/* Anything smaller counts as 0, so that no scale is denormal. */
#define LEAST_QUANTISED 0x1p-100F

typedef struct {
    int32_t multiples[HP_BLOCK_WEIGHTS];
    uint16_t scale; /* bf16 */
} RoundedBlock;

/* The value of the largest magnitude, or a NaN if there is one. With the sign rotated to the lowest
 * bit, floats compare by magnitude as integers. */
static inline float extreme_of(const float *values)
{
    uint32_t largest = 0;
    for (size_t i = 0; i < HP_BLOCK_WEIGHTS; i++) {
        uint32_t word;
        memcpy(&word, values + i, sizeof word);
        word = word << 1 | word >> 31;
        largest = word > largest ? word : largest;
    }
    largest = largest >> 1 | largest << 31;
    float extreme;
    memcpy(&extreme, &largest, sizeof extreme);
    return extreme;
}

/* As in GGUF's q8_0, the extreme is 127 times the scale, here rounded up so that nothing clips. As
 * in its q4_0, the extreme is -8 times the scale, so that all 16 multiples are of use. */
static inline uint16_t scale_for(float extreme, size_t bits)
{
    if (bits == 4)
        return hp_bf16_from_float(extreme / -8);
    float exact = fabsf(extreme) / 127;
    uint16_t nearest = hp_bf16_from_float(exact);
    return nearest + (hp_bf16_to_float(nearest) < exact);
}

/* Takes the next block of a row that has n weights left, padded with zeros. A weight that is not
 * finite makes the scale a NaN, so that it still shows in the results. */
static inline void round_block(RoundedBlock *restrict block, const float *row, size_t n,
                               size_t bits)
{
    float padded[HP_BLOCK_WEIGHTS];
    const float *values = row;
    if (n < HP_BLOCK_WEIGHTS)
        values = memcpy(memset(padded, 0, sizeof padded), row, n * sizeof *row);
    float extreme = extreme_of(values);
    if (!isfinite(extreme) || fabsf(extreme) < LEAST_QUANTISED) {
        *block = (RoundedBlock){.scale = hp_bf16_from_float(isfinite(extreme) ? 0 : NAN)};
        return;
    }
    block->scale = scale_for(extreme, bits);
    float scale = hp_bf16_to_float(block->scale);
    int32_t most = (1 << (bits - 1)) - 1;
    for (size_t i = 0; i < HP_BLOCK_WEIGHTS; i++) {
        int32_t multiple = (int32_t)(values[i] / scale + ROUNDING_MAGIC - ROUNDING_MAGIC);
        block->multiples[i] = multiple < most ? multiple : most;
    }
}
