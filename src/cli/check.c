/* hairpin check: what is wrong with an environment or a recipe, before a long run finds out. */
#include "train/check.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/table.h"
#include "recipe/keys.h"
#include "recipe/shipped.h"
#include "run/verdict.h"

enum { MAX_EPISODES = 100000, MAX_SECONDS = 86400 };

static void print_each(const char *label, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        hp_print_text(stdout, label, json_string_value(json_array_get(sentences, i)));
}

static void print_env(const json_t *report)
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
}

static void print_requests(const json_t *seen, double n_episodes)
{
    const json_t *models = json_object_get(seen, "models");
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(models); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "",
                               json_string_value(json_array_get(models, i)));
    printf(
        "Calls to the model: %.1f an episode, and %.0f at most. %.0f began a new conversation or "
        "changed an earlier one.\n",
        hp_json_get_number(seen, "calls") / n_episodes, hp_json_get_number(seen, "most_calls"),
        hp_json_get_number(seen, "rewritten"));
    if (names->len > 0)
        hp_print_text(stdout, "The model in training answers to: ", names->str);
    if (hp_json_get_number(seen, "other_calls") > 0)
        printf("Calls that were passed on to other models: %.0f.\n",
               hp_json_get_number(seen, "other_calls"));
    if (hp_json_get_number(seen, "longest_tokens") > 0)
        printf("The longest prompt: %.0f tokens, in a context of %.0f.\n",
               hp_json_get_number(seen, "longest_tokens"), hp_json_get_number(seen, "context"));
    else
        printf("The longest request: %.0f characters.\n",
               hp_json_get_number(seen, "longest_characters"));
}

static void print_own_agent(const json_t *report)
{
    const json_t *seen = json_object_get(report, "agent"),
                 *reward = json_object_get(seen, "reward");
    if (hp_json_get_number(seen, "repeated") == 0)
        return; /* it never came as far as a request */
    print_requests(seen, hp_json_get_number(json_object_get(report, "play"), "episodes"));
    if (reward)
        printf("Rewards: from %g to %g, with a mean of %.3g.\n",
               hp_json_get_number(reward, "least"), hp_json_get_number(reward, "most"),
               hp_json_get_number(reward, "mean"));
    bool replays = g_str_equal(hp_json_get_string(report, "way_back"), "replay");
    printf("%s: %.0f of %.0f.\n",
           replays ? "Replays that matched" : "Tasks that began alike a second time",
           hp_json_get_number(seen, "matched"), hp_json_get_number(seen, "repeated"));
}

static void print_splits(json_t *splits)
{
    double n_tasks = 0, n_read = 0;
    for (void *at = json_object_iter(splits); at; at = json_object_iter_next(splits, at)) {
        n_tasks += hp_json_get_number(json_object_iter_value(at), "tasks");
        n_read += hp_json_get_number(json_object_iter_value(at), "read");
    }
    if (splits)
        printf("The splits were compared by all ids, and by how %.0f of their %.0f tasks begin.\n",
               n_read, n_tasks);
}

static void add_row(HpTable *table, const char *name, const json_t *part)
{
    double seconds = hp_json_get_number(part, "seconds");
    double n_hosted = hp_json_get_number(part, "hosted_tokens");
    const char *bound = json_is_true(json_object_get(part, "at_least")) ? "over " : "";
    hp_table_add_row(table);
    hp_table_add(table, "%s", name);
    g_autofree char *time = hp_duration_dup(seconds);
    hp_table_add(table, "%s%s", bound, time);
    if (n_hosted > 0)
        hp_table_add(table, "%s%.0f", bound, n_hosted);
}

static void print_forecast(const json_t *report)
{
    const json_t *total = json_object_get(report, "estimate"),
                 *parts = json_object_get(report, "parts");
    if (!total)
        return;
    g_autoptr(HpTable) table = hp_table_new(1);
    hp_table_add_headings(table, "Roughly|time|hosted tokens");
    for (size_t i = 0; i < json_array_size(parts); i++)
        add_row(table, hp_json_get_string(json_array_get(parts, i), "name"),
                json_array_get(parts, i));
    add_row(table, "in all", total);
    hp_table_print(table);
    g_autofree char *memory = g_format_size((guint64)hp_json_get_number(total, "memory_bytes"));
    g_autofree char *disk = g_format_size((guint64)hp_json_get_number(total, "disk_bytes"));
    printf("\nThe models take up to %s of memory, and the run at its largest about %s of disk.\n",
           memory, disk);
}

static void print_report(const json_t *report)
{
    if (json_object_get(report, "tasks"))
        print_env(report);
    print_own_agent(report);
    print_splits(json_object_get(report, "splits"));
    print_forecast(report);
    print_each("Note: ", json_object_get(report, "notes"));
    print_each("Warning: ", json_object_get(report, "warnings"));
    print_each("Fault: ", json_object_get(report, "faults"));
    if (json_is_true(json_object_get(report, "ok")))
        puts("No fault found.");
}

/* An environment's name has neither dot nor slash before its colon. */
static bool names_recipe(const char *operand)
{
    return strcspn(operand, "./") < strcspn(operand, ":") || hp_shipped_has(operand);
}

static bool run_check(const HpArguments *arguments, GError **error)
{
    bool is_recipe = names_recipe(arguments->operand);
    uint64_t n_episodes = is_recipe ? 1 : 3, seconds = 20;
    if (!hp_flag_count(arguments, "episodes", 1, MAX_EPISODES, &n_episodes, error))
        return false;
    if (is_recipe && !hp_flag_count(arguments, "seconds", 1, MAX_SECONDS, &seconds, error))
        return false;
    g_autoptr(json_t) report =
        is_recipe ? hp_check_recipe_new(arguments->operand, arguments->overrides, n_episodes,
                                        (double)seconds, error)
                  : hp_check_env_new(arguments->operand, arguments->overrides, n_episodes, error);
    if (!report)
        return false;
    size_t n_faults = json_array_size(json_object_get(report, "faults"));
    json_object_set_new(report, "ok", json_boolean(n_faults == 0));
    if (arguments->json)
        hp_print_json_take(json_incref(report));
    else
        print_report(report);
    return n_faults == 0 ||
           hp_fail(error, HP_ERROR_INPUT, "the %s has %zu fault%s",
                   is_recipe ? "recipe" : "environment", n_faults, n_faults == 1 ? "" : "s");
}

const HpCommand hp_command_check = {
    .name = "check",
    .operand = "RECIPE|ENV",
    .keys = HP_KEYS_ALL,
    .summary = "Try a recipe or an environment, with real actions, and say what is wrong with it.",
    .flags =
        (const HpFlag[]){
            {"episodes", "N", "how many to check in each split (default: 3, or 1 for a recipe)"},
            {"seconds", "N", "the most time for each trial of a recipe (default: 20)"},
            {0}},
    .run = run_check,
};
