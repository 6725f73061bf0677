/* The states of an outside environment. One that is in play holds a link. A clone holds only a
 * snapshot until it is stepped. */
#include "env/outside/outside.h"

#include "base/secrets.h"
#include "chat/calls.h"
#include "chat/conversation.h"
#include "env/outside/answer.h"

enum { N_TASKS_TRIED = 3 };

typedef struct {
    const HpOutside *outside;
    HpLink *link;            /* NULL in a clone, and once the episode has ended */
    json_t *reset, *restore; /* requests that never change; only a clone has the second */
    HpEnvReply *first, *last;
    size_t turn;
} State;

void hp_outside_state_free(void *data)
{
    State *state = data;
    if (!state)
        return;
    if (state->link)
        hp_links_give_back(state->outside->links, state->link);
    json_decref(state->reset);
    json_decref(state->restore);
    hp_answer_unref(state->first);
    hp_answer_unref(state->last);
    g_free(state);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(State, hp_outside_state_free)

/* ---- Requests ---- */

/* Ends the episode. The link may be out of step or in any state, so it is not used again. */
static bool fail(State *state, const char *op, GError **error)
{
    g_prefix_error(error, "asked to %s, the environment ", op);
    hp_links_drop(state->outside->links, g_steal_pointer(&state->link), error);
    /* A service's error would end the run, where this ends one episode. */
    if (error && (*error)->code == HP_ERROR_SERVICE)
        (*error)->code = HP_ERROR_INPUT;
    return false;
}

static json_t *ask(State *state, const json_t *request, GError **error)
{
    if (!state->link) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "the episode has broken");
        return NULL;
    }
    json_t *reply = hp_links_ask(state->outside->links, state->link, request, error);
    if (!reply)
        fail(state, hp_json_get_string(request, "op"), error);
    return reply;
}

/* A snapshot need hold only what changes in an episode, so a link is first reset to the task. */
static json_t *begin(State *state, GError **error)
{
    g_autoptr(json_t) reply = NULL;
    if (!state->restore || !json_equal(state->link->reset, state->reset)) {
        if (!(reply = ask(state, state->reset, error)))
            return NULL;
        json_decref(state->link->reset);
        state->link->reset = json_incref(state->reset);
    }
    return state->restore ? ask(state, state->restore, error) : g_steal_pointer(&reply);
}

/* Gives the state a link that is at its turn. One that closed while it was idle costs nothing. */
static json_t *attach(State *state, GError **error)
{
    for (;;) {
        if (!(state->link = hp_links_take(state->outside->links, error)))
            return NULL;
        bool was_used = state->link->is_used;
        g_autoptr(GError) fault = NULL;
        json_t *reply = begin(state, &fault);
        if (reply)
            return reply;
        if (!was_used || fault->code != HP_ERROR_IO) {
            g_propagate_error(error, g_steal_pointer(&fault));
            return NULL;
        }
    }
}

static bool take_answer(State *state, const json_t *request, const json_t *reply, HpStep *step,
                        GError **error)
{
    /* Its goal and its lists of actions reach prompts too. */
    g_autoptr(json_t) masked = hp_secrets_mask_json_new(reply);
    HpEnvReply *answer = hp_answer_new(request, masked, state->last, state->outside->chats, error);
    if (!answer)
        return fail(state, hp_json_get_string(request, "op"), error);
    hp_answer_unref(state->last);
    state->last = answer;
    *step = (HpStep){answer->observation, answer->reward, answer->done, answer->success};
    if (answer->done)
        hp_links_give_back(state->outside->links, g_steal_pointer(&state->link));
    return true;
}

/* ---- States ---- */

static State *state_new(const HpOutside *outside, const json_t *task, uint64_t seed)
{
    State *state = g_new0(State, 1);
    state->outside = outside;
    state->reset = json_pack("{s:s, s:O, s:I}", "op", "reset", "task", task, "seed",
                             (json_int_t)(seed & INT64_MAX));
    return state;
}

void *hp_outside_state_new(const void *world, G_GNUC_UNUSED const char *task, const void *task_data,
                           uint64_t seed, HpStep *first, GError **error)
{
    g_autoptr(State) state = state_new(world, task_data, seed);
    g_autoptr(json_t) reply = attach(state, error);
    if (!reply || !take_answer(state, state->reset, reply, first, error))
        return NULL;
    state->first = hp_answer_ref(state->last);
    return g_steal_pointer(&state);
}

static json_t *step_request_new(const State *state, const char *action)
{
    json_t *request = json_pack("{s:s, s:o}", "op", "step", "action", hp_json_string_new(action));
    if (!state->outside->chats)
        return request;
    g_autoptr(json_t) said = json_pack("[o]", hp_reply_parse(action));
    g_autoptr(json_t) wired = hp_messages_for_wire_new(said);
    const json_t *message = json_array_get(wired, 0);
    json_t *calls = json_array();
    json_array_extend(calls, json_object_get(message, "tool_calls"));
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_object_set_new(json_array_get(calls, i), "id",
                            json_sprintf("call_%zu_%zu", state->turn, i + 1));
    json_object_set(request, "content", json_object_get(message, "content"));
    json_object_set_new(request, "tool_calls", calls);
    return request;
}

bool hp_outside_step(void *data, const char *action, HpStep *step, GError **error)
{
    State *state = data;
    if (state->restore) {
        g_autoptr(json_t) restored = attach(state, error);
        g_clear_pointer(&state->restore, json_decref);
        if (!restored)
            return false;
    }
    state->turn++;
    g_autoptr(json_t) request = step_request_new(state, action);
    g_autoptr(json_t) reply = ask(state, request, error);
    return reply && take_answer(state, request, reply, step, error);
}

/* Asks for a snapshot. The link is the caller's to drop. */
static json_t *restore_request_new(const State *state, GError **error)
{
    g_autoptr(json_t) request = json_pack("{s:s}", "op", "snapshot");
    g_autoptr(json_t) reply = hp_links_ask(state->outside->links, state->link, request, error);
    json_t *snapshot = json_object_get(reply, "snapshot");
    if (snapshot && !json_is_null(snapshot))
        return json_pack("{s:s, s:O}", "op", "restore", "snapshot", snapshot);
    if (reply)
        hp_reply_refuse(reply, "gave no \"snapshot\"", error);
    return NULL;
}

void *hp_outside_state_dup(const void *data, GError **error)
{
    State *state = (State *)data; /* a failed request takes its link */
    State clone = *state;
    clone.link = NULL;
    clone.restore = state->link ? restore_request_new(state, error) : json_incref(state->restore);
    if (state->link && !clone.restore) {
        fail(state, "snapshot", error);
        return NULL;
    }
    json_incref(clone.reset);
    hp_answer_ref(clone.first);
    hp_answer_ref(clone.last);
    return g_memdup2(&clone, sizeof clone);
}

const char *hp_outside_get_goal(const void *state)
{
    return ((const State *)state)->first->goal;
}

const char *const *hp_outside_get_actions(void *state)
{
    return (const char *const *)((State *)state)->last->actions;
}

const char *const *hp_outside_get_expert(void *state)
{
    return (const char *const *)((State *)state)->last->expert;
}

int hp_outside_distance(void *state)
{
    return ((State *)state)->last->distance;
}

/* ---- Opening ---- */

/* One broken task is no reason to refuse them all. */
static State *reset_any(HpOutside *outside, GError **error)
{
    void *at = json_object_iter(outside->tasks);
    for (size_t n_tried = 0; at && n_tried < N_TASKS_TRIED; n_tried++) {
        g_clear_error(error);
        g_autoptr(State) state = state_new(outside, json_object_iter_value(at), 0);
        g_autoptr(json_t) reply = attach(state, error);
        outside->chats = hp_reply_chats(reply);
        if (reply && take_answer(state, state->reset, reply, &(HpStep){0}, error) &&
            (state->link || hp_fail(error, HP_ERROR_INPUT, "it is done before the first step")))
            return g_steal_pointer(&state);
        g_prefix_error(error, "task %s: ", json_object_iter_key(at));
        at = json_object_iter_next(outside->tasks, at);
    }
    return NULL;
}

static bool find_traits(HpEnv *env, HpOutside *outside, GError **error)
{
    g_autoptr(State) state = reset_any(outside, error);
    if (!state)
        return false;
    hp_env_add_traits(env, HP_ENV_WAITS | HP_ENV_HAS_EFFECTS | (outside->chats ? HP_ENV_CHATS : 0));
    g_autoptr(GError) fault = NULL;
    g_autoptr(json_t) restore = restore_request_new(state, &fault);
    if (restore) {
        g_autoptr(json_t) restored = ask(state, restore, error);
        return restored != NULL;
    }
    if (fault->code == HP_ERROR_LIMIT)
        hp_env_add_note(env, "It was silent when asked for a snapshot. If it answers an op that it "
                             "doesn't know with an error, it will open at once.");
    g_prefix_error(&fault, "Asked for one, it ");
    if (fault->code != HP_ERROR_SERVICE)
        hp_links_drop(outside->links, g_steal_pointer(&state->link), &fault);
    hp_env_disable_dup(env, fault->message);
    return true;
}

HpOutside *hp_outside_open(HpEnv *env, const HpLinkOps *ops, void *peer, GError **error)
{
    HpOutside *outside = g_new0(HpOutside, 1);
    outside->links = hp_links_new(ops, peer, hp_env_get_settings(env)->timeout_seconds);
    outside->tasks = json_object();
    if (hp_outside_read_catalogue(env, outside, error) && find_traits(env, outside, error))
        return outside;
    hp_outside_close(outside);
    return NULL;
}

void hp_outside_close(void *world)
{
    HpOutside *outside = world;
    hp_links_free(outside->links);
    json_decref(outside->tasks);
    g_free(outside);
}
