#include "chat/calls.h"
#include "chat/conversation.h"
#include "net/api/writer.h"

#include <math.h>
#include <string.h>

#define LOWEST_LOGP (-9999.0) /* what OpenAI reports for a token with no chance to speak of */

json_t *hp_logprob_new(const GString *token, double logp, json_t *top)
{
    json_t *bytes = json_array();
    for (size_t i = 0; i < token->len; i++)
        json_array_append_new(bytes, json_integer((guchar)token->str[i]));
    for (size_t i = 0; i < json_array_size(top); i++)
        json_object_del(json_array_get(top, i), "top_logprobs");
    g_autofree char *text = g_utf8_make_valid(token->str, (gssize)token->len);
    return json_pack("{s:s, s:f, s:o, s:o}", "token", text, "logprob", fmax(logp, LOWEST_LOGP),
                     "bytes", bytes, "top_logprobs", top ? top : json_array());
}

/* ---- For the writers ---- */

void hp_response_add_event_take(HpResponse *response, json_t *event)
{
    const char *type = hp_json_get_string(event, "type");
    if (type)
        g_string_append_printf(response->unsent, "event: %s\n", type);
    g_autofree char *text = json_dumps(event, JSON_COMPACT);
    g_string_append_printf(response->unsent, "data: %s\n\n", text);
    response->n_events++;
    json_decref(event);
}

bool hp_choice_shows_content(const HpWrittenChoice *choice)
{
    return choice->texts[HP_TEXT_CONTENT]->len > 0 || json_array_size(choice->calls) == 0;
}

json_t *hp_choice_take_logprobs(HpWrittenChoice *choice)
{
    json_t *list = choice->logprobs ? json_array() : NULL;
    while (choice->n_taken_logprobs < json_array_size(choice->logprobs))
        json_array_append(list, json_array_get(choice->logprobs, choice->n_taken_logprobs++));
    return list;
}

/* ---- Writing ---- */

static const HpApiWriter *writer_of(const HpResponse *response)
{
    return response->request->api->writer;
}

static char *random_id_dup(void)
{
    return g_strdup_printf("%08x%08x", g_random_int(), g_random_int());
}

HpResponse *hp_response_new(const HpRequest *request, const char *model, size_t n_prompt_tokens)
{
    HpResponse *response = g_new(HpResponse, 1);
    *response = (HpResponse){.request = request,
                             .model = model,
                             .id = random_id_dup(),
                             .created = g_get_real_time() / G_USEC_PER_SEC,
                             .counts = {.n_prompt = n_prompt_tokens},
                             .choices = g_new(HpWrittenChoice, request->n_choices),
                             .unsent = g_string_new(NULL)};
    for (size_t i = 0; i < request->n_choices; i++)
        response->choices[i] =
            (HpWrittenChoice){.texts = {g_string_new(NULL), g_string_new(NULL)},
                              .logprobs = request->has_logprobs ? json_array() : NULL,
                              .open_text = HP_N_TEXTS,
                              .calls = json_array()};
    if (request->streams)
        writer_of(response)->begin(response);
    return response;
}

void hp_response_free(HpResponse *response)
{
    if (!response)
        return;
    for (size_t i = 0; i < response->request->n_choices; i++) {
        HpWrittenChoice *choice = &response->choices[i];
        for (size_t kind = 0; kind < HP_N_TEXTS; kind++)
            g_string_free(choice->texts[kind], TRUE);
        json_decref(choice->logprobs);
        json_decref(choice->calls);
        g_free(choice->stop);
    }
    g_free(response->choices);
    g_string_free(response->unsent, TRUE);
    g_free(response->id);
    g_free(response);
}

/* Closes the text that a stream has open, and opens that of `kind`, unless it is HP_N_TEXTS. */
static void switch_text(HpResponse *response, HpWrittenChoice *choice, HpTextKind kind)
{
    const HpApiWriter *writer = writer_of(response);
    if (!response->request->streams || !writer->open_text || choice->open_text == kind)
        return;
    if (choice->open_text != HP_N_TEXTS)
        writer->close_text(response, choice->open_text);
    choice->open_text = kind;
    if (kind != HP_N_TEXTS)
        writer->open_text(response, kind);
}

/* `text` starts with what has been written. */
static void extend_text(HpResponse *response, HpWrittenChoice *choice, HpTextKind kind,
                        const char *text, size_t size_bytes)
{
    GString *written = choice->texts[kind];
    if (size_bytes <= written->len)
        return;
    g_autofree char *news =
        g_utf8_make_valid(text + written->len, (gssize)(size_bytes - written->len));
    switch_text(response, choice, kind);
    g_string_append(written, news);
    if (response->request->streams)
        writer_of(response)->add_text(response, choice, kind, news);
}

void hp_response_update(HpResponse *response, size_t index, const HpPartialChoice *partial)
{
    HpWrittenChoice *choice = &response->choices[index];
    size_t n_logprobs = choice->logprobs ? json_array_size(partial->logprobs) : 0;
    for (size_t i = json_array_size(choice->logprobs); i < n_logprobs; i++)
        json_array_append(choice->logprobs, json_array_get(partial->logprobs, i));
    extend_text(response, choice, HP_TEXT_REASONING, partial->reasoning, partial->reasoning_bytes);
    extend_text(response, choice, HP_TEXT_CONTENT, partial->content, partial->content_bytes);
}

/* A new id is unlike any other reply's, since clients key a whole conversation's results by them.
 */
static json_t *call_new(const HpResponse *response, const json_t *call)
{
    const json_t *function = json_object_get(call, "function");
    const char *given = hp_json_get_string(call, "id");
    g_autofree char *digits = random_id_dup();
    return json_pack("{s:s+, s:O, s:O}", "id", given ? given : writer_of(response)->call_prefix,
                     given ? "" : digits, "name", json_object_get(function, "name"), "arguments",
                     json_object_get(function, "arguments"));
}

void hp_response_end_choice(HpResponse *response, size_t index, const HpResponseChoice *choice)
{
    HpWrittenChoice *written = &response->choices[index];
    const json_t *reasoning = json_object_get(choice->message, HP_REASONING),
                 *content = json_object_get(choice->message, "content"),
                 *calls = json_object_get(choice->message, "tool_calls");
    hp_response_update(response, index,
                       &(HpPartialChoice){json_string_value(reasoning), json_string_value(content),
                                          json_string_length(reasoning),
                                          json_string_length(content), choice->logprobs});
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_array_append_new(written->calls, call_new(response, json_array_get(calls, i)));
    written->finish = choice->finish;
    written->stop = choice->finish == HP_FINISH_STOP ? g_strdup(choice->stop) : NULL;
    if (hp_choice_shows_content(written))
        switch_text(response, written, HP_TEXT_CONTENT);
    switch_text(response, written, HP_N_TEXTS);
    if (response->request->streams)
        writer_of(response)->end_choice(response, written);
}

void hp_response_end(HpResponse *response, HpTokenCounts counts)
{
    response->counts = counts;
    if (response->request->streams) {
        writer_of(response)->end(response);
        return;
    }
    g_autoptr(json_t) whole = writer_of(response)->whole_new(response);
    /* Only Anthropic has a call's arguments as JSON, which may hold integers past 64 bits. */
    g_autofree char *text = response->request->api == &hp_api_messages
                                ? hp_json_spaced_dup(whole)
                                : json_dumps(whole, JSON_COMPACT);
    g_string_append_printf(response->unsent, "%s\n", text);
}

char *hp_response_take_text(HpResponse *response)
{
    char *text = g_string_free(response->unsent, FALSE);
    response->unsent = g_string_new(NULL);
    return text;
}
