/* Parameters that several APIs have, under names of their own. */
#include "net/api/parameters.h"

#include "chat/content.h"
#include "chat/conversation.h"

#include <math.h>
#include <string.h>

enum { MAX_STOPS = 16, MAX_STOP_BYTES = 256, MAX_TOP_LOGPROBS = 20 };

#define refuse(error, ...) hp_fail(error, HP_ERROR_INPUT, __VA_ARGS__)

bool hp_read_switch(const json_t *value, bool *field, GError **error)
{
    *field = json_is_true(value);
    return json_is_boolean(value) || refuse(error, "must be true or false");
}

bool hp_read_count(const json_t *value, size_t min, size_t max, size_t *field, GError **error)
{
    double count = json_number_value(value);
    if (!json_is_number(value) || count < (double)min || count > (double)max ||
        count != floor(count))
        return refuse(error, "must be a whole number from %zu to %zu", min, max);
    *field = (size_t)count;
    return true;
}

bool hp_read_max_tokens(HpRequest *request, json_t *value, GError **error)
{
    return hp_read_count(value, 1, G_MAXINT32, &request->max_tokens, error);
}

bool hp_read_stops(HpRequest *request, json_t *value, GError **error)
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

bool hp_read_top_logprobs(HpRequest *request, json_t *value, GError **error)
{
    bool ok = hp_read_count(value, 0, MAX_TOP_LOGPROBS, &request->n_top_logprobs, error);
    request->has_logprobs |= request->n_top_logprobs > 0;
    return ok;
}

bool hp_read_effort(HpRequest *request, json_t *value, GError **error)
{
    static const char *const without_thought[] = {"none", "minimal", NULL};
    static const char *const with_thought[] = {"low", "medium", "high", "xhigh", "max", NULL};
    const char *effort = json_is_string(value) ? json_string_value(value) : "";
    bool thinks = g_strv_contains(with_thought, effort);
    request->thinking = thinks ? HP_THINKING_ON : HP_THINKING_OFF;
    return thinks || g_strv_contains(without_thought, effort) ||
           refuse(error, "must be none, minimal, low, medium, high, xhigh or max");
}

/* Chat Completions wraps the fields of a typed object under the name of its type, and the other
 * APIs have them at the top. */
static json_t *get_fields(json_t *object, const char *type)
{
    json_t *wrapped = hp_json_get_given(object, type);
    return wrapped ? wrapped : object;
}

bool hp_read_format(HpRequest *request, json_t *value, GError **error)
{
    const char *type = hp_json_get_string(value, "type");
    if (g_strcmp0(type, "text") == 0)
        return true;
    g_clear_pointer(&request->schema, json_decref);
    if (g_strcmp0(type, "json_object") == 0) {
        request->schema = json_pack("{s:s}", "type", "object");
        return true;
    }
    if (g_strcmp0(type, "json_schema") != 0)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "must have the type text, json_object or json_schema");
    const json_t *fields = get_fields(value, type);
    request->schema = json_incref(json_object_get(fields, "schema"));
    request->is_schema_strict = json_is_true(json_object_get(fields, "strict"));
    return json_is_object(request->schema) || refuse(error, "needs a \"schema\" that is an object");
}

/* ---- Tools ---- */

bool hp_read_tools(HpRequest *request, json_t *value, GError **error)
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

/* A prompt spells a tool out key for key. So that it is the same through every API, the keys get
 * one order, and those that are meant for the server are left out. */
static json_t *function_new(const json_t *tool)
{
    static const char *const keys[] = {"name",         "description",    "parameters",
                                       "input_schema", "input_examples", "output_schema"};
    json_t *function = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (hp_json_get_given(tool, keys[i]))
            json_object_set(function, keys[i], json_object_get(tool, keys[i]));
    if (json_is_true(json_object_get(tool, "strict")))
        json_object_set_new(function, "strict", json_true());
    return function;
}

bool hp_read_flat_tools(HpRequest *request, json_t *value, GError **error)
{
    if (!json_is_array(value))
        return refuse(error, "must be a list");
    g_autoptr(json_t) functions = json_array();
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *tool = json_array_get(value, i);
        const char *type = hp_json_get_string(tool, "type");
        /* Anthropic calls a function "custom". To OpenAI, that is a tool that takes free text. */
        if (type && !g_str_equal(type, "function") && !hp_json_get_given(tool, "input_schema"))
            return hp_fail(error, HP_ERROR_UNSUPPORTED,
                           "tool %zu has the type \"%.40s\", but this server has only functions",
                           i + 1, type);
        json_array_append_new(functions, function_new(tool));
    }
    return hp_read_tools(request, functions, error);
}

static const char *function_name(json_t *tool)
{
    return hp_json_get_string(get_fields(tool, "function"), "name");
}

/* `named` is a list of objects that name a function each. */
static bool allow_only(HpRequest *request, const json_t *named, GError **error)
{
    g_autoptr(json_t) by_name = json_object(), allowed = json_object();
    for (size_t i = json_array_size(request->tools); i-- > 0;)
        json_object_set(by_name, function_name(json_array_get(request->tools, i)),
                        json_array_get(request->tools, i));
    json_array_clear(request->callable);
    for (size_t i = 0; i < json_array_size(named); i++) {
        const char *name = function_name(json_array_get(named, i));
        json_t *tool = name ? json_object_get(by_name, name) : NULL;
        if (!tool)
            return refuse(error, "names \"%.80s\", which is not among the tools", name ? name : "");
        if (!json_object_get(allowed, name))
            json_array_append(request->callable, tool);
        json_object_set(allowed, name, tool);
    }
    return true;
}

bool hp_request_choose_tool(HpRequest *request, const char *name, GError **error)
{
    request->must_call = request->calls_once = true;
    g_autoptr(json_t) named = json_pack("[{s:s?}]", "name", name);
    return allow_only(request, named, error);
}

bool hp_request_set_tool_mode(HpRequest *request, const char *mode, GError **error)
{
    if (g_strcmp0(mode, "required") == 0) {
        request->must_call = true;
        return json_array_size(request->callable) > 0 || refuse(error, "needs tools");
    }
    if (g_strcmp0(mode, "none") == 0) {
        /* A small model that is shown tools calls them. */
        json_array_clear(request->tools);
        json_array_clear(request->callable);
        return true;
    }
    return g_strcmp0(mode, "auto") == 0 ||
           refuse(error, "must be \"auto\", \"none\", \"required\" or a named function");
}

bool hp_read_tool_choice(HpRequest *request, json_t *value, GError **error)
{
    if (g_strcmp0(hp_json_get_string(value, "type"), "allowed_tools") == 0) {
        const json_t *fields = get_fields(value, "allowed_tools");
        request->is_strict = true; /* only guided decoding keeps a reply from the other tools */
        return allow_only(request, json_object_get(fields, "tools"), error) &&
               hp_request_set_tool_mode(request, hp_json_get_string(fields, "mode"), error);
    }
    return function_name(value)
               ? hp_request_choose_tool(request, function_name(value), error)
               : hp_request_set_tool_mode(request, json_string_value(value), error);
}

bool hp_read_parallel_calls(HpRequest *request, json_t *value, GError **error)
{
    bool is_parallel = true;
    bool ok = hp_read_switch(value, &is_parallel, error);
    request->calls_once |= !is_parallel;
    return ok;
}

/* ---- Messages ---- */

bool hp_refuse_stored(G_GNUC_UNUSED HpRequest *request, G_GNUC_UNUSED json_t *value, GError **error)
{
    return hp_fail(error, HP_ERROR_UNSUPPORTED,
                   "this server keeps no state, so send the whole conversation each time");
}

bool hp_read_system(HpRequest *request, json_t *value, GError **error)
{
    g_autofree char *text = hp_content_dup(value, false, error);
    if (text && *text)
        json_array_insert_new(request->messages, 0, hp_json_message_new("system", text));
    return text;
}

void hp_message_add_call_take(json_t *message, json_t *call)
{
    if (!json_object_get(message, "tool_calls"))
        json_object_set_new(message, "tool_calls", json_array());
    json_array_append_new(json_object_get(message, "tool_calls"), call);
}
