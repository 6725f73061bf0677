/* The wire format of OpenAI's chat completions, as real servers speak it. */
#pragma once

#include "base/json.h"

/* What a server has refused, and so is sent another way or not at all. */
typedef enum {
    HP_QUIRK_NO_SCHEMA = 1 << 0,
    HP_QUIRK_NO_TEMPERATURE = 1 << 1,
    HP_QUIRK_COMPLETION_TOKENS = 1 << 2, /* wants max_completion_tokens */
    /* It wants a field of its own on replies that it didn't write, so they get a stand-in. */
    HP_QUIRK_SIGNED_CALLS = 1 << 3,   /* Gemini's thought_signature */
    HP_QUIRK_REASONED_CALLS = 1 << 4, /* DeepSeek's reasoning_content */
    /* At temperature 0 the model repeats itself without end, so a question that asks for an object
     * is left to the server's own temperature. */
    HP_QUIRK_NO_GREEDY = 1 << 5,
} HpQuirk;

/* The body to send for a request that has "response_format", "temperature" and "max_tokens".
 * `fields` are the user's, as in HpAddress, and have the last word. */
char *hp_completion_body_dup(const json_t *request, unsigned quirks, json_t *fields);
/* The quirks that a refusal speaks of. */
unsigned hp_completion_quirks(const char *refusal);

typedef struct {
    char *text;  /* without reasoning, and with calls as in chat/calls.h; NULL if there is none */
    bool is_cut; /* by the limit on tokens */
    size_t n_tokens;        /* of prompt and reply; 0 if the server doesn't say */
    size_t n_prompt_tokens; /* those that the server says it read; likewise */
    json_t *message;        /* as the server wrote it; may be NULL */
} HpCompletion;

HpCompletion hp_completion_read(const GString *body);
void hp_completion_clear(HpCompletion *completion);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpCompletion, hp_completion_clear)

/* The message of an error's body, or else the start of the body. */
char *hp_completion_error_dup(const GString *body);
/* The wait that an error's body asks for, as Gemini's does; 0 if it names none. */
double hp_completion_retry_seconds(const GString *body);

/* What follows the last </think>, up to any <think> that is never closed. */
char *hp_without_reasoning_dup(const char *text);

/* The last JSON object in the text whose "id" is `id`, or NULL. */
json_t *hp_tagged_object_new(const char *text, const char *id);
/* The schema of an object that has just these properties, which it consumes. */
json_t *hp_object_schema_take(json_t *properties);
