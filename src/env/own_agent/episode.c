/* An episode of the user's agent. An observation is its next request, as in env/dialogue.h, and an
 * action answers that. Parallel requests become turns in the order of their arrival, and a replay
 * picks them in the order of its record.
 *
 * Beside a request, an observation names the "model" where that changes, and holds the answers that
 * "other_models" gave since the last one, for replays. The last observation has "ends". */
#include "env/own_agent/world.h"

#include "base/random.h"
#include "chat/calls.h"
#include "chat/conversation.h"
#include "env/dialogue.h"
#include "env/outside/links.h"
#include "env/own_agent/aliases.h"
#include "env/own_agent/other_models.h"
#include "env/own_agent/request_log.h"

#include <math.h>
#include <string.h>

#define TOLERANCE 1e-6 /* of a reward, which may have been summed in fp32 */
/* How long a replay that has only the wrong request waits for the right one, where the agent has
 * never been seen to make two at once. */
#define PARALLEL_GRACE_SECONDS 1.0

enum { MOST_OTHER_CALLS = 100 };

typedef struct {
    HpOwnAgent *world;
    HpRandom random;
    HpProgram *program; /* NULL once the episode has ended */
    HpModelCall *call;  /* lent by the program: the one that the next action answers */
    HpRequestLog *log;  /* in the program's own ids */
    HpAliases *aliases;
    json_t *observations, *replies; /* as the record has them */
    GString *said;                  /* replies that spell a reward, squeezed */
    char *observation, *goal, *model;
} State;

void hp_own_agent_state_free(void *data)
{
    State *state = data;
    if (!state)
        return;
    if (state->program)
        hp_program_pool_give_back(state->world->pool, state->program);
    hp_request_log_free(state->log);
    hp_aliases_free(state->aliases);
    json_decref(state->observations);
    json_decref(state->replies);
    g_string_free(state->said, TRUE);
    g_free(state->observation);
    g_free(state->goal);
    g_free(state->model);
    g_free(state);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(State, hp_own_agent_state_free)

static json_t *observation_at(const void *state, size_t turn)
{
    return json_incref(json_array_get(((const State *)state)->observations, turn));
}

static json_t *reply_at(const void *state, size_t turn)
{
    return json_incref(json_array_get(((const State *)state)->replies, turn - 1));
}

/* ---- The end ---- */

/* Without what printing a reply may add or take away. */
static void append_squeezed(GString *out, const char *text)
{
    for (; *text; text++)
        if (!g_ascii_isspace(*text) && *text != '\\')
            g_string_append_c(out, *text);
}

static bool read_reward(const json_t *result, HpStep *step, GError **error)
{
    const json_t *reward = json_object_get(result, "reward"),
                 *success = hp_json_get_given(result, "success");
    if (!json_is_number(reward) && !json_is_boolean(reward))
        return hp_fail(error, HP_ERROR_INPUT, "gave a \"reward\" that is not a number");
    step->reward = json_number_value(reward) + json_is_true(reward);
    if (!success && fabs(step->reward) > 1 + TOLERANCE)
        return hp_fail(error, HP_ERROR_UNSUPPORTED,
                       "gave a reward of %g and no \"success\". Its rewards are not on the scale "
                       "where 1 is a win, so print \"success\" too",
                       step->reward);
    double won = success ? json_number_value(success) + json_is_true(success)
                         : step->reward >= 1 - TOLERANCE;
    step->success = won == 1;
    return !success || json_is_boolean(success) || (json_is_number(success) && won == !!won) ||
           hp_fail(error, HP_ERROR_INPUT, "gave a \"success\" that is neither true nor false");
}

static bool read_result(const State *state, HpStep *step, GError **error)
{
    const HpProgram *program = state->program;
    step->done = true;
    if (state->world->settings->is_judged && !hp_json_get_given(program->result, "reward"))
        return true;
    if (!program->result)
        return hp_fail(error, HP_ERROR_INPUT,
                       "exited without printing {\"reward\": ...} on a line of its own");
    /* Many agents print what the model says, and training would find that out. */
    g_autoptr(GString) line = g_string_new(NULL);
    append_squeezed(line, program->result_line);
    g_autofree char *excerpt = hp_excerpt_dup(program->result_line);
    if (strstr(state->said->str, line->str))
        return hp_fail(error, HP_ERROR_INPUT, "printed %s, which the model had written", excerpt);
    if (read_reward(program->result, step, error))
        return true;
    g_prefix_error(error, "printed %s, and so ", excerpt);
    return false;
}

/* ---- Waiting for the next request ---- */

typedef struct {
    json_t *recorded; /* the observation that a replay is to reach; else NULL */
    json_t *expected; /* the request that it stands for; NULL if it is the last */
    json_t *unused;   /* its answers of other models that have not been given yet */
    json_t *answered; /* those that other models give now */
    size_t n_other_calls;
    char *difference; /* between a request that waits and the expected one */
    bool has_left_record;
} Wait;

static void wait_clear(Wait *wait)
{
    json_decref(wait->recorded);
    json_decref(wait->expected);
    json_decref(wait->unused);
    json_decref(wait->answered);
    g_free(wait->difference);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Wait, wait_clear)

static bool expect(State *state, const char *recorded, Wait *wait, GError **error)
{
    wait->recorded = hp_json_parse_with(recorded, strlen(recorded), HP_JSON_EXACT, NULL);
    if (!json_is_array(json_object_get(wait->recorded, "messages")))
        return hp_fail(error, HP_ERROR_INPUT, "has a record that is no request");
    wait->unused = json_copy(json_object_get(wait->recorded, "other_models"));
    json_array_append(state->observations, wait->recorded);
    if (!json_object_get(wait->recorded, "ends"))
        wait->expected = hp_dialogue_read((HpDialogue){observation_at, reply_at, state},
                                          json_array_size(state->replies));
    return true;
}

/* From the record if that has the answer, and else from the provider. */
static json_t *other_answer_new(State *state, const HpModelCall *call, Wait *wait)
{
    g_autofree char *digest =
        hp_aliases_digest_dup(state->aliases, json_object_get(call->request, "body"));
    for (size_t i = 0; i < json_array_size(wait->unused); i++) {
        const json_t *kept = json_array_get(wait->unused, i);
        if (g_strcmp0(hp_json_get_string(kept, "request"), digest) == 0 &&
            hp_json_get_string(kept, "type") && hp_json_get_string(kept, "body")) {
            json_t *answer = hp_aliases_to_live_new(state->aliases, kept);
            json_array_remove(wait->unused, i);
            return answer;
        }
    }
    json_t *answer =
        hp_other_model_ask(call->other, call->request, state->world->settings->timeout_seconds);
    json_object_set_new(answer, "model", json_string(call->model));
    json_object_set_new(answer, "request", json_string(digest));
    if (hp_json_get_number(answer, "status") < 300)
        json_array_append(wait->answered, answer);
    return answer;
}

static bool serve_other_models(State *state, Wait *wait, GError **error)
{
    const GPtrArray *calls = state->program->calls;
    for (size_t i = 0; i < calls->len;) {
        HpModelCall *call = calls->pdata[i];
        if (!call->other)
            i++;
        else if (++wait->n_other_calls > MOST_OTHER_CALLS)
            return hp_fail(error, HP_ERROR_INPUT, "called other models more than %d times in a row",
                           MOST_OTHER_CALLS);
        else
            hp_program_answer_take(state->program, call, other_answer_new(state, call, wait));
    }
    return true;
}

static void note_parallel_calls(const State *state)
{
    if (state->program->calls->len > 1)
        state->world->has_parallel_calls = true;
}

/* The request that becomes the next turn, if it has come. */
static HpModelCall *choose_call(State *state, Wait *wait)
{
    const GPtrArray *calls = state->program->calls;
    note_parallel_calls(state);
    if (!wait->recorded)
        return calls->len > 0 ? calls->pdata[0] : NULL;
    for (size_t i = 0; wait->expected && i < calls->len; i++)
        if (json_equal(wait->expected, ((HpModelCall *)calls->pdata[i])->request))
            return calls->pdata[i];
    for (size_t i = 0; wait->expected && i < calls->len; i++) {
        HpModelCall *call = calls->pdata[i];
        if (hp_aliases_match(state->aliases, wait->expected, call->request,
                             wait->difference ? NULL : &wait->difference))
            return call;
    }
    return NULL;
}

static bool fail_replay(const State *state, Wait *wait, GError **error)
{
    wait->has_left_record = true;
    size_t turn = json_array_size(state->replies);
    if (turn == 0 && wait->difference)
        return hp_fail(
            error, HP_ERROR_INPUT,
            "the agent began the same task differently: its first request %s. Attempts at a task "
            "are compared, so draw all chance from a seed in the task",
            wait->difference);
    if (wait->difference)
        return hp_fail(error, HP_ERROR_INPUT, "the agent left the record: its request %zu %s",
                       turn + 1, wait->difference);
    return hp_fail(error, HP_ERROR_INPUT, "the agent left the record: it %s after turn %zu",
                   wait->expected ? "ended" : "went on", turn);
}

/* Sets state->call, or leaves it NULL if the program is through. */
static bool await_request(State *state, Wait *wait, GError **error)
{
    HpProgram *program = state->program;
    double seconds = state->world->settings->timeout_seconds;
    int64_t deadline = hp_deadline_in(seconds);
    for (;;) {
        size_t n_before = wait->n_other_calls;
        if (!serve_other_models(state, wait, error))
            return false;
        if (wait->n_other_calls > n_before)
            deadline = hp_deadline_in(seconds);
        if ((state->call = choose_call(state, wait)))
            return true;
        if (hp_program_is_through(program))
            return !wait->expected || fail_replay(state, wait, error);

        bool is_astray = program->calls->len > 0;
        if (is_astray && !state->world->has_parallel_calls)
            deadline = MIN(deadline, hp_deadline_in(PARALLEL_GRACE_SECONDS));
        g_autoptr(GError) fault = NULL;
        if (hp_program_wait(program, deadline, &fault))
            continue;
        if (fault->code != HP_ERROR_LIMIT)
            return hp_fail(error, fault->code, "%s", fault->message);
        return is_astray ? fail_replay(state, wait, error) : hp_program_fail_silent(seconds, error);
    }
}

/* ---- Observations ---- */

static json_t *observation_new(State *state, const Wait *wait)
{
    const HpModelCall *call = state->call;
    json_t *observation = call ? hp_request_log_add(state->log, call->request)
                               : json_pack("{s:[], s:b}", "messages", "ends", true);
    if (call && call->model && g_strcmp0(call->model, state->model) != 0) {
        g_free(state->model);
        state->model = g_strdup(call->model);
        json_object_set_new(observation, "model", hp_json_string_new(call->model));
    }
    if (json_array_size(wait->answered) > 0)
        json_object_set(observation, "other_models", wait->answered);
    return observation;
}

/* Goes on to the next request or to the end. */
static bool advance(State *state, const char *recorded, HpStep *step, GError **error)
{
    g_auto(Wait) wait = {.answered = json_array()};
    if ((recorded && !expect(state, recorded, &wait, error)) ||
        !await_request(state, &wait, error) || (!state->call && !read_result(state, step, error))) {
        if (wait.has_left_record)
            return false; /* the process is sound */
        hp_program_explain(state->program, error);
        g_clear_pointer(&state->program, hp_program_free);
        return false;
    }
    g_autoptr(json_t) live = observation_new(state, &wait);
    g_free(state->observation);
    if (recorded) {
        state->observation = g_strdup(recorded);
    } else {
        json_t *observation = hp_aliases_to_record_new(state->aliases, live);
        json_array_append_new(state->observations, observation);
        state->observation = hp_json_spaced_dup(observation);
    }
    step->observation = state->observation;
    if (step->done)
        hp_program_pool_give_back(state->world->pool, g_steal_pointer(&state->program));
    return true;
}

/* What the user said last, or else the last message. */
static char *goal_dup(const json_t *first)
{
    const json_t *messages = json_object_get(first, "messages");
    const json_t *goal = json_array_get(messages, json_array_size(messages) - 1);
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (hp_message_is(json_array_get(messages, i), "user"))
            goal = json_array_get(messages, i);
    return g_strdup(hp_message_get_content(goal) ? hp_message_get_content(goal) : "");
}

void *hp_own_agent_reset(const void *world, const char *task, const void *task_line,
                         const char *recorded, HpStep *first, GError **error)
{
    g_autoptr(State) state = g_new(State, 1);
    *state = (State){(HpOwnAgent *)world,
                     hp_random_fork_text(hp_random_seed(0), task),
                     .log = hp_request_log_new(),
                     hp_aliases_new(task_line),
                     json_array(),
                     json_array(),
                     .said = g_string_new(NULL)};
    state->program = hp_program_pool_begin(state->world->pool, task_line, error);
    if (!state->program || !advance(state, recorded, first, error))
        return NULL;
    if (first->done) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "the agent called only models that other_models names");
        return NULL;
    }
    state->goal = goal_dup(json_array_get(state->observations, 0));
    return g_steal_pointer(&state);
}

const char *hp_own_agent_get_goal(const void *data)
{
    return ((const State *)data)->goal;
}

/* ---- Actions ---- */

/* Some agents put these in their prompts, so they look like a server's, and a replay repeats them.
 */
static json_t *call_id_new(const State *state, size_t index)
{
    HpRandom random =
        hp_random_fork(hp_random_fork(state->random, json_array_size(state->replies)), index);
    return json_sprintf("call_%016" G_GINT64_MODIFIER "x", hp_random_next(&random));
}

/* The engine keeps to these limits as it writes, but a teacher or a hosted model may not. */
static void keep_to_request(json_t *message, const json_t *request)
{
    const json_t *options = json_object_get(request, "options");
    const json_t *allowed = json_object_get(options, "allowed_tools"),
                 *stops = json_object_get(options, "stop");
    json_t *calls = json_object_get(message, "tool_calls");
    if (calls && json_array_size(allowed ? allowed : json_object_get(request, "tools")) == 0) {
        g_autofree char *text = hp_reply_text_dup(message);
        json_object_set_new(message, "content", json_string(text));
        json_object_del(message, "tool_calls");
    } else if (json_object_get(options, "one_call")) {
        while (json_array_size(calls) > 1)
            json_array_remove(calls, json_array_size(calls) - 1);
    }
    for (size_t i = 0; i < json_array_size(stops); i++) {
        const char *content = hp_message_get_content(message);
        const char *stop = strstr(content, json_string_value(json_array_get(stops, i)));
        if (stop)
            json_object_set_new(message, "content",
                                json_stringn(content, (size_t)(stop - content)));
    }
}

bool hp_own_agent_step(void *data, const char *action, const char *recorded, HpStep *step,
                       GError **error)
{
    State *state = data;
    json_t *reply = hp_reply_parse(action);
    json_array_append_new(state->replies, reply);
    if (strstr(action, "reward"))
        append_squeezed(state->said, action);
    g_autoptr(json_t) live = hp_aliases_to_live_new(state->aliases, reply);
    hp_request_log_add_reply(state->log, live);

    json_t *message = json_deep_copy(live);
    keep_to_request(message, state->call->request);
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_object_set_new(json_array_get(calls, i), "id", call_id_new(state, i));
    hp_program_take_calls(state->program);
    note_parallel_calls(state);
    hp_program_answer_take(state->program, g_steal_pointer(&state->call), message);
    return advance(state, recorded, step, error);
}
