/* A Hugging Face model, opened: its shape, tokenizer and chat format, and a way to its weights. */
#pragma once

#include "base/progress.h"
#include "chat/chat.h"
#include "chat/tokenizer.h"
#include "model/config.h"
#include "model/safetensors.h"

/* Read-only for callers. Threads may share it. */
typedef struct {
    char *name; /* as it was asked for */
    char *folder;
    HpModelConfig config;
    HpTokenizer *tokenizer;
    HpChat *chat;
    size_t n_tokens; /* real tokens; rows of the head from here to config.vocab are padding */
    int32_t
        *stop_ids; /* those that end the template's turns, then the end ids of both model configs */
    size_t n_stop_ids;
    HpTensors *weights;
    bool overrides_tie; /* config.json ties the head, but the weights hold a head of their own */
} HpModel;

/* `name` is a folder, or else a hub name such as "HuggingFaceTB/SmolLM2-135M-Instruct", which is
 * downloaded unless it is cached. No weights are kept in memory. */
HpModel *hp_model_open(const char *name, HpProgress progress, GError **error);
/* The same, in the chat format of that name whatever its template says. NULL names none. */
HpModel *hp_model_open_as(const char *name, const char *chat_format, HpProgress progress,
                          GError **error);
void hp_model_free(HpModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpModel, hp_model_free)

/* Whether the id is one of stop_ids. */
bool hp_model_stops_at(const HpModel *model, int32_t id);

/* An HpWeightSource's `read`, whose data is the HpModel. */
bool hp_model_read_rows(void *model, const char *name, size_t rows, size_t cols, size_t first_row,
                        size_t n_rows, float *out, GError **error);
