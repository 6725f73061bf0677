/* A loss under masks says nothing about the tokens that they bar, so training can raise those
 * unseen, until the model can't write an action where nothing constrains it. This adds a loss that
 * holds them down: at each constrained token, the probability that the model would write a barred
 * one unaided.
 *
 * It raises each allowed token in proportion to its odds. So in a model that doesn't know the form
 * yet it can outweigh sparse rewards, and collapse the policy on its first habit. Minus the log of
 * the allowed tokens' probability would be simpler, but does that more strongly. Such a model needs
 * methods/form.c first. */
#pragma once

#include "agent/episode.h"
#include "engine/engine.h"

/* A backward pass over replies, each under its own masks. */
typedef struct {
    const HpSequence *sequences; /* their `logp` may not be NULL */
    const HpReply *const *replies;
    size_t n;
    HpLossPreparation prepare; /* optional */
    HpLossGradient gradient;
    void *data;
} HpMaskedPass;

/* As hp_engine_backward_coupled, with `weight` times that loss added. Returns the added loss. */
double hp_backward_allowed(HpEngine *engine, HpMaskedPass pass, double weight);

/* The chance that the model would have kept to the constraint unaided, at every token of a reply
 * that it sampled. It is 1 for a reply that had none. */
double hp_turn_measure_allowed(HpEngine *engine, const HpTurn *turn);
