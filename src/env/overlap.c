/* Different tasks may begin alike, as two games do that hide their things in different places of
 * one room. How often training tasks begin like each other says how often a held-out one will by
 * chance, and only more than that is a leak. */
#include "env/overlap.h"

#include "base/random.h"

#include <math.h>

/* Matches to allow for where only some training tasks were read, so that chance is less known. */
enum { SLACK = 4 };

typedef struct {
    guint64 start; /* the hash of its first observation */
    const char *task;
    bool has_twin;
} Opening;

typedef struct {
    size_t n_tasks;
    GArray *openings; /* of those that were read */
} Split;

static void split_clear(Split *split)
{
    g_array_unref(split->openings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Split, split_clear)

/* In a random order, since time may run out. A failure is left for the conformance suite. */
static Split split_read(const HpEnv *env, const char *name, double seconds)
{
    Split split = {.openings = g_array_new(FALSE, FALSE, sizeof(Opening))};
    const char *const *listed = hp_env_get_tasks(env, name, &split.n_tasks, NULL);
    if (!listed)
        return split;
    g_autofree const char **tasks = g_memdup2(listed, split.n_tasks * sizeof *tasks);
    HpRandom random = hp_random_seed(0);
    hp_random_shuffle(&random, tasks, split.n_tasks, sizeof *tasks);
    g_autoptr(GTimer) timer = g_timer_new();
    for (size_t i = 0; i < split.n_tasks && g_timer_elapsed(timer, NULL) < seconds; i++) {
        HpStep first;
        g_autoptr(HpEnvState) state = hp_env_reset(env, tasks[i], 0, &first, NULL);
        if (!state)
            continue;
        Opening opening = {hp_hash_bytes(first.observation, strlen(first.observation)), tasks[i],
                           false};
        g_array_append_val(split.openings, opening);
    }
    return split;
}

typedef struct {
    const char *const *ids;
    GHashTable *by_start; /* lends the first Opening of each */
    double chance;        /* the share of its tasks that begin like another */
    bool is_whole;
} Training;

static void index_openings(Training *training, const Split *split)
{
    size_t n_alike = 0;
    for (size_t i = 0; i < split->openings->len; i++) {
        Opening *opening = &g_array_index(split->openings, Opening, i);
        Opening *first = g_hash_table_lookup(training->by_start, &opening->start);
        if (!first) {
            g_hash_table_insert(training->by_start, &opening->start, opening);
            continue;
        }
        n_alike += first->has_twin ? 1 : 2;
        first->has_twin = true;
    }
    training->chance = (double)n_alike / MAX(split->openings->len, 1);
    training->is_whole = split->openings->len == split->n_tasks;
}

static size_t compare_ids(const HpEnv *env, const Training *training, const char *name,
                          json_t *report)
{
    const char *const *own = hp_env_get_tasks(env, name, NULL, NULL), *example = NULL;
    size_t n_same = 0;
    for (const char *const *other = training->ids; own && *own && *other;) {
        int order = strcmp(*own, *other);
        n_same += order == 0;
        example = order == 0 ? *own : example;
        own += order <= 0;
        other += order >= 0;
    }
    if (n_same > 0)
        json_array_append_new(json_object_get(report, "faults"),
                              json_sprintf("The splits overlap: %zu of the tasks of %s are also "
                                           "trained on, such as %s.",
                                           n_same, name, example));
    return n_same;
}

static size_t compare_starts(const Training *training, const Split *split, const char *name,
                             json_t *report)
{
    size_t n_same = 0;
    const char *own = NULL, *other = NULL;
    for (size_t i = 0; i < split->openings->len; i++) {
        const Opening *opening = &g_array_index(split->openings, Opening, i);
        const Opening *match = g_hash_table_lookup(training->by_start, &opening->start);
        if (!match)
            continue;
        n_same++;
        own = opening->task;
        other = match->task;
    }
    if (n_same == 0)
        return 0;
    double expected = training->chance * split->openings->len;
    bool is_leak =
        (double)n_same > expected + 4 * sqrt(expected) + (training->is_whole ? 0 : SLACK);
    g_autofree char *likewise = g_strdup_printf(
        " Chance explains about %.0f, since %.1f%% of the training tasks begin like another.",
        expected, 100 * training->chance);
    json_array_append_new(
        json_object_get(report, is_leak        ? "faults"
                                : expected > 0 ? "notes"
                                               : "warnings"),
        json_sprintf("%s%zu of %u tasks of %s begin exactly like a training task, such as %s like "
                     "%s.%s",
                     is_leak ? "The splits overlap: " : "", n_same, split->openings->len, name, own,
                     other, expected > 0 ? likewise : ""));
    return n_same;
}

static json_t *counts_new(const Split *split)
{
    return json_pack("{s:I, s:I}", "tasks", (json_int_t)split->n_tasks, "read",
                     (json_int_t)split->openings->len);
}

void hp_overlap_check(const HpEnv *env, const char *extra_split, double seconds, json_t *report)
{
    g_auto(Split) train = split_read(env, "train", seconds / 2);
    g_autoptr(GHashTable) by_start = g_hash_table_new(g_int64_hash, g_int64_equal);
    Training training = {hp_env_get_tasks(env, "train", NULL, NULL), .by_start = by_start};
    index_openings(&training, &train);
    json_t *splits = json_object();
    const char *names[] = {"validation", "test", extra_split};
    for (size_t i = 0; training.ids && i < G_N_ELEMENTS(names); i++) {
        if (!names[i] || json_object_get(splits, names[i]))
            continue;
        size_t n_same_id = compare_ids(env, &training, names[i], report);
        g_auto(Split) split = split_read(env, names[i], n_same_id ? 0 : seconds / 4);
        json_t *counts = counts_new(&split);
        json_object_update_new(
            counts, json_pack("{s:I, s:I}", "same_id", (json_int_t)n_same_id, "same_start",
                              (json_int_t)compare_starts(&training, &split, names[i], report)));
        json_object_set_new(splits, names[i], counts);
    }
    json_object_set_new(splits, "train", counts_new(&train));
    json_object_set_new(report, "splits", splits);
}
