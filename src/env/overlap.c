/* Different tasks may begin alike, as two games do that hide their things in different places of
 * one room. How often training tasks begin like each other says how often a held-out one will by
 * chance, and more than that is a leak.
 *
 * Chance also explains a list that holds each problem many times. So where it explains many
 * matches, some are played: two tasks that answer the same actions alike, under different seeds,
 * are one. */
#include "env/overlap.h"

#include "base/random.h"
#include "env/conformance.h"

#include <math.h>

/* Matches to allow for where only some training tasks were read, so that chance is less known. */
enum { SLACK = 4 };
/* With fewer different starts, as in a game that always begins with its rules, a start says nothing
 * of which task it is. */
enum { MIN_TELLING_STARTS = 5 };
enum { MAX_PAIRS_PLAYED = 8, MAX_TURNS_PLAYED = 12, MAX_READ_FOR_A_RUN = 2000 };
static const double leaking_share = 0.2; /* of a split, where chance explains the matches */

typedef struct {
    double seconds;
    size_t max_tasks; /* to read in each split */
} Budget;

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
static Split split_read(const HpEnv *env, const char *name, Budget budget)
{
    Split split = {.openings = g_array_new(FALSE, FALSE, sizeof(Opening))};
    const char *const *listed = hp_env_get_tasks(env, name, &split.n_tasks, NULL);
    if (!listed)
        return split;
    g_autofree const char **tasks = g_memdup2(listed, split.n_tasks * sizeof *tasks);
    HpRandom random = hp_random_seed(0);
    hp_random_shuffle(&random, tasks, split.n_tasks, sizeof *tasks);
    g_autoptr(GTimer) timer = g_timer_new();
    for (size_t i = 0;
         i < MIN(split.n_tasks, budget.max_tasks) && g_timer_elapsed(timer, NULL) < budget.seconds;
         i++) {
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

/* A digest of an episode in which the expert plays, or else chance, with the same draws for every
 * task. 0 if it breaks. */
static uint64_t play(const HpEnv *env, const char *task, uint64_t seed)
{
    HpStep step;
    HpRandom random = hp_random_seed(0), digest = hp_random_seed(0);
    g_autoptr(HpEnvState) state = hp_env_reset(env, task, seed, &step, NULL);
    for (unsigned turn = 0; state; turn++) {
        g_autofree char *reply =
            g_strdup_printf("%.17g %d %s", step.reward, step.success, step.observation);
        digest = hp_random_fork_text(digest, reply);
        if (step.done || turn == MIN(hp_env_turn_limit(env), MAX_TURNS_PLAYED))
            return digest.key;
        const char *const *advice = hp_env_get_expert(state);
        g_autofree char *action =
            g_strdup(advice ? *advice : hp_env_get_random_action(state, &random));
        digest = hp_random_fork_text(digest, action);
        if (!hp_env_step(state, action, &step, NULL))
            break;
    }
    return 0;
}

/* Held-out tasks that begin like a training task. */
typedef struct {
    size_t n_tasks, n_played, n_identical;
    const char *own, *other; /* an example */
} Matches;

static Matches find_matches(const HpEnv *env, const Training *training, const Split *split,
                            double play_seconds)
{
    Matches matches = {0};
    g_autoptr(GTimer) timer = g_timer_new();
    for (size_t i = 0; i < split->openings->len; i++) {
        const Opening *opening = &g_array_index(split->openings, Opening, i);
        const Opening *match = g_hash_table_lookup(training->by_start, &opening->start);
        if (!match)
            continue;
        matches.n_tasks++;
        bool is_identical = false;
        if (matches.n_played < MAX_PAIRS_PLAYED && g_timer_elapsed(timer, NULL) < play_seconds) {
            uint64_t digest = play(env, opening->task, 2 * matches.n_played + 1);
            is_identical = digest && digest == play(env, match->task, 2 * matches.n_played + 2);
            matches.n_played++;
        }
        matches.n_identical += is_identical;
        if (is_identical || matches.n_identical == 0) {
            matches.own = opening->task;
            matches.other = match->task;
        }
    }
    return matches;
}

static size_t compare_starts(const HpEnv *env, const Training *training, const Split *split,
                             const char *name, double seconds, json_t *report)
{
    bool is_known_distinct = hp_env_has(env, HP_ENV_HAS_DISTINCT_TASKS);
    bool plays = !is_known_distinct && training->chance > 0 &&
                 g_hash_table_size(training->by_start) >= MIN_TELLING_STARTS;
    Matches matches = find_matches(env, training, split, plays ? seconds : 0);
    if (matches.n_tasks == 0)
        return 0;
    double n_same = (double)matches.n_tasks, expected = training->chance * split->openings->len;
    bool is_beyond_chance =
        n_same > expected + 4 * sqrt(expected) + (training->is_whole ? 0 : SLACK);
    bool are_copies = 2 * matches.n_identical > matches.n_played &&
                      n_same >= leaking_share * split->openings->len;
    bool is_leak = !is_known_distinct && (is_beyond_chance || are_copies);

    g_autoptr(GString) finding = g_string_new(is_leak ? "The splits overlap: " : "");
    g_string_append_printf(
        finding, "%zu of %u tasks of %s begin exactly like a training task, such as %s like %s.",
        matches.n_tasks, split->openings->len, name, matches.own, matches.other);
    if (matches.n_identical > 0)
        g_string_append_printf(finding,
                               " Of %zu such pairs that were played, %zu also went on alike.",
                               matches.n_played, matches.n_identical);
    else if (expected > 0)
        g_string_append_printf(
            finding,
            " Chance explains about %.0f, since %.1f%% of the training tasks begin like another.",
            expected, 100 * training->chance);
    if (is_leak)
        g_string_append(finding,
                        " Give each problem one task, in one split. If these do differ, in what "
                        "is hidden, say \"distinct_tasks\": true with the list of tasks.");
    bool is_harmless = is_known_distinct || (expected > 0 && matches.n_identical == 0);
    json_array_append_new(json_object_get(report, is_leak       ? "faults"
                                                  : is_harmless ? "notes"
                                                                : "warnings"),
                          hp_json_string_new(finding->str));
    return matches.n_tasks;
}

static json_t *counts_new(const Split *split)
{
    return json_pack("{s:I, s:I}", "tasks", (json_int_t)split->n_tasks, "read",
                     (json_int_t)split->openings->len);
}

static void compare_splits(const HpEnv *env, const char *extra_split, Budget budget, json_t *report)
{
    g_auto(Split) train = split_read(env, "train", (Budget){budget.seconds / 2, budget.max_tasks});
    g_autoptr(GHashTable) by_start = g_hash_table_new(g_int64_hash, g_int64_equal);
    Training training = {hp_env_get_tasks(env, "train", NULL, NULL), .by_start = by_start};
    index_openings(&training, &train);
    json_t *splits = json_object();
    const char *names[] = {"validation", "test", extra_split};
    for (size_t i = 0; training.ids && i < G_N_ELEMENTS(names); i++) {
        if (!names[i] || json_object_get(splits, names[i]))
            continue;
        size_t n_same_id = compare_ids(env, &training, names[i], report);
        g_auto(Split) split = split_read(
            env, names[i], (Budget){n_same_id ? 0 : budget.seconds / 4, budget.max_tasks});
        size_t n_same_start =
            compare_starts(env, &training, &split, names[i], budget.seconds / 4, report);
        json_t *counts = counts_new(&split);
        json_object_update_new(counts, json_pack("{s:I, s:I}", "same_id", (json_int_t)n_same_id,
                                                 "same_start", (json_int_t)n_same_start));
        json_object_set_new(splits, names[i], counts);
    }
    json_object_set_new(splits, "train", counts_new(&train));
    json_object_set_new(report, "splits", splits);
}

void hp_overlap_check(const HpEnv *env, const char *extra_split, double seconds, json_t *report)
{
    compare_splits(env, extra_split, (Budget){seconds, SIZE_MAX}, report);
}

/* The last sentence of a list is about the split that is evaluated on. NULL if there is none. */
static const char *get_last(const json_t *report, const char *key)
{
    const json_t *sentences = json_object_get(report, key);
    return json_string_value(json_array_get(sentences, json_array_size(sentences) - 1));
}

bool hp_overlap_refuse(const HpEnv *env, const char *extra_split, double seconds, char **warning,
                       GError **error)
{
    g_autoptr(json_t) report = json_pack("{s:[], s:[], s:[]}", "faults", "warnings", "notes");
    size_t max_tasks = hp_env_has(env, HP_ENV_HAS_DISTINCT_TASKS) ? 0 : MAX_READ_FOR_A_RUN;
    compare_splits(env, extra_split, (Budget){seconds, max_tasks}, report);
    *warning = g_strdup(get_last(report, "warnings"));
    const char *fault = get_last(report, "faults");
    /* An error has no capital and no full stop. */
    return !fault || hp_fail(error, HP_ERROR_INPUT, "%c%.*s", g_ascii_tolower(*fault),
                             (int)strlen(fault) - 2, fault + 1);
}
