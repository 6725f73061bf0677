/* What was skipped, changed or left out of the logs that a recipe's stages learn from. */
#pragma once

#include "base/json.h"

/* A new list of sentences, each naming its stage. `plan` may also be a run's summary. */
json_t *hp_data_notes_new(const json_t *plan);
void hp_print_data_notes(const json_t *plan);
