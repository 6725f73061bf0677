#include "report/report.h"

#include "base/file.h"
#include "report/figures.h"
#include "report/html.h"
#include "report/trees.h"
#include "run/summary.h"

/* Of a stage's curves: at most, at least, and for all the runs' stages together. */
enum { MAX_POINTS = 200, MIN_POINTS = 10, ALL_POINTS = 4000 };

static void run_clear(void *data)
{
    HpReportRun *run = data;
    hp_store_free(run->store);
    g_clear_pointer(&run->trees, g_array_unref);
}

static GArray *open_runs(const char *const *folders, GError **error)
{
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(HpReportRun));
    g_array_set_clear_func(runs, run_clear);
    for (; *folders; folders++) {
        HpReportRun run = {.store = hp_store_open(*folders, false, error)};
        if (!run.store)
            return NULL;
        g_array_append_val(runs, run);
    }
    return g_steal_pointer(&runs);
}

static size_t choose_max_points(const GArray *runs)
{
    size_t n_stages = 0;
    for (size_t i = 0; i < runs->len; i++) {
        const json_t *plan = hp_store_get_plan(g_array_index(runs, HpReportRun, i).store);
        n_stages += json_array_size(json_object_get(plan, "stages"));
    }
    return CLAMP(ALL_POINTS / MAX(n_stages, 1), MIN_POINTS, MAX_POINTS);
}

/* The summary and the last episode's id are read at one moment. A run that is under way then only
 * adds rows, so the rest can be read without holding it up. */
static json_t *figures_new(HpReportRun *run, size_t max_points, GError **error)
{
    HpDatabase *database = hp_store_get_database(run->store);
    g_autoptr(json_t) last =
        hp_database_script(database, "BEGIN", error)
            ? hp_database_query_take(database, "SELECT max(id) AS id FROM episodes", NULL, error)
            : NULL;
    g_autoptr(json_t) summary = last ? hp_run_summary_new(run->store, error) : NULL;
    if (!summary || !hp_database_script(database, "COMMIT", error))
        return NULL;
    json_int_t last_id = json_integer_value(json_object_get(json_array_get(last, 0), "id"));
    run->trees = hp_stored_trees_list(run->store, last_id, error);
    if (!run->trees)
        return NULL;
    hp_report_figures(summary, run->trees, max_points);
    return g_steal_pointer(&summary);
}

static json_t *account_new(const json_t *figures, const GArray *trees)
{
    json_t *left_out = json_array();
    json_int_t n_episodes = 0, n_kept = 0, n_in_part = 0, n_kept_of_part = 0;
    for (size_t i = 0; i < trees->len; i++) {
        const HpStoredTree *tree = &g_array_index(trees, HpStoredTree, i), *next = tree + 1;
        n_in_part += (json_int_t)tree->n_episodes;
        n_kept_of_part += tree->is_kept ? (json_int_t)tree->n_episodes : 0;
        if (i + 1 < trees->len && next->stage == tree->stage && !next->step == !tree->step)
            continue;
        if (n_kept_of_part < n_in_part)
            json_array_append_new(left_out,
                                  json_pack("{s:i, s:s, s:I, s:I}", "stage", tree->stage, "part",
                                            tree->step ? "training" : "evaluation", "episodes",
                                            n_in_part, "kept", n_kept_of_part));
        n_episodes += n_in_part;
        n_kept += n_kept_of_part;
        n_in_part = n_kept_of_part = 0;
    }
    return json_pack("{s:O, s:O, s:I, s:I, s:o}", "run", json_object_get(figures, "run"),
                     "finished", json_object_get(figures, "finished"), "episodes", n_episodes,
                     "kept", n_kept, "left_out", left_out);
}

/* The page's data is {"version", "made" (Unix time), "runs" (their figures), "trees"}. */
static GString *page_new(const GArray *runs, const json_t *figures, size_t max_bytes,
                         GError **error)
{
    g_autoptr(GString) page = hp_report_head_new();
    g_autofree char *markup = hp_report_tail_dup(), *tail = g_strconcat("]}", markup, NULL);
    g_string_append_printf(page, "{\"version\":\"" HAIRPIN_VERSION "\",\"made\":%lld,\"runs\":",
                           (long long)(g_get_real_time() / G_USEC_PER_SEC));
    hp_report_append_json(page, figures);
    g_string_append(page, ",\"trees\":[\n");
    size_t n_fixed = page->len + strlen(tail);
    if (n_fixed > max_bytes) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "without any episode, the report takes %.1f MB: raise --megabytes",
                    (double)n_fixed / 1e6);
        return NULL;
    }
    if (!hp_report_trees_append((const HpReportRun *)runs->data, runs->len, max_bytes - n_fixed,
                                page, error))
        return NULL;
    return g_string_append(g_steal_pointer(&page), tail);
}

json_t *hp_report_write(const char *const *folders, const char *path, size_t limit_bytes,
                        GError **error)
{
    g_autoptr(GArray) runs = open_runs(folders, error);
    if (!runs || !hp_report_check_path(path, error))
        return NULL;
    g_autoptr(json_t) figures = json_array();
    size_t max_points = choose_max_points(runs);
    for (size_t i = 0; i < runs->len; i++)
        if (json_array_append_new(
                figures, figures_new(&g_array_index(runs, HpReportRun, i), max_points, error)) != 0)
            return NULL;
    g_autoptr(GString) page = page_new(runs, figures, limit_bytes - 1, error);
    if (!page || !hp_write_file(path, page->str, page->len, error))
        return NULL;
    json_t *accounts = json_array();
    for (size_t i = 0; i < runs->len; i++)
        json_array_append_new(accounts, account_new(json_array_get(figures, i),
                                                    g_array_index(runs, HpReportRun, i).trees));
    return json_pack("{s:o, s:I, s:o}", "out", hp_json_string_new(path), "bytes",
                     (json_int_t)page->len, "runs", accounts);
}
