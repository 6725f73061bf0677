/* A user's HairpinEnv, as a backend of env/. */
#pragma once

#include "api/hairpin.h"
#include "base/error.h"

/* Checks the environment and adds it to the registry, which borrows it for good. */
bool hp_native_register(const HairpinEnv *own, GError **error);
