/* For the files that write an API's responses. response.c keeps what has been written so far, and
 * tells a writer what is new. */
#pragma once

#include "net/api/response.h"

/* A reply has these in this order, and then its calls. */
typedef enum { HP_TEXT_REASONING, HP_TEXT_CONTENT, HP_N_TEXTS } HpTextKind;

typedef struct {
    GString *texts[HP_N_TEXTS]; /* UTF-8 */
    json_t *logprobs;           /* NULL unless the request asks for them */
    size_t n_taken_logprobs;
    HpTextKind open_text; /* in a stream; HP_N_TEXTS for none */

    /* These are set when it ends. */
    json_t *calls; /* each {"id", "name", "arguments"}, with an object of arguments */
    HpFinish finish;
    char *stop;
} HpWrittenChoice;

struct HpResponse {
    const HpRequest *request;
    const char *model;
    char *id; /* random digits, to follow a prefix */
    json_int_t created;
    HpTokenCounts counts; /* only the prompt's, until the end */
    HpWrittenChoice *choices;
    GString *unsent;
    json_int_t n_events;
    json_int_t n_closed; /* a stream's finished blocks or items, which the writer counts */
};

typedef struct HpApiWriter {
    const char *call_prefix; /* of calls' ids */
    json_t *(*whole_new)(const HpResponse *response);
    json_t *(*count_new)(size_t n_prompt_tokens); /* if the API has a count_path */

    /* The rest add the events of a stream. open_text and close_text may be NULL. */
    void (*begin)(HpResponse *response);
    void (*open_text)(HpResponse *response, HpTextKind kind);
    void (*add_text)(HpResponse *response, HpWrittenChoice *choice, HpTextKind kind,
                     const char *text);
    void (*close_text)(HpResponse *response, HpTextKind kind);
    void (*end_choice)(HpResponse *response, HpWrittenChoice *choice);
    void (*end)(HpResponse *response);
} HpApiWriter;

extern const HpApiWriter hp_chat_completions_writer, hp_responses_writer, hp_messages_writer;

/* An event that has a "type" is named after it. */
void hp_response_add_event_take(HpResponse *response, json_t *event);

/* A reply that only calls has no content, and any other has, even if it is empty. */
bool hp_choice_shows_content(const HpWrittenChoice *choice);
/* A new list of those that have not been taken yet; NULL unless the request asks for them. */
json_t *hp_choice_take_logprobs(HpWrittenChoice *choice);
