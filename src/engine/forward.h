/* The model's blocks, forwards. */
#pragma once

#include "engine/block/block.h"

/* A token to be sampled or scored, from one row of a pass. */
typedef struct {
    const HpToken *allowed; /* none: the whole vocabulary */
    size_t n_allowed;
    int32_t row;
    float temperature;  /* 0 means 1 */
    HpToken token;      /* or HP_PICK_*, which is replaced by the token picked */
    float logp;         /* out */
    double uniform;     /* for HP_PICK_SAMPLE */
    HpSampler *sampler; /* if set, it picks the token */
    void *owner;        /* the caller's */
} HpChoice;

/* Runs the pass, stores its keys and values, and returns the last layer's output, which is computed
 * only in the rows of the choices. */
const float *hp_forward(HpPass *pass, const HpChoice *choices, size_t n_choices);
/* The same for every row, keeping what the backward pass needs. It takes what it can of that from
 * the activation cache. */
const float *hp_forward_taped(HpPass *pass, size_t n_choices);
/* Under a plan that recomputes, gives each layer before block `end` its input. */
void hp_forward_until(HpPass *pass, size_t end);

/* Nothing from this block on matters to other tokens, but for its own keys, values or state. */
size_t hp_last_mixing_block(const HpEngine *engine);
/* Whether hp_forward_taped ends with that block's keys and values, as nothing reads its output. */
bool hp_stops_at_keys(const HpEngine *engine, size_t n_choices);

/* The pieces that the backward pass repeats or reverses. */
void hp_forward_blocks(const HpPass *pass, size_t first, size_t end);
/* x after the block's norm, if it has one. */
const float *hp_block_input(const HpBlockRun *run, const float *x);
/* Multiplies x by the layer's scale, if the block ends with one. */
void hp_scale_layer(const HpBlockRun *run, float *x);
