#include "serve/job.h"

#include "agent/tool_schemas.h"
#include "serve/output.h"

#include <pthread.h>

/* Of all of a request's choices, which are held in memory with their log-probs. */
enum { MAX_REPLY_TOKENS = 1 << 19 };

typedef struct {
    HpBatchItem item;
    HpJob *job;
    HpOutput *output;
    size_t n_read; /* tokens of the reply */
} Choice;

struct HpJob {
    const HpJobContext *job_context;
    const HpRequest *request;
    char *id;
    json_int_t created;
    GArray *prompt;
    Choice *choices;

    pthread_mutex_t lock; /* of the outputs, and what follows */
    pthread_cond_t changed;
    size_t n_running, n_reply_tokens;
    bool has_news, is_cancelled;

    char *unenforced;
    size_t n_submitted; /* the batch's own */
};

/* ---- On the batch's thread ---- */

/* Hands the output the new tokens among the first n_text. Returns whether it is then complete. */
static bool read_tokens(Choice *choice, size_t n_text)
{
    const HpReply *reply = choice->item.generation.reply;
    bool is_complete = false;
    for (size_t i = choice->n_read; !is_complete && i < n_text; i++) {
        g_autoptr(GString) token = g_string_new(NULL);
        hp_tokenizer_decode_at(choice->job->job_context->model->tokenizer,
                               (const HpToken *)reply->ids->data, i, token);
        is_complete = hp_output_add(choice->output, token, g_array_index(reply->logp, float, i));
    }
    choice->job->n_reply_tokens += reply->ids->len - choice->n_read;
    choice->n_read = reply->ids->len;
    return is_complete;
}

static bool should_stop(void *data, const HpReply *reply)
{
    Choice *choice = data;
    HpJob *job = choice->job;
    pthread_mutex_lock(&job->lock);
    bool stops = read_tokens(choice, reply->ids->len) || job->is_cancelled;
    job->has_news = job->request->streams;
    if (job->has_news)
        pthread_cond_signal(&job->changed);
    pthread_mutex_unlock(&job->lock);
    return stops;
}

static void finished(void *data, HpStop stop)
{
    Choice *choice = data;
    HpJob *job = choice->job;
    pthread_mutex_lock(&job->lock);
    read_tokens(choice, choice->item.generation.reply->ids->len - (stop == HP_STOP_END));
    hp_output_end(choice->output, stop == HP_STOP_LENGTH || stop == HP_STOP_CONTEXT);
    job->n_running--;
    job->has_news = job->request->streams;
    pthread_cond_signal(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

/* ---- Starting and stopping ---- */

static GArray *prompt_new(const HpJobContext *job_context, const HpRequest *request, GError **error)
{
    const HpChat *chat = job_context->model->chat;
    if (!hp_chat_check_tools(chat, request->tools, error))
        return NULL;
    g_autoptr(GArray) prompt = g_array_new(FALSE, FALSE, sizeof(HpToken));
    HpChatPrompt asked = {request->messages, json_array_size(request->messages),
                          .tools = request->tools};
    if (!hp_chat_render_prompt(chat, &asked, prompt, error))
        return NULL;
    if (prompt->len < job_context->max_context)
        return g_steal_pointer(&prompt);
    g_set_error(error, HP_ERROR, HP_ERROR_LIMIT,
                "the model's maximum context length is %zu tokens, but the prompt has %u",
                job_context->max_context, prompt->len);
    return NULL;
}

/* `strict` is a promise, so it is refused where it can't be kept. JSON Schema makes "format" a mere
 * annotation. */
static bool check_strict(const json_t *tools, GError **error)
{
    g_autoptr(json_t) strict = json_array(), found = json_object();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        if (json_is_true(json_object_get(json_object_get(tool, "function"), "strict")))
            json_array_append(strict, tool);
    }
    hp_tools_find_unenforced(strict, found);
    json_object_del(found, "format");
    g_autofree char *keywords = hp_unenforced_text_dup(found);
    return !keywords || hp_fail(error, HP_ERROR_UNSUPPORTED,
                                "a strict tool has schema keywords that this server can't enforce: "
                                "%.400s. Leave out those, or \"strict\"",
                                keywords);
}

static char *unenforced_dup(const json_t *tools)
{
    g_autoptr(json_t) found = json_object();
    hp_tools_find_unenforced(tools, found);
    return hp_unenforced_text_dup(found);
}

/* `guide` is copied, and may be NULL. */
static void start_choice(HpJob *job, size_t index, const HpGuide *guide)
{
    const HpJobContext *job_context = job->job_context;
    const HpRequest *request = job->request;
    Choice *choice = &job->choices[index];
    HpGeneration generation = {
        .prompt = &g_array_index(job->prompt, HpToken, 0),
        .n_prompt = job->prompt->len,
        .max_tokens = MIN(request->max_tokens, MAX_REPLY_TOKENS / request->n_choices),
        .random = hp_random_fork(hp_random_seed(request->seed), index),
        .guide = guide ? hp_call_guide_dup(guide) : NULL,
        .stop_ids = job_context->model->stop_ids,
        .n_stop_ids = job_context->model->n_stop_ids,
        .should_stop = should_stop,
        .data = choice,
        .reply = hp_reply_new(),
        .temperature = (float)request->temperature,
    };
    *choice = (Choice){{generation, finished, .n_of_request = &job->n_submitted},
                       job,
                       .output = hp_output_new(request, index)};
    hp_batcher_add(job_context->batcher, &choice->item);
}

HpJob *hp_job_start(const HpJobContext *job_context, const HpRequest *request, GError **error)
{
    g_autoptr(GArray) prompt = prompt_new(job_context, request, error);
    if (!prompt || !check_strict(request->callable, error))
        return NULL;
    HpJob *job = g_new(HpJob, 1);
    *job = (HpJob){job_context,
                   request,
                   g_strdup_printf("chatcmpl-%08x%08x", g_random_int(), g_random_int()),
                   g_get_real_time() / G_USEC_PER_SEC,
                   g_steal_pointer(&prompt),
                   g_new(Choice, request->n_choices),
                   PTHREAD_MUTEX_INITIALIZER,
                   PTHREAD_COND_INITIALIZER,
                   .n_running = request->n_choices};
    HpGuide *guide = NULL;
    if (json_array_size(request->callable) > 0 &&
        (job_context->constrain || request->must_call || request->is_strict)) {
        guide = hp_call_guide_new(job_context->vocab, request->callable, request->must_call);
        job->unenforced = unenforced_dup(request->callable);
    }
    for (size_t i = 0; i < request->n_choices; i++)
        start_choice(job, i, guide);
    hp_call_guide_free(guide);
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
        g_clear_pointer(&choice->item.generation.guide, hp_call_guide_free);
        hp_reply_free(choice->item.generation.reply);
        hp_output_free(choice->output);
    }
    g_free(job->choices);
    g_array_unref(job->prompt);
    g_free(job->unenforced);
    g_free(job->id);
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

size_t hp_job_count_prompt_tokens(const HpJob *job)
{
    return job->prompt->len;
}

const char *hp_job_get_unenforced(const HpJob *job)
{
    return job->unenforced;
}

size_t hp_job_count_reply_tokens(HpJob *job)
{
    pthread_mutex_lock(&job->lock);
    size_t n_tokens = job->n_reply_tokens;
    pthread_mutex_unlock(&job->lock);
    return n_tokens;
}

static json_t *usage_new(HpJob *job)
{
    json_int_t n_prompt = job->prompt->len, n_reply = (json_int_t)hp_job_count_reply_tokens(job);
    return json_pack("{s:I, s:I, s:I}", "prompt_tokens", n_prompt, "completion_tokens", n_reply,
                     "total_tokens", n_prompt + n_reply);
}

/* `usage` may be NULL. */
static json_t *envelope_take(const HpJob *job, json_t *choices, json_t *usage)
{
    return json_pack("{s:s, s:s, s:I, s:o, s:o, s:o*}", "id", job->id, "object",
                     job->request->streams ? "chat.completion.chunk" : "chat.completion", "created",
                     job->created, "model", hp_json_string_new(job->job_context->name), "choices",
                     choices, "usage", usage);
}

json_t *hp_job_take_chunks(HpJob *job)
{
    json_t *chunks = json_array();
    pthread_mutex_lock(&job->lock);
    for (size_t i = 0; i < job->request->n_choices; i++)
        for (json_t *piece = NULL; (piece = hp_output_next_piece_new(job->choices[i].output));)
            json_array_append_new(chunks,
                                  envelope_take(job, json_pack("[o]", piece),
                                                job->request->streams_usage ? json_null() : NULL));
    pthread_mutex_unlock(&job->lock);
    return chunks;
}

json_t *hp_job_completion_new(HpJob *job)
{
    json_t *choices = json_array();
    for (size_t i = 0; i < job->request->n_choices; i++)
        json_array_append_new(choices, hp_output_whole_new(job->choices[i].output));
    return envelope_take(job, choices, usage_new(job));
}

json_t *hp_job_usage_chunk_new(HpJob *job)
{
    return envelope_take(job, json_array(), usage_new(job));
}
