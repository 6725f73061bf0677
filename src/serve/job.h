/* A request under way: its prompt, and a generation in the batch for each choice. One thread calls
 * these functions. */
#pragma once

#include "agent/guide.h"
#include "serve/batcher.h"
#include "serve/request.h"

/* What all jobs share. */
typedef struct {
    const char *name; /* of the model, for clients */
    const HpModel *model;
    const HpSortedVocab *vocab;
    HpBatcher *batcher;
    size_t max_context;
    bool constrain; /* hold every call to the tools' schemas */
} HpJobContext;

typedef struct HpJob HpJob;

/* Both are lent. A prompt that leaves no room for a reply is an HP_ERROR_LIMIT, and a strict tool
 * whose schema can't be kept to an HP_ERROR_UNSUPPORTED. */
HpJob *hp_job_start(const HpJobContext *job_context, const HpRequest *request, GError **error);
/* Stops what is still being written, and waits for the batch to let go of it. Freeing does too. */
void hp_job_stop(HpJob *job);
void hp_job_free(HpJob *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpJob, hp_job_free)

/* Waits up to that long for the end or, in a stream, for a token. Returns whether it has ended. */
bool hp_job_wait(HpJob *job, int timeout_ms);

/* A list of the chunks of a stream that have not been taken yet. */
json_t *hp_job_take_chunks(HpJob *job);
/* Once it has ended: the whole completion, or a stream's last chunk, which holds the usage. */
json_t *hp_job_completion_new(HpJob *job);
json_t *hp_job_usage_chunk_new(HpJob *job);

size_t hp_job_count_prompt_tokens(const HpJob *job);
size_t hp_job_count_reply_tokens(HpJob *job);
/* The keywords of the tools' schemas that guided decoding leaves to the model; NULL for none. */
const char *hp_job_get_unenforced(const HpJob *job);
