/* An evaluation with search, as lines for a person. */
#include "eval/search_evaluation.h"

#include "run/evaluation.h"

static void add_row(GString *text, const char *name, const json_t *row)
{
    double n = hp_json_get_number(row, "tasks");
    g_string_append_printf(text, "%-9s  %6.1f%%  %5.1f to %5.1f  %6.3f  %9.0f  %6.0f", name,
                           100 * hp_json_get_number(row, "success"), hp_interval_percent(row, 0),
                           hp_interval_percent(row, 1), hp_json_get_number(row, "reward"),
                           hp_json_get_number(row, "truncated"), hp_json_get_number(row, "errors"));
    if (json_object_get(row, "tries"))
        g_string_append_printf(
            text, "  %5.1f  %6.0f  %8.0f  %7.0f", hp_json_get_number(row, "tries") / n,
            hp_json_get_number(row, "tokens") / n, hp_json_get_number(row, "computed_tokens") / n,
            hp_json_get_number(row, "afresh_tokens") / n);
    g_string_append_c(text, '\n');
}

static void add_critic(GString *text, const json_t *critic)
{
    g_string_append_printf(
        text, "Critic %s: %.0f rankings, %.0f unreadable.", hp_json_get_string(critic, "name"),
        hp_json_get_number(critic, "rankings"), hp_json_get_number(critic, "unreadable"));
    if (json_object_get(critic, "agreement"))
        g_string_append_printf(text,
                               " The expert accepts its first choice in %.1f%% (%.1f to %.1f) of "
                               "%.0f; by chance, %.1f%%.",
                               100 * hp_json_get_number(critic, "agreement"),
                               hp_interval_percent(critic, 0), hp_interval_percent(critic, 1),
                               hp_json_get_number(critic, "compared"),
                               100 * hp_json_get_number(critic, "chance"));
    g_string_append_c(text, '\n');
}

char *hp_search_table_new(const json_t *evaluation)
{
    GString *text = g_string_new(NULL);
    g_string_append_printf(text, "%.0f tasks, %s decoding, a budget of %.0f tokens for each\n",
                           hp_json_get_number(evaluation, "tasks"),
                           hp_json_get_string(evaluation, "decoding"),
                           hp_json_get_number(evaluation, "budget_tokens"));
    g_string_append(text, "           success    95% interval  reward  truncated  errors"
                          "  tries  tokens  computed   afresh\n");
    add_row(text, "one try", json_object_get(evaluation, "one_try"));
    add_row(text, "best-of-n", json_object_get(evaluation, "best_of_n"));
    add_row(text, "search", evaluation);

    const json_t *gain = json_object_get(evaluation, "over_best_of_n");
    g_string_append_printf(text, "Search over best-of-n: %+.1f points (%+.1f to %+.1f).\n",
                           100 * hp_json_get_number(gain, "gain"), hp_interval_percent(gain, 0),
                           hp_interval_percent(gain, 1));
    if (hp_json_get_number(evaluation, "computed_tokens") > 0)
        g_string_append_printf(
            text,
            "Tries and tokens are means over tasks. With each prompt afresh, search "
            "would compute %.1f times as many.\n",
            hp_json_get_number(evaluation, "afresh_tokens") /
                hp_json_get_number(evaluation, "computed_tokens"));
    add_critic(text, json_object_get(evaluation, "critic"));

    const json_t *sees = json_object_get(evaluation, "sees");
    for (size_t i = 0; i < json_array_size(sees); i++)
        g_string_append_printf(text, "%s\n", json_string_value(json_array_get(sees, i)));
    const json_t *dropped = json_object_get(evaluation, "dropped");
    if (json_array_size(dropped) > 0)
        g_string_append_printf(text, "Search lost %zu branch(es) to errors. First, %s\n",
                               json_array_size(dropped),
                               json_string_value(json_array_get(dropped, 0)));
    return g_string_free(text, FALSE);
}
