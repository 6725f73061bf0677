/* A checkpoint: a folder that holds the engine's trained tensors, and the optimiser's moments where
 * a stage is under way, each as an fp32 safetensors file, and their checksums. */
#pragma once

#include "base/json.h"
#include "engine/engine.h"
#include "model/safetensors.h"

/* The folder appears whole or not at all, and replaces any of that name. */
bool hp_checkpoint_save(const HpEngine *engine, const char *folder, bool with_moments,
                        GError **error);
/* The same for a policy that has no weights. */
bool hp_checkpoint_save_empty(const char *folder, GError **error);
/* What the other ranks call while the leader saves, to hand over their shards of the moments. */
void hp_checkpoint_help_save(const HpEngine *engine, bool with_moments);

/* Fails with HP_ERROR_INPUT if a file is missing or is not as it was saved, and with another code
 * if that can't be told. A run that was upgraded to format 2 may have checkpoints without
 * checksums. Only their files' sizes are checked. */
bool hp_checkpoint_verify(const char *folder, bool with_moments, GError **error);
/* The checksum that the weights were saved with; NULL if the folder has none. */
json_t *hp_checkpoint_checksum_new(const char *folder);
bool hp_checkpoint_drop_moments(const char *folder, GError **error);

/* Fails unless the folder is whole and holds exactly the engine's tensors, all finite. The engine's
 * own values are then undefined. */
bool hp_checkpoint_load(HpEngine *engine, const char *folder, bool with_moments, GError **error);

char *hp_checkpoint_weights_path_dup(const char *folder);
