/* The model's blocks, backwards, for one chunk of a token tree. */
#pragma once

#include "engine/pass.h"

/* Rows of the chunk that are ancestors of later chunks, which left gradients for their keys and
 * values: rows[i] is at position first_position + i. */
typedef struct {
    const int32_t *rows;
    size_t first_position, n;
} HpPendingGradients;

/* Follows hp_forward_taped, with the gradient of its output in buffers.dx and key_rows set in the
 * spans. Adds to the weights' gradients, and to those that wait for the chunk's ancestors. */
void hp_backward(const HpPass *pass, HpPendingGradients pending, size_t n_choices);
