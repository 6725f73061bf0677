/* The AMX intrinsics that the kernels use, after the instructions' pages in Intel's manual. Where
 * the CPU would fault, these abort. */
#pragma once

#include <immintrin.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { N_TILES = 8, MAX_TILE_ROWS = 16, MAX_ROW_BYTES = 64 };

typedef struct {
    size_t n_rows, row_bytes; /* 0 if it isn't configured */
    HalfBits rows[MAX_TILE_ROWS][2];
} EmulatedTile;

static _Thread_local EmulatedTile emulated_tiles[N_TILES];

static inline void fault_unless(bool holds, const char *reason)
{
    if (!holds) {
        fprintf(stderr, "AMX fault: %s\n", reason);
        abort();
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the names are Intel's */
EMULATED void _tile_release(void)
{
    memset(emulated_tiles, 0, sizeof emulated_tiles);
}

/* Byte 0 is the palette, and byte 1 the row at which an interrupted load resumes. The tiles' widths
 * start at byte 16, in two bytes each, and their heights at byte 48. */
EMULATED void _tile_loadconfig(const void *config)
{
    const uint8_t *bytes = config;
    _tile_release();
    if (bytes[0] == 0)
        return;
    fault_unless(bytes[0] == 1, "there is no such palette");
    for (size_t i = 1; i < 64; i++)
        fault_unless(!bytes[i] || (i >= 16 && i < 32) || (i >= 48 && i < 56),
                     "a reserved byte is set");
    for (size_t i = 0; i < N_TILES; i++) {
        EmulatedTile *tile = &emulated_tiles[i];
        tile->row_bytes = bytes[16 + 2 * i] | (size_t)bytes[17 + 2 * i] << 8;
        tile->n_rows = bytes[48 + i];
        fault_unless(tile->row_bytes <= MAX_ROW_BYTES && tile->n_rows <= MAX_TILE_ROWS &&
                         !tile->row_bytes == !tile->n_rows,
                     "a tile can't have that shape");
    }
}

static inline EmulatedTile *configured_tile(size_t index)
{
    fault_unless(index < N_TILES && emulated_tiles[index].n_rows, "a tile is not configured");
    fault_unless(emulated_tiles[index].row_bytes % 4 == 0, "a tile's rows are not whole words");
    return &emulated_tiles[index];
}

EMULATED void _tile_zero(size_t index)
{
    EmulatedTile *tile = configured_tile(index);
    memset(tile->rows, 0, sizeof tile->rows);
}

EMULATED void _tile_loadd(size_t index, const void *from, size_t stride)
{
    EmulatedTile *tile = configured_tile(index);
    _tile_zero(index);
    for (size_t row = 0; row < tile->n_rows; row++)
        memcpy(tile->rows[row], (const char *)from + row * stride, tile->row_bytes);
}

EMULATED void _tile_stored(size_t index, void *to, size_t stride)
{
    const EmulatedTile *tile = configured_tile(index);
    for (size_t row = 0; row < tile->n_rows; row++)
        memcpy((char *)to + row * stride, tile->rows[row], tile->row_bytes);
}

/* a b + sum, where a and b are the upper bf16 of each lane. */
static inline __attribute__((always_inline)) Half add_upper(Half sum, HalfBits a, HalfBits b)
{
    return flush_half((HalfBits)__builtin_ia32_vfmaddps256(flush_half(a & ~0xffff),
                                                           flush_half(b & ~0xffff), sum));
}

/* The products at even steps and those at odd steps are summed apart, from 0. Then the two are
 * added, and only then the tile's own value. Each step rounds to nearest, and takes denormals for
 * zero, coming in and going out. */
EMULATED void _tile_dpbf16ps(size_t to, size_t left, size_t right)
{
    typedef uint32_t HalfWords __attribute__((vector_size(32)));
    EmulatedTile *sums = configured_tile(to);
    const EmulatedTile *a = configured_tile(left), *b = configured_tile(right);
    fault_unless(to != left && to != right && left != right, "a tile is named twice");
    fault_unless(sums->n_rows == a->n_rows && sums->row_bytes == b->row_bytes &&
                     a->row_bytes / 4 == b->n_rows,
                 "the tiles' shapes don't agree");
    for (size_t row = 0; row < sums->n_rows; row++) {
        for (size_t half = 0; half < 2; half++) {
            Half even = {0}, odd = {0};
            for (size_t k = 0; k < b->n_rows; k++) {
                HalfBits x = (HalfBits){0} + a->rows[row][k / 8][k % 8], y = b->rows[k][half];
                even =
                    add_upper(even, (HalfBits)((HalfWords)x << 16), (HalfBits)((HalfWords)y << 16));
                odd = add_upper(odd, x, y);
            }
            Half sum = flush_half(sums->rows[row][half]) + flush_half((HalfBits)(even + odd));
            sums->rows[row][half] = (HalfBits)flush_half((HalfBits)sum);
        }
    }
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
