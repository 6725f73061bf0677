/* Prompts: what the model is shown just after a turn. Each is a new array of HpToken, or NULL if
 * the model's chat template refuses the conversation.
 *
 * In every style, a prompt is what that template makes of the messages so far, as on a server. So
 * earlier replies are tokenised from their text, and those of another model are retold in the
 * style. A hint is a turn of its own, which no observation can spell. It comes last, so that the
 * prompt shares all that comes before with the plain one. */
#pragma once

#include "agent/agent.h"
#include "agent/episode.h"

/* NULL if there is no such context. */
const HpContext *hp_context_find(const char *name);

GArray *hp_prompt_new(const HpAgent *agent, const HpTurn *after, GError **error);
/* With any text, or NULL, added to the last message. */
GArray *hp_prompt_new_with_note(const HpAgent *agent, const HpTurn *after, const char *note);
/* The same for an answer that is to come at once, even from an agent that thinks. */
GArray *hp_prompt_new_for_answer(const HpAgent *agent, const HpTurn *after, const char *note);
/* Never NULL where the plain prompt isn't. */
GArray *hp_prompt_new_hinted(const HpAgent *agent, const HpTurn *after, const char *action);
/* The lesson ends the system prompt. Where hints go, a policy that obeys those would take it for
 * one at every turn. It must outlive the tree. */
GArray *hp_prompt_new_with_lesson(const HpAgent *agent, const HpTurn *after, const char *lesson);

/* The chat messages for a hosted agent. If it is constrained, they end with the
 * listed actions that are not among `barred`, which may be NULL. */
json_t *hp_hosted_prompt_new(const HpAgent *agent, const HpTurn *after, char **barred);
