/* Answers the requests `tasks`, `reset`, `step`, `snapshot` and `restore`. */
#include "env/protocol.h"

#include "chat/calls.h"
#include "chat/conversation.h"

struct HpEnvServer {
    const HpEnv *env;
    HpEnvState *state; /* NULL before the first reset */
    json_t *history;   /* its task, seed and actions, which serve as its snapshot */
};

HpEnvServer *hp_env_server_new(const HpEnv *env)
{
    HpEnvServer *server = g_new0(HpEnvServer, 1);
    server->env = env;
    return server;
}

void hp_env_server_free(HpEnvServer *server)
{
    if (!server)
        return;
    hp_env_state_free(server->state);
    json_decref(server->history);
    g_free(server);
}

static const char *require_string(const json_t *request, const char *key, GError **error)
{
    const char *value = hp_json_get_string(request, key);
    if (!value)
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "the request needs a string \"%s\"", key);
    return value;
}

static void set_list(json_t *reply, const char *key, const char *const *items)
{
    if (!items)
        return;
    json_t *list = json_array();
    for (; *items; items++)
        json_array_append_new(list, hp_json_string_new(*items));
    json_object_set_new(reply, key, list);
}

static void set_step(json_t *reply, const HpEnvServer *server, const HpStep *step)
{
    HpEnvState *state = server->state;
    if (hp_env_has(server->env, HP_ENV_CHATS))
        json_object_update_new(reply, json_loads(step->observation, 0, NULL));
    else
        json_object_set_new(reply, "observation", hp_json_string_new(step->observation));
    set_list(reply, "actions", hp_env_get_actions(state));
    json_object_set_new(reply, "reward", json_real(step->reward));
    json_object_set_new(reply, "done", json_boolean(step->done));
    json_object_set_new(reply, "success", json_boolean(step->success));
    int distance = hp_env_distance(state);
    if (distance != HP_DISTANCE_UNKNOWN)
        json_object_set_new(reply, "distance", json_integer(distance));
    if (!step->done)
        set_list(reply, "expert", hp_env_get_expert(state));
}

static bool answer_tasks(HpEnvServer *server, const json_t *request, json_t *reply, GError **error)
{
    const char *split = require_string(request, "split", error);
    const char *const *tasks = split ? hp_env_get_tasks(server->env, split, NULL, error) : NULL;
    if (!tasks)
        return false;
    set_list(reply, "tasks", tasks);
    json_t *kinds = json_object();
    for (; *tasks; tasks++)
        json_object_set_new(kinds, *tasks,
                            hp_json_string_new(hp_env_get_kind(server->env, *tasks)));
    json_object_set_new(reply, "kinds", kinds);
    json_object_set_new(reply, "instruction", json_string(hp_env_get_instruction(server->env)));
    json_object_set_new(reply, "max_turns", json_integer(hp_env_turn_limit(server->env)));
    if (hp_env_has_unlisted_actions(server->env))
        json_object_set_new(reply, "unlisted_actions", json_true());
    if (hp_env_has(server->env, HP_ENV_HAS_DISTINCT_TASKS))
        json_object_set_new(reply, "distinct_tasks", json_true());
    return true;
}

/* Starts the task of `from`, plays `actions`, which may be NULL, and makes that the episode. */
static bool begin(HpEnvServer *server, const json_t *from, const json_t *actions, HpStep *step,
                  GError **error)
{
    const char *task = require_string(from, "task", error);
    if (!task)
        return false;
    const json_t *seed = json_object_get(from, "seed");
    if (seed && !json_is_integer(seed))
        return hp_fail(error, HP_ERROR_USAGE, "\"seed\" must be an integer");
    /* There may be no room outside for the old episode beside the new. */
    if (hp_env_has(server->env, HP_ENV_WAITS) && hp_env_get_kind(server->env, task))
        g_clear_pointer(&server->state, hp_env_state_free);
    g_autoptr(HpEnvState) state =
        hp_env_reset(server->env, task, (uint64_t)json_integer_value(seed), step, error);
    if (!state)
        return false;
    for (size_t i = 0; i < json_array_size(actions); i++) {
        const char *action = json_string_value(json_array_get(actions, i));
        if (!hp_env_step(state, action ? action : "", step, error))
            return false;
    }
    hp_env_state_free(server->state);
    server->state = g_steal_pointer(&state);
    json_decref(server->history);
    server->history = json_pack("{s:s, s:I, s:o}", "task", task, "seed", json_integer_value(seed),
                                "actions", actions ? json_deep_copy(actions) : json_array());
    return true;
}

static bool answer_reset(HpEnvServer *server, const json_t *request, json_t *reply, GError **error)
{
    HpStep first;
    if (!begin(server, request, NULL, &first, error))
        return false;
    set_step(reply, server, &first);
    json_object_set_new(reply, "goal", hp_json_string_new(hp_env_get_goal(server->state)));
    return true;
}

static bool require_episode(const HpEnvServer *server, GError **error)
{
    return server->state ||
           hp_fail(error, HP_ERROR_USAGE, "there is no episode; reset to start one");
}

static char *action_dup(const HpEnvServer *server, const json_t *request, GError **error)
{
    if (json_object_get(request, "action") || !hp_env_has(server->env, HP_ENV_CHATS))
        return g_strdup(require_string(request, "action", error));
    g_autoptr(json_t) said = json_copy((json_t *)request);
    json_object_set_new(said, "role", json_string("assistant"));
    g_autoptr(json_t) message = hp_message_read(said, error);
    if (!message)
        g_prefix_error(error, "the request ");
    return message ? hp_reply_text_dup(message) : NULL;
}

static bool answer_step(HpEnvServer *server, const json_t *request, json_t *reply, GError **error)
{
    g_autofree char *action = action_dup(server, request, error);
    HpStep step;
    if (!action || !require_episode(server, error) ||
        !hp_env_step(server->state, action, &step, error))
        return false;
    json_array_append_new(json_object_get(server->history, "actions"), json_string(action));
    set_step(reply, server, &step);
    return true;
}

static bool require_replay(const HpEnvServer *server, GError **error)
{
    return !hp_env_has(server->env, HP_ENV_HAS_EFFECTS) ||
           hp_fail(error, HP_ERROR_UNSUPPORTED, "only built-in environments serve snapshots");
}

static bool answer_snapshot(HpEnvServer *server, json_t *reply, GError **error)
{
    return require_replay(server, error) && require_episode(server, error) &&
           json_object_set(reply, "snapshot", server->history) == 0;
}

static bool answer_restore(HpEnvServer *server, const json_t *request, GError **error)
{
    const json_t *history = json_object_get(request, "snapshot");
    const json_t *actions = json_object_get(history, "actions");
    if (!json_is_array(actions))
        return hp_fail(error, HP_ERROR_USAGE, "the request needs a \"snapshot\" that was given");
    return require_replay(server, error) && begin(server, history, actions, &(HpStep){0}, error);
}

static bool answer(HpEnvServer *server, const char *text, size_t size_bytes, json_t *reply,
                   GError **error)
{
    g_autoptr(json_t) request = hp_json_parse(text, size_bytes, error);
    if (!request) {
        g_prefix_error(error, "the request is not JSON: ");
        return false;
    }
    const char *op = require_string(request, "op", error);
    if (!op)
        return false;
    if (g_str_equal(op, "tasks"))
        return answer_tasks(server, request, reply, error);
    if (g_str_equal(op, "reset"))
        return answer_reset(server, request, reply, error);
    if (g_str_equal(op, "step"))
        return answer_step(server, request, reply, error);
    if (g_str_equal(op, "snapshot"))
        return answer_snapshot(server, reply, error);
    if (g_str_equal(op, "restore"))
        return answer_restore(server, request, error);
    return hp_fail(error, HP_ERROR_USAGE,
                   "unknown op \"%s\"; the ops are tasks, reset, step, snapshot and restore", op);
}

char *hp_env_server_answer(HpEnvServer *server, const char *request, size_t size_bytes)
{
    g_autoptr(json_t) reply = json_object();
    g_autoptr(GError) error = NULL;
    if (!answer(server, request, size_bytes, reply, &error) && error)
        json_object_set_new(reply, "error", hp_json_string_new(error->message));
    /* GLib allocates with malloc, so g_free may free what jansson returns. */
    return json_dumps(reply, JSON_COMPACT);
}
