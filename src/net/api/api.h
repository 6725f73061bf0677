/* The APIs through which programs ask a model for a reply: OpenAI's Chat Completions and Responses,
 * and Anthropic's Messages. To answer them, start with listener.h. */
#pragma once

#include "net/api/request.h"

typedef enum {
    HP_HTTP_OK = 200,
    HP_HTTP_BAD_REQUEST = 400,
    HP_HTTP_UNAUTHORIZED = 401,
    HP_HTTP_FORBIDDEN = 403,
    HP_HTTP_NOT_FOUND = 404,
    HP_HTTP_WRONG_METHOD = 405,
    HP_HTTP_TIMEOUT = 408,
    HP_HTTP_TOO_LARGE = 413,
    HP_HTTP_UNAVAILABLE = 503,
} HpHttpStatus;

/* Why a request gets no reply. The SDKs try again after 408, 409, 429 and 500 or more. */
typedef struct {
    int status;
    const char *message;
    const char *param, *code; /* OpenAI's; may be NULL */
} HpRefusal;

#define HP_CODE_TOO_LONG "context_length_exceeded"
#define HP_CODE_UNSUPPORTED "unsupported_parameter"

/* Status 400, with the first code for an HP_ERROR_LIMIT and the second for an HP_ERROR_UNSUPPORTED.
 * The message is lent from the error. */
HpRefusal hp_refusal_of(const GError *error, const char *param);

struct HpApi {
    const char *path;         /* such as /v1/messages */
    const char *count_path;   /* where a prompt's tokens are only counted; NULL if it has none */
    const char *schema_param; /* the parameter that holds a reply's JSON schema */
    json_t *(*error_new)(HpRefusal refusal); /* the body of an error */
    const struct HpParameters *parameters;   /* for hp_request_new */
    const struct HpApiWriter *writer;        /* for response.h */
};

extern const HpApi hp_api_chat_completions, hp_api_responses, hp_api_messages;

/* The API that has `path` as either of its own; else NULL. */
const HpApi *hp_api_find(const char *path);
