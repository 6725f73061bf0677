/* openenv:URL, a server of the OpenEnv project. Each link to it is a session, which turns the
 * requests of our protocol into the server's messages. A task is an index into one of the server's
 * splits, or else a seed. */
#include "env/builtin.h"

#include "base/child.h"
#include "base/random.h"
#include "chat/calls.h"
#include "chat/content.h"
#include "env/openenv/mapping.h"
#include "env/outside/outside.h"
#include "net/websocket.h"

typedef struct {
    const HpMapping *mapping;
    HpWebSocket *socket;
    double timeout_seconds; /* of the request in hand */
    json_t *view;           /* of the last observation, whose lists a refused action leaves as is */
    json_t *observation;    /* the last one, as the server sent it */
    double total_reward;
} Session;

/* ---- The server's messages ---- */

/* Consumes `data`, which may be NULL. The answer may be an error message. */
static json_t *exchange(Session *session, const char *type, json_t *data, GError **error)
{
    g_autoptr(json_t) message = json_pack("{s:s, s:o*}", "type", type, "data", data);
    g_autofree char *text = hp_json_spaced_dup(message);
    int64_t deadline = hp_deadline_in(session->timeout_seconds);
    /* A server that has closed may have said why first. */
    hp_websocket_send(session->socket, text, deadline, NULL);
    g_autoptr(GString) line = hp_websocket_receive(session->socket, deadline, error);
    g_autoptr(json_t) answer =
        line ? hp_json_parse_with(line->str, line->len, HP_JSON_EXACT, NULL) : NULL;
    if (hp_json_get_string(answer, "type"))
        return g_steal_pointer(&answer);
    g_autofree char *excerpt = line ? hp_excerpt_dup(line->str) : NULL;
    if (line)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "sent a malformed message: %s", excerpt);
    return NULL;
}

/* NULL unless the answer is an error. */
static const char *get_code(const json_t *answer)
{
    const char *code = hp_json_get_string(json_object_get(answer, "data"), "code");
    return g_strcmp0(hp_json_get_string(answer, "type"), "error") ? NULL : code ? code : "";
}

static char *complaint_dup(const json_t *answer)
{
    const json_t *data = json_object_get(answer, "data"), *list = json_object_get(data, "errors");
    GString *text = g_string_new(hp_json_get_string(data, "message"));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *one = json_array_get(list, i);
        const char *field = json_string_value(json_array_get(json_object_get(one, "loc"), 0));
        const char *cause = hp_json_get_string(one, "msg");
        g_string_append_printf(text, "\n%s: %s", field ? field : "action", cause ? cause : "");
    }
    return g_string_free(text, FALSE);
}

static bool fail_with(const json_t *answer, int code, GError **error)
{
    g_autofree char *complaint = complaint_dup(answer), *excerpt = hp_excerpt_dup(complaint);
    return hp_fail(error, code, "answered with %s: %s", get_code(answer), excerpt);
}

/* Sends a reset or a step, consuming `data`, and adds its reward to the reply. Sets *observation,
 * or else *complaint where that is given and the action was refused. */
static bool play(Session *session, const char *type, json_t *data, json_t *reply,
                 json_t **observation, char **complaint, GError **error)
{
    g_autoptr(json_t) answer = exchange(session, type, data, error);
    if (!answer)
        return false;
    const char *code = get_code(answer);
    if (code && complaint &&
        (g_str_equal(code, "VALIDATION_ERROR") ||
         (session->mapping->shows_errors && g_str_equal(code, "EXECUTION_ERROR")))) {
        *complaint = complaint_dup(answer);
        return true;
    }
    if (code)
        return fail_with(answer, HP_ERROR_SERVICE, error);
    const json_t *result = json_object_get(answer, "data");
    const json_t *reward = json_object_get(result, "reward");
    double sum =
        hp_json_get_number(reply, "reward") + json_number_value(reward) + json_is_true(reward);
    json_object_set_new(reply, "reward", json_real(sum));
    json_object_set_new(reply, "done", json_boolean(json_is_true(json_object_get(result, "done"))));
    *observation = json_incref(json_object_get(result, "observation"));
    if (!json_is_object(*observation))
        return hp_fail(error, HP_ERROR_INPUT, "sent no observation");
    /* Newer servers send the metadata both inside the observation and beside it. */
    if (json_object_get(result, "metadata") && !json_object_get(*observation, "metadata"))
        json_object_set(*observation, "metadata", json_object_get(result, "metadata"));
    return true;
}

static void remember(Session *session, json_t *observation)
{
    if (!observation)
        return;
    json_decref(session->observation);
    session->observation = json_incref(observation);
}

/* ---- Tool servers ---- */

static bool add_tools(Session *session, json_t *reply, GError **error)
{
    g_autoptr(json_t) listing = NULL, unused = json_object();
    if (!play(session, "step", json_pack("{s:s}", "type", "list_tools"), unused, &listing, NULL,
              error))
        return false;
    const json_t *listed = json_object_get(listing, "tools");
    json_t *tools = json_array();
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *tool = json_array_get(listed, i);
        json_array_append_new(tools,
                              json_pack("{s:O*, s:O*, s:O*}", "name", json_object_get(tool, "name"),
                                        "description", json_object_get(tool, "description"),
                                        "parameters", json_object_get(tool, "input_schema")));
    }
    json_object_set_new(reply, "tools", tools);
    return json_array_size(tools) > 0 || hp_fail(error, HP_ERROR_INPUT, "listed no tools");
}

static char *result_dup(const HpMapping *mapping, const json_t *observation)
{
    if (!json_object_get(observation, "result") && !json_object_get(observation, "error")) {
        g_autoptr(json_t) view = hp_mapping_view_new(mapping, observation, false);
        return g_strdup(hp_json_get_string(view, "observation"));
    }
    const char *fault = hp_json_get_string(json_object_get(observation, "error"), "message");
    const json_t *result = json_object_get(observation, "result");
    if (fault)
        return g_strdup(fault);
    const json_t *content = json_object_get(result, "content");
    g_autoptr(GError) unreadable = NULL;
    char *text = hp_content_dup(content ? content : result, true, &unreadable);
    return text ? text : g_strconcat("The result ", unreadable->message, NULL);
}

/* No user is there to answer a reply without calls, so that ends the episode. */
static bool call_tools(Session *session, const json_t *calls, json_t *reply, GError **error)
{
    json_t *messages = json_array();
    json_object_set_new(reply, "messages", messages);
    json_object_set_new(reply, "done", json_boolean(json_array_size(calls) == 0));
    for (size_t i = 0; i < json_array_size(calls) && !json_is_true(json_object_get(reply, "done"));
         i++) {
        const json_t *call = json_object_get(json_array_get(calls, i), "function");
        const char *arguments = hp_json_get_string(call, "arguments");
        json_t *action = json_pack(
            "{s:s, s:O, s:o}", "type", "call_tool", "tool_name", json_object_get(call, "name"),
            "arguments", hp_json_parse_with(arguments, strlen(arguments), HP_JSON_EXACT, NULL));
        g_autoptr(json_t) observation = NULL;
        g_autofree char *text = NULL;
        if (!play(session, "step", action, reply, &observation, &text, error))
            return false;
        remember(session, observation);
        text = text ? text : result_dup(session->mapping, observation);
        json_array_append_new(messages, hp_json_message_new("tool", text));
    }
    return true;
}

/* ---- Our requests ---- */

/* A task's id is the name of the server's split, or "seed", then a dash and a number. */
static void list_tasks(const HpMapping *mapping, const char *split, json_t *reply)
{
    json_t *tasks = json_array();
    const HpServerSplit *own =
        &mapping->splits[g_str_equal(split, "test") ? 2 : g_str_equal(split, "validation")];
    for (size_t index = 0; own->name && index < own->n_tasks; index++)
        json_array_append_new(tasks, json_sprintf("%s-%zu", own->name, index));
    for (size_t seed = 0; !mapping->has_splits && seed < mapping->n_tasks; seed++)
        if (g_str_equal(split, seed % 10 == 9 ? "test" : seed % 10 == 8 ? "validation" : "train"))
            json_array_append_new(tasks, json_sprintf("seed-%zu", seed));
    json_object_set_new(reply, "tasks", tasks);
    json_object_set_new(reply, "instruction", hp_json_nullable_new(mapping->instruction));
    json_object_set_new(reply, "distinct_tasks", json_boolean(mapping->has_distinct_tasks));
}

static void show(Session *session, json_t *observation, bool is_reset, json_t *reply)
{
    if (observation) {
        remember(session, observation);
        json_decref(session->view);
        session->view = hp_mapping_view_new(session->mapping, observation, is_reset);
    }
    json_object_update(reply, session->view);
}

static json_t *reset_data_new(const HpMapping *mapping, const char *task)
{
    const char *dash = strrchr(task, '-');
    json_int_t number = g_ascii_strtoll(dash + 1, NULL, 10);
    json_t *data = json_deep_copy(mapping->reset_data);
    /* Tasks of one index in two splits must not share what the seed decides. */
    json_int_t own_seed = (json_int_t)(hp_hash_bytes(task, strlen(task)) & INT32_MAX);
    json_object_update_new(data, mapping->has_splits ? json_pack("{s:s%, s:I, s:I}", "split", task,
                                                                 (size_t)(dash - task), "index",
                                                                 number, "seed", own_seed)
                                                     : json_pack("{s:I}", "seed", number));
    return data;
}

static bool reset(Session *session, const char *task, json_t *reply, GError **error)
{
    g_autoptr(json_t) observation = NULL;
    session->total_reward = 0;
    if (!play(session, "reset", reset_data_new(session->mapping, task), reply, &observation, NULL,
              error))
        return false;
    show(session, observation, true, reply);
    return session->mapping->form != HP_ACTION_TOOLS || add_tools(session, reply, error);
}

static bool step(Session *session, const json_t *request, json_t *reply, GError **error)
{
    if (session->mapping->form == HP_ACTION_TOOLS)
        return call_tools(session, json_object_get(request, "tool_calls"), reply, error);
    json_t *action = hp_mapping_action_new(session->mapping, hp_json_get_string(request, "action"));
    g_autoptr(json_t) observation = NULL;
    g_autofree char *complaint = action ? NULL : g_strdup("That is not a JSON object.");
    if (action && !play(session, "step", action, reply, &observation, &complaint, error))
        return false;
    show(session, observation, false, reply);
    if (complaint)
        json_object_set_new(reply, "observation", hp_json_string_new(complaint));
    return true;
}

static json_t *ask(void *line, const json_t *request, double timeout_seconds, GError **error)
{
    Session *session = line;
    session->timeout_seconds = timeout_seconds;
    const char *op = hp_json_get_string(request, "op");
    g_autoptr(json_t) reply = json_pack("{s:i, s:b}", "reward", 0, "done", false);
    bool ok = true;
    if (g_str_equal(op, "tasks"))
        list_tasks(session->mapping, hp_json_get_string(request, "split"), reply);
    else if (g_str_equal(op, "reset"))
        ok = reset(session, hp_json_get_string(request, "task"), reply, error);
    else if (g_str_equal(op, "step"))
        ok = step(session, request, reply, error);
    else
        ok = hp_fail(error, HP_ERROR_SERVICE, "can't give one, as OpenEnv has no such request.");
    session->total_reward += hp_json_get_number(reply, "reward");
    if (json_is_true(json_object_get(reply, "done")))
        json_object_set_new(
            reply, "success",
            hp_mapping_success_new(session->mapping, session->observation, session->total_reward));
    return ok ? g_steal_pointer(&reply) : NULL;
}

/* ---- Sessions ---- */

static void hang_up(void *line)
{
    hp_websocket_send(((Session *)line)->socket, "{\"type\":\"close\"}", hp_deadline_in(1), NULL);
}

/* Its place is free only once the server has closed its side. */
static void close_session(void *line, int64_t deadline)
{
    Session *session = line;
    g_autoptr(GString) late =
        session->socket ? hp_websocket_receive(session->socket, deadline, NULL) : NULL;
    hp_websocket_free(session->socket);
    json_decref(session->view);
    json_decref(session->observation);
    g_free(session);
}

/* A server that is full says so unasked, but one with room says nothing: so ask it something. */
static bool check_has_room(Session *session, GError **error)
{
    g_autoptr(json_t) answer = exchange(session, "state", NULL, error);
    const char *code = answer ? get_code(answer) : NULL;
    if (!code || g_str_equal(code, "EXECUTION_ERROR"))
        return answer != NULL;
    return fail_with(answer, g_str_equal(code, "CAPACITY_REACHED") ? HP_ERROR_SERVICE : HP_ERROR_IO,
                     error);
}

static void *connect_session(void *peer, double timeout_seconds, GError **error)
{
    Session *session = g_new(Session, 1);
    *session = (Session){peer, .timeout_seconds = timeout_seconds};
    g_autofree char *url = g_strconcat(session->mapping->url, "/ws", NULL);
    session->socket = hp_websocket_open(url, hp_deadline_in(timeout_seconds), error);
    if (session->socket && check_has_room(session, error))
        return session;
    g_prefix_error(error, "the server ");
    close_session(session, 0);
    return NULL;
}

static const HpLinkOps SESSIONS = {connect_session, ask,           NULL,
                                   hang_up,         close_session, (GDestroyNotify)hp_mapping_free};

/* No schema describes metadata, but opening has left a session that was just reset. */
static void note_metadata(HpEnv *env, HpOutside *outside)
{
    HpLink *link = hp_links_take(outside->links, NULL);
    if (!link)
        return;
    const Session *session = link->line;
    g_autofree char *note = hp_mapping_metadata_note_dup(session->mapping, session->observation);
    if (note)
        hp_env_add_note(env, "%s", note);
    hp_links_give_back(outside->links, link);
}

static void *open_openenv(HpEnv *env, const char *argument, GError **error)
{
    HpMapping *mapping = hp_mapping_new(env, argument, error);
    if (!mapping)
        return NULL;
    g_autofree char *url = g_strdup(mapping->url);
    HpOutside *outside = hp_outside_open(env, &SESSIONS, mapping, error);
    if (!outside) {
        g_prefix_error(error, "openenv:%s: ", url);
        return NULL;
    }
    outside->max_states = mapping->n_sessions;
    note_metadata(env, outside);
    return outside;
}

/* Only by taking sessions can we learn how many there are, and keep others from taking them. */
static size_t max_states(void *world)
{
    HpOutside *outside = world;
    size_t n_held = hp_links_reserve(outside->links, outside->max_states);
    return CLAMP(n_held, 1, outside->max_states);
}

const HpEnvOps hp_openenv_ops = {
    .name = "openenv",
    .usage = HP_OPENENV_USAGE,
    .open = open_openenv,
    .max_states = max_states,
    HP_OUTSIDE_OPS,
};
