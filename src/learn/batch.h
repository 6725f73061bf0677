/* Samples with a weight on each token, and the one update that every method ends with. */
#pragma once

#include "learn/optimise.h"
#include "learn/shared_keys.h"

typedef enum {
    /* On every token, the weight times the cross-entropy over the whole vocabulary. */
    HP_OBJECTIVE_IMITATE,
    /* On chosen tokens, the clipped surrogate, whose advantage is the weight, and the KL penalty.
     */
    HP_OBJECTIVE_POLICY,
} HpObjective;

/* A reply to train on. The arrays have an entry for each of its tokens. */
typedef struct {
    const HpTurn *turn;
    GArray *prompt;
    float *old_logp; /* under `prompt`, as the step began */
    float *weight;
    float *logp; /* what its update found; 0 until then, and if it had no weight */
} HpSample;

typedef struct HpBatch HpBatch;

/* The context is lent for the batch's life. */
HpBatch *hp_batch_new_imitation(const HpStepContext *context);
HpBatch *hp_batch_new_policy(const HpStepContext *context, HpPpoSettings ppo);
void hp_batch_free(HpBatch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpBatch, hp_batch_free)

HpObjective hp_batch_get_objective(const HpBatch *batch);

/* Adds a turn under its unhinted prompt, with one weight on all its tokens. old_logp starts as the
 * reply's own. The turn must outlive the batch, which owns the sample. */
HpSample *hp_batch_add(HpBatch *batch, const HpTurn *turn, double weight);
/* Adds each of the episode's turns in that way. */
void hp_batch_add_episode(HpBatch *batch, const HpEpisode *episode, double weight);
/* Adds a scripted turn to imitate, whatever the batch's objective, under its hinted prompt: the one
 * way to train on a hint's text. */
void hp_batch_add_hinted_example(HpBatch *batch, const HpTurn *turn);
/* Adds a turn to imitate once more, under a prompt whose last message ends with `text`. */
void hp_batch_add_decoy(HpBatch *batch, const HpTurn *turn, const char *text);
/* The sample of a turn that was added. */
HpSample *hp_batch_get(const HpBatch *batch, const HpTurn *turn);
/* A new array that lends its turns, in the order that they were added. */
GPtrArray *hp_batch_list_turns(const HpBatch *batch);

/* Takes the step's updates with hp_optimise, each on a share of the tasks. Each loss is a mean over
 * its update's tokens, weightless ones included. An update with no weight is left out. Each turn is
 * marked with its tokens and their weights. */
bool hp_batch_update(HpBatch *batch, HpStepResult *result, GError **error);
