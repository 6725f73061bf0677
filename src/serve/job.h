/* A request under way: its prompt, and a generation in the batch for each choice. One thread calls
 * these functions. */
#pragma once

#include "agent/guide.h"
#include "net/api/response.h"
#include "serve/batcher.h"

/* What all jobs share. */
typedef struct {
    const HpModel *model;
    const HpSortedVocab *vocab;
    HpBatcher *batcher;
    size_t max_context;
    bool constrain; /* hold every call to the tools' schemas */
    /* These are for requests that don't say. */
    double temperature;
    bool thinking;
    size_t thinking_tokens;
} HpJobContext;

typedef struct HpJob HpJob;

/* Both are lent. A prompt that leaves no room for a reply is an HP_ERROR_LIMIT, and a strict schema
 * that can't be kept to an HP_ERROR_UNSUPPORTED. After a failure, *param is the parameter at fault.
 */
HpJob *hp_job_start(const HpJobContext *job_context, const HpRequest *request, const char **param,
                    GError **error);
/* The tokens of the prompt that such a job would have, however long; 0 after a failure. */
size_t hp_job_count_prompt(const HpJobContext *job_context, const HpRequest *request,
                           const char **param, GError **error);
/* Stops what is still being written, and waits for the batch to let go of it. Freeing does too. */
void hp_job_stop(HpJob *job);
void hp_job_free(HpJob *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpJob, hp_job_free)

/* Waits up to that long for the end or, in a stream, for a token. Returns whether it has ended. */
bool hp_job_wait(HpJob *job, int timeout_ms);
/* Tells the response what has been written since the last time. */
void hp_job_report(HpJob *job, HpResponse *response);
/* Once it has ended. */
const HpResponseChoice *hp_job_get_choice(const HpJob *job, size_t index);

HpTokenCounts hp_job_count_tokens(HpJob *job);
/* The keywords of the schemas that guided decoding leaves to the model; NULL for none. */
const char *hp_job_get_unenforced(const HpJob *job);
