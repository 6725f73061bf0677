/* Other agents' logged episodes, as scripts to play again. */
#pragma once

#include "chat/entry.h"
#include "env/env.h"

/* The script for hp_trace_new. Where `env` is NULL, so that it won't be replayed, the entry needs
 * no task. */
json_t *hp_script_from_log_new(const HpLogEntry *entry, const HpEnv *env, GError **error);
