/* Writing an episode's next turn, by the model or from a script. Both use up the episode's
 * next_hint, and both spell an action with the same ids. Where the prompt and the longest reply
 * would outgrow the context, both return NULL and end the episode as truncated. Where the chat
 * template refuses the conversation, they return NULL and fail it. */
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

/* A turn that takes `action`, ready for hp_turn_play. No token of its answer is masked. */
HpTurn *hp_script_turn(const HpAgent *agent, HpEpisode *episode, const char *action);
/* The same in a conversation, for an assistant's message that is kept exactly as it is. */
HpTurn *hp_script_message(const HpAgent *agent, HpEpisode *episode, json_t *message);
