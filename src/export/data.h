/* What a run trained on, as JSON lines in TRL's conversational formats. Evaluations are left out,
 * and so is a line that repeats another. The file appears whole or not at all, and never replaces
 * one. With nothing to write, the error says what the run lacks. `model` is the run's. A chat's
 * lines also have its "tools", if any. */
#pragma once

#include "model/model.h"
#include "run/store.h"

/* {"task", "messages"} for each demonstration and each episode that the policy won, as far as its
 * first turn that is marked as a mistake. */
bool hp_export_sft(HpStore *store, const HpModel *model, const char *out, size_t *n_lines,
                   GError **error);

/* {"task", "prompt", "chosen", "rejected"} for each pair that a stage made. `model` is NULL for a
 * hosted one. */
bool hp_export_dpo(HpStore *store, const HpModel *model, const char *out, size_t *n_lines,
                   GError **error);
