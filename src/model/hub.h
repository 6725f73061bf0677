/* Models by hub name, kept in the cache that huggingface_hub uses. */
#pragma once

#include "base/error.h"
#include "base/progress.h"
#include "model/config.h"

/* Whether this has the form of a hub name: "owner/model" or "model". */
bool hp_hub_is_name(const char *name);

/* The folder of the model's main revision, as a new string. A model that is cached whole needs no
 * network. Otherwise what is missing is downloaded; after a failure, the next call goes on from
 * the bytes that had arrived. `chat_format` is as for hp_model_open_as. */
char *hp_hub_fetch(const char *name, const char *chat_format, HpProgress progress, GError **error);
/* Reads the config of a model that is not yet cached whole, and fetches nothing else. *is_due says
 * whether that is so. */
bool hp_hub_preview(const char *name, HpProgress progress, HpModelConfig *config, bool *is_due,
                    GError **error);
/* Like hp_hub_fetch, for a PEFT adapter. */
char *hp_hub_fetch_adapter(const char *name, HpProgress progress, GError **error);
