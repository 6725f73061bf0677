#include "report/figures.h"

#include "run/statistics.h"
#include "run/step_record.h"

#include <math.h>

/* A point of the success curve pools neighbouring steps until it rests on this many tasks, but
 * reaches no further each way than that part of its stage. */
enum { POOLED_TASKS = 48, POOLED_PART = 8 };
enum { MAX_KINDS = 100 };

/* Attempts at one task are not independent, so an interval counts tasks, each with its share won.
 */
typedef struct {
    size_t n_tasks;
    double sum;
} Shares;

static void shares_add(Shares *shares, Shares more)
{
    shares->n_tasks += more.n_tasks;
    shares->sum += more.sum;
}

static HpEstimate shares_estimate(Shares shares)
{
    return hp_estimate_share(CLAMP(shares.sum / (double)shares.n_tasks, 0, 1), shares.n_tasks);
}

static void add_number(json_t *sums, const char *key, double value)
{
    json_object_set_new(sums, key, json_real(hp_json_get_number(sums, key) + value));
}

/* The object or array under `key`, where `empty` is put if there is none. Consumes `empty`. */
static json_t *get_or_take(json_t *object, const char *key, json_t *empty)
{
    if (json_object_get(object, key))
        json_decref(empty);
    else
        json_object_set_new(object, key, empty);
    return json_object_get(object, key);
}

/* ---- Curves ---- */

static json_t *pooled_new(const Shares *points, size_t n, size_t at)
{
    Shares pool = points[at];
    if (pool.n_tasks == 0)
        return json_null();
    for (size_t reach = 1; reach <= n / POOLED_PART && pool.n_tasks < POOLED_TASKS; reach++) {
        if (reach <= at)
            shares_add(&pool, points[at - reach]);
        if (at + reach < n)
            shares_add(&pool, points[at + reach]);
    }
    HpEstimate rate = shares_estimate(pool);
    return json_pack("[f, f, f, I]", rate.value, rate.low, rate.high, (json_int_t)pool.n_tasks);
}

/* Appends each metric's mean over steps [first, end) to its column, as row `row`. */
static void add_means(json_t *columns, size_t row, const json_t *history, size_t first, size_t end)
{
    g_autoptr(json_t) sums = json_object();
    g_autoptr(json_t) counts = json_object();
    const char *name = NULL;
    const json_t *value = NULL;
    for (size_t i = first; i < end; i++) {
        json_object_foreach(hp_history_step(history, i).metrics, name, value)
        {
            add_number(sums, name, json_number_value(value));
            add_number(counts, name, 1);
        }
    }
    json_object_foreach(sums, name, value)
    {
        json_t *column = get_or_take(columns, name, json_array());
        while (json_array_size(column) < row)
            json_array_append_new(column, json_null());
        json_array_append_new(
            column, json_real(json_number_value(value) / hp_json_get_number(counts, name)));
    }
}

/* `n_tasks` has, for each step from 1, those that the policy itself played. */
static json_t *curve_new(const json_t *history, const size_t *n_tasks, size_t max_points)
{
    size_t n_steps = json_array_size(history), n = MIN(n_steps, max_points);
    json_t *steps = json_array(), *tokens = json_array(), *times = json_array();
    json_t *metrics = json_object(), *success = json_array();
    g_autofree Shares *points = g_new0(Shares, n);
    double n_tokens = 0, seconds = 0;
    for (size_t i = 0, done = 0; i < n; i++) {
        size_t end = n_steps * (i + 1) / n;
        add_means(metrics, i, history, done, end);
        for (; done < end; done++) {
            HpStepRecord step = hp_history_step(history, done);
            n_tokens += (double)step.forward_tokens;
            seconds += step.seconds;
            double rate = hp_step_record_get(&step, HP_METRIC_SUCCESS);
            size_t weight = n_tasks[done + 1];
            if (!isnan(rate))
                shares_add(&points[i], (Shares){weight, (double)weight * rate});
        }
        json_array_append_new(steps, json_integer((json_int_t)end));
        json_array_append_new(tokens, json_integer((json_int_t)n_tokens));
        json_array_append_new(times, json_real(seconds));
    }
    for (size_t i = 0; i < n; i++)
        json_array_append_new(success, pooled_new(points, n, i));
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "step", steps, "tokens", tokens, "seconds", times,
                     "metrics", metrics, "success", success);
}

/* ---- Sums ---- */

static void add_bills(json_t *stage, const json_t *history)
{
    json_t *teaching = json_object(), *hosted = json_object();
    const char *name = NULL;
    const json_t *value = NULL;
    for (size_t i = 0; i < json_array_size(history); i++) {
        HpStepRecord step = hp_history_step(history, i);
        json_object_foreach(step.teaching, name, value)
        {
            json_t *duty = get_or_take(teaching, name, json_object());
            add_number(duty, "seconds", hp_json_get_number(value, "seconds"));
            add_number(duty, "tokens", hp_json_get_number(value, "tokens"));
        }
        json_object_foreach(step.metrics, name, value)
        {
            if (g_str_has_prefix(name, "hosted_"))
                add_number(hosted, name + strlen("hosted_"), json_number_value(value));
        }
    }
    json_object_set_new(stage, "teaching", teaching);
    json_object_set_new(stage, "hosted", hosted);
}

/* A search tries bad actions on purpose, so its tries say little about a kind of task. */
static json_t *by_kind_new(const GArray *trees, int stage)
{
    json_t *kinds = json_object();
    for (size_t i = 0; i < trees->len; i++) {
        const HpStoredTree *tree = &g_array_index(trees, HpStoredTree, i);
        if (tree->stage != stage || !tree->step || !tree->n_tries || !tree->task_kind ||
            tree->is_searched)
            continue;
        json_t *kind = get_or_take(kinds, tree->task_kind, json_object());
        add_number(kind, "tasks", 1);
        add_number(kind, "success", (double)tree->n_won / (double)tree->n_tries);
    }
    if (json_object_size(kinds) > MAX_KINDS)
        json_object_clear(kinds);
    const char *name = NULL;
    json_t *kind = NULL;
    json_object_foreach(kinds, name, kind)
    {
        HpEstimate rate = shares_estimate((Shares){(size_t)hp_json_get_number(kind, "tasks"),
                                                   hp_json_get_number(kind, "success")});
        json_object_update_new(kind, json_pack("{s:f, s:[f, f]}", "success", rate.value, "interval",
                                               rate.low, rate.high));
    }
    return kinds;
}

/* Both arrays have an entry for the evaluation, and then for each of n_steps. */
static void count_by_step(const GArray *trees, int stage, size_t n_steps, size_t *n_episodes,
                          size_t *n_tasks)
{
    for (size_t i = 0; i < trees->len; i++) {
        const HpStoredTree *tree = &g_array_index(trees, HpStoredTree, i);
        if (tree->stage != stage || tree->step > n_steps)
            continue;
        n_episodes[tree->step] += tree->n_episodes;
        n_tasks[tree->step] += tree->n_tries > 0;
    }
}

static void reduce_validations(json_t *validations, const json_t *history, size_t max_points)
{
    size_t n = json_array_size(validations), stride = (n + max_points - 1) / max_points;
    for (size_t i = n; i-- > 0;)
        if ((n - 1 - i) % stride != 0)
            json_array_remove(validations, i);
    double seconds = 0;
    for (size_t i = 0, done = 0; i < json_array_size(validations); i++) {
        json_t *validation = json_array_get(validations, i);
        size_t step = (size_t)hp_json_get_number(validation, "step");
        for (; done < MIN(step, json_array_size(history)); done++)
            seconds += hp_history_step(history, done).seconds;
        json_object_set_new(validation, "seconds_before", json_real(seconds));
        json_object_del(validation, "outcomes");
        json_object_del(validation, "by_kind");
    }
}

static void reduce_stage(json_t *stage, int index, const GArray *trees, size_t max_points)
{
    const json_t *history = json_object_get(stage, "history");
    size_t n_steps = json_array_size(history);
    g_autofree size_t *n_episodes = g_new0(size_t, n_steps + 1);
    g_autofree size_t *n_tasks = g_new0(size_t, n_steps + 1);
    count_by_step(trees, index, n_steps, n_episodes, n_tasks);
    json_t *stored = json_array();
    for (size_t i = 0; i <= n_steps; i++)
        json_array_append_new(stored, json_integer((json_int_t)n_episodes[i]));
    json_object_update_new(stage,
                           json_pack("{s:I, s:o, s:o, s:o}", "saved", (json_int_t)n_steps, "curve",
                                     curve_new(history, n_tasks, max_points), "by_kind",
                                     by_kind_new(trees, index), "stored", stored));
    add_bills(stage, history);
    reduce_validations(json_object_get(stage, "validations"), history, max_points);
    json_object_del(stage, "history");
    json_object_del(json_object_get(stage, "evaluation"), "outcomes");
}

void hp_report_figures(json_t *summary, const GArray *trees, size_t max_points)
{
    const json_t *stages = json_object_get(summary, "stages");
    for (size_t i = 0; i < json_array_size(stages); i++)
        reduce_stage(json_array_get(stages, i), (int)i, trees, max_points);
    size_t n_episodes = 0, n_tasks = 0;
    count_by_step(trees, HP_STAGE_START, 0, &n_episodes, &n_tasks);
    json_object_set_new(summary, "stored_before", json_integer((json_int_t)n_episodes));
    json_object_del(json_object_get(summary, "before"), "outcomes");
}
