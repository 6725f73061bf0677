/* A parameter is a row of one of three tables: read, allowed only at a value that changes nothing,
 * or of no consequence. */
#include "serve/request.h"

#include "chat/conversation.h"

#include <math.h>
#include <string.h>

enum { MAX_CHOICES = 128, MAX_STOPS = 16, MAX_STOP_BYTES = 256, MAX_TEMPERATURE = 2 };
#define MIN_TEMPERATURE 1e-5 /* below this, its inverse would swamp the logits */

#define refuse(error, ...) hp_fail(error, HP_ERROR_INPUT, __VA_ARGS__)

/* ---- Parameters that are read ---- */

static bool read_switch(const json_t *value, bool *field, GError **error)
{
    *field = json_is_true(value);
    return json_is_boolean(value) || refuse(error, "must be true or false");
}

static bool read_count(const json_t *value, size_t max, size_t *field, GError **error)
{
    double count = json_number_value(value);
    if (count < 1 || count > (double)max || count != floor(count))
        return refuse(error, "must be a whole number from 1 to %zu", max);
    *field = (size_t)count;
    return true;
}

static bool read_messages(HpRequest *request, json_t *value, GError **error)
{
    request->messages = hp_messages_read(value, error);
    return request->messages;
}

static bool read_tools(HpRequest *request, json_t *value, GError **error)
{
    g_autoptr(json_t) tools = hp_tools_read(value, error);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        request->is_strict |= json_is_true(json_object_get(function, "strict"));
    }
    json_array_extend(request->tools, tools);
    json_array_extend(request->callable, tools);
    return tools;
}

static const char *function_name(const json_t *tool)
{
    return hp_json_get_string(json_object_get(tool, "function"), "name");
}

static bool choose_tool(HpRequest *request, const char *name, GError **error)
{
    request->must_call = request->calls_once = true;
    json_array_clear(request->callable);
    for (size_t i = 0; i < json_array_size(request->tools); i++)
        if (g_str_equal(function_name(json_array_get(request->tools, i)), name))
            return json_array_append(request->callable, json_array_get(request->tools, i)) == 0;
    return refuse(error, "names \"%.80s\", which is not among the tools", name);
}

static bool read_tool_choice(HpRequest *request, json_t *value, GError **error)
{
    const char *word = json_is_string(value) ? json_string_value(value) : "";
    if (function_name(value))
        return choose_tool(request, function_name(value), error);
    if (g_str_equal(word, "required")) {
        request->must_call = true;
        return json_array_size(request->tools) > 0 || refuse(error, "needs tools");
    }
    if (g_str_equal(word, "none")) {
        /* A small model that is shown tools calls them. */
        json_array_clear(request->tools);
        json_array_clear(request->callable);
        return true;
    }
    return g_str_equal(word, "auto") ||
           refuse(error, "must be \"auto\", \"none\", \"required\" or a named function");
}

static bool read_parallel(HpRequest *request, json_t *value, GError **error)
{
    bool is_parallel = true;
    bool ok = read_switch(value, &is_parallel, error);
    request->calls_once |= !is_parallel;
    return ok;
}

static bool read_stop(HpRequest *request, json_t *value, GError **error)
{
    size_t n = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < n; i++) {
        const char *stop =
            json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        if (n > MAX_STOPS || !stop || !*stop || strlen(stop) > MAX_STOP_BYTES)
            return refuse(error, "must be a string of 1 to %d bytes, or a list of at most %d",
                          MAX_STOP_BYTES, MAX_STOPS);
        g_ptr_array_add(request->stops, g_strdup(stop));
    }
    return true;
}

static bool read_n(HpRequest *request, json_t *value, GError **error)
{
    return read_count(value, MAX_CHOICES, &request->n_choices, error);
}

static bool read_max_tokens(HpRequest *request, json_t *value, GError **error)
{
    return read_count(value, G_MAXINT32, &request->max_tokens, error);
}

static bool read_temperature(HpRequest *request, json_t *value, GError **error)
{
    double temperature = json_number_value(value);
    request->temperature = temperature < MIN_TEMPERATURE ? 0 : temperature;
    return (json_is_number(value) && temperature >= 0 && temperature <= MAX_TEMPERATURE) ||
           refuse(error, "must be a number from 0 to %d", MAX_TEMPERATURE);
}

static bool read_seed(HpRequest *request, json_t *value, GError **error)
{
    request->seed = (uint64_t)json_integer_value(value);
    return json_is_integer(value) || refuse(error, "must be an integer of 64 bits");
}

static bool read_logprobs(HpRequest *request, json_t *value, GError **error)
{
    return read_switch(value, &request->has_logprobs, error);
}

static bool read_stream(HpRequest *request, json_t *value, GError **error)
{
    return read_switch(value, &request->streams, error);
}

static bool read_stream_options(HpRequest *request, json_t *value, GError **error)
{
    request->streams_usage = json_is_true(json_object_get(value, "include_usage"));
    return json_is_object(value) || refuse(error, "must be an object");
}

/* They are read in this order. */
static const struct {
    const char *name;
    bool (*read)(HpRequest *request, json_t *value, GError **error);
} readers[] = {
    {"messages", read_messages},
    {"tools", read_tools},
    {"tool_choice", read_tool_choice},
    {"parallel_tool_calls", read_parallel},
    {"stop", read_stop},
    {"n", read_n},
    {"max_tokens", read_max_tokens},
    {"max_completion_tokens", read_max_tokens},
    {"temperature", read_temperature},
    {"seed", read_seed},
    {"logprobs", read_logprobs},
    {"stream", read_stream},
    {"stream_options", read_stream_options},
};

/* ---- The others ---- */

/* Clients often spell out a default, also of the parameters that other local servers add. */
static const struct Neutral {
    const char *name;
    const char *values; /* a JSON list of those that change nothing */
    bool trims;         /* it only cuts unlikely tokens, which temperature 0 never takes */
} neutrals[] = {
    {"top_p", "[1]", true},
    {"top_k", "[0, -1]", true},
    {"min_p", "[0]", true},
    {"frequency_penalty", "[0]", false},
    {"presence_penalty", "[0]", false},
    {"repetition_penalty", "[1]", false},
    {"logit_bias", "[{}]", false},
    {"top_logprobs", "[0]", false},
    {"response_format", "[{\"type\": \"text\"}]", false},
    {"modalities", "[[\"text\"]]", false},
    {"reasoning_effort", "[\"none\"]", false},
    {"verbosity", "[\"medium\"]", false},
    {"chat_template_kwargs", "[{}, {\"enable_thinking\": false}]", false},
};

/* There is one model, whatever the request calls it. */
static const char *const idle_names[] = {
    "model",
    "user",
    "metadata",
    "store",
    "service_tier",
    "safety_identifier",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    NULL,
};

static bool check_neutral(const HpRequest *request, const struct Neutral *neutral,
                          const json_t *value, GError **error)
{
    g_autoptr(json_t) values = json_loads(neutral->values, 0, NULL);
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *allowed = json_array_get(values, i);
        if (json_is_number(allowed) && json_is_number(value)
                ? json_number_value(allowed) == json_number_value(value)
                : json_equal(allowed, value))
            return true;
    }
    g_autofree char *usual = json_dumps(json_array_get(values, 0), JSON_ENCODE_ANY);
    return (neutral->trims && request->temperature == 0) ||
           hp_fail(error, HP_ERROR_UNSUPPORTED, "this server supports only %s; leave it out",
                   usual);
}

static bool check_other(const HpRequest *request, const char *name, const json_t *value,
                        GError **error)
{
    if (json_is_null(value) || g_strv_contains(idle_names, name))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++)
        if (g_str_equal(name, readers[i].name))
            return true;
    for (size_t i = 0; i < G_N_ELEMENTS(neutrals); i++)
        if (g_str_equal(name, neutrals[i].name))
            return check_neutral(request, &neutrals[i], value, error);
    return hp_fail(error, HP_ERROR_UNSUPPORTED, "this server has no such parameter");
}

static bool read_all(HpRequest *request, json_t *body, const char **param, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++) {
        *param = readers[i].name;
        json_t *value = json_object_get(body, *param);
        bool is_wanted = readers[i].read == read_messages || (value && !json_is_null(value));
        if (is_wanted && !readers[i].read(request, value, error))
            return false;
    }
    for (void *at = json_object_iter(body); at; at = json_object_iter_next(body, at)) {
        *param = json_object_iter_key(at);
        if (!check_other(request, *param, json_object_iter_value(at), error))
            return false;
    }
    return true;
}

HpRequest *hp_request_new(json_t *body, double temperature, const char **param, GError **error)
{
    g_autoptr(HpRequest) request = g_new(HpRequest, 1);
    *request = (HpRequest){.tools = json_array(),
                           .callable = json_array(),
                           .stops = g_ptr_array_new_with_free_func(g_free),
                           .n_choices = 1,
                           .max_tokens = SIZE_MAX,
                           .temperature = temperature,
                           .seed = (uint64_t)g_random_int() << 32 | g_random_int()};
    if (read_all(request, body, param, error))
        return g_steal_pointer(&request);
    g_prefix_error(error, "%.80s: ", *param);
    return NULL;
}

void hp_request_free(HpRequest *request)
{
    if (!request)
        return;
    json_decref(request->messages);
    json_decref(request->tools);
    json_decref(request->callable);
    g_ptr_array_unref(request->stops);
    g_free(request);
}
