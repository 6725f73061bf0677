#include "report/trees.h"

#include "base/random.h"
#include "report/html.h"

enum { TURNS_PER_READ = 256 };
enum { MAX_MISSES = 4 };     /* trees of a stratum that don't fit, before it is given up */
#define MAX_LETTERS "100000" /* of an observation */

/* ---- Reading one ---- */

#define TURNS_QUERY(marks)                                                                         \
    "SELECT id, parent, text, NULLIF(action, text) AS action, action IS NULL AND parent IS NOT "   \
    "NULL AS no_action, hint, gold, substr(observation, 1, " MAX_LETTERS ") AS observation, "      \
    "max(length(observation) - " MAX_LETTERS ", 0) AS cut, reward" marks                           \
    " FROM turns WHERE id BETWEEN ? AND ? ORDER BY id"

/* NULL after an error. */
static const char *choose_turns_query(HpStore *store, GError **error)
{
    g_autoptr(json_t) rows = hp_database_query_take(
        hp_store_get_database(store),
        "SELECT 1 FROM pragma_table_info('turns') WHERE name = 'marks'", NULL, error);
    if (!rows)
        return NULL;
    return json_array_size(rows) ? TURNS_QUERY(", marks") : TURNS_QUERY("");
}

/* The page reads what is missing as null or 0. */
static void append_rows(GString *text, const json_t *rows)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i), *value = NULL;
        const char *key = NULL;
        void *next = NULL;
        json_object_foreach_safe(row, next, key, value)
        {
            if (json_is_null(value) || (json_is_number(value) && json_number_value(value) == 0))
                json_object_del(row, key);
        }
        g_string_append(text, text->str[text->len - 1] == '[' ? "" : ",");
        hp_report_append_json(text, row);
    }
}

/* The trees of one kind in one stage of a run. */
typedef struct {
    size_t run;
    HpStore *store;
    const char *turns_query;
    GPtrArray *trees; /* HpStoredTree, the most wanted first */
    size_t n_tried, n_misses, n_bytes;
} Stratum;

/* It may stop halfway once the text is longer than `limit`. */
static bool append_tree(const Stratum *from, const HpStoredTree *tree, size_t limit, GString *text,
                        GError **error)
{
    HpDatabase *database = hp_store_get_database(from->store);
    g_autoptr(json_t) episodes = hp_database_query_take(
        database, "SELECT * FROM episodes WHERE id BETWEEN ? AND ? ORDER BY id",
        json_pack("[I, I]", tree->first_episode, tree->last_episode), error);
    if (!episodes)
        return false;
    static const char *const shared[] = {"stage", "step", "seed", "task", "task_kind"};
    for (size_t i = 1; i < json_array_size(episodes); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(shared); j++)
            json_object_del(json_array_get(episodes, i), shared[j]);
    g_string_append_printf(text, "{\"run\":%zu,\"episodes\":[", from->run);
    append_rows(text, episodes);
    g_string_append(text, "],\"turns\":[");
    for (json_int_t id = tree->first_turn; id <= tree->last_turn && text->len <= limit;
         id += TURNS_PER_READ) {
        g_autoptr(json_t) turns = hp_database_query_take(
            database, from->turns_query,
            json_pack("[I, I]", id, MIN(id + TURNS_PER_READ - 1, tree->last_turn)), error);
        if (!turns)
            return false;
        if (json_array_size(turns) == 0)
            return hp_fail(error, HP_ERROR_INPUT, "%s is damaged: it has lost turn %lld",
                           hp_store_get_folder(from->store), id);
        append_rows(text, turns);
    }
    g_string_append(text, "]}");
    return true;
}

/* ---- Choosing ---- */

typedef enum { CUT_SHORT, EVALUATED, PIVOTAL, MIXED, LOST, WON_OR_SCRIPTED, N_SORTS } Sort;

static Sort sort_of(const HpStoredTree *tree)
{
    if (tree->step == 0)
        return EVALUATED;
    if (tree->was_cut_short)
        return CUT_SHORT;
    if (tree->has_pivot)
        return PIVOTAL;
    return tree->n_won == tree->n_tries ? WON_OR_SCRIPTED : tree->n_won ? MIXED : LOST;
}

static uint64_t task_rank(const HpStoredTree *tree)
{
    return hp_random_fork(hp_random_seed(0), tree->task_hash).key;
}

static int by_task_rank(const void *a, const void *b)
{
    uint64_t x = task_rank(*(const HpStoredTree *const *)a);
    uint64_t y = task_rank(*(const HpStoredTree *const *)b);
    return (x > y) - (x < y);
}

/* The last, then the middle, the quarters and so on: wherever the list is cut, what comes before is
 * spread evenly. */
static GPtrArray *spread_new(const GPtrArray *trees)
{
    GPtrArray *spread = g_ptr_array_sized_new(trees->len);
    guint n_bits = g_bit_storage(trees->len);
    for (size_t i = 0; i < (size_t)1 << n_bits; i++) {
        size_t reversed = 0;
        for (guint bit = 0; bit < n_bits; bit++)
            reversed = reversed << 1 | (i >> bit & 1);
        if (reversed < trees->len)
            g_ptr_array_add(spread, trees->pdata[trees->len - 1 - reversed]);
    }
    return spread;
}

static void stratum_clear(void *data)
{
    g_ptr_array_unref(((Stratum *)data)->trees);
}

static void add_strata(GArray *strata, Stratum stratum, GArray *trees)
{
    for (size_t next = 0; next < trees->len;) {
        int stage = g_array_index(trees, HpStoredTree, next).stage;
        GPtrArray *sorts[N_SORTS];
        for (Sort sort = 0; sort < N_SORTS; sort++)
            sorts[sort] = g_ptr_array_new();
        for (; next < trees->len && g_array_index(trees, HpStoredTree, next).stage == stage;
             next++) {
            HpStoredTree *tree = &g_array_index(trees, HpStoredTree, next);
            g_ptr_array_add(sorts[sort_of(tree)], tree);
        }
        g_ptr_array_sort(sorts[EVALUATED], by_task_rank);
        for (Sort sort = 0; sort < N_SORTS; sort++) {
            stratum.trees =
                sort == EVALUATED ? g_ptr_array_ref(sorts[sort]) : spread_new(sorts[sort]);
            g_array_append_val(strata, stratum);
            g_ptr_array_unref(sorts[sort]);
        }
    }
}

/* That which has trees left and has had the least room; NULL if there is none. */
static Stratum *find_least_filled(GArray *strata)
{
    Stratum *least_filled = NULL;
    for (size_t i = 0; i < strata->len; i++) {
        Stratum *stratum = &g_array_index(strata, Stratum, i);
        if (stratum->n_tried < stratum->trees->len && stratum->n_misses < MAX_MISSES &&
            (!least_filled || stratum->n_bytes < least_filled->n_bytes))
            least_filled = stratum;
    }
    return least_filled;
}

bool hp_report_trees_append(const HpReportRun *runs, size_t n_runs, size_t max_bytes, GString *text,
                            GError **error)
{
    g_autoptr(GArray) strata = g_array_new(FALSE, FALSE, sizeof(Stratum));
    g_array_set_clear_func(strata, stratum_clear);
    for (size_t i = 0; i < n_runs; i++) {
        const char *query = choose_turns_query(runs[i].store, error);
        if (!query)
            return false;
        add_strata(strata, (Stratum){i, runs[i].store, .turns_query = query}, runs[i].trees);
    }
    size_t start = text->len, limit = start + max_bytes;
    for (Stratum *stratum = NULL; (stratum = find_least_filled(strata));) {
        HpStoredTree *tree = stratum->trees->pdata[stratum->n_tried++];
        size_t before = text->len;
        g_string_append(text, before > start ? ",\n" : "");
        if (!append_tree(stratum, tree, limit, text, error))
            return false;
        tree->is_kept = text->len <= limit;
        if (!tree->is_kept)
            g_string_truncate(text, before);
        stratum->n_misses += !tree->is_kept;
        stratum->n_bytes += text->len - before;
    }
    return true;
}
