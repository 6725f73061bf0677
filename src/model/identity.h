/* A model's identity: a text that changes with whatever changes what the model computes. A run
 * stores that of its base model, since its trained weights mean nothing on another. */
#pragma once

#include "model/model.h"

/* Three digests with dashes between: of every weight; of the config and the stop ids; and of the
 * tokenizer and the chat template. It doesn't depend on the folder, the dtype, the sharding or the
 * longest context. It reads all the weights. */
char *hp_model_identity_dup(const HpModel *model, GError **error);

/* Fails, saying which part differs, unless the model has that identity. A run of format 2 stores a
 * single digest, of a few rows of each tensor, and is held to that.
 *
 * Such a run may have tied the head to the embedding, as the config said, though the model stores a
 * head of its own. The model is then tied again, so that it is the one that was trained. */
bool hp_model_match_identity(HpModel *model, const char *identity, GError **error);
