/* Responses of Anthropic's Messages API. A reply is a list of blocks: its thought, its text and
 * each of its calls. A stream starts each block empty, fills it and stops it. */
#include "chat/calls.h"
#include "net/api/writer.h"

/* Anthropic signs a thought, and some clients drop one whose signature is empty. This server checks
 * none. */
#define SIGNATURE "unsigned"

static const char *const text_types[HP_N_TEXTS] = {
    [HP_TEXT_REASONING] = "thinking", [HP_TEXT_CONTENT] = "text"};

static json_t *text_block_new(const HpResponse *response, HpTextKind kind, bool is_done)
{
    json_t *block = json_pack("{s:s, s:s}", "type", text_types[kind], text_types[kind],
                              is_done ? response->choices->texts[kind]->str : "");
    if (kind == HP_TEXT_REASONING)
        json_object_set_new(block, "signature", json_string(is_done ? SIGNATURE : ""));
    return block;
}

static json_t *call_block_new(const json_t *call, bool is_done)
{
    return json_pack("{s:s, s:O, s:O, s:o}", "type", "tool_use", "id", json_object_get(call, "id"),
                     "name", json_object_get(call, "name"), "input",
                     is_done ? json_incref(json_object_get(call, "arguments")) : json_object());
}

static json_t *usage_new(HpTokenCounts counts)
{
    return json_pack("{s:I, s:I}", "input_tokens", (json_int_t)counts.n_prompt, "output_tokens",
                     (json_int_t)counts.n_reply);
}

static json_t *stop_fields_new(const HpWrittenChoice *choice)
{
    bool calls = json_array_size(choice->calls) > 0;
    const char *reason = choice->finish == HP_FINISH_LENGTH ? "max_tokens"
                         : calls                            ? "tool_use"
                         : choice->stop                     ? "stop_sequence"
                                                            : "end_turn";
    return json_pack("{s:s, s:s?}", "stop_reason", reason, "stop_sequence",
                     calls ? NULL : choice->stop);
}

/* The message before it has any block. */
static json_t *started_new(const HpResponse *response)
{
    return json_pack("{s:s+, s:s, s:s, s:o, s:[], s:n, s:n, s:o}", "id", "msg_", response->id,
                     "type", "message", "role", "assistant", "model",
                     hp_json_string_new(response->model), "content", "stop_reason", "stop_sequence",
                     "usage", usage_new(response->counts));
}

static json_t *whole_new(const HpResponse *response)
{
    const HpWrittenChoice *choice = response->choices;
    json_t *whole = started_new(response), *blocks = json_object_get(whole, "content");
    if (choice->texts[HP_TEXT_REASONING]->len > 0)
        json_array_append_new(blocks, text_block_new(response, HP_TEXT_REASONING, true));
    if (hp_choice_shows_content(choice))
        json_array_append_new(blocks, text_block_new(response, HP_TEXT_CONTENT, true));
    for (size_t i = 0; i < json_array_size(choice->calls); i++)
        json_array_append_new(blocks, call_block_new(json_array_get(choice->calls, i), true));
    json_object_update_new(whole, stop_fields_new(choice));
    return whole;
}

static json_t *count_new(size_t n_prompt_tokens)
{
    return json_pack("{s:I}", "input_tokens", (json_int_t)n_prompt_tokens);
}

/* ---- Streams ---- */

static void start_block_take(HpResponse *response, json_t *block)
{
    hp_response_add_event_take(response,
                               json_pack("{s:s, s:I, s:o}", "type", "content_block_start", "index",
                                         response->n_closed, "content_block", block));
}

static void add_delta(HpResponse *response, const char *kind, const char *key, const char *text)
{
    hp_response_add_event_take(
        response, json_pack("{s:s, s:I, s:{s:s+, s:s}}", "type", "content_block_delta", "index",
                            response->n_closed, "delta", "type", kind, "_delta", key, text));
}

static void stop_block(HpResponse *response)
{
    hp_response_add_event_take(response, json_pack("{s:s, s:I}", "type", "content_block_stop",
                                                   "index", response->n_closed++));
}

static void begin(HpResponse *response)
{
    hp_response_add_event_take(response, json_pack("{s:s, s:o}", "type", "message_start", "message",
                                                   started_new(response)));
}

static void open_text(HpResponse *response, HpTextKind kind)
{
    start_block_take(response, text_block_new(response, kind, false));
}

static void add_text(HpResponse *response, G_GNUC_UNUSED HpWrittenChoice *choice, HpTextKind kind,
                     const char *text)
{
    add_delta(response, text_types[kind], text_types[kind], text);
}

static void close_text(HpResponse *response, HpTextKind kind)
{
    if (kind == HP_TEXT_REASONING)
        add_delta(response, "signature", "signature", SIGNATURE);
    stop_block(response);
}

static void end_choice(HpResponse *response, HpWrittenChoice *choice)
{
    for (size_t i = 0; i < json_array_size(choice->calls); i++) {
        const json_t *call = json_array_get(choice->calls, i);
        g_autofree char *arguments = hp_json_spaced_dup(json_object_get(call, "arguments"));
        start_block_take(response, call_block_new(call, false));
        add_delta(response, "input_json", "partial_json", arguments);
        stop_block(response);
    }
}

static void end(HpResponse *response)
{
    hp_response_add_event_take(response, json_pack("{s:s, s:o, s:o}", "type", "message_delta",
                                                   "delta", stop_fields_new(response->choices),
                                                   "usage", usage_new(response->counts)));
    hp_response_add_event_take(response, json_pack("{s:s}", "type", "message_stop"));
}

const HpApiWriter hp_messages_writer = {
    .call_prefix = "toolu_",
    .whole_new = whole_new,
    .count_new = count_new,
    .begin = begin,
    .open_text = open_text,
    .add_text = add_text,
    .close_text = close_text,
    .end_choice = end_choice,
    .end = end,
};
