#include "blame/trace.h"

#include "chat/conversation.h"

#include <string.h>

void hp_trace_free(HpTrace *trace)
{
    if (!trace)
        return;
    g_ptr_array_unref(trace->pivots);
    g_array_unref(trace->distances);
    g_free(trace->divergence.won_action);
    hp_tree_free(trace->tree);
    g_free(trace);
}

int hp_trace_distance(const HpTrace *trace, const HpTurn *turn)
{
    return g_array_index(trace->distances, int, turn->depth);
}

bool hp_trace_knows_distances(const HpTrace *trace)
{
    for (size_t i = 0; i < trace->distances->len; i++)
        if (g_array_index(trace->distances, int, i) == HP_DISTANCE_UNKNOWN)
            return false;
    return true;
}

/* ---- The best action ---- */

static int turns_to_go(int distance)
{
    return distance == HP_DISTANCE_DEAD_END ? G_MAXINT : distance;
}

static int turns_after(HpTurn *after, const HpEnvState *state, const char *action)
{
    g_autoptr(HpEnvState) copy = hp_env_can_dup(after->tree->env) ? hp_env_state_dup(state, NULL)
                                                                  : hp_turn_restore(after, NULL);
    HpStep step;
    return copy && hp_env_step(copy, action, &step, NULL) ? turns_to_go(hp_env_distance(copy))
                                                          : G_MAXINT;
}

char *hp_best_action_dup(HpTurn *after)
{
    g_autoptr(HpEnvState) state = after->done ? NULL : hp_turn_restore(after, NULL);
    int distance = state ? hp_env_distance(state) : HP_DISTANCE_UNKNOWN;
    if (distance == HP_DISTANCE_UNKNOWN)
        return NULL;
    const char *const *lists[] = {hp_env_get_expert(state), hp_env_get_actions(state)};
    const char *best = NULL;
    int least = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        for (const char *const *action = lists[i]; action && *action; action++) {
            int turns = turns_after(after, state, *action);
            if (turns < distance || distance == HP_DISTANCE_DEAD_END)
                return g_strdup(*action);
            if (!best || turns < least) {
                best = *action;
                least = turns;
            }
        }
    }
    return g_strdup(best);
}

/* ---- Playing a script ---- */

static char *without_spaces_dup(const char *text)
{
    char *bare = g_strdup(text), *end = bare;
    for (; *text; text++)
        if (!g_ascii_isspace(*text))
            *end++ = *text;
    *end = '\0';
    return bare;
}

static bool check_part(const HpTurn *turn, const char *answer, const char *recorded, GError **error)
{
    g_autofree char *whole = without_spaces_dup(recorded);
    g_autofree char *part = without_spaces_dup(answer);
    if (strstr(whole, part))
        return true;
    g_autofree char *start = g_utf8_substring(answer, 0, MIN(g_utf8_strlen(answer, -1), 80));
    return hp_fail(error, HP_ERROR_INPUT,
                   "it doesn't replay: at turn %zu the environment answers \"%s\", which the next "
                   "message lacks",
                   turn->depth, start);
}

static json_t *messages_new(const char *observation)
{
    g_autoptr(json_t) parsed = json_loads(observation, 0, NULL);
    return json_incref(json_object_get(parsed, "messages"));
}

static bool check_observation(const HpTurn *turn, const char *recorded, GError **error)
{
    if (!recorded || !hp_env_has(turn->tree->env, HP_ENV_CHATS))
        return !recorded || check_part(turn, turn->observation, recorded, error);
    g_autoptr(json_t) logged = messages_new(recorded);
    g_autoptr(json_t) answers = messages_new(turn->observation);
    g_autoptr(GString) whole = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(logged); i++)
        g_string_append(whole, hp_message_get_content(json_array_get(logged, i)));
    for (size_t i = 0; i < json_array_size(answers) && json_array_size(logged) > 0; i++)
        if (!check_part(turn, hp_message_get_content(json_array_get(answers, i)), whole->str,
                        error))
            return false;
    return true;
}

static void measure(HpTrace *trace, HpEnvState *state)
{
    int distance = state ? hp_env_distance(state) : HP_DISTANCE_UNKNOWN;
    g_array_append_val(trace->distances, distance);
}

static bool play_turn(HpTrace *trace, const json_t *scripted, bool is_stored, HpEnvState *state,
                      GError **error)
{
    HpEpisode *episode = trace->episode;
    if (hp_episode_get_last(episode)->done)
        return hp_fail(error, HP_ERROR_INPUT, "it doesn't replay: the task ended at turn %u",
                       episode->turns->len);
    HpTurn *turn = hp_turn_new_of_text(episode, hp_json_get_string(scripted, "text"),
                                       hp_json_get_string(scripted, "action"));
    const char *recorded = hp_json_get_string(scripted, "observation");
    if (!hp_turn_play_again(turn, state, is_stored ? recorded : NULL))
        return hp_fail(error, HP_ERROR_INPUT, "it doesn't replay: %s", episode->error);
    measure(trace, state);
    return check_observation(turn, recorded, error);
}

static void find_pivots(HpTrace *trace)
{
    for (size_t i = 0; i < trace->episode->turns->len; i++) {
        HpTurn *turn = trace->episode->turns->pdata[i];
        if (turns_to_go(hp_trace_distance(trace, turn)) >
            turns_to_go(hp_trace_distance(trace, turn->parent)))
            g_ptr_array_add(trace->pivots, turn);
    }
    if (trace->pivots->len > 0) {
        HpTurn *first = trace->pivots->pdata[0];
        first->gold = hp_best_action_dup(first->parent);
    }
}

static void copy_turns(HpTrace *trace, const json_t *script)
{
    trace->tree->root->observation = g_strdup(hp_json_get_string(script, "start"));
    measure(trace, NULL);
    const json_t *turns = json_object_get(script, "turns");
    for (size_t i = 0; i < json_array_size(turns); i++) {
        const json_t *logged = json_array_get(turns, i);
        hp_turn_keep(hp_turn_new_of_text(trace->episode, hp_json_get_string(logged, "text"),
                                         hp_json_get_string(logged, "action")),
                     g_strdup(hp_json_get_string(logged, "observation")));
        measure(trace, NULL);
    }
}

HpTrace *hp_trace_new(const HpEnv *env, const json_t *script, uint64_t seed, size_t index,
                      GError **error)
{
    g_autoptr(HpTrace) trace = g_new(HpTrace, 1);
    HpRandom random = hp_random_fork(hp_random_fork_text(hp_random_seed(seed), "blame"), index);
    HpTree *tree = hp_tree_new(env, hp_json_get_string(script, "task"), random);
    tree->seed = (uint64_t)json_integer_value(json_object_get(script, "seed"));
    *trace = (HpTrace){tree, hp_episode_branch(tree->root, HP_EPISODE_ROLLOUT),
                       g_array_new(FALSE, FALSE, sizeof(int)), .pivots = g_ptr_array_new()};
    if (!env) {
        copy_turns(trace, script);
        return g_steal_pointer(&trace);
    }
    bool is_stored = json_is_true(json_object_get(script, "stored"));
    g_autoptr(HpEnvState) state =
        hp_tree_start_again(tree, is_stored ? hp_json_get_string(script, "start") : NULL, error);
    if (!state)
        return NULL;
    measure(trace, state);
    const json_t *turns = json_object_get(script, "turns");
    for (size_t i = 0; i < json_array_size(turns); i++)
        if (!play_turn(trace, json_array_get(turns, i), is_stored, state, error))
            return NULL;
    if (hp_trace_knows_distances(trace))
        find_pivots(trace);
    return g_steal_pointer(&trace);
}
