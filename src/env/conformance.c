/* The conformance suite. An episode is played once with every query asked and checked, and then
 * again, plainly and through clones, against that record. */
#include "env/conformance.h"

#include "chat/calls.h"
#include "chat/conversation.h"

#include <math.h>
#include <string.h>

#define broken(error, ...) hp_fail(error, HP_ERROR_INPUT, __VA_ARGS__)

static const char *const SENSELESS[] = {
    "", "  ", "xyzzy", "go to", "%s%n", "a\nb", "\"}\\", "click[", "half a character \xe2\x82",
};

/* How much of an episode has to come out the same. */
typedef enum { EVERYTHING, ALL_BUT_TEXT, NOTHING } Strictness;

typedef struct {
    const HpEnv *env;
    GPtrArray *remarks; /* NULL unless it may be excused from replaying */
    Strictness strictness;
} Suite;

typedef struct {
    const HpEnv *env;
    Suite *suite;
    const char *task;
    uint64_t seed;
    HpRandom random;
    GPtrArray *actions;                    /* what the first play sent */
    GPtrArray *texts, *outcomes, *answers; /* what it got, from the reset on */
    GPtrArray *bad_calls;                  /* of its tools, if it chats */
    unsigned turn;                         /* being checked; 0 is the reset */
    bool differs;                          /* the last fault was a departure from the record */
} Trial;

static char *text_dup(const HpEnvState *state, const HpStep *step)
{
    return g_strconcat(step->observation, "\n", hp_env_get_goal(state), NULL);
}

static char *outcome_dup(const HpStep *step)
{
    return g_strdup_printf("reward %.17g%s%s", step->reward, step->done ? ", done" : "",
                           step->success ? ", success" : "");
}

static void append_list(GString *out, const char *const *items)
{
    for (; items && *items; items++)
        g_string_append_printf(out, "%s\n", *items);
    g_string_append_c(out, '\n');
}

static char *answers_dup(HpEnvState *state, const HpStep *step)
{
    GString *out = g_string_new(NULL);
    if (!step->done) {
        g_string_append_printf(out, "%d\n", hp_env_distance(state));
        append_list(out, hp_env_get_actions(state));
        append_list(out, hp_env_get_expert(state));
    }
    return g_string_free(out, FALSE);
}

static bool is_text(const char *text)
{
    return text && g_utf8_validate(text, -1, NULL);
}

static bool check_list(const char *const *items, const char *what, GError **error)
{
    if (items && !*items)
        return broken(error, "the list of %s is empty", what);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (; items && *items; items++) {
        if (!is_text(*items))
            return broken(error, "the list of %s is not UTF-8", what);
        if (!g_hash_table_add(seen, (char *)*items))
            return broken(error, "the list of %s has \"%s\" twice", what, *items);
    }
    return true;
}

static bool check_step(const HpStep *step, GError **error)
{
    if (!is_text(step->observation))
        return broken(error, "the observation is missing or is not UTF-8");
    if (!isfinite(step->reward))
        return broken(error, "the reward is not finite");
    return step->done || !step->success || broken(error, "success without done");
}

static bool check_advice(HpEnvState *state, GError **error)
{
    const char *const *actions = hp_env_get_actions(state);
    const char *const *expert = hp_env_get_expert(state);
    if (!check_list(actions, "actions", error) || !check_list(expert, "expert actions", error))
        return false;
    for (; actions && expert && *expert; expert++)
        if (!g_strv_contains(actions, *expert))
            return broken(error, "the expert's \"%s\" is not admissible", *expert);
    return true;
}

/* `step` led from a state at distance `before` to one at `after`. */
static bool check_progress(int before, int after, const HpStep *step, GError **error)
{
    if (after == HP_DISTANCE_UNKNOWN)
        return true;
    if (step->success != (after == 0))
        return broken(error, "the distance is %d, but must be 0 just on success", after);
    if (after != HP_DISTANCE_DEAD_END && (before == HP_DISTANCE_DEAD_END || after < before - 1))
        return broken(error, "the distance went from %d to %d in one turn", before, after);
    return true;
}

/* With check_progress, this is Bellman's equation, which only the true distance satisfies. */
static bool check_way_forward(const HpEnv *env, HpEnvState *state, GError **error)
{
    int distance = hp_env_distance(state);
    const char *const *actions = hp_env_get_actions(state);
    if (distance == HP_DISTANCE_UNKNOWN || !actions)
        return true;
    bool found = distance == HP_DISTANCE_DEAD_END || hp_env_has_unlisted_actions(env);
    for (; *actions; actions++) {
        HpStep step;
        g_autoptr(HpEnvState) branch = hp_env_state_dup(state, error);
        if (!branch || !hp_env_step(branch, *actions, &step, error))
            return false;
        int after = hp_env_distance(branch);
        if (!check_progress(distance, after, &step, error))
            return false;
        found = found || after == distance - 1;
    }
    return found || broken(error, "no action lowers the distance of %d", distance);
}

static const char *draw_from(const char *const *list, HpRandom *random)
{
    if (!list)
        return SENSELESS[hp_random_below(random, G_N_ELEMENTS(SENSELESS))];
    return list[hp_random_below(random, g_strv_length((char **)list))];
}

const char *hp_env_get_random_action(HpEnvState *state, HpRandom *random)
{
    return draw_from(hp_env_get_actions(state), random);
}

static const char *choose_action(Trial *trial, HpEnvState *state)
{
    double draw = hp_random_uniform(&trial->random);
    const char *const *list = draw < 0.6 ? hp_env_get_expert(state) : NULL;
    if (!list && draw < 0.9)
        list = hp_env_get_actions(state);
    if (!list && draw < 0.8 && trial->bad_calls->len > 0)
        list = (const char *const *)trial->bad_calls->pdata;
    return draw_from(list, &trial->random);
}

static void add_bad_call(Trial *trial, const char *name)
{
    g_autoptr(json_t) message =
        json_pack("{s:[{s:{s:s, s:{}}}]}", "tool_calls", "function", "name", name, "arguments");
    g_ptr_array_add(trial->bad_calls, hp_reply_text_dup(message));
}

/* Looks for the goal, and makes the calls that a model would get wrong: of a tool that is not
 * there, and of real ones without their arguments, where that can do no harm. */
static bool read_first(Trial *trial, const char *observation, const char *goal, GError **error)
{
    bool chats = hp_env_has(trial->env, HP_ENV_CHATS);
    bool has_goal = is_text(goal) && !chats && strstr(observation, goal);
    g_autoptr(json_t) chat = chats ? json_loads(observation, 0, NULL) : NULL;
    const json_t *said = json_object_get(chat, "messages"), *tools = json_object_get(chat, "tools");
    for (size_t i = 0; is_text(goal) && i < json_array_size(said); i++)
        has_goal = has_goal || strstr(hp_message_get_content(json_array_get(said, i)), goal);
    if (chats)
        add_bad_call(trial, "xyzzy");
    for (size_t i = 0; hp_env_check_branching(trial->env, NULL) && i < json_array_size(tools); i++)
        add_bad_call(trial, hp_json_get_string(
                                json_object_get(json_array_get(tools, i), "function"), "name"));
    return has_goal || broken(error, "the first observation lacks the goal");
}

static bool record(Trial *trial, GError **error)
{
    HpStep step;
    g_autoptr(HpEnvState) state = hp_env_reset(trial->env, trial->task, trial->seed, &step, error);
    if (!state || !check_step(&step, error) ||
        !read_first(trial, step.observation, hp_env_get_goal(state), error))
        return false;
    for (int before = HP_DISTANCE_UNKNOWN;;) {
        int distance = hp_env_distance(state);
        if (!check_progress(before, distance, &step, error) ||
            (!step.done && !check_advice(state, error)))
            return false;
        g_ptr_array_add(trial->texts, text_dup(state, &step));
        g_ptr_array_add(trial->outcomes, outcome_dup(&step));
        g_ptr_array_add(trial->answers, answers_dup(state, &step));
        if (step.done || trial->turn == hp_env_turn_limit(trial->env))
            return true;
        char *action = g_strdup(choose_action(trial, state));
        g_ptr_array_add(trial->actions, action);
        trial->turn++;
        before = distance;
        if (!hp_env_step(state, action, &step, error) || !check_step(&step, error)) {
            g_autofree char *spelt = g_strescape(action, "\"");
            g_prefix_error(error, "after '%s': ", spelt);
            return false;
        }
    }
}

static char *excerpt_dup(const char *text, size_t at)
{
    enum { AROUND = 30 };
    const char *start = text + at - MIN(at, AROUND);
    return g_strstrip(
        g_strdelimit(g_utf8_make_valid(start, (gssize)strnlen(start, 2 * AROUND)), "\n", ' '));
}

static bool check_same_take(char *text, const GPtrArray *recorded, Trial *trial, const char *fault,
                            GError **error)
{
    g_autofree char *found = text;
    const char *expected = recorded->pdata[trial->turn];
    size_t at = 0;
    while (found[at] && found[at] == expected[at])
        at++;
    trial->differs = found[at] != expected[at];
    if (!trial->differs)
        return true;
    g_autofree char *before = excerpt_dup(expected, at), *after = excerpt_dup(found, at);
    return broken(error, "%s: \"%s\" became \"%s\"", fault, before, after);
}

/* Steps a clone that is then thrown away, and puts another clone in place of *state. */
static bool swap_for_clone(Trial *trial, HpEnvState **state, GError **error)
{
    HpStep step;
    g_autoptr(HpEnvState) spare = hp_env_state_dup(*state, error);
    g_autoptr(HpEnvState) clone = spare ? hp_env_state_dup(*state, error) : NULL;
    if (!clone || !hp_env_step(spare, choose_action(trial, spare), &step, error) ||
        !hp_env_step(*state, choose_action(trial, *state), &step, error))
        return false;
    hp_env_state_free(*state);
    *state = g_steal_pointer(&clone);
    return true;
}

typedef enum { UNASKED, ASKED, CLONED } Replay;

static bool check_turn(Trial *trial, HpEnvState *state, const HpStep *step, Replay how,
                       GError **error)
{
    static const char *const faults[] = {
        [ASKED] = "a replay of the same actions differs",
        [UNASKED] = "asking for the actions, the expert or the distance changes the episode",
        [CLONED] = "a clone differs from a replay, or shares state with its original",
    };
    const char *fault = faults[how];
    if (how == CLONED && hp_env_has(trial->env, HP_ENV_HAS_EFFECTS))
        fault = "a snapshot leaves something out: restored in another process, the episode differs";
    bool compares_text = trial->suite->strictness == EVERYTHING;
    if (compares_text && !check_same_take(text_dup(state, step), trial->texts, trial, fault, error))
        return false;
    if (!check_same_take(outcome_dup(step), trial->outcomes, trial, fault, error))
        return false;
    if (how == UNASKED)
        return true;
    return check_same_take(answers_dup(state, step), trial->answers, trial, fault, error);
}

static bool replay(Trial *trial, Replay how, GError **error)
{
    HpStep step;
    trial->turn = 0;
    trial->differs = false;
    size_t n_turns = hp_env_check_branching(trial->env, NULL) ? trial->actions->len : 0;
    g_autoptr(HpEnvState) state = hp_env_reset(trial->env, trial->task, trial->seed, &step, error);
    if (!state)
        return false;
    while (check_turn(trial, state, &step, how, error)) {
        if (trial->turn == n_turns)
            return true;
        if (how == CLONED && !swap_for_clone(trial, &state, error))
            return false;
        if (!hp_env_step(state, trial->actions->pdata[trial->turn++], &step, error))
            return false;
    }
    return false;
}

/* A spare state occupies the process that made the record. */
static bool replay_elsewhere(Trial *trial, GError **error)
{
    HpStep step;
    g_autoptr(HpEnvState) spare =
        hp_env_max_states(trial->env) > 1
            ? hp_env_reset(trial->env, trial->task, trial->seed, &step, NULL)
            : NULL;
    return replay(trial, ASKED, error);
}

static void relax(Trial *trial, const GError *fault)
{
    static const char *const consequences[] = {
        [EVERYTHING] = "Training goes back by snapshots and doesn't mind, but blame can't follow a "
                       "log or a run",
        [ALL_BUT_TEXT] = "Its snapshots could therefore not be checked",
    };
    Suite *suite = trial->suite;
    g_ptr_array_add(suite->remarks,
                    g_strdup_printf("task %s, turn %u: %s. %s.", trial->task, trial->turn,
                                    fault->message, consequences[suite->strictness]));
    suite->strictness++;
}

/* Clones go first: if it is a clock that makes them differ, it will then spoil the replay too. */
static bool replay_outside(Trial *trial, GError **error)
{
    bool can_dup = hp_env_can_dup(trial->env);
    while (trial->suite->strictness != NOTHING) {
        g_autoptr(GError) of_clones = NULL, fault = NULL;
        bool clones_agree = !can_dup || replay(trial, CLONED, &of_clones);
        unsigned turn = trial->turn;
        if (replay_elsewhere(trial, &fault)) {
            trial->turn = turn;
            if (!clones_agree)
                g_propagate_error(error, g_steal_pointer(&of_clones));
            return clones_agree;
        }
        if (!can_dup || !trial->suite->remarks || !trial->differs) {
            g_propagate_error(error, g_steal_pointer(&fault));
            return false;
        }
        relax(trial, fault);
    }
    return true;
}

/* Runs last, since it trusts clones. */
static bool check_distances(Trial *trial, GError **error)
{
    HpStep step;
    if (!hp_env_can_dup(trial->env) || trial->suite->strictness == NOTHING)
        return true;
    g_autoptr(HpEnvState) state = hp_env_reset(trial->env, trial->task, trial->seed, &step, error);
    bool ok = state != NULL;
    for (trial->turn = 0; ok && trial->turn < trial->actions->len; trial->turn += ok)
        ok = check_way_forward(trial->env, state, error) &&
             hp_env_step(state, trial->actions->pdata[trial->turn], &step, error);
    return ok;
}

static bool check_replays(Trial *trial, bool is_last, GError **error)
{
    if (!hp_env_has(trial->env, HP_ENV_HAS_EFFECTS)) {
        if (!replay(trial, ASKED, error) || !replay(trial, UNASKED, error))
            return false;
        if (!hp_env_can_dup(trial->env))
            return true;
        return replay(trial, CLONED, error);
    }
    if (is_last && trial->suite->remarks && trial->suite->strictness == EVERYTHING)
        g_usleep(G_USEC_PER_SEC); /* for a clock that shows whole seconds */
    return replay_outside(trial, error);
}

static bool check_episode(Suite *suite, const char *task, HpRandom random, bool is_last,
                          GError **error)
{
    g_autoptr(GPtrArray) actions = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) outcomes = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) answers = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) bad_calls = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    uint64_t seed = hp_random_next(&random) >> 33; /* 31 bits, as in training */
    Trial trial = {suite->env, suite, task,     seed,    random,
                   actions,    texts, outcomes, answers, .bad_calls = bad_calls};
    if (record(&trial, error) && check_replays(&trial, is_last, error) &&
        check_distances(&trial, error))
        return true;
    g_prefix_error(error, "task %s, turn %u: ", task, trial.turn);
    return false;
}

static bool check_split(const HpEnv *env, const char *split, GHashTable *split_of, GError **error)
{
    const char *const *tasks = hp_env_get_tasks(env, split, NULL, error);
    if (!tasks || !check_list(tasks, "tasks", error))
        return false;
    for (; *tasks; tasks++) {
        const char *other = g_hash_table_lookup(split_of, *tasks);
        if (other)
            return broken(error, "task %s is in both %s and %s", *tasks, other, split);
        g_hash_table_insert(split_of, (char *)*tasks, (char *)split);
    }
    return true;
}

bool hp_env_check(const HpEnv *env, size_t n_episodes, uint64_t seed, GError **error)
{
    return hp_env_check_leniently(env, n_episodes, seed, NULL, error);
}

bool hp_env_check_leniently(const HpEnv *env, size_t n_episodes, uint64_t seed, GPtrArray *remarks,
                            GError **error)
{
    Suite suite = {env, remarks, EVERYTHING};
    const char *instruction = hp_env_get_instruction(env);
    if (!is_text(instruction) || hp_env_turn_limit(env) == 0 ||
        (strchr(instruction, '\n') && !hp_env_has(env, HP_ENV_HAS_EFFECTS)))
        return broken(error, "an environment needs a one-line instruction and a turn limit");
    const char *const *splits = hp_env_get_splits(env);
    g_autoptr(GHashTable) split_of = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t s = 0; s < HP_ENV_N_STANDARD_SPLITS; s++)
        if (!check_split(env, splits[s], split_of, error))
            return false;
    for (size_t s = 0; s < HP_ENV_N_STANDARD_SPLITS; s++) {
        size_t n_tasks;
        const char *const *tasks = hp_env_get_tasks(env, splits[s], &n_tasks, NULL);
        for (size_t i = 0; i < n_episodes; i++) {
            HpRandom random = hp_random_fork(hp_random_fork(hp_random_seed(seed), s), i);
            const char *task = tasks[hp_random_below(&random, n_tasks)];
            bool is_last = s + 1 == HP_ENV_N_STANDARD_SPLITS && i + 1 == n_episodes;
            if (!check_episode(&suite, task, random, is_last, error))
                return false;
        }
    }
    return true;
}
