/* What a conversation asks of the next answer: the tools that it may call, and the "options" of
 * env/dialogue.h. Each rule either masks tokens or ends the answer by its tokens so far, so the
 * log-probs that it was sampled with are those that training computes. */
#pragma once

#include "agent/agent.h"

typedef struct HpReplyRules HpReplyRules;

/* For the answer that follows `after`, in the style tools. Fails if the model's calls can't be
 * read.
 */
HpReplyRules *hp_reply_rules_new(const HpAgent *agent, const HpTurn *after, GError **error);
void hp_reply_rules_free(HpReplyRules *rules);

/* As hp_request_guide_new. NULL if the answer is free. */
HpGuide *hp_reply_rules_guide_new(const HpReplyRules *rules);
/* Of the thought and the answer together; SIZE_MAX for no limit. */
size_t hp_reply_rules_get_max_tokens(const HpReplyRules *rules);
/* Whether the last of these ids completes a stop string, or the one call that is allowed. */
bool hp_reply_rules_end_answer(const HpReplyRules *rules, const HpToken *ids, size_t n_ids);
/* The message of a whole answer, up to any stop string. */
json_t *hp_reply_rules_parse(const HpReplyRules *rules, const char *answer);
