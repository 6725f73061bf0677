/* For the files that read an API's requests. Each parameter is read, or allowed only at a value
 * that changes nothing, or of no consequence. Any other is refused, and null counts as left out. */
#pragma once

#include "net/api/request.h"

typedef bool HpParameterRead(HpRequest *request, json_t *value, GError **error);

typedef struct {
    const char *name;
    HpParameterRead *read;
    bool is_required; /* it is read even if it is left out, as NULL */
} HpParameterReader;

typedef struct {
    const char *name;
    const char *value; /* as JSON */
} HpNeutralParameter;

/* Each list ends with a zeroed row, and may be NULL. */
typedef struct HpParameters {
    const HpParameterReader *readers; /* in the order in which they are read */
    const HpNeutralParameter *neutrals;
    const char *const *ignored;
    const char *const *echoed; /* kept in request->echo */
} HpParameters;

extern const HpParameters hp_chat_completions_parameters, hp_responses_parameters,
    hp_messages_parameters;

/* Reads a parameter that is an object of further ones. */
bool hp_parameters_read(HpRequest *request, json_t *object, const HpParameters *parameters,
                        GError **error);

/* ---- What several APIs have, under names of their own ---- */

HpParameterRead hp_read_max_tokens, hp_read_stops, hp_read_top_logprobs, hp_read_parallel_calls,
    hp_read_effort;
/* OpenAI's tool_choice and response format, in the spelling of either of its APIs. */
HpParameterRead hp_read_tool_choice, hp_read_format;
/* Tools in the form of Chat Completions, and those that have their fields at the top. */
HpParameterRead hp_read_tools, hp_read_flat_tools;

bool hp_read_switch(const json_t *value, bool *field, GError **error);
bool hp_read_count(const json_t *value, size_t min, size_t max, size_t *field, GError **error);

/* These come after the tools. `mode` is "auto", "none" or "required". */
bool hp_request_set_tool_mode(HpRequest *request, const char *mode, GError **error);
bool hp_request_choose_tool(HpRequest *request, const char *name, GError **error);

/* For parameters that refer to what a server has kept of earlier requests. */
HpParameterRead hp_refuse_stored;
/* Puts a system message first, unless its text is empty. It comes after the messages. */
HpParameterRead hp_read_system;
/* Adds a call, in any spelling that hp_message_read takes, to a message that it has yet to read. */
void hp_message_add_call_take(json_t *message, json_t *call);
