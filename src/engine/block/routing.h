/* Which experts take which rows. This runs on the host, and each row is routed by itself. */
#pragma once

#include "model/config.h"

/* A row that an expert takes is a pair. Pairs are in order of expert, and then of row. A shared
 * expert comes last, and takes every row. */
typedef struct {
    size_t n_rows, n_pairs;
    size_t *first_pair; /* of each expert, the shared one included, and then the end */
    int32_t *rows;
    float *weights;
    float *scores;        /* for each row and expert: its probability or its sigmoid */
    float *shared_scores; /* for each row */
} HpRouting;

/* `logits` has a value for each row and expert, and shared_logits one for each row if the config
 * gates the shared expert. `bias` is optional. */
HpRouting *hp_routing_new(const HpExpertsConfig *config, size_t n_rows, const float *logits,
                          const float *shared_logits, const float *bias);
void hp_routing_free(HpRouting *routing);

/* Sets the logits' gradients, given each pair's weight times the gradient of that weight. */
void hp_routing_backward(const HpRouting *routing, const HpExpertsConfig *config,
                         const float *weighted, float *dlogits, float *dshared_logits);
