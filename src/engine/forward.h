/* The transformer's layers, forwards. */
#pragma once

#include "engine/pass.h"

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
const float *hp_forward(const HpPass *pass, const HpChoice *choices, size_t n_choices);
/* The same for every row, keeping what the backward pass needs. */
const float *hp_forward_taped(const HpPass *pass);

/* The pieces that the backward pass repeats or reverses. */
void hp_forward_layer(const HpPass *pass, size_t layer, const HpTape *tape, const float *x,
                      float *y);
HpNorm hp_norm_of(const HpEngine *engine, const HpWeight *weight, const float *x, size_t n_rows);
void hp_rms_norm(HpEngine *engine, const HpWeight *weight, const float *x, size_t n_rows, float *y);
void hp_swiglu(const HpPass *pass, const HpTape *tape);
void hp_apply_rope(const HpPass *pass, float *q, float *k, bool inverse);
HpAttention hp_attention_of(const HpPass *pass, size_t layer, const HpTape *tape);

static inline float hp_adapter_scale(const HpEngine *engine)
{
    return engine->options.lora_alpha / (float)engine->options.lora_rank;
}
