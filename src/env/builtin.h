/* The table of built-in environments. */
#pragma once

#include "env/backend.h"

/* A row for each. ROW(name) stands for the HpEnvOps hp_name_ops, which name/name.c defines. */
// clang-format off
#define HP_BUILTIN_ENVS(ROW) \
    ROW(household) \
    ROW(alfworld) \
    ROW(webshop) \
    ROW(searchqa) \
    ROW(swe) \
    ROW(booking) \
    ROW(miniwob) \
    ROW(site) \
    ROW(exec) \
    ROW(own_agent) \
    ROW(openenv)
// clang-format on

#define HP_DECLARE_ENV(name) extern const HpEnvOps hp_##name##_ops;
HP_BUILTIN_ENVS(HP_DECLARE_ENV)
