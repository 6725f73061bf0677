/* Examples that teach a model to obey hints: a hint for a random listed action, and the reply that
 * takes it. A hint that was always right could be ignored. */
#pragma once

#include "learn/batch.h"

/* Adds mean_count examples, on average, at the state where the turn `beside` was played. Each
 * shares all but its hint and its reply with that turn, so it costs little. Where the batch
 * imitates that turn, they come with decoys, which teach that text that spells a hint is none. */
void hp_hint_examples_add(const HpAgent *agent, const HpTurn *beside, double mean_count,
                          HpBatch *batch);
/* Collective. An agent that chats has no list to draw from, so beside each of the batch's rollout
 * or demonstration turns that had none, this hints at the replies of the others. */
void hp_hint_examples_add_for_chats(const HpAgent *agent, double mean_count, HpBatch *batch);

/* Adds "hinted_prob": how likely the model was to obey the trees' examples, as the update found. */
void hp_hint_examples_log(const GPtrArray *trees, const HpBatch *batch, HpStepResult *result);
