/* An episode's next turn, as the model writes it. That uses up the episode's next_hint. Where the
 * prompt and the longest reply would outgrow the context, there is no draft, and the episode ends
 * as truncated. Where the chat template refuses the conversation, it fails. */
#pragma once

#include "agent/agent.h"
#include "agent/episode.h"

/* A reply that the model is writing. It may take several generations: one for its thought,
 * and one for each line. */
typedef struct HpDraft HpDraft;

HpDraft *hp_draft_new(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner);
void hp_draft_free(HpDraft *draft);
/* The next generation to run, once the one before has finished; NULL when the reply is whole. Its
 * `data` is the draft. */
HpGeneration *hp_draft_next(HpDraft *draft);
void *hp_draft_get_owner(const HpDraft *draft);
/* Frees a whole draft, and returns its turn, ready for hp_turn_play. */
HpTurn *hp_draft_finish(HpDraft *draft);
