#include "model/rope.h"

#include <glib.h>
#include <math.h>

size_t hp_rope_width(const HpRopeConfig *rope, size_t head_dim)
{
    if (rope->share == 0 || rope->type == HP_ROPE_PROPORTIONAL)
        return head_dim;
    return (size_t)((double)head_dim * rope->share);
}

/* Llama 3 blends by the number of turns. Returns the share of the frequency that is not slowed. */
static double llama3_kept(const HpRopeConfig *rope, double frequency)
{
    double n_turns = rope->original_context * frequency / (2 * G_PI);
    return (n_turns - rope->low_freq_factor) / (rope->high_freq_factor - rope->low_freq_factor);
}

/* The pair, as a real number, that makes n_turns in the original context. */
static double pair_with_turns(const HpRopeConfig *rope, double width, double n_turns)
{
    return width * log(rope->original_context / (n_turns * 2 * G_PI)) / (2 * log(rope->theta));
}

/* YaRN blends by the pair's number. */
static double yarn_kept(const HpRopeConfig *rope, double width, double i)
{
    double first = fmax(floor(pair_with_turns(rope, width, rope->high_freq_factor)), 0);
    double last = fmin(ceil(pair_with_turns(rope, width, rope->low_freq_factor)), width - 1);
    return 1 - (i - first) / (last == first ? 0.001 : last - first);
}

double hp_rope_scaling(const HpRopeConfig *rope, size_t head_dim, size_t i, double frequency)
{
    if (rope->type == HP_ROPE_DEFAULT)
        return 1;
    if (rope->type == HP_ROPE_PROPORTIONAL && rope->share > 0 &&
        i >= (size_t)(rope->share * (double)head_dim / 2))
        return 0;
    double kept = 0;
    if (rope->type == HP_ROPE_LLAMA3)
        kept = llama3_kept(rope, frequency);
    else if (rope->type == HP_ROPE_YARN)
        kept = yarn_kept(rope, (double)hp_rope_width(rope, head_dim), (double)i);
    kept = CLAMP(kept, 0, 1);
    return kept + (1 - kept) / rope->factor;
}

/* Frequencies and angles are rounded to fp32, as they were when the models were trained. */
float *hp_rope_table_new(const HpRopeConfig *rope, size_t head_dim, size_t n_positions)
{
    size_t width = hp_rope_width(rope, head_dim), half = width / 2;
    float length = rope->type == HP_ROPE_YARN ? (float)rope->attention_factor : 1;
    float *table = g_new(float, n_positions *width);
    for (size_t i = 0; i < half; i++) {
        float plain = 1 / powf((float)rope->theta, (float)(2 * i) / (float)width);
        float frequency = (float)(plain * hp_rope_scaling(rope, head_dim, i, plain));
        for (size_t position = 0; position < n_positions; position++) {
            float angle = (float)position * frequency;
            table[position * width + i] = length * cosf(angle);
            table[position * width + half + i] = length * sinf(angle);
        }
    }
    return table;
}
