/* Responses of OpenAI's Responses API. A reply is a list of items: its reasoning, its message and
 * each of its calls. A stream announces each item empty, fills it, and repeats it whole. */
#include "chat/calls.h"
#include "net/api/writer.h"

static const struct {
    const char *id_prefix, *part_type, *delta_event, *done_event;
} text_kinds[HP_N_TEXTS] = {
    [HP_TEXT_REASONING] = {"rs_", "reasoning_text", "response.reasoning_text.delta",
                           "response.reasoning_text.done"},
    [HP_TEXT_CONTENT] = {"msg_", "output_text", "response.output_text.delta",
                         "response.output_text.done"},
};

static bool is_cut(const HpResponse *response)
{
    return response->choices->finish == HP_FINISH_LENGTH;
}

static json_t *logprobs_new(const HpResponse *response, bool is_done)
{
    json_t *logprobs = is_done ? response->choices->logprobs : NULL;
    return logprobs ? json_incref(logprobs) : json_array();
}

static json_t *part_new(const HpResponse *response, HpTextKind kind, bool is_done)
{
    json_t *part = json_pack("{s:s, s:s}", "type", text_kinds[kind].part_type, "text",
                             is_done ? response->choices->texts[kind]->str : "");
    if (kind == HP_TEXT_CONTENT)
        json_object_update_new(part, json_pack("{s:[], s:o}", "annotations", "logprobs",
                                               logprobs_new(response, is_done)));
    return part;
}

static json_t *text_item_new(const HpResponse *response, HpTextKind kind, bool is_done)
{
    json_t *item =
        json_pack("{s:s+, s:o}", "id", text_kinds[kind].id_prefix, response->id, "content",
                  is_done ? json_pack("[o]", part_new(response, kind, true)) : json_array());
    const char *status = !is_done ? "in_progress" : is_cut(response) ? "incomplete" : "completed";
    json_object_update_new(item, kind == HP_TEXT_REASONING
                                     ? json_pack("{s:s, s:[]}", "type", "reasoning", "summary")
                                     : json_pack("{s:s, s:s, s:s}", "type", "message", "role",
                                                 "assistant", "status", status));
    return item;
}

static json_t *call_item_new(const HpResponse *response, size_t index, bool is_done)
{
    const json_t *call = json_array_get(response->choices->calls, index);
    g_autofree char *arguments = hp_json_spaced_dup(json_object_get(call, "arguments"));
    return json_pack("{s:s, s:o, s:O, s:O, s:s, s:s}", "type", "function_call", "id",
                     json_sprintf("fc_%s_%zu", response->id, index), "call_id",
                     json_object_get(call, "id"), "name", json_object_get(call, "name"),
                     "arguments", is_done ? arguments : "", "status",
                     is_done ? "completed" : "in_progress");
}

/* The response before it has any output. */
static json_t *started_new(const HpResponse *response)
{
    json_t *started = json_pack(
        "{s:s+, s:s, s:I, s:o, s:s, s:n, s:n, s:[], s:n, s:[], s:s, s:b}", "id", "resp_",
        response->id, "object", "response", "created_at", response->created, "model",
        hp_json_string_new(response->model), "status", "in_progress", "error", "incomplete_details",
        "output", "usage", "tools", "tool_choice", "auto", "parallel_tool_calls", true);
    json_object_update(started, response->request->echo);
    return started;
}

static json_t *usage_new(HpTokenCounts counts)
{
    return json_pack("{s:I, s:{s:i, s:i}, s:I, s:{s:I}, s:I}", "input_tokens",
                     (json_int_t)counts.n_prompt, "input_tokens_details", "cached_tokens", 0,
                     "cache_write_tokens", 0, "output_tokens", (json_int_t)counts.n_reply,
                     "output_tokens_details", "reasoning_tokens", (json_int_t)counts.n_reasoning,
                     "total_tokens", (json_int_t)counts.n_prompt + (json_int_t)counts.n_reply);
}

static json_t *whole_new(const HpResponse *response)
{
    const HpWrittenChoice *choice = response->choices;
    json_t *whole = started_new(response), *output = json_object_get(whole, "output");
    if (choice->texts[HP_TEXT_REASONING]->len > 0)
        json_array_append_new(output, text_item_new(response, HP_TEXT_REASONING, true));
    if (hp_choice_shows_content(choice))
        json_array_append_new(output, text_item_new(response, HP_TEXT_CONTENT, true));
    for (size_t i = 0; i < json_array_size(choice->calls); i++)
        json_array_append_new(output, call_item_new(response, i, true));
    json_object_set_new(whole, "status",
                        json_string(is_cut(response) ? "incomplete" : "completed"));
    if (is_cut(response))
        json_object_set_new(whole, "incomplete_details",
                            json_pack("{s:s}", "reason", "max_output_tokens"));
    json_object_set_new(whole, "usage", usage_new(response->counts));
    return whole;
}

static json_t *count_new(size_t n_prompt_tokens)
{
    return json_pack("{s:s, s:I}", "object", "response.input_tokens", "input_tokens",
                     (json_int_t)n_prompt_tokens);
}

/* ---- Streams ---- */

static void add_event_take(HpResponse *response, const char *type, json_t *fields)
{
    json_t *event = json_pack("{s:s, s:I}", "type", type, "sequence_number", response->n_events);
    json_object_update_new(event, fields);
    hp_response_add_event_take(response, event);
}

/* An event about the item that is open. */
static void add_item_event_take(HpResponse *response, const char *type, json_t *fields)
{
    json_object_set_new(fields, "output_index", json_integer(response->n_closed));
    add_event_take(response, type, fields);
}

/* An event about the one part of the item that is open. */
static void add_part_event_take(HpResponse *response, HpTextKind kind, const char *type,
                                json_t *fields)
{
    json_object_update_new(fields, json_pack("{s:s+, s:i}", "item_id", text_kinds[kind].id_prefix,
                                             response->id, "content_index", 0));
    add_item_event_take(response, type, fields);
}

static void open_item_take(HpResponse *response, json_t *item)
{
    add_item_event_take(response, "response.output_item.added", json_pack("{s:o}", "item", item));
}

static void close_item_take(HpResponse *response, json_t *item)
{
    add_item_event_take(response, "response.output_item.done", json_pack("{s:o}", "item", item));
    response->n_closed++;
}

static void begin(HpResponse *response)
{
    add_event_take(response, "response.created",
                   json_pack("{s:o}", "response", started_new(response)));
    add_event_take(response, "response.in_progress",
                   json_pack("{s:o}", "response", started_new(response)));
}

static void open_text(HpResponse *response, HpTextKind kind)
{
    open_item_take(response, text_item_new(response, kind, false));
    add_part_event_take(response, kind, "response.content_part.added",
                        json_pack("{s:o}", "part", part_new(response, kind, false)));
}

static void add_text(HpResponse *response, HpWrittenChoice *choice, HpTextKind kind,
                     const char *text)
{
    json_t *fields = json_pack("{s:s}", "delta", text);
    if (kind == HP_TEXT_CONTENT)
        json_object_set_new(fields, "logprobs",
                            choice->logprobs ? hp_choice_take_logprobs(choice) : json_array());
    add_part_event_take(response, kind, text_kinds[kind].delta_event, fields);
}

static void close_text(HpResponse *response, HpTextKind kind)
{
    add_part_event_take(response, kind, text_kinds[kind].done_event,
                        json_pack("{s:s, s:o*}", "text", response->choices->texts[kind]->str,
                                  "logprobs",
                                  kind == HP_TEXT_CONTENT ? logprobs_new(response, true) : NULL));
    add_part_event_take(response, kind, "response.content_part.done",
                        json_pack("{s:o}", "part", part_new(response, kind, true)));
    close_item_take(response, text_item_new(response, kind, true));
}

static void end_choice(HpResponse *response, HpWrittenChoice *choice)
{
    for (size_t i = 0; i < json_array_size(choice->calls); i++) {
        json_t *item = call_item_new(response, i, true), *id = json_object_get(item, "id"),
               *arguments = json_object_get(item, "arguments");
        open_item_take(response, call_item_new(response, i, false));
        add_item_event_take(response, "response.function_call_arguments.delta",
                            json_pack("{s:O, s:O}", "item_id", id, "delta", arguments));
        add_item_event_take(response, "response.function_call_arguments.done",
                            json_pack("{s:O, s:O, s:O}", "item_id", id, "name",
                                      json_object_get(item, "name"), "arguments", arguments));
        close_item_take(response, item);
    }
}

static void end(HpResponse *response)
{
    add_event_take(response, is_cut(response) ? "response.incomplete" : "response.completed",
                   json_pack("{s:o}", "response", whole_new(response)));
}

const HpApiWriter hp_responses_writer = {
    .call_prefix = "call_",
    .whole_new = whole_new,
    .count_new = count_new,
    .begin = begin,
    .open_text = open_text,
    .add_text = add_text,
    .close_text = close_text,
    .end_choice = end_choice,
    .end = end,
};
