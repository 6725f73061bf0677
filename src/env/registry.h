/* The table of environments: the built-in ones, and those that a program adds. */
#pragma once

#include "env/backend.h"

/* Keeps a copy of `ops`, unless its name is taken. Its `open` is given the whole spec, so that one
 * function can serve many names. Not to be called while another thread opens an environment. */
bool hp_env_register(const HpEnvOps *ops, GError **error);

/* The built-in environments and then the added ones, by index; NULL past the last. */
const HpEnvOps *hp_env_ops_at(size_t index);
