/* OpenAI's Chat Completions, whose messages and tools are nearly hairpin's own. */
#include "chat/calls.h"
#include "chat/conversation.h"
#include "net/api/parameters.h"
#include "net/api/writer.h"

enum { MAX_CHOICES = 128 };

/* ---- Requests ---- */

static bool read_messages(HpRequest *request, json_t *value, GError **error)
{
    request->messages = hp_messages_read(value, error);
    return request->messages;
}

static bool read_n(HpRequest *request, json_t *value, GError **error)
{
    return hp_read_count(value, 1, MAX_CHOICES, &request->n_choices, error);
}

static bool read_logprobs(HpRequest *request, json_t *value, GError **error)
{
    return hp_read_switch(value, &request->has_logprobs, error);
}

static bool read_stream_options(HpRequest *request, json_t *value, GError **error)
{
    request->streams_usage = json_is_true(json_object_get(value, "include_usage"));
    return json_is_object(value) || hp_fail(error, HP_ERROR_INPUT, "must be an object");
}

const HpParameters hp_chat_completions_parameters = {
    .readers = (const HpParameterReader[]){{"messages", read_messages, .is_required = true},
                                           {"tools", .read = hp_read_tools},
                                           {"tool_choice", .read = hp_read_tool_choice},
                                           {"parallel_tool_calls", .read = hp_read_parallel_calls},
                                           {"response_format", .read = hp_read_format},
                                           {"reasoning_effort", .read = hp_read_effort},
                                           {"stop", .read = hp_read_stops},
                                           {"n", .read = read_n},
                                           {"max_tokens", .read = hp_read_max_tokens},
                                           {"max_completion_tokens", .read = hp_read_max_tokens},
                                           {"logprobs", .read = read_logprobs},
                                           {"top_logprobs", .read = hp_read_top_logprobs},
                                           {"stream_options", .read = read_stream_options},
                                           {0}},
    .neutrals =
        (const HpNeutralParameter[]){{"logit_bias", "{}"}, {"modalities", "[\"text\"]"}, {0}},
    .ignored = (const char *const[]){"user", "metadata", "store", "service_tier", "verbosity",
                                     "safety_identifier", "prediction", "prompt_cache_key",
                                     "prompt_cache_options", "prompt_cache_retention", NULL},
};

/* ---- Responses ---- */

static const char *finish_reason(const HpWrittenChoice *choice)
{
    if (choice->finish == HP_FINISH_LENGTH)
        return "length";
    return json_array_size(choice->calls) > 0 ? "tool_calls" : "stop";
}

/* `tokens` may be NULL. */
static json_t *logprobs_take(json_t *tokens)
{
    return tokens ? json_pack("{s:o, s:n}", "content", tokens, "refusal") : json_null();
}

/* NULL if there are none. */
static json_t *calls_new(const HpWrittenChoice *choice, bool are_numbered)
{
    json_t *calls = json_array_size(choice->calls) > 0 ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(choice->calls); i++) {
        const json_t *call = json_array_get(choice->calls, i);
        g_autofree char *arguments = hp_json_spaced_dup(json_object_get(call, "arguments"));
        json_array_append_new(
            calls, json_pack("{s:o*, s:O, s:s, s:{s:O, s:s}}", "index",
                             are_numbered ? json_integer((json_int_t)i) : NULL, "id",
                             json_object_get(call, "id"), "type", "function", "function", "name",
                             json_object_get(call, "name"), "arguments", arguments));
    }
    return calls;
}

static json_t *usage_new(HpTokenCounts counts)
{
    return json_pack("{s:I, s:I, s:I, s:{s:I}}", "prompt_tokens", (json_int_t)counts.n_prompt,
                     "completion_tokens", (json_int_t)counts.n_reply, "total_tokens",
                     (json_int_t)counts.n_prompt + (json_int_t)counts.n_reply,
                     "completion_tokens_details", "reasoning_tokens",
                     (json_int_t)counts.n_reasoning);
}

/* `usage` may be NULL. */
static json_t *envelope_take(const HpResponse *response, json_t *choices, json_t *usage)
{
    return json_pack("{s:s+, s:s, s:I, s:o, s:o, s:o*}", "id", "chatcmpl-", response->id, "object",
                     response->request->streams ? "chat.completion.chunk" : "chat.completion",
                     "created", response->created, "model", hp_json_string_new(response->model),
                     "choices", choices, "usage", usage);
}

static json_t *whole_new(const HpResponse *response)
{
    json_t *choices = json_array();
    for (size_t i = 0; i < response->request->n_choices; i++) {
        const HpWrittenChoice *choice = &response->choices[i];
        const GString *reasoning = choice->texts[HP_TEXT_REASONING];
        json_t *message =
            json_pack("{s:s, s:s?, s:s*, s:n, s:o*}", "role", "assistant", "content",
                      hp_choice_shows_content(choice) ? choice->texts[HP_TEXT_CONTENT]->str : NULL,
                      "reasoning_content", reasoning->len > 0 ? reasoning->str : NULL, "refusal",
                      "tool_calls", calls_new(choice, false));
        json_array_append_new(choices, json_pack("{s:I, s:o, s:o, s:s}", "index", (json_int_t)i,
                                                 "message", message, "logprobs",
                                                 logprobs_take(json_incref(choice->logprobs)),
                                                 "finish_reason", finish_reason(choice)));
    }
    return envelope_take(response, choices, usage_new(response->counts));
}

/* ---- Streams ---- */

/* `logprobs` and `reason` may be NULL. */
static void add_chunk_take(HpResponse *response, const HpWrittenChoice *choice, json_t *delta,
                           json_t *logprobs, const char *reason)
{
    json_t *choices =
        json_pack("[{s:I, s:o, s:o, s:s?}]", "index", (json_int_t)(choice - response->choices),
                  "delta", delta, "logprobs", logprobs_take(logprobs), "finish_reason", reason);
    hp_response_add_event_take(
        response,
        envelope_take(response, choices, response->request->streams_usage ? json_null() : NULL));
}

/* Clients that gather a stream count the first chunk's log-probs twice, so it has none. */
static void begin(HpResponse *response)
{
    for (size_t i = 0; i < response->request->n_choices; i++)
        add_chunk_take(response, &response->choices[i], hp_json_message_new("assistant", ""), NULL,
                       NULL);
}

static void add_text(HpResponse *response, HpWrittenChoice *choice, HpTextKind kind,
                     const char *text)
{
    bool is_content = kind == HP_TEXT_CONTENT;
    add_chunk_take(response, choice,
                   json_pack("{s:s}", is_content ? "content" : "reasoning_content", text),
                   is_content ? hp_choice_take_logprobs(choice) : NULL, NULL);
}

static void end_choice(HpResponse *response, HpWrittenChoice *choice)
{
    json_t *calls = calls_new(choice, true);
    if (calls)
        add_chunk_take(response, choice, json_pack("{s:o}", "tool_calls", calls),
                       hp_choice_take_logprobs(choice), NULL);
    add_chunk_take(response, choice, json_object(), hp_choice_take_logprobs(choice),
                   finish_reason(choice));
}

static void end(HpResponse *response)
{
    if (response->request->streams_usage)
        hp_response_add_event_take(
            response, envelope_take(response, json_array(), usage_new(response->counts)));
    g_string_append(response->unsent, "data: [DONE]\n\n");
}

const HpApiWriter hp_chat_completions_writer = {
    .call_prefix = "call_",
    .whole_new = whole_new,
    .begin = begin,
    .add_text = add_text,
    .end_choice = end_choice,
    .end = end,
};
