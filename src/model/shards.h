/* The index of a checkpoint whose weights lie in several files. */
#pragma once

#include "base/json.h"

#define HP_WEIGHTS_FILE "model.safetensors"
#define HP_INDEX_FILE "model.safetensors.index.json"
#define HP_ADAPTER_CONFIG_FILE "adapter_config.json"
#define HP_ADAPTER_WEIGHTS_FILE "adapter_model.safetensors"

typedef struct {
    json_t *weight_map; /* from a tensor's name to its file's */
    GPtrArray *files;   /* each once; plain names, which can't lead out of the folder */
} HpShards;

HpShards *hp_shards_load(const char *index_path, GError **error);
void hp_shards_free(HpShards *shards);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpShards, hp_shards_free)
