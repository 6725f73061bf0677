/* Tells whether a model will fit before its weights are downloaded. */
#pragma once

#include "base/progress.h"
#include "engine/engine.h"

/* If `name` is a hub model whose weights are not cached, fetches only its config, and fails as
 * hp_engine_check does. Any other name passes. */
bool hp_engine_preview(const char *name, const HpEngineOptions *options, HpProgress progress,
                       GError **error);
