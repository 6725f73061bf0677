/* A model as one GGUF file, in llama.cpp's names and layout. */
#pragma once

#include "engine/engine.h"
#include "export/gguf_file.h"
#include "model/model.h"

#define HP_GGUF_FILE "model.gguf"

typedef struct {
    /* Of the matrices. Vectors are always F32, and a matrix that Q8_0 doesn't fit is BF16. */
    HpGgmlType type;
    double temperature; /* what a server samples at unless a request says otherwise */
    size_t max_context; /* the tokens that a server is told to make room for; 0 for a default */
    bool thinks;        /* replies start with a thought */
} HpGgufOptions;

/* The context that the options ask for, within the model's own. */
size_t hp_gguf_context(const HpGgufOptions *options, const HpModel *model);

/* Writes `model` with the values of `weights`, a few megabytes at a time. What llama.cpp can't
 * reproduce is an HP_ERROR_UNSUPPORTED. */
bool hp_gguf_write(const HpModel *model, HpWeightSource weights, const HpGgufOptions *options,
                   const char *path, GError **error);
