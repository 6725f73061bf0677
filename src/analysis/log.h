/* Other agents' logs, as lines of OpenAI-style messages. */
#pragma once

#include "base/json.h"
#include "env/env.h"

/* The script, for hp_trace_new, of {"task", "messages"} and perhaps "seed" and "tools". Where `env`
 * is NULL, so that it won't be replayed, the task may be left out. */
json_t *hp_script_from_log_new(const json_t *line, const HpEnv *env, GError **error);
