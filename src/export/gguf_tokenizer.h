/* A model's tokenizer, stop tokens and chat template as the metadata that llama.cpp reads. */
#pragma once

#include "export/gguf_file.h"
#include "model/model.h"

/* Puts the keys "tokenizer.*", with model->n_tokens tokens. A tokenizer that llama.cpp can't
 * reproduce is an HP_ERROR_UNSUPPORTED, after which the file must not be written. */
bool hp_gguf_put_tokenizer(HpGgufFile *file, const HpModel *model, bool thinks, GError **error);
