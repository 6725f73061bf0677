/* The angles of rotary position embeddings. */
#include "engine/weights.h"

#include <math.h>

/* Llama 3 slows the long waves by its factor, keeps the short ones, and blends those between. */
static double scale_frequency(const HpModelConfig *config, double frequency)
{
    if (config->rope.factor == 0)
        return frequency;
    double n_periods = config->rope.original_context * frequency / (2 * G_PI);
    double kept = (n_periods - config->rope.low_freq_factor) /
                  (config->rope.high_freq_factor - config->rope.low_freq_factor);
    kept = CLAMP(kept, 0, 1);
    return frequency * (kept + (1 - kept) / config->rope.factor);
}

/* Frequencies and angles are rounded to fp32, as they were when the models were trained. */
float *hp_rope_table_new(const HpModelConfig *config, size_t n_positions)
{
    size_t dim = config->head_dim, half = dim / 2;
    float *table = g_new(float, n_positions *dim);
    for (size_t i = 0; i < half; i++) {
        float plain = 1 / powf((float)config->rope.theta, (float)(2 * i) / (float)dim);
        float frequency = (float)scale_frequency(config, plain);
        for (size_t position = 0; position < n_positions; position++) {
            float angle = (float)position * frequency;
            table[position * dim + i] = cosf(angle);
            table[position * dim + half + i] = sinf(angle);
        }
    }
    return table;
}
