/* The model's blocks, backwards, for one chunk of a token tree. */
#pragma once

#include "engine/bands.h"
#include "engine/pass.h"

/* Rows of the chunk that are ancestors of later chunks, which left gradients for their keys and
 * values: rows[i] is at position first_position + i. */
typedef struct {
    const int32_t *rows;
    size_t first_position, n;
} HpPendingGradients;

/* Follows hp_forward_taped for the last band, and hp_forward_until for another. It takes buffers.dx
 * from the gradient of the band's output to that of its input, given key_rows in the spans. Adds to
 * the weights' gradients, and to those that wait for the chunk's ancestors. */
void hp_backward(const HpPass *pass, HpBand band, HpPendingGradients pending, size_t n_choices);
