/* Rotary position embeddings: how fast each pair of a head's features turns. */
#pragma once

#include <stddef.h>

typedef enum {
    HP_ROPE_DEFAULT,
    HP_ROPE_LLAMA3,
    HP_ROPE_LINEAR,
    HP_ROPE_YARN,
    HP_ROPE_PROPORTIONAL,
} HpRopeType;

/* Zeroed but for theta, it is plain rope over the whole head. */
typedef struct {
    HpRopeType type;
    double theta;
    double share;            /* partial_rotary_factor; 0 for the whole head */
    double factor;           /* by which scaling slows a wave at most */
    double original_context; /* Llama 3 and YaRN */
    /* Waves with fewer turns than `low` in the original context are slowed by the whole factor, and
     * those with more than `high` not at all. YaRN calls them beta_slow and beta_fast. */
    double low_freq_factor, high_freq_factor;
    double attention_factor; /* YaRN's, on the cosines and sines */
} HpRopeConfig;

/* The first features of a head, which are paired and rotated. */
size_t hp_rope_width(const HpRopeConfig *rope, size_t head_dim);

/* What scaling multiplies the frequency of pair i by, where `frequency` is its plain one. */
double hp_rope_scaling(const HpRopeConfig *rope, size_t head_dim, size_t i, double frequency);

/* For each of the first n positions, a cosine for each pair and then a sine for each. */
float *hp_rope_table_new(const HpRopeConfig *rope, size_t head_dim, size_t n_positions);
