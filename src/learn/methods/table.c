#include "learn/methods/table.h"

/* A row for each method. ROW(name) stands for the HpMethod hp_name, which name.c defines. */
// clang-format off
#define METHODS(ROW) \
    ROW(sft) \
    ROW(form) \
    ROW(dagger) \
    ROW(grpo) \
    ROW(gigpo) \
    ROW(opd) \
    ROW(opsd) \
    ROW(pivotopd) \
    ROW(rft) \
    ROW(dpo) \
    ROW(agentq) \
    ROW(pivotq)
// clang-format on

#define DECLARATION(name) extern const HpMethod hp_##name;
#define ADDRESS(name) &hp_##name,

METHODS(DECLARATION)
static const HpMethod *const methods[] = {METHODS(ADDRESS)};

const HpMethod *hp_method_at(size_t index)
{
    return index < G_N_ELEMENTS(methods) ? methods[index] : NULL;
}

const char *hp_method_name(size_t index)
{
    return index < G_N_ELEMENTS(methods) ? methods[index]->name : NULL;
}

const HpMethod *hp_method_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (g_strcmp0(methods[i]->name, name) == 0)
            return methods[i];
    return NULL;
}
