/* A LoRA adapter as PEFT saves it: adapter_config.json and adapter_model.safetensors. */
#pragma once

#include "model/model.h"
#include "model/shards.h"

/* Read-only for callers. */
typedef struct {
    char *folder;
    json_t *config;
    const char *base; /* the model that it says it was trained on; may be NULL */
    size_t rank;      /* the highest of any projection */
    double alpha;     /* its output is scaled by alpha / rank, also where the config says rslora */
    HpTensors *weights;
} HpAdapter;

/* `name` is a folder or a hub name. Whatever is more than plain LoRA is refused by name. */
HpAdapter *hp_adapter_open(const char *name, HpProgress progress, GError **error);
void hp_adapter_free(HpAdapter *adapter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpAdapter, hp_adapter_free)

/* Fails unless it holds both matrices of each of the model's projections that its config targets,
 * and nothing else. */
bool hp_adapter_check_weights(const HpAdapter *adapter, const HpModel *model, GError **error);
/* Fails if it was saved with a chat template that makes other prompts than the model's. */
bool hp_adapter_check_template(const HpAdapter *adapter, const HpModel *model, GError **error);

/* Reads a matrix that `weights` has, once hp_adapter_check_weights has passed. rows x cols is its
 * shape at the adapter's `rank`. Where the config gives a projection a rank or an alpha of its own,
 * its matrices are padded with zeros and B is rescaled, which leaves its output as it is. */
bool hp_adapter_read(const HpAdapter *adapter, const char *name, size_t rows, size_t cols,
                     float *out, GError **error);
