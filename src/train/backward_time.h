/* How long the backward pass would take over sequences that are too long to try. Nothing can cut a
 * pass short, so `check` times short ones and works out the rest. */
#pragma once

#include "engine/engine.h"

/* n tokens in a row take n * (per_token + n * per_pair) seconds, the second part in attention. */
typedef struct {
    double per_token, per_pair;
} HpBackwardTime;

/* Times ever longer sequences, up to about n_tokens, for roughly `seconds` at most. It adds to the
 * engine's gradient. */
HpBackwardTime hp_backward_time_measure(HpEngine *engine, size_t n_tokens, double seconds);

double hp_backward_seconds(HpBackwardTime time, size_t n_tokens);
