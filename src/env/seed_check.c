/* Looks for chance that the seed doesn't fix. It often shows only after a well-formed action, and
 * then only now and again, so a few replays of random play miss it. */
#include "env/checkup.h"

#include "base/random.h"
#include "chat/calls.h"
#include "chat/conversation.h"

enum { N_SCRIPTS = 24, N_PLAYS = 6, MAX_TURNS = 12, MAX_SECONDS = 3, MAX_EXAMPLES = 64 };

/* What a task's text shows of an action's form: "as in [10]", <answer>7</answer>, JSON, quoted
 * words, and numbers. In a match with a group, the group is the example. */
#define EXAMPLE                                                                                    \
    "\\w*\\[[^][\\n]{1,80}\\]|<(?:\\w+)>[^<\\n]{0,80}</"                                           \
    "\\w+>|\\\\boxed\\{[^{}]{0,80}\\}|\\{[^{}\\n]{1,200}\\}|"                                      \
    "\\w+\\([^()\\n]{0,80}\\)|[\"`]([^\"`\\n]{1,80})[\"`]|-?\\d{1,9}"

static void add_examples(GPtrArray *examples, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(EXAMPLE, 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, text, 0, &match);
         g_match_info_matches(match) && examples->len < MAX_EXAMPLES;
         g_match_info_next(match, NULL))
        g_ptr_array_add(examples,
                        g_match_info_fetch(match, g_match_info_get_match_count(match) - 1));
}

json_t *hp_simplest_object_new(const json_t *schema)
{
    const json_t *required = json_object_get(schema, "required");
    json_t *arguments = json_object();
    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *name = json_string_value(json_array_get(required, i));
        const json_t *property = json_object_get(json_object_get(schema, "properties"), name);
        json_t *listed = json_array_get(json_object_get(property, "enum"), 0);
        bool is_text = g_strcmp0(hp_json_get_string(property, "type"), "string") == 0;
        json_object_set_new(arguments, name,
                            listed    ? json_incref(listed)
                            : is_text ? json_string("1")
                                      : json_integer(1));
    }
    return arguments;
}

char *hp_simplest_call_dup(const json_t *function)
{
    json_t *arguments = hp_simplest_object_new(json_object_get(function, "parameters"));
    g_autoptr(json_t) message =
        json_pack("{s:[{s:{s:O, s:o}}]}", "tool_calls", "function", "name",
                  json_object_get(function, "name"), "arguments", arguments);
    return hp_reply_text_dup(message);
}

/* Free text that stands a chance of being understood. At least one. */
static GPtrArray *examples_new(const HpEnv *env, const char *observation)
{
    GPtrArray *examples = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    g_ptr_array_add(examples, g_strdup("1"));
    g_autoptr(json_t) chat =
        hp_env_has(env, HP_ENV_CHATS) ? json_loads(observation, 0, NULL) : NULL;
    const json_t *tools = json_object_get(chat, "tools"), *said = json_object_get(chat, "messages");
    for (size_t i = 0; i < json_array_size(tools); i++)
        g_ptr_array_add(
            examples, hp_simplest_call_dup(json_object_get(json_array_get(tools, i), "function")));
    for (size_t i = 0; i < json_array_size(said); i++)
        add_examples(examples, hp_message_get_content(json_array_get(said, i)));
    if (!chat)
        add_examples(examples, observation);
    add_examples(examples, hp_env_get_instruction(env));
    return examples;
}

/* The same `random` gives the same actions, as long as the replies are the same. */
static bool play(const HpEnv *env, const char *task, unsigned max_turns, HpRandom random)
{
    HpStep step;
    g_autoptr(HpEnvState) state =
        hp_env_reset(env, task, hp_random_next(&random) >> 33, &step, NULL);
    if (!state)
        return false;
    g_autoptr(GPtrArray) examples = examples_new(env, step.observation);
    for (unsigned turn = 0; turn < max_turns && !step.done; turn++) {
        const char *const *list = hp_env_get_actions(state);
        list = list ? list : (const char *const *)examples->pdata;
        g_autofree char *action =
            g_strdup(list[hp_random_below(&random, g_strv_length((char **)list))]);
        if (!hp_env_step(state, action, &step, NULL))
            return false;
    }
    return true;
}

void hp_env_probe_seed(const HpEnv *env, unsigned max_turns, uint64_t seed)
{
    size_t n_tasks = 0;
    const char *const *tasks = hp_env_get_tasks(env, "train", &n_tasks, NULL);
    if (!tasks || !hp_env_has(env, HP_ENV_HAS_EFFECTS) || !hp_env_check_branching(env, NULL))
        return;
    g_autoptr(GTimer) timer = g_timer_new();
    for (size_t i = 0; i < N_SCRIPTS * N_PLAYS && g_timer_elapsed(timer, NULL) < MAX_SECONDS; i++) {
        HpRandom random =
            hp_random_fork(hp_random_fork_text(hp_random_seed(seed), "seed"), i / N_PLAYS);
        const char *task = tasks[hp_random_below(&random, n_tasks)];
        if (!play(env, task, MIN(max_turns, MAX_TURNS), random))
            return;
    }
}
