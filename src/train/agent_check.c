#include "train/agent_check.h"

#include "agent/conversation.h"
#include "agent/rollout.h"
#include "agent/tool_schemas.h"
#include "chat/calls.h"
#include "env/checkup.h"
#include "run/evaluation.h"
#include "run/warnings.h"

#include <math.h>

enum { STAND_IN_CALLS = 2 };

/* ---- Playing ---- */

/* Calls a tool in the first turns, so that tools are tried, and then tries to end the episode. */
static char *stand_in_reply_dup(const HpEpisode *episode)
{
    const HpTurn *last = hp_episode_get_last(episode);
    g_autoptr(json_t) tools = hp_turn_callable_new(last), options = hp_turn_options_new(last);
    if (json_array_size(tools) > 0 &&
        (last->depth < STAND_IN_CALLS || json_object_get(options, "must_call"))) {
        HpRandom random = hp_episode_random(episode, last->depth, "stand-in");
        const json_t *tool =
            json_array_get(tools, hp_random_below(&random, json_array_size(tools)));
        return hp_simplest_call_dup(json_object_get(tool, "function"));
    }
    if (!json_object_get(options, "schema"))
        return g_strdup("Done.");
    g_autoptr(json_t) object = hp_simplest_object_new(json_object_get(options, "schema"));
    return hp_json_spaced_dup(object);
}

static void play_stand_in(HpEpisode *episode, size_t max_turns)
{
    g_autoptr(HpEnvState) state = hp_episode_restore(episode);
    while (hp_episode_goes_on(episode, max_turns)) {
        g_autofree char *reply = stand_in_reply_dup(episode);
        hp_turn_play(hp_turn_new_of_text(episode, reply, reply), state, false);
    }
}

typedef struct {
    double seconds;
    GTimer *timer;
    bool is_late;
} Clock;

static bool is_in_time(void *data, G_GNUC_UNUSED const char *phase,
                       G_GNUC_UNUSED const HpTally *through, G_GNUC_UNUSED size_t n_episodes,
                       GError **error)
{
    Clock *clock = data;
    clock->is_late = g_timer_elapsed(clock->timer, NULL) > clock->seconds;
    return !clock->is_late || hp_fail(error, HP_ERROR_LIMIT, "it is out of time");
}

static void play_model(const HpAgent *agent, const GPtrArray *episodes, double seconds,
                       json_t *report)
{
    g_autoptr(GTimer) timer = g_timer_new();
    Clock clock = {seconds, .timer = timer};
    HpRollout rollout = {"check", agent->settings.temperature, .watcher = {is_in_time, &clock}};
    g_autoptr(GError) error = NULL;
    if (hp_rollout(agent, episodes, &rollout, &error))
        return;
    if (clock.is_late)
        json_array_append_new(
            json_object_get(report, "warnings"),
            json_sprintf("The episodes were stopped after %g seconds. --seconds gives them longer.",
                         seconds));
    else if (hp_env_check_sound(agent->env, NULL)) /* else an episode has the same error */
        json_array_append_new(json_object_get(report, "faults"),
                              hp_json_string_new(error->message));
}

/* ---- What was seen ---- */

typedef struct {
    size_t n_calls, most_calls, n_other_calls, n_rewritten;
    size_t longest_characters, longest_tokens;
    json_t *models, *unenforced; /* sets */
    size_t n_ended, n_won;
    double least, most, sum; /* of the rewards of those that ended */
} Seen;

/* `turn` is one whose observation is a request, or the end. */
static void see_observation(Seen *seen, const HpTurn *turn)
{
    g_autoptr(json_t) observation = json_loads(turn->observation, 0, NULL);
    seen->n_other_calls += json_array_size(json_object_get(observation, "other_models"));
    seen->n_rewritten += json_object_get(observation, "keeps") != NULL;
    if (hp_json_get_string(observation, "model"))
        json_object_set_new(seen->models, hp_json_get_string(observation, "model"), json_true());
    hp_tools_find_unenforced(json_object_get(observation, "tools"), seen->unenforced);
    if (turn->done)
        return;
    g_autoptr(json_t) asked = hp_conversation_new(turn);
    g_autofree char *text = hp_json_spaced_dup(asked);
    seen->longest_characters = MAX(seen->longest_characters, (size_t)g_utf8_strlen(text, -1));
}

static void see_episode(Seen *seen, const HpEpisode *episode)
{
    const HpTurn *last = hp_episode_get_last(episode);
    seen->n_calls += last->depth;
    seen->most_calls = MAX(seen->most_calls, last->depth);
    for (const HpTurn *turn = last; turn && turn->observation; turn = turn->parent) {
        see_observation(seen, turn);
        seen->longest_tokens = MAX(seen->longest_tokens, turn->prompt ? turn->prompt->len : 0);
    }
    if (episode->end != HP_END_DONE)
        return;
    double reward = hp_episode_return(episode);
    seen->least = seen->n_ended ? fmin(seen->least, reward) : reward;
    seen->most = seen->n_ended ? fmax(seen->most, reward) : reward;
    seen->sum += reward;
    seen->n_ended++;
    seen->n_won += last->success;
}

static json_t *names_new(json_t *set)
{
    json_t *names = json_array();
    for (void *at = json_object_iter(set); at; at = json_object_iter_next(set, at))
        json_array_append_new(names, json_string(json_object_iter_key(at)));
    return names;
}

static json_t *seen_new(const Seen *seen, const HpAgent *agent)
{
    json_t *figures = json_pack(
        "{s:I, s:I, s:I, s:I, s:o, s:I}", "calls", (json_int_t)seen->n_calls, "most_calls",
        (json_int_t)seen->most_calls, "other_calls", (json_int_t)seen->n_other_calls, "rewritten",
        (json_int_t)seen->n_rewritten, "models", names_new(seen->models), "longest_characters",
        (json_int_t)seen->longest_characters);
    if (agent && agent->engine)
        json_object_update_new(
            figures, json_pack("{s:I, s:I}", "longest_tokens", (json_int_t)seen->longest_tokens,
                               "context", (json_int_t)hp_engine_info(agent->engine).max_context));
    if (seen->n_ended > 0)
        json_object_set_new(figures, "reward",
                            json_pack("{s:f, s:f, s:f}", "least", seen->least, "mean",
                                      seen->sum / (double)seen->n_ended, "most", seen->most));
    return figures;
}

/* ---- Findings ---- */

/* A crash on a reply may be the model's doing, so it is a fault only if every episode has one, and
 * the replies were a real model's. */
static void weigh_endings(const GPtrArray *episodes, const HpEnv *env, bool has_model,
                          json_t *report)
{
    HpTally tally = hp_tally(episodes);
    const HpEpisode *broken = NULL, *truncated = NULL;
    size_t n_endless = 0;
    for (size_t i = episodes->len; i-- > 0;) {
        const HpEpisode *episode = episodes->pdata[i];
        broken = episode->end == HP_END_ERROR ? episode : broken;
        truncated = episode->end == HP_END_TRUNCATED ? episode : truncated;
        n_endless += episode->end == HP_END_TURNS;
    }
    json_t *faults = json_object_get(report, "faults"),
           *warnings = json_object_get(report, "warnings");
    bool is_fault = broken && (!broken->from->observation || !hp_env_check_sound(env, NULL) ||
                               (has_model && tally.errors == tally.episodes));
    if (broken)
        json_array_append_new(is_fault ? faults : warnings,
                              json_sprintf("%zu of %zu episodes failed. In task %s, %s",
                                           tally.errors, tally.episodes, broken->from->tree->task,
                                           broken->error));
    if (truncated)
        json_array_append_new(
            tally.turns == 0 ? faults : warnings,
            json_sprintf("%zu of %zu episodes outgrew the context. In task %s, %s.",
                         tally.truncated, tally.episodes, truncated->from->tree->task,
                         truncated->error));
    if (n_endless > 0)
        json_array_append_new(warnings,
                              json_sprintf("%zu of %zu episodes reached max_turns, and so got no "
                                           "reward.",
                                           n_endless, tally.episodes));
}

static void try_again(const GPtrArray *episodes, const HpEnv *env, json_t *report)
{
    bool replays = hp_env_check_branching(env, NULL);
    size_t n_tried = 0, n_matched = 0;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpEpisode *episode = episodes->pdata[i];
        if (!episode->from->observation)
            continue;
        g_autoptr(GError) error = NULL;
        g_autoptr(HpEnvState) state =
            hp_turn_restore(replays ? hp_episode_get_last(episode) : episode->from, &error);
        if (!state && n_matched == n_tried)
            json_array_append_new(json_object_get(report, "faults"),
                                  json_sprintf("When task %s was run again, %s",
                                               episode->from->tree->task, error->message));
        n_tried++;
        n_matched += state != NULL;
    }
    json_object_update_new(
        json_object_get(report, "agent"),
        json_pack("{s:I, s:I}", "repeated", (json_int_t)n_tried, "matched", (json_int_t)n_matched));
    if (!replays)
        json_array_append_new(
            json_object_get(report, "warnings"),
            json_string("Replays were not checked. If the agent's tools are safe to repeat, "
                        "replay=true adds pivotq, pivotopd, agentq, search and blame's replays."));
}

json_t *hp_agent_check_new(const HpEnv *env, const HpAgent *agent, size_t n_tasks, size_t max_turns,
                           double seconds, GError **error)
{
    g_autoptr(GPtrArray) tasks = hp_sample_tasks(env, "train", n_tasks, error);
    if (!tasks)
        return NULL;
    g_autoptr(GPtrArray) trees =
        hp_evaluation_trees_new(env, (const char *const *)tasks->pdata, tasks->len, 0);
    for (size_t i = 0; i < trees->len; i++)
        hp_episode_branch(((HpTree *)trees->pdata[i])->root, HP_EPISODE_ROLLOUT);
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_ROLLOUT);
    json_t *report = json_pack("{s:[], s:[]}", "faults", "warnings");
    if (agent)
        play_model(agent, episodes, seconds, report);

    g_autoptr(json_t) models = json_object(), unenforced = json_object();
    Seen seen = {.models = models, .unenforced = unenforced};
    for (size_t i = 0; i < episodes->len; i++) {
        if (!agent)
            play_stand_in(episodes->pdata[i], max_turns);
        see_episode(&seen, episodes->pdata[i]);
    }
    json_object_update_new(
        report, json_pack("{s:{s:s, s:I, s:I, s:I}, s:o}", "play", "player",
                          agent ? "the model" : "made-up replies", "episodes",
                          (json_int_t)episodes->len, "ended", (json_int_t)seen.n_ended, "won",
                          (json_int_t)seen.n_won, "agent", seen_new(&seen, agent)));
    weigh_endings(episodes, env, agent, report);
    if (!agent || agent->settings.constrain)
        hp_warnings_add_unenforced(json_object_get(report, "warnings"), unenforced);
    try_again(episodes, env, report);
    return report;
}
