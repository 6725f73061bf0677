/* An episode's next turn, whose reply is given and not sampled. As a draft does (agent/draft.h),
 * each function uses up the episode's next_hint, and returns NULL where there is no prompt or no
 * room. */
#pragma once

#include "agent/agent.h"
#include "agent/episode.h"

/* A turn that takes `action`, ready for hp_turn_play. No token of its answer is masked. */
HpTurn *hp_script_turn(const HpAgent *agent, HpEpisode *episode, const char *action);
/* The same in a conversation, for an assistant's message that is kept exactly as it is. */
HpTurn *hp_script_message(const HpAgent *agent, HpEpisode *episode, json_t *message);
