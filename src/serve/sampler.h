/* Draws a reply's tokens under the settings that the engine's own sampling lacks. The steps are
 * those of transformers, in its order: penalties, temperature, top-k, top-p and min-p. A log-prob
 * is taken before the last three, so that it doesn't depend on where the tail is cut. */
#pragma once

#include "engine/engine.h"
#include "net/api/request.h"

/* Whether the engine can't do it alone. The temperature must have been settled. */
bool hp_sampling_needs_sampler(const HpSampling *sampling, size_t n_top);

/* For the generation that has this prompt and reply, which are lent. At each draw it notes the
 * n_top likeliest tokens. */
HpSampler *hp_sampler_new(const HpSampling *sampling, size_t n_top, const GArray *prompt,
                          const HpReply *reply);
void hp_sampler_free(HpSampler *sampler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSampler, hp_sampler_free)

typedef struct {
    HpToken id;
    float logp;
} HpLikelyToken;

/* Those of the last draw, likeliest first, and lent until the next. */
const HpLikelyToken *hp_sampler_get_top(const HpSampler *sampler, size_t *n_top);
