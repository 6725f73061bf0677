/* hairpin check: what is wrong with an environment, before a long run finds out. */
#include "cli/command.h"
#include "cli/print.h"
#include "cli/recipe.h"
#include "env/checkup.h"

static void describe(json_t *report, const HpEnv *env)
{
    json_t *tasks = json_object(), *notes = json_array();
    for (const char *const *split = hp_env_get_splits(env); *split; split++) {
        size_t n_tasks = 0;
        hp_env_get_tasks(env, *split, &n_tasks, NULL);
        json_object_set_new(tasks, *split, json_integer((json_int_t)n_tasks));
    }
    for (const char *const *note = hp_env_get_notes(env); *note; note++)
        json_array_append_new(notes, hp_json_string_new(*note));
    const char *way_back = hp_env_can_dup(env)                 ? "snapshots"
                           : hp_env_check_branching(env, NULL) ? "replay"
                                                               : "none";
    json_object_update_new(report,
                           json_pack("{s:b, s:o, s:o, s:b, s:s}", "ok",
                                     json_array_size(json_object_get(report, "faults")) == 0,
                                     "tasks", tasks, "notes", notes, "chats",
                                     hp_env_has(env, HP_ENV_CHATS), "way_back", way_back));
}

static void print_each(const char *label, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        hp_print_text(stdout, label, json_string_value(json_array_get(sentences, i)));
}

static void print_report(const json_t *report)
{
    const json_t *tasks = json_object_get(report, "tasks"), *play = json_object_get(report, "play");
    printf("Tasks: %.0f train, %.0f validation and %.0f test, played %s.\n",
           hp_json_get_number(tasks, "train"), hp_json_get_number(tasks, "validation"),
           hp_json_get_number(tasks, "test"),
           json_is_true(json_object_get(report, "chats")) ? "as conversations" : "in plain text");
    printf("The way back to an earlier turn: %s.\n", hp_json_get_string(report, "way_back"));
    if (hp_json_get_number(play, "episodes") > 0)
        printf("Episodes played by %s: %.0f, of which %.0f ended and %.0f won.\n",
               hp_json_get_string(play, "player"), hp_json_get_number(play, "episodes"),
               hp_json_get_number(play, "ended"), hp_json_get_number(play, "won"));
    print_each("Note: ", json_object_get(report, "notes"));
    print_each("Warning: ", json_object_get(report, "warnings"));
    print_each("Fault: ", json_object_get(report, "faults"));
    if (json_is_true(json_object_get(report, "ok")))
        puts("No fault found.");
}

static bool run_check(const HpArguments *arguments, GError **error)
{
    uint64_t n_episodes = 3;
    g_autoptr(GPtrArray) entries = hp_entries_new();
    HpRecipe recipe = {0};
    if (!hp_flag_count(arguments, "episodes", 1, 100000, &n_episodes, error) ||
        !hp_recipe_override(entries, arguments->overrides, HP_KEYS_PLAY, error) ||
        !hp_recipe_read(&recipe, entries, error))
        return false;
    g_autoptr(HpEnv) env = hp_env_open_with(arguments->operand, &recipe.env_settings, error);
    if (!env)
        return false;
    size_t max_turns = recipe.agent.max_turns ? recipe.agent.max_turns : hp_env_turn_limit(env);
    g_autoptr(json_t) report =
        hp_env_checkup_new(env, n_episodes, (unsigned)max_turns, recipe.seed);
    describe(report, env);
    if (arguments->json)
        hp_print_json_take(json_incref(report));
    else
        print_report(report);
    size_t n_faults = json_array_size(json_object_get(report, "faults"));
    return n_faults == 0 || hp_fail(error, HP_ERROR_INPUT, "the environment has %zu fault%s",
                                    n_faults, n_faults == 1 ? "" : "s");
}

const HpCommand hp_command_check = {
    .name = "check",
    .operand = "ENV",
    .keys = HP_KEYS_PLAY,
    .summary = "Play an environment, with real actions, and say what is wrong with it.",
    .flags =
        (const HpFlag[]){{"episodes", "N", "how many to check in each split (default: 3)"}, {0}},
    .run = run_check,
};
