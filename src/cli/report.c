/* hairpin report: one offline page about runs. */
#include "report/report.h"

#include "cli/command.h"
#include "cli/print.h"
#include "run/store.h"

enum { MAX_RUNS = 40 };
enum { MAX_MEGABYTES = 400 }; /* a browser's longest string is 512 MiB */

static void print_part(const json_t *part)
{
    int stage = (int)hp_json_get_number(part, "stage");
    double n = hp_json_get_number(part, "episodes");
    printf("  %.0f of %.0f from ", n - hp_json_get_number(part, "kept"), n);
    if (stage == HP_STAGE_START)
        printf("the first evaluation\n");
    else
        printf("the %s of stage %d\n", hp_json_get_string(part, "part"), stage);
}

static void print_result(const json_t *result)
{
    g_autofree char *size = g_format_size((guint64)hp_json_get_number(result, "bytes"));
    g_autofree char *wrote = g_strdup_printf("%s (%s)", hp_json_get_string(result, "out"), size);
    hp_print_text(stdout, "Wrote ", wrote);
    const json_t *runs = json_object_get(result, "runs");
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i), *parts = json_object_get(run, "left_out");
        g_autofree char *line = g_strdup_printf(
            "%s%s: %.0f of %.0f episodes%s", hp_json_get_string(run, "run"),
            json_is_true(json_object_get(run, "finished")) ? "" : ", as of its last checkpoint",
            hp_json_get_number(run, "kept"), hp_json_get_number(run, "episodes"),
            json_array_size(parts) ? ". To fit --megabytes, it leaves out" : "");
        hp_print_text(stdout, "", line);
        for (size_t j = 0; j < json_array_size(parts); j++)
            print_part(json_array_get(parts, j));
    }
}

static bool run_report(const HpArguments *arguments, GError **error)
{
    uint64_t megabytes = HP_REPORT_MEGABYTES;
    if (!hp_flag_count(arguments, "megabytes", 1, MAX_MEGABYTES, &megabytes, error))
        return false;
    size_t n_runs = g_strv_length(arguments->operands);
    if (n_runs > MAX_RUNS)
        return hp_fail(error, HP_ERROR_USAGE, "a report takes at most %d runs, not %zu", MAX_RUNS,
                       n_runs);
    g_autofree char *usual =
        g_build_filename(n_runs == 1 ? arguments->operand : "", "report.html", NULL);
    g_autoptr(json_t) result =
        hp_report_write((const char *const *)arguments->operands,
                        hp_flag_text(arguments, "out", usual), megabytes * 1000000, error);
    if (!result)
        return false;
    if (arguments->json)
        hp_print_json_take(g_steal_pointer(&result));
    else
        print_result(result);
    return true;
}

const HpCommand hp_command_report = {
    .name = "report",
    .operand = "RUN",
    .many_operands = true,
    .summary = "Write one offline HTML page with the runs' curves, costs and episodes.",
    .flags =
        (const HpFlag[]){
            {"out", "FILE", "the page (default: RUN/report.html, or report.html for several)"},
            {"megabytes", "N",
             "the size that it stays under by leaving episodes out (default: 20)"},
            {0}},
    .run = run_report,
};
