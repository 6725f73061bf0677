/* The table of the APIs, and their errors. */
#include "net/api/parameters.h"
#include "net/api/writer.h"

enum { FIRST_SERVER_ERROR = 500, HTTP_TOO_MANY_REQUESTS = 429 };

HpRefusal hp_refusal_of(const GError *error, const char *param)
{
    HpRefusal refusal = {HP_HTTP_BAD_REQUEST, error->message, .param = param};
    if (g_error_matches(error, HP_ERROR, HP_ERROR_LIMIT))
        refusal.code = HP_CODE_TOO_LONG;
    else if (g_error_matches(error, HP_ERROR, HP_ERROR_UNSUPPORTED))
        refusal.code = HP_CODE_UNSUPPORTED;
    return refusal;
}

static json_t *openai_error_new(HpRefusal refusal)
{
    return json_pack(
        "{s:{s:o, s:s, s:o, s:s?}}", "error", "message", hp_json_string_new(refusal.message),
        "type", refusal.status >= FIRST_SERVER_ERROR ? "server_error" : "invalid_request_error",
        "param", hp_json_nullable_new(refusal.param), "code", refusal.code);
}

static const char *anthropic_error_type(int status)
{
    switch (status) {
    case HP_HTTP_UNAUTHORIZED:
        return "authentication_error";
    case HP_HTTP_FORBIDDEN:
        return "permission_error";
    case HP_HTTP_NOT_FOUND:
        return "not_found_error";
    case HTTP_TOO_MANY_REQUESTS:
        return "rate_limit_error";
    default:
        return status >= FIRST_SERVER_ERROR ? "api_error" : "invalid_request_error";
    }
}

/* These errors have no code, so clients know a long prompt by the message's first words. */
static json_t *anthropic_error_new(HpRefusal refusal)
{
    bool is_long = g_strcmp0(refusal.code, HP_CODE_TOO_LONG) == 0;
    g_autofree char *message =
        g_strconcat(is_long ? "prompt is too long: " : "", refusal.message, NULL);
    /* The SDK's tool runner asks for a stored thread by default, and does without after this. */
    json_t *details = g_strcmp0(refusal.param, "thread") == 0
                          ? json_pack("{s:s}", "error_code", "thread_unsupported_request")
                          : NULL;
    return json_pack("{s:s, s:{s:s, s:o, s:o*}}", "type", "error", "error", "type",
                     anthropic_error_type(refusal.status), "message", hp_json_string_new(message),
                     "details", details);
}

const HpApi hp_api_chat_completions = {"/v1/chat/completions",
                                       NULL,
                                       "response_format",
                                       openai_error_new,
                                       &hp_chat_completions_parameters,
                                       &hp_chat_completions_writer};
const HpApi hp_api_responses = {
    "/v1/responses",  "/v1/responses/input_tokens", "text",
    openai_error_new, &hp_responses_parameters,     &hp_responses_writer};
const HpApi hp_api_messages = {"/v1/messages",          "/v1/messages/count_tokens",
                               "output_config",         anthropic_error_new,
                               &hp_messages_parameters, &hp_messages_writer};

const HpApi *hp_api_find(const char *path)
{
    static const HpApi *const apis[] = {&hp_api_chat_completions, &hp_api_responses,
                                        &hp_api_messages};
    for (size_t i = 0; i < G_N_ELEMENTS(apis); i++)
        if (g_str_equal(path, apis[i]->path) || g_strcmp0(path, apis[i]->count_path) == 0)
            return apis[i];
    return NULL;
}
