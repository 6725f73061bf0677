/* Trained weights as a folder that transformers, PEFT or llama.cpp loads. `out` must be missing or
 * an empty folder, and the export appears there whole or not at all. Every format holds the base's
 * tokenizer, and its chat template as hp_template_export_dup gives it. */
#pragma once

#include "export/gguf.h"
#include "model/model.h"

/* What training left: a safetensors file whose tensors are named as the engine's HpParam. */
typedef struct {
    const char *path;
    size_t lora_rank; /* 0 after full training */
    float lora_alpha;
    const char *card;     /* the text of README.md, or NULL for none */
    const char *thinking; /* the run's value of that key; NULL for "auto" */
} HpTrainedWeights;

/* A PEFT adapter for `base`. Refused after full training. */
bool hp_export_peft(const HpModel *base, const HpTrainedWeights *trained, const char *out,
                    GError **error);

/* A whole model in `dtype`, BF16 or F32, with the base's configs. An
 * adapter is merged in fp32, and the sum is rounded once. */
bool hp_export_hf(const HpModel *base, const HpTrainedWeights *trained, HpDtype dtype,
                  const char *out, GError **error);

/* The same whole model as HP_GGUF_FILE, with a Modelfile for Ollama. */
bool hp_export_gguf(const HpModel *base, const HpTrainedWeights *trained,
                    const HpGgufOptions *options, const char *out, GError **error);
