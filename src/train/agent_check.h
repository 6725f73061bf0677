/* What `check` does with the user's own agent: it plays a few tasks, and says what it saw. */
#pragma once

#include "agent/agent.h"

/* Plays n_tasks training tasks with `agent`, for about `seconds` at most. With a NULL agent,
 * made-up replies stand in for a model. Then it runs each task again, to its end if the environment
 * may be replayed, and else to its first request.
 *
 * The report is that of hp_env_checkup_new, and has "agent" too: docs/your-agent.md lists its keys.
 */
json_t *hp_agent_check_new(const HpEnv *env, const HpAgent *agent, size_t n_tasks, size_t max_turns,
                           double seconds, GError **error);
