/* A model's tensors, in llama.cpp's names and layout. */
#pragma once

#include "engine/engine.h"
#include "export/gguf_file.h"
#include "model/arch/family.h"
#include "model/model.h"

typedef struct {
    const HpModel *model;
    HpGgufShape shape;
    HpWeightSource weights;
    HpGgmlType type; /* of the matrices */
    HpGgufFile *file;
} HpGgufJob;

/* Whether llama.cpp takes this scaling as a tensor of what each frequency is divided by. */
static inline bool hp_rope_needs_divisors(const HpRopeConfig *rope)
{
    return rope->type == HP_ROPE_LLAMA3 || rope->type == HP_ROPE_PROPORTIONAL;
}

/* Declares them in a file that has its metadata, starts the file at `path`, and adds their values.
 */
bool hp_gguf_write_tensors(const HpGgufJob *job, const char *path, GError **error);
