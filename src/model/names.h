/* What transformers and llama.cpp call a weight. */
#pragma once

#include "model/layout.h"

/* Names within a layer, or within the model for HP_BLOCK_NONE. One that ends in a dot is a
 * module's, and gets "weight" or "bias" added. A # stands for an expert's number. */
typedef struct {
    HpBlockKind kind;
    HpRole role;
    const char *name, *gguf_name;
} HpName;

/* The family's own names, or else the usual ones. */
HpName hp_name_find(const HpModelConfig *config, HpBlockKind kind, HpRole role);
