/* Each connection has a thread, which checks the request, starts a job and relays its results. */
#include "serve/server.h"

#include "serve/job.h"
#include "serve/recorder.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

enum { LARGE_BODY_BYTES = 128 << 10 };

struct HpServer {
    HpServerSettings settings;
    HpJobContext job_context;
    HpSortedVocab *vocab;
    HpRecorder *recorder; /* may be NULL */
    /* As JSON and then as tokens, a body can take a hundred times its size. Large ones take turns.
     */
    pthread_mutex_t large_body_lock;
    HpListener *listener;
    char *url;
    atomic_bool is_stopping;
};

static void note_take(const HpServer *server, char *line)
{
    if (server->settings.note)
        server->settings.note(g_strdelimit(line, "\n", ' '));
    g_free(line);
}

static void break_off(HpExchange *exchange)
{
    hp_exchange_refuse(exchange,
                       (HpRefusal){HP_HTTP_UNAVAILABLE, .message = "the server is stopping"});
}

/* ---- Replies ---- */

/* Returns whether the job ended before the client left or the server stopped. */
static bool follow(const HpServer *server, HpExchange *exchange, const HpRequest *request,
                   HpJob *job, HpResponse *response)
{
    while (!exchange->has_left && !server->is_stopping) {
        bool has_ended = hp_job_wait(job, HP_HEARTBEAT_MS);
        hp_job_report(job, response);
        if (has_ended)
            return true;
        hp_exchange_flush(exchange, request, response);
        hp_exchange_keep_alive(exchange, request);
    }
    return false;
}

/* A log that can't be written costs the client nothing. */
static void record(const HpServer *server, const HpRequest *request, const HpJob *job)
{
    g_autoptr(GError) error = NULL;
    for (size_t i = 0; server->recorder && !error && i < request->n_choices; i++)
        hp_recorder_add(server->recorder, request, hp_job_get_choice(job, i), &error);
    if (error)
        note_take(server, g_strdup(error->message));
}

static void answer(const HpServer *server, HpExchange *exchange, const HpRequest *request,
                   HpJob *job, gint64 start_us)
{
    g_autoptr(HpResponse) response =
        hp_response_new(request, server->settings.name, hp_job_count_tokens(job).n_prompt);
    bool has_ended = follow(server, exchange, request, job, response);
    if (has_ended) {
        record(server, request, job);
        hp_response_end(response, hp_job_count_tokens(job));
        hp_exchange_flush(exchange, request, response);
        hp_exchange_end(exchange);
    } else {
        break_off(exchange);
    }
    hp_job_stop(job);
    HpTokenCounts counts = hp_job_count_tokens(job);
    const char *unenforced = hp_job_get_unenforced(job);
    note_take(server, g_strdup_printf(
                          "%zu tokens in, %zu out, %.2f s%s%s%s", counts.n_prompt, counts.n_reply,
                          (double)(g_get_monotonic_time() - start_us) / G_USEC_PER_SEC,
                          unenforced ? ", not enforced: " : "", unenforced ? unenforced : "",
                          has_ended ? "" : ", broken off"));
}

/* ---- Requests ---- */

/* What came of a body: a job, a count of tokens, or else why it is refused. */
typedef struct {
    HpRequest *request; /* only with a job */
    HpJob *job;
    size_t n_counted;
    GError *error;
    char *param;
} Admission;

static void admission_clear(Admission *admission)
{
    hp_job_free(admission->job);
    hp_request_free(admission->request);
    g_clear_error(&admission->error);
    g_free(admission->param);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Admission, admission_clear)

/* It sends nothing, since a slow client must not hold up the large bodies that wait their turn. */
static Admission admit(const HpServer *server, const HpExchange *exchange, const GString *body)
{
    Admission admission = {0};
    GError **error = &admission.error;
    const char *param = NULL;
    g_autoptr(json_t) value = hp_request_parse(body, error);
    g_autoptr(HpRequest) request =
        value ? hp_exchange_try_interpret(exchange, value, &param, error) : NULL;
    if (request && exchange->counts_tokens)
        admission.n_counted = hp_job_count_prompt(&server->job_context, request, &param, error);
    else if (request)
        admission.job = hp_job_start(&server->job_context, request, &param, error);
    admission.request = admission.job ? g_steal_pointer(&request) : NULL;
    admission.param = g_strdup(param);
    return admission;
}

static void handle(void *data, HpExchange *exchange)
{
    HpServer *server = data;
    GString *body = hp_exchange_read(exchange);
    if (!body)
        return;
    gint64 start_us = g_get_monotonic_time();
    bool takes_turns = body->len > LARGE_BODY_BYTES;
    if (takes_turns)
        pthread_mutex_lock(&server->large_body_lock);
    g_auto(Admission) admission =
        server->is_stopping ? (Admission){0} : admit(server, exchange, body);
    g_string_free(body, TRUE);
    if (takes_turns) {
        malloc_trim(0); /* or each thread's arena would keep that much */
        pthread_mutex_unlock(&server->large_body_lock);
    }
    if (admission.request)
        answer(server, exchange, admission.request, admission.job, start_us);
    else if (admission.error)
        hp_exchange_refuse(exchange, hp_refusal_of(admission.error, admission.param));
    else if (admission.n_counted > 0)
        hp_exchange_answer_count(exchange, admission.n_counted);
    else
        break_off(exchange);
}

static bool has_key(void *data, const HpExchange *exchange)
{
    const HpServer *server = data;
    return hp_exchange_has_key(exchange, server->settings.key);
}

/* ---- Starting and stopping ---- */

static bool start_listening(HpServer *server, GError **error)
{
    const HpServerSettings *settings = &server->settings;
    server->listener = hp_listener_start(
        &(HpListenerSettings){.host = settings->host,
                              .port = settings->port,
                              .model = settings->name,
                              .max_context = server->job_context.max_context,
                              .client_timeout_seconds = settings->client_timeout_seconds,
                              .has_key = settings->key ? has_key : NULL,
                              .handle = handle,
                              .note = settings->note,
                              .data = server},
        error);
    if (server->listener)
        server->url = g_strconcat(hp_listener_get_origin(server->listener), "/v1", NULL);
    return server->listener;
}

HpServer *hp_server_start(HpEngine *engine, const HpModel *model, const HpServerSettings *settings,
                          GError **error)
{
    g_autoptr(HpServer) server = g_new0(HpServer, 1);
    server->settings = *settings;
    pthread_mutex_init(&server->large_body_lock, NULL);
    server->recorder = settings->record ? hp_recorder_open(settings->record, error) : NULL;
    if (settings->record && !server->recorder)
        return NULL;
    /* A model whose calls can't be guided still needs a vocabulary for JSON. */
    const HpCallSyntax *syntax = hp_chat_get_syntax(model->chat);
    server->vocab = hp_sorted_vocab_new(model, syntax ? syntax : hp_call_syntax_at(0));
    server->job_context = (HpJobContext){.model = model,
                                         .vocab = server->vocab,
                                         .max_context = hp_engine_info(engine).max_context,
                                         .constrain = settings->constrain,
                                         .temperature = settings->temperature,
                                         .thinking = settings->thinking,
                                         .thinking_tokens = settings->thinking_tokens};
    server->job_context.batcher = hp_batcher_new(engine);
    bool ok = server->job_context.batcher
                  ? start_listening(server, error)
                  : hp_fail(error, HP_ERROR_LIMIT, "the system refused a thread");
    return ok ? g_steal_pointer(&server) : NULL;
}

void hp_server_free(HpServer *server)
{
    if (!server)
        return;
    server->is_stopping = true;
    hp_listener_free(server->listener);
    hp_batcher_free(server->job_context.batcher);
    hp_sorted_vocab_free(server->vocab);
    hp_recorder_free(server->recorder);
    g_free(server->url);
    g_free(server);
}

const char *hp_server_get_url(const HpServer *server)
{
    return server->url;
}
