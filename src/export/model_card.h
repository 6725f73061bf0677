/* The README.md of exported weights: a Hugging Face model card with the recipe and the results. */
#pragma once

#include "export/gguf.h"
#include "run/store.h"

/* For the weights at `position` of the run that `summary` (hp_run_summary_new) describes. It is
 * meant to be published, so it holds no path, URL or command of the recipe's. */
char *hp_model_card_dup(const json_t *summary, const HpPosition *position, bool is_adapter);

/* The same for a GGUF export, with the commands that serve it. */
char *hp_gguf_card_dup(const json_t *summary, const HpPosition *position, const HpModel *model,
                       const HpGgufOptions *gguf);
