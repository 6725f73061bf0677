#include "serve/job.h"

#include "agent/request_guide.h"
#include "agent/thought.h"
#include "serve/output.h"
#include "serve/sampler.h"

#include <pthread.h>

/* Of all of a request's choices, which are held in memory with their log-probs. Each of a token's
 * top_logprobs counts too. */
enum { MAX_REPLY_TOKENS = 1 << 19 };

typedef struct {
    HpBatchItem item;
    HpJob *job;
    HpOutput *output;
    HpGuide *guide; /* for the answer; may be NULL */
    bool is_thinking;
    size_t n_read, n_thought; /* tokens of the reply, and those of them that are its thought */
    bool is_reported;         /* to its end */
} Choice;

struct HpJob {
    const HpJobContext *job_context;
    const HpRequest *request;
    HpSampling sampling; /* the request's, with a temperature */
    size_t max_tokens;   /* of each choice */
    GArray *prompt;
    Choice *choices;

    pthread_mutex_t lock; /* of the outputs, and what follows */
    pthread_cond_t changed;
    size_t n_running;
    bool has_news, is_cancelled;

    char *unenforced;
    size_t n_submitted; /* the batch's own */
};

/* ---- On the batch's thread ---- */

/* The bytes that `id` would have as the reply's token of that index. */
static GString *token_new(const Choice *choice, size_t index, HpToken id)
{
    const GArray *ids = choice->item.generation.reply->ids;
    /* A token's leading space may depend on the one before it. */
    HpToken pair[] = {index > 0 ? g_array_index(ids, HpToken, index - 1) : id, id};
    GString *bytes = g_string_new(NULL);
    hp_tokenizer_decode_at(choice->job->job_context->model->tokenizer, pair, index > 0, bytes);
    return bytes;
}

/* The likeliest tokens in place of the reply's last, which has that index. */
static json_t *top_logprobs_new(const Choice *choice, size_t index)
{
    const HpGeneration *generation = &choice->item.generation;
    const uint32_t *starts = hp_reply_masks(generation->reply).starts;
    HpLikelyToken forced = {g_array_index(generation->reply->ids, HpToken, index), 0};
    size_t n_top = 1;
    const HpLikelyToken *top = starts[index + 1] - starts[index] == 1
                                   ? &forced
                                   : hp_sampler_get_top(generation->sampler, &n_top);
    json_t *list = json_array();
    for (size_t i = 0; i < n_top; i++) {
        g_autoptr(GString) token = token_new(choice, index, top[i].id);
        json_array_append_new(list, hp_logprob_new(token, top[i].logp, NULL));
    }
    return list;
}

/* NULL unless the request asks for it. */
static json_t *logprob_new(const Choice *choice, size_t index, const GString *token)
{
    const HpRequest *request = choice->job->request;
    if (!request->has_logprobs)
        return NULL;
    return hp_logprob_new(token, g_array_index(choice->item.generation.reply->logp, float, index),
                          request->n_top_logprobs > 0 ? top_logprobs_new(choice, index) : NULL);
}

/* Hands the output the new tokens among the first n_text. Returns whether it is then complete. */
static bool read_tokens(Choice *choice, size_t n_text)
{
    const HpReply *reply = choice->item.generation.reply;
    bool is_complete = false;
    for (size_t i = choice->n_read; !is_complete && i < n_text; i++) {
        g_autoptr(GString) token = token_new(choice, i, g_array_index(reply->ids, HpToken, i));
        if (choice->is_thinking)
            hp_output_add_thought(choice->output, token);
        else
            is_complete = hp_output_add(choice->output, token, logprob_new(choice, i, token));
    }
    choice->n_read = reply->ids->len;
    choice->n_thought = choice->is_thinking ? choice->n_read : choice->n_thought;
    return is_complete;
}

static bool should_stop(void *data, const HpReply *reply)
{
    Choice *choice = data;
    HpJob *job = choice->job;
    pthread_mutex_lock(&job->lock);
    bool stops = read_tokens(choice, reply->ids->len) || job->is_cancelled ||
                 (choice->is_thinking && hp_thought_has_ended(job->job_context->model, reply));
    job->has_news = job->request->streams;
    if (job->has_news)
        pthread_cond_signal(&job->changed);
    pthread_mutex_unlock(&job->lock);
    return stops;
}

/* Queues a generation of up to n_tokens after those that the reply has, which are markup or have
 * been read. */
static void generate(Choice *choice, size_t n_tokens)
{
    HpJob *job = choice->job;
    HpGeneration *generation = &choice->item.generation;
    choice->n_read = choice->n_thought = generation->reply->ids->len;
    generation->max_tokens = MIN(n_tokens, job->max_tokens - MIN(job->max_tokens, choice->n_read));
    generation->guide = choice->is_thinking ? NULL : choice->guide;
    hp_batcher_add(job->job_context->batcher, &choice->item);
}

static void finished(void *data, HpStop stop)
{
    Choice *choice = data;
    HpJob *job = choice->job;
    HpReply *reply = choice->item.generation.reply;
    pthread_mutex_lock(&job->lock);
    read_tokens(choice, reply->ids->len - (stop == HP_STOP_END));
    if (choice->is_thinking) {
        /* If no room is left, the answer's generation ends at once and says so. */
        hp_thought_close(job->job_context->model, reply);
        choice->is_thinking = false;
        generate(choice, SIZE_MAX);
    } else {
        hp_output_end(choice->output, stop == HP_STOP_LENGTH || stop == HP_STOP_CONTEXT);
        job->n_running--;
    }
    job->has_news = job->request->streams;
    pthread_cond_signal(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

/* ---- Starting and stopping ---- */

/* Frameworks ask for reasoning of any model, and one that never learnt it would only ramble. */
static bool thinks(const HpJobContext *job_context, const HpRequest *request)
{
    const HpTemplate *template = hp_chat_get_template(job_context->model->chat);
    bool can_think = job_context->thinking || template->has_switch;
    return request->thinking == HP_THINKING_UNSAID
               ? job_context->thinking
               : request->thinking == HP_THINKING_ON && can_think;
}

static GArray *prompt_new(const HpJobContext *job_context, const HpRequest *request,
                          const char **param, GError **error)
{
    const HpChat *chat = job_context->model->chat;
    *param = "tools";
    if (!hp_chat_check_tools(chat, request->tools, error))
        return NULL;
    *param = "messages";
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    HpChatPrompt prompt = {request->messages, json_array_size(request->messages), request->tools,
                           .thinking = thinks(job_context, request)};
    if (!hp_chat_render_prompt(chat, &prompt, ids, error))
        return NULL;
    if (ids->len > 0)
        return g_steal_pointer(&ids);
    g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "the chat template gives an empty prompt");
    return NULL;
}

size_t hp_job_count_prompt(const HpJobContext *job_context, const HpRequest *request,
                           const char **param, GError **error)
{
    g_autoptr(GArray) prompt = prompt_new(job_context, request, param, error);
    return prompt ? prompt->len : 0;
}

static bool check_room(const HpJobContext *job_context, const GArray *prompt, GError **error)
{
    return prompt->len < job_context->max_context ||
           hp_fail(error, HP_ERROR_LIMIT,
                   "the model's maximum context length is %zu tokens, but the prompt has %u",
                   job_context->max_context, prompt->len);
}

/* `guide` is copied, and may be NULL. */
static void start_choice(HpJob *job, size_t index, const HpGuide *guide)
{
    const HpJobContext *job_context = job->job_context;
    const HpRequest *request = job->request;
    HpGeneration generation = {
        .prompt = &g_array_index(job->prompt, HpToken, 0),
        .n_prompt = job->prompt->len,
        .random = hp_random_fork(hp_random_seed(request->seed), index),
        .stop_ids = job_context->model->stop_ids,
        .n_stop_ids = job_context->model->n_stop_ids,
        .should_stop = should_stop,
        .data = &job->choices[index],
        .reply = hp_reply_new(),
        .temperature = (float)job->sampling.temperature,
    };
    if (hp_sampling_needs_sampler(&job->sampling, request->n_top_logprobs))
        generation.sampler =
            hp_sampler_new(&job->sampling, request->n_top_logprobs, job->prompt, generation.reply);
    Choice *choice = &job->choices[index];
    *choice = (Choice){.item = {generation, finished, .n_of_request = &job->n_submitted},
                       .job = job,
                       .output = hp_output_new(request, job_context->model->chat),
                       .guide = hp_request_guide_dup(guide),
                       .is_thinking = thinks(job_context, request)};
    if (!choice->is_thinking) {
        generate(choice, SIZE_MAX);
        return;
    }
    hp_thought_open(job_context->model, generation.reply);
    generate(choice, request->thinking_tokens > 0 ? request->thinking_tokens
                                                  : job_context->thinking_tokens);
}

HpJob *hp_job_start(const HpJobContext *job_context, const HpRequest *request, const char **param,
                    GError **error)
{
    g_autoptr(GArray) prompt = prompt_new(job_context, request, param, error);
    if (!prompt || !check_room(job_context, prompt, error) ||
        !hp_request_guide_check(job_context->model, request, param, error))
        return NULL;
    size_t n_held = request->n_choices * (1 + request->n_top_logprobs);
    HpJob *job = g_new(HpJob, 1);
    *job = (HpJob){.job_context = job_context,
                   .request = request,
                   .sampling = request->sampling,
                   .max_tokens = MIN(request->max_tokens, MAX_REPLY_TOKENS / n_held),
                   .prompt = g_steal_pointer(&prompt),
                   .choices = g_new(Choice, request->n_choices),
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .changed = PTHREAD_COND_INITIALIZER,
                   .n_running = request->n_choices};
    if (job->sampling.temperature < 0)
        job->sampling.temperature = job_context->temperature;
    HpGuide *guide = hp_request_guide_new(job_context->model, job_context->vocab, request,
                                          job_context->constrain);
    job->unenforced = guide ? hp_request_unenforced_dup(request) : NULL;
    for (size_t i = 0; i < request->n_choices; i++)
        start_choice(job, i, guide);
    hp_request_guide_free(guide);
    return job;
}

void hp_job_stop(HpJob *job)
{
    pthread_mutex_lock(&job->lock);
    job->is_cancelled = true;
    while (job->n_running > 0)
        pthread_cond_wait(&job->changed, &job->lock);
    pthread_mutex_unlock(&job->lock);
}

void hp_job_free(HpJob *job)
{
    if (!job)
        return;
    hp_job_stop(job);
    for (Choice *choice = job->choices; choice < job->choices + job->request->n_choices; choice++) {
        hp_request_guide_free(choice->guide);
        hp_sampler_free(choice->item.generation.sampler);
        hp_reply_free(choice->item.generation.reply);
        hp_output_free(choice->output);
    }
    g_free(job->choices);
    g_array_unref(job->prompt);
    g_free(job->unenforced);
    g_free(job);
}

bool hp_job_wait(HpJob *job, int timeout_ms)
{
    gint64 end_us = g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;
    struct timespec end = {end_us / G_USEC_PER_SEC, end_us % G_USEC_PER_SEC * 1000};
    pthread_mutex_lock(&job->lock);
    while (job->n_running > 0 && !job->has_news &&
           pthread_cond_clockwait(&job->changed, &job->lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
    job->has_news = false;
    bool has_ended = job->n_running == 0;
    pthread_mutex_unlock(&job->lock);
    return has_ended;
}

/* ---- Results ---- */

void hp_job_report(HpJob *job, HpResponse *response)
{
    pthread_mutex_lock(&job->lock);
    for (size_t i = 0; i < job->request->n_choices; i++) {
        Choice *choice = &job->choices[i];
        const HpResponseChoice *whole = hp_output_get_whole(choice->output);
        if (whole && !choice->is_reported) {
            hp_response_end_choice(response, i, whole);
            choice->is_reported = true;
        } else if (!whole && job->request->streams) {
            HpPartialChoice partial = hp_output_get_partial(choice->output);
            hp_response_update(response, i, &partial);
        }
    }
    pthread_mutex_unlock(&job->lock);
}

const HpResponseChoice *hp_job_get_choice(const HpJob *job, size_t index)
{
    return hp_output_get_whole(job->choices[index].output);
}

HpTokenCounts hp_job_count_tokens(HpJob *job)
{
    pthread_mutex_lock(&job->lock);
    HpTokenCounts counts = {.n_prompt = job->prompt->len};
    /* The markup that closes a thought may have gone past the limit. */
    for (size_t i = 0; i < job->request->n_choices; i++) {
        counts.n_reply += MIN(job->choices[i].n_read, job->max_tokens);
        counts.n_reasoning += MIN(job->choices[i].n_thought, job->max_tokens);
    }
    pthread_mutex_unlock(&job->lock);
    return counts;
}

const char *hp_job_get_unenforced(const HpJob *job)
{
    return job->unenforced;
}
