/* hairpin compare: whether a change helped, from runs and saved evaluations. */
#include "cli/command.h"
#include "cli/print.h"
#include "cli/table.h"
#include "eval/comparison.h"
#include "eval/result.h"
#include "run/evaluation.h"

/* Empty where the number isn't known. */
static void add_number(HpTable *table, const json_t *object, const char *key, int decimals,
                       bool is_share)
{
    if (json_is_number(json_object_get(object, key)))
        hp_table_add(table, "%.*f%s", decimals,
                     hp_json_get_number(object, key) * (is_share ? 100 : 1), is_share ? "%" : "");
    else
        hp_table_add(table, "%s", "");
}

static void add_text(HpTable *table, const json_t *text, const char *fallback)
{
    hp_table_add(table, "%s", json_is_string(text) ? json_string_value(text) : fallback);
}

static const char *verdict_of(const json_t *gain)
{
    if (json_is_true(json_object_get(gain, "within_noise")))
        return "within noise";
    bool is_better = hp_interval_percent(gain, 0) > 0;
    if (json_is_true(json_object_get(gain, "covers_seeds")))
        return is_better ? "better" : "worse";
    return is_better ? "better with this seed" : "worse with this seed";
}

static void add_success(HpTable *table, const json_t *figures)
{
    const json_t *gain = json_object_get(figures, "gain");
    hp_table_add(table, "%5.1f%% [%.1f, %.1f]", 100 * hp_json_get_number(figures, "success"),
                 hp_interval_percent(figures, 0), hp_interval_percent(figures, 1));
    if (!json_is_object(gain))
        return;
    hp_table_add(table, "%+5.1f [%+.1f, %+.1f]", 100 * hp_json_get_number(gain, "gain"),
                 hp_interval_percent(gain, 0), hp_interval_percent(gain, 1));
    hp_table_add(table, "%s", verdict_of(gain));
}

static void print_groups(const json_t *groups)
{
    g_autoptr(HpTable) table = hp_table_new(SIZE_MAX), sweeps = hp_table_new(SIZE_MAX);
    hp_table_add_headings(table, "group|runs|success|gain over 1|");
    hp_table_add_headings(sweeps, "group|tries|won in all|gain over 1|");
    bool has_tries = false;
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i), *runs = json_object_get(group, "runs");
        const char *name = hp_json_get_string(json_array_get(runs, 0), "name");
        hp_table_add_row(table);
        hp_table_add(table, "%zu", i + 1);
        if (json_array_size(runs) > 1)
            hp_table_add(table, "%s and %zu more", name, json_array_size(runs) - 1);
        else
            hp_table_add(table, "%s", name);
        add_success(table, group);
        const json_t *all = json_object_get(group, "all_tries");
        if (!json_is_object(all))
            continue;
        has_tries = true;
        hp_table_add_row(sweeps);
        hp_table_add(sweeps, "%zu", i + 1);
        add_number(sweeps, all, "tries", 0, false);
        add_success(sweeps, all);
    }
    hp_table_print(table);
    if (has_tries)
        hp_table_print(sweeps);
}

static void start_row(HpTable *table, size_t group, const json_t *run)
{
    hp_table_add_row(table);
    hp_table_add(table, "%zu", group + 1);
    add_text(table, json_object_get(run, "name"), "");
}

static void add_play(HpTable *table, const json_t *run)
{
    double n_cut = hp_json_get_number(run, "truncated") + hp_json_get_number(run, "errors");
    add_text(table, json_object_get(run, "seed"), "");
    add_text(table, json_object_get(run, "decoding"), "");
    add_number(table, run, "success", 1, true);
    add_number(table, run, "reward", 3, false);
    add_number(table, run, "turns", 1, false);
    add_number(table, run, "invalid", 1, true);
    add_number(table, run, "episode_tokens", 0, false);
    if (n_cut > 0)
        hp_table_add(table, "%.0f", n_cut);
}

static bool add_budget(HpTable *table, size_t group, const json_t *run, const char *key)
{
    const json_t *budget = json_object_get(run, key);
    if (!json_is_object(budget))
        return false;
    start_row(table, group, run);
    hp_table_add(table, "%s", g_str_equal(key, "cost") ? "evaluation" : key);
    add_number(table, budget, "computed_tokens", 0, false);
    add_number(table, budget, "seconds", 0, false);
    add_number(table, budget, "teacher_calls", 0, false);
    add_number(table, budget, "hosted_tokens", 0, false);
    return true;
}

static void print_runs(const json_t *groups)
{
    g_autoptr(HpTable) play = hp_table_new(4), budgets = hp_table_new(3);
    hp_table_add_headings(play,
                          "group|run|seed|decoding|success|reward|turns|invalid|tokens|cut short");
    hp_table_add_headings(budgets,
                          "group|run|spent on|computed tokens|seconds|teacher calls|hosted tokens");
    bool has_budgets = false;
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *runs = json_object_get(json_array_get(groups, i), "runs");
        for (size_t j = 0; j < json_array_size(runs); j++) {
            const json_t *run = json_array_get(runs, j);
            start_row(play, i, run);
            add_play(play, run);
            has_budgets |= add_budget(budgets, i, run, "training");
            has_budgets |= add_budget(budgets, i, run, "cost");
        }
    }
    hp_table_print(play);
    if (has_budgets)
        hp_table_print(budgets);
}

static void print_differences(json_t *differences, size_t n_groups)
{
    g_autoptr(HpTable) table = hp_table_new(SIZE_MAX);
    hp_table_add_headings(table, "setting");
    for (size_t i = 0; i < n_groups; i++)
        hp_table_add(table, "group %zu", i + 1);
    for (void *at = json_object_iter(differences); at;
         at = json_object_iter_next(differences, at)) {
        hp_table_add_row(table);
        hp_table_add(table, "%s", json_object_iter_key(at));
        for (size_t i = 0; i < n_groups; i++)
            add_text(table, json_array_get(json_object_iter_value(at), i), "-");
    }
    if (json_object_size(differences))
        hp_table_print(table);
}

static void print_notes(const json_t *comparison)
{
    const json_t *groups = json_object_get(comparison, "groups");
    const json_t *notes = json_object_get(comparison, "notes");
    bool covers_seeds = true;
    for (size_t i = 0; i < json_array_size(groups); i++)
        covers_seeds &= json_is_true(json_object_get(json_array_get(groups, i), "covers_seeds"));
    if (!covers_seeds || json_array_size(notes))
        putchar('\n');
    if (!covers_seeds)
        puts("Note: Where a group is one run, intervals cover the choice of tasks but not the luck "
             "of training.\n      For that, train with three seeds or more.");
    for (size_t i = 0; i < json_array_size(notes); i++)
        hp_print_text(stdout, "Note: ", json_string_value(json_array_get(notes, i)));
}

static void print_comparison(const json_t *comparison)
{
    const json_t *groups = json_object_get(comparison, "groups");
    const char *split = hp_json_get_string(comparison, "split");
    g_autofree char *heading = g_strdup_printf(
        "%.0f %s tasks of %s, with 95%% intervals:", hp_json_get_number(comparison, "tasks"),
        split ? split : "held-out", hp_json_get_string(comparison, "env"));
    hp_print_text(stdout, "", heading);
    print_groups(groups);
    print_runs(groups);
    print_differences(json_object_get(comparison, "differences"), json_array_size(groups));
    print_notes(comparison);
}

static bool run_compare(const HpArguments *arguments, GError **error)
{
    g_autoptr(json_t) entrants = json_array();
    for (char **operand = arguments->operands; *operand; operand++)
        if (json_array_append_new(entrants, hp_result_load(*operand, error)))
            return false;
    bool any_env = hp_flag_text(arguments, "same-env", NULL);
    g_autoptr(json_t) comparison = hp_comparison_new(entrants, any_env, error);
    if (!comparison)
        return false;
    if (arguments->json)
        hp_print_json_take(g_steal_pointer(&comparison));
    else
        print_comparison(comparison);
    return true;
}

const HpCommand hp_command_compare = {
    .name = "compare",
    .operand = "RUN|FILE",
    .many_operands = true,
    .summary = "Pool runs and saved evaluations over seeds, and pair them by task with the first.",
    .flags = (const HpFlag[]){{"same-env", NULL,
                               "take environments of different names, such as one that was moved, "
                               "to be the same"},
                              {0}},
    .run = run_compare,
};
