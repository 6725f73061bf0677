#include "env/own_agent/request_log.h"

#include "chat/calls.h"

/* Its texts are interned, so equal ones are one pointer. They are compared as text, since a prompt
 * spells out even the order of keys. */
typedef struct {
    GPtrArray *messages; /* those of the request, and then the reply */
    const char *tools;
} Exchange;

struct HpRequestLog {
    GStringChunk *texts;
    GArray *exchanges;
};

static void exchange_clear(void *data)
{
    g_ptr_array_unref(((Exchange *)data)->messages);
}

HpRequestLog *hp_request_log_new(void)
{
    HpRequestLog *log = g_new(HpRequestLog, 1);
    *log = (HpRequestLog){g_string_chunk_new(1 << 12), g_array_new(FALSE, FALSE, sizeof(Exchange))};
    g_array_set_clear_func(log->exchanges, exchange_clear);
    return log;
}

void hp_request_log_free(HpRequestLog *log)
{
    if (!log)
        return;
    g_array_unref(log->exchanges);
    g_string_chunk_free(log->texts);
    g_free(log);
}

static char *intern(HpRequestLog *log, const json_t *value)
{
    g_autofree char *text = hp_json_spaced_dup(value);
    return g_string_chunk_insert_const(log->texts, text);
}

static size_t count_shared(const GPtrArray *a, const GPtrArray *b)
{
    size_t n = 0;
    while (n < a->len && n < b->len && a->pdata[n] == b->pdata[n])
        n++;
    return n;
}

/* The turn that shares the most messages. Among equals it is the latest that has the same tools, or
 * else the latest. */
static size_t find_source(const HpRequestLog *log, const Exchange *next, size_t *n_kept)
{
    size_t source = 0, best = 0;
    for (size_t turn = 1; turn <= log->exchanges->len; turn++) {
        const Exchange *earlier = &g_array_index(log->exchanges, Exchange, turn - 1);
        size_t n_shared = count_shared(earlier->messages, next->messages);
        size_t merit = 2 * n_shared + (earlier->tools == next->tools);
        if (merit >= best) {
            best = merit;
            source = turn;
            *n_kept = n_shared;
        }
    }
    return source;
}

/* NULL where the request simply goes on from the last reply. */
static json_t *keeps_new(const HpRequestLog *log, size_t source, size_t n_kept)
{
    if (n_kept < g_array_index(log->exchanges, Exchange, source - 1).messages->len)
        return json_pack("{s:I, s:I}", "turn", (json_int_t)source, "messages", (json_int_t)n_kept);
    return source < log->exchanges->len ? json_pack("{s:I}", "turn", (json_int_t)source) : NULL;
}

json_t *hp_request_log_add(HpRequestLog *log, const json_t *request)
{
    json_t *messages = json_object_get(request, "messages"),
           *tools = json_object_get(request, "tools");
    Exchange next = {g_ptr_array_new(), intern(log, tools)};
    for (size_t i = 0; i < json_array_size(messages); i++)
        g_ptr_array_add(next.messages, intern(log, json_array_get(messages, i)));

    size_t n_kept = 0, source = find_source(log, &next, &n_kept);
    bool has_same_tools =
        source && g_array_index(log->exchanges, Exchange, source - 1).tools == next.tools;
    json_t *added = json_array();
    for (size_t i = n_kept; i < json_array_size(messages); i++)
        json_array_append(added, json_array_get(messages, i));
    json_t *observation =
        json_pack("{s:o*, s:o, s:O*, s:O*}", "keeps",
                  source ? keeps_new(log, source, n_kept) : NULL, "messages", added, "tools",
                  has_same_tools ? NULL : tools, "options", json_object_get(request, "options"));
    g_array_append_val(log->exchanges, next);
    return observation;
}

void hp_request_log_add_reply(HpRequestLog *log, const json_t *message)
{
    Exchange *last = &g_array_index(log->exchanges, Exchange, log->exchanges->len - 1);
    g_ptr_array_add(last->messages, intern(log, message));
}
