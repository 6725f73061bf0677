/* Draws a reply without replacement: it follows the model, given that its text differs from that of
 * some earlier replies to the same prompt. A model that is sure of a wrong call would otherwise
 * repeat it in every try of a search. */
#pragma once

#include "agent/sorted_vocab.h"
#include "engine/engine.h"

/* For the generation that writes `reply`. `earlier` holds HpReply, and the sampler takes a
 * reference to it. The rest is lent. The reply gets the model's own log-probs, as if it had been
 * drawn freely. Where no other text is possible, it repeats one. */
HpSampler *hp_novel_sampler_new(const HpSortedVocab *vocab, GPtrArray *earlier,
                                const HpReply *reply, double temperature);
void hp_novel_sampler_free(HpSampler *sampler);
