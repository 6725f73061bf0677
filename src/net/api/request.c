/* Reads a body by its API's tables, and has the parameters that every API spells alike. */
#include "net/api/api.h"
#include "net/api/parameters.h"

enum { MAX_TEMPERATURE = 2, MAX_PENALTY = 2, MAX_REPETITION_PENALTY = 10 };
#define MIN_TEMPERATURE 1e-5 /* below this, its inverse would swamp the logits */
#define MIN_REPETITION_PENALTY 0.1

static bool read_number(const json_t *value, double min, double max, double *field, GError **error)
{
    *field = json_number_value(value);
    return (json_is_number(value) && *field >= min && *field <= max) ||
           hp_fail(error, HP_ERROR_INPUT, "must be a number from %g to %g", min, max);
}

static bool read_model(HpRequest *request, json_t *value, G_GNUC_UNUSED GError **error)
{
    request->model = g_strdup(json_string_value(value));
    return true;
}

static bool read_stream(HpRequest *request, json_t *value, GError **error)
{
    return hp_read_switch(value, &request->streams, error);
}

static bool read_seed(HpRequest *request, json_t *value, GError **error)
{
    request->seed = (uint64_t)json_integer_value(value);
    return json_is_integer(value) ||
           hp_fail(error, HP_ERROR_INPUT, "must be an integer of 64 bits");
}

static bool read_temperature(HpRequest *request, json_t *value, GError **error)
{
    double temperature = 0;
    bool ok = read_number(value, 0, MAX_TEMPERATURE, &temperature, error);
    request->sampling.temperature = temperature < MIN_TEMPERATURE ? 0 : temperature;
    return ok;
}

static bool read_top_p(HpRequest *request, json_t *value, GError **error)
{
    return read_number(value, 0, 1, &request->sampling.top_p, error);
}

static bool read_min_p(HpRequest *request, json_t *value, GError **error)
{
    return read_number(value, 0, 1, &request->sampling.min_p, error);
}

static bool read_top_k(HpRequest *request, json_t *value, GError **error)
{
    /* vLLM's clients write -1 for no limit. */
    return json_number_value(value) == -1 ||
           hp_read_count(value, 0, G_MAXINT32, &request->sampling.top_k, error);
}

static bool read_presence_penalty(HpRequest *request, json_t *value, GError **error)
{
    return read_number(value, -MAX_PENALTY, MAX_PENALTY, &request->sampling.presence_penalty,
                       error);
}

static bool read_frequency_penalty(HpRequest *request, json_t *value, GError **error)
{
    return read_number(value, -MAX_PENALTY, MAX_PENALTY, &request->sampling.frequency_penalty,
                       error);
}

static bool read_repetition_penalty(HpRequest *request, json_t *value, GError **error)
{
    return read_number(value, MIN_REPETITION_PENALTY, MAX_REPETITION_PENALTY,
                       &request->sampling.repetition_penalty, error);
}

static bool read_enable_thinking(HpRequest *request, json_t *value, GError **error)
{
    bool thinks = false;
    bool ok = hp_read_switch(value, &thinks, error);
    request->thinking = thinks ? HP_THINKING_ON : HP_THINKING_OFF;
    return ok;
}

static bool read_template_kwargs(HpRequest *request, json_t *value, GError **error)
{
    static const HpParameterReader readers[] = {{"enable_thinking", .read = read_enable_thinking},
                                                {0}};
    return hp_parameters_read(request, value, &(HpParameters){.readers = readers}, error);
}

/* No API has all of these, but clients of local servers add them to any. */
static const HpParameterReader shared_readers[] = {
    {"model", .read = read_model},
    {"stream", .read = read_stream},
    {"seed", .read = read_seed},
    {"temperature", .read = read_temperature},
    {"top_p", .read = read_top_p},
    {"top_k", .read = read_top_k},
    {"min_p", .read = read_min_p},
    {"presence_penalty", .read = read_presence_penalty},
    {"frequency_penalty", .read = read_frequency_penalty},
    {"repetition_penalty", .read = read_repetition_penalty},
    {"chat_template_kwargs", .read = read_template_kwargs},
    {0},
};

/* ---- Going through the tables ---- */

static bool run_readers(HpRequest *request, json_t *object, const HpParameterReader *readers,
                        const char **param, GError **error)
{
    for (const HpParameterReader *reader = readers; reader && reader->name; reader++) {
        *param = reader->name;
        json_t *value = hp_json_get_given(object, reader->name);
        if ((value || reader->is_required) && !reader->read(request, value, error))
            return false;
    }
    return true;
}

static bool has_reader(const HpParameterReader *readers, const char *name)
{
    for (const HpParameterReader *reader = readers; reader && reader->name; reader++)
        if (g_str_equal(reader->name, name))
            return true;
    return false;
}

static bool check_known(const HpParameters *parameters, const char *name, const json_t *value,
                        GError **error)
{
    if (json_is_null(value) || has_reader(parameters->readers, name) ||
        (parameters->ignored && g_strv_contains(parameters->ignored, name)))
        return true;
    for (const HpNeutralParameter *row = parameters->neutrals; row && row->name; row++) {
        if (!g_str_equal(row->name, name))
            continue;
        g_autoptr(json_t) neutral = json_loads(row->value, JSON_DECODE_ANY, NULL);
        return json_equal(neutral, value) ||
               hp_fail(error, HP_ERROR_UNSUPPORTED, "this server supports only %s; leave it out",
                       row->value);
    }
    return hp_fail(error, HP_ERROR_UNSUPPORTED, "this server has no such parameter");
}

/* `shared` may be NULL. */
static bool read_object(HpRequest *request, json_t *object, const HpParameters *parameters,
                        const HpParameterReader *shared, const char **param, GError **error)
{
    bool ok = run_readers(request, object, parameters->readers, param, error) &&
              run_readers(request, object, shared, param, error);
    for (void *at = json_object_iter(object); ok && at; at = json_object_iter_next(object, at)) {
        *param = json_object_iter_key(at);
        ok = has_reader(shared, *param) ||
             check_known(parameters, *param, json_object_iter_value(at), error);
    }
    if (!ok)
        g_prefix_error(error, "%.80s: ", *param);
    return ok;
}

bool hp_parameters_read(HpRequest *request, json_t *object, const HpParameters *parameters,
                        GError **error)
{
    const char *param = NULL;
    return json_is_object(object) ? read_object(request, object, parameters, NULL, &param, error)
                                  : hp_fail(error, HP_ERROR_INPUT, "must be an object");
}

HpRequest *hp_request_new(const HpApi *api, json_t *body, const char **param, GError **error)
{
    g_autoptr(HpRequest) request = g_new(HpRequest, 1);
    *request = (HpRequest){.api = api,
                           .tools = json_array(),
                           .callable = json_array(),
                           .stops = g_ptr_array_new_with_free_func(g_free),
                           .n_choices = 1,
                           .max_tokens = SIZE_MAX,
                           .sampling = {.temperature = -1, .top_p = 1, .repetition_penalty = 1},
                           .seed = (uint64_t)g_random_int() << 32 | g_random_int(),
                           .echo = json_object()};
    if (!read_object(request, body, api->parameters, shared_readers, param, error))
        return NULL;
    for (const char *const *name = api->parameters->echoed; name && *name; name++)
        if (hp_json_get_given(body, *name))
            json_object_set(request->echo, *name, json_object_get(body, *name));
    return g_steal_pointer(&request);
}

void hp_request_free(HpRequest *request)
{
    if (!request)
        return;
    g_free(request->model);
    json_decref(request->messages);
    json_decref(request->tools);
    json_decref(request->callable);
    json_decref(request->schema);
    json_decref(request->echo);
    g_ptr_array_unref(request->stops);
    g_free(request);
}
