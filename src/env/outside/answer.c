#include "env/outside/answer.h"

#include "base/random.h"
#include "chat/calls.h"
#include "chat/conversation.h"
#include "env/outside/links.h"

#include <math.h>

#define TOLERANCE 1e-6 /* of rewards, which may have been summed in fp32 */

#define wrong(error, ...) hp_fail(error, HP_ERROR_INPUT, __VA_ARGS__)

/* The value under a key, where null counts as left out. */
static json_t *given(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static char *text_dup(const json_t *value)
{
    bool is_text = json_is_string(value) && !hp_json_get_big_integer(value);
    return is_text ? g_strdup(json_string_value(value)) : hp_json_spaced_dup(value);
}

bool hp_reply_chats(const json_t *reply)
{
    return given(reply, "system") || given(reply, "tools") || given(reply, "messages");
}

/* ---- Numbers ---- */

/* Leaves *number as it is if the key is left out. True is 1. */
static bool read_number(const json_t *reply, const char *key, bool is_required, double *number,
                        GError **error)
{
    const json_t *value = given(reply, key);
    if (!value)
        return !is_required || wrong(error, "gave no \"%s\"", key);
    *number = json_number_value(value) + json_is_true(value);
    return json_is_number(value) || json_is_boolean(value) ||
           wrong(error, "gave a \"%s\" that is not a number, true or false", key);
}

/* Without "success", rewards must be on the scale where 1 is a win: each from -1 to 1, with a win
 * shown by a last reward of 1 or by a sum of 1. */
static bool is_off_scale(const HpEnvReply *answer, const HpEnvReply *before)
{
    bool ends_on_one =
        answer->reward >= 1 - TOLERANCE && !(before && before->reward >= 1 - TOLERANCE);
    return (before && before->is_off_scale) || fabs(answer->reward) > 1 + TOLERANCE ||
           (answer->total_reward > 1 + TOLERANCE && !ends_on_one);
}

static bool read_outcome(HpEnvReply *answer, const json_t *reply, const HpEnvReply *before,
                         GError **error)
{
    double done = 0, distance = HP_DISTANCE_UNKNOWN;
    if (!read_number(reply, "reward", before, &answer->reward, error) ||
        !read_number(reply, "done", before, &done, error) ||
        !read_number(reply, "distance", false, &distance, error))
        return false;
    answer->total_reward = answer->reward + (before ? before->total_reward : 0);
    double success = MAX(answer->reward, answer->total_reward) >= 1 - TOLERANCE;
    answer->is_off_scale = is_off_scale(answer, before);
    if (!read_number(reply, "success", false, &success, error))
        return false;
    if (given(reply, "distance") &&
        (distance < HP_DISTANCE_DEAD_END || distance > INT_MAX || distance != (int)distance))
        return wrong(error, "gave a \"distance\" that is not a whole number from -1 up");
    if (done != 0 && answer->is_off_scale && !given(reply, "success"))
        return hp_fail(
            error, HP_ERROR_UNSUPPORTED,
            "ended with a return of %g and no \"success\". Its rewards are not on the "
            "scale where 1 is a win, so give \"success\" with \"done\" (for openenv, add "
            ",success=FIELD or ,success=RETURN)",
            answer->total_reward);
    if (success != 0 && success != 1)
        return wrong(error, "gave a \"success\" that is neither true nor false");
    answer->done = done != 0;
    answer->success = answer->done && success != 0;
    answer->distance = (int)distance;
    return true;
}

/* ---- Lists of actions ---- */

static char *action_dup(const json_t *entry, bool chats, GError **error)
{
    if (!chats)
        return text_dup(entry);
    if (!json_is_object(entry)) {
        g_autofree char *text = text_dup(entry);
        return hp_reply_canonical_dup(text);
    }
    g_autoptr(json_t) spoken = json_copy((json_t *)entry);
    json_object_set_new(spoken, "role", json_string("assistant"));
    g_autoptr(json_t) message = hp_message_read(spoken, error);
    g_autofree char *text = message ? hp_reply_text_dup(message) : NULL;
    return text ? hp_reply_canonical_dup(text) : NULL;
}

static bool read_actions(const json_t *reply, const char *key, bool chats, GStrv *actions,
                         GError **error)
{
    json_t *value = given(reply, key);
    if (!value)
        return true;
    g_autoptr(json_t) list = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (size_t i = 0; i < json_array_size(list); i++) {
        char *action = action_dup(json_array_get(list, i), chats, error);
        if (!action) {
            g_prefix_error(error, "gave \"%s\" whose entry %zu ", key, i + 1);
            return false;
        }
        if (g_hash_table_add(seen, action))
            g_strv_builder_add(builder, action);
    }
    *actions = json_array_size(list) ? g_strv_builder_end(builder) : NULL;
    return true;
}

/* ---- Messages ---- */

static void add_message(json_t *messages, const char *role, const json_t *content)
{
    g_autofree char *text = text_dup(content);
    json_array_append_new(messages, hp_json_message_new(role, text));
}

static void add_observation(json_t *messages, const json_t *observation, size_t n_calls)
{
    if (n_calls > 1 && json_array_size(observation) == n_calls)
        for (size_t i = 0; i < n_calls; i++)
            add_message(messages, "tool", json_array_get(observation, i));
    else
        add_message(messages, n_calls ? "tool" : "user", observation);
}

/* A prompt shows no ids, so only its place says which call a result answers. */
static void add_in_order(json_t *messages, json_t *said, const json_t *calls)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *id = json_object_get(json_array_get(calls, i), "id");
        for (size_t j = 0; j < json_array_size(said); j++) {
            json_t *message = json_array_get(said, j);
            if (json_equal(json_object_get(message, "tool_call_id"), id)) {
                json_array_append(messages, message);
                json_array_remove(said, j);
                break;
            }
        }
    }
    json_array_extend(messages, said);
    for (size_t i = 0; calls && i < json_array_size(messages); i++)
        json_object_del(json_array_get(messages, i), "tool_call_id");
}

static bool add_messages(json_t *messages, const json_t *request, const json_t *reply,
                         bool is_first, GError **error)
{
    const json_t *list = given(reply, "messages"), *calls = json_object_get(request, "tool_calls");
    if (list && !json_is_array(list))
        return wrong(error, "gave \"messages\" that are not a list");
    if (json_array_size(list) == 0) {
        if (given(reply, "observation"))
            add_observation(messages, given(reply, "observation"), json_array_size(calls));
        return true;
    }
    g_autoptr(json_t) said = hp_messages_read(list, error);
    if (!said) {
        g_prefix_error(error, "gave \"messages\" of which ");
        return false;
    }
    for (size_t i = 0; !is_first && i < json_array_size(said); i++)
        if (!hp_message_is(json_array_get(said, i), "tool") &&
            !hp_message_is(json_array_get(said, i), "user"))
            return wrong(error, "gave a message whose role is neither tool nor user");
    add_in_order(messages, said, calls);
    return true;
}

/* What the user said last, or else the last message. */
static const char *get_request(const json_t *messages)
{
    size_t n_messages = json_array_size(messages);
    for (size_t i = n_messages; i-- > 0;)
        if (hp_message_is(json_array_get(messages, i), "user"))
            return hp_message_get_content(json_array_get(messages, i));
    return hp_message_get_content(json_array_get(messages, n_messages - 1));
}

static bool read_chat(HpEnvReply *answer, const json_t *request, const json_t *reply, bool is_first,
                      GError **error)
{
    json_t *messages = json_array();
    g_autoptr(json_t) observation = json_pack("{s:o}", "messages", messages);
    if (is_first && given(reply, "system"))
        add_message(messages, "system", given(reply, "system"));
    if (!add_messages(messages, request, reply, is_first, error))
        return false;
    if (json_array_size(messages) == 0 && (is_first || !answer->done))
        return wrong(error, "gave neither \"observation\" nor \"messages\"");
    if (is_first) {
        answer->goal = g_strdup(get_request(messages));
        if (json_object_set_new(observation, "tools",
                                hp_tools_read(given(reply, "tools"), error))) {
            g_prefix_error(error, "gave tools that can't be used: ");
            return false;
        }
    }
    answer->observation = hp_json_spaced_dup(observation);
    return true;
}

static bool read_text(HpEnvReply *answer, const json_t *reply, bool is_first, GError **error)
{
    if (is_first && hp_reply_chats(reply))
        return wrong(error, "gave \"system\", \"tools\" or \"messages\" for only some tasks");
    const json_t *observation = given(reply, "observation");
    if (!observation && (is_first || !answer->done))
        return wrong(error, "gave no \"observation\"");
    answer->observation = observation ? text_dup(observation) : g_strdup("");
    answer->goal = is_first ? g_strdup(answer->observation) : NULL;
    return true;
}

static uint64_t digest_of(const json_t *value)
{
    g_autofree char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_SORT_KEYS) : NULL;
    return text ? hp_hash_bytes(text, strlen(text)) : 0;
}

/* Prompts, stored episodes and exports have one system prompt and one list of tools. A step may
 * repeat them. */
static bool check_unchanged(HpEnvReply *answer, const json_t *reply, const HpEnvReply *before,
                            bool chats, GError **error)
{
    const json_t *system = given(reply, "system"), *tools = given(reply, "tools");
    answer->system = before ? before->system : digest_of(system);
    answer->tools = before ? before->tools : digest_of(tools);
    if (!before || answer->done)
        return true;
    bool adds_tools =
        tools && (before->tools || json_array_size(tools) > 0 || json_is_string(tools));
    const char *changed = system && digest_of(system) != before->system     ? "system"
                          : adds_tools && digest_of(tools) != before->tools ? "tools"
                                                                            : NULL;
    if (changed)
        return hp_fail(
            error, HP_ERROR_UNSUPPORTED,
            "changed \"%s\" in a step, but an episode keeps that of its reset. List every "
            "tool there, and give new instructions in a tool's result or a user's message",
            changed);
    return chats || json_array_size(given(reply, "messages")) == 0 ||
           hp_fail(error, HP_ERROR_UNSUPPORTED,
                   "gave \"messages\" in a step, though its reset began no conversation");
}

/* ---- The whole ---- */

bool hp_reply_refuse(const json_t *reply, const char *fault, GError **error)
{
    g_autofree char *text = hp_json_spaced_dup(reply), *excerpt = hp_excerpt_dup(text);
    return wrong(error, "%s, in the line: %s", fault, excerpt);
}

HpEnvReply *hp_answer_new(const json_t *request, const json_t *reply, const HpEnvReply *before,
                          bool chats, GError **error)
{
    g_autoptr(HpEnvReply) answer = g_atomic_rc_box_new0(HpEnvReply);
    g_autoptr(GError) fault = NULL;
    if (!read_outcome(answer, reply, before, &fault) ||
        !check_unchanged(answer, reply, before, chats, &fault) ||
        !(chats ? read_chat(answer, request, reply, !before, &fault)
                : read_text(answer, reply, !before, &fault)) ||
        !read_actions(reply, "actions", chats, &answer->actions, &fault) ||
        !read_actions(reply, "expert", chats, &answer->expert, &fault)) {
        hp_reply_refuse(reply, fault->message, error);
        if (error && fault->code == HP_ERROR_UNSUPPORTED)
            (*error)->code = HP_ERROR_UNSUPPORTED;
        return NULL;
    }
    if (!before && given(reply, "goal")) {
        g_free(answer->goal);
        answer->goal = text_dup(given(reply, "goal"));
    }
    return g_steal_pointer(&answer);
}

HpEnvReply *hp_answer_ref(HpEnvReply *answer)
{
    return g_atomic_rc_box_acquire(answer);
}

static void answer_clear(void *data)
{
    HpEnvReply *answer = data;
    g_free(answer->observation);
    g_free(answer->goal);
    g_strfreev(answer->actions);
    g_strfreev(answer->expert);
}

void hp_answer_unref(HpEnvReply *answer)
{
    if (answer)
        g_atomic_rc_box_release_full(answer, answer_clear);
}
