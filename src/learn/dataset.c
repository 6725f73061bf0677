#include "learn/dataset.h"

#include "base/cluster.h"
#include "learn/selection.h"
#include "learn/tasks.h"

#include <math.h>

enum { MAX_HELD_OUT = 200 }; /* enough to measure a loss */

struct HpDataset {
    HpSelection
        selection; /* its examples are those that fit, by group: those held out come first */
    size_t n_held_out;
    uint64_t digest;
    bool groups_by_prompt;
};

void hp_dataset_free(HpDataset *dataset)
{
    if (!dataset)
        return;
    hp_selection_clear(&dataset->selection);
    g_free(dataset);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpDataset, hp_dataset_free)

/* ---- Opening ---- */

static int by_group_then_hash(const void *a, const void *b)
{
    const HpSelected *first = a, *second = b;
    if (first->group != second->group)
        return first->group < second->group ? -1 : 1;
    return (first->hash > second->hash) - (first->hash < second->hash);
}

static size_t count_held_out(const GArray *examples, double share)
{
    const HpSelected *example = (const HpSelected *)examples->data;
    size_t n = MIN((size_t)(share * examples->len), MAX_HELD_OUT);
    while (n > 0 && example[n].group == example[n - 1].group)
        n--;
    return n;
}

/* The number of a trained example's long prompt, or 0. */
static size_t prompt_of(const HpDataset *dataset, size_t index)
{
    return g_array_index(dataset->selection.examples, HpSelected, dataset->n_held_out + index)
        .prompt;
}

/* It does if some trained examples share a long prompt, but not all. */
static bool grouping_pays(const HpDataset *dataset)
{
    size_t n = hp_dataset_count_trained(dataset);
    g_autofree size_t *counts = g_new0(size_t, dataset->selection.n_prompts + 1);
    for (size_t i = 0; i < n; i++)
        counts[prompt_of(dataset, i)]++;
    for (size_t prompt = 1; prompt <= dataset->selection.n_prompts; prompt++)
        if (counts[prompt] > 1 && counts[prompt] < n)
            return true;
    return false;
}

HpDataset *hp_dataset_open(const HpDataSettings *data, HpDataKind kind, const HpAgent *agent,
                           GError **error)
{
    g_autoptr(HpDataset) dataset = g_new0(HpDataset, 1);
    if (!hp_selection_open(&dataset->selection, data, kind, agent, error))
        return NULL;
    GArray *examples = dataset->selection.examples;
    g_array_sort(examples, by_group_then_hash);
    /* The digest is of the data alone, so it covers what this context has no room for. */
    HpRandom digest = hp_random_seed(0);
    guint n_fitting = 0;
    for (size_t i = 0; i < examples->len; i++) {
        HpSelected example = g_array_index(examples, HpSelected, i);
        digest = hp_random_fork(digest, example.hash);
        if (example.fits)
            g_array_index(examples, HpSelected, n_fitting++) = example;
    }
    g_array_set_size(examples, n_fitting);
    dataset->digest = digest.key;
    dataset->n_held_out = count_held_out(examples, data->held_out);
    dataset->groups_by_prompt = grouping_pays(dataset);
    return g_steal_pointer(&dataset);
}

char *hp_dataset_digest_dup(const HpDataset *dataset)
{
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x", dataset->digest);
}

json_t *hp_dataset_report_new(const HpDataset *dataset)
{
    json_t *report = hp_log_report_new(dataset->selection.log);
    json_object_set_new(report, "examples", json_integer(dataset->selection.examples->len));
    json_object_set_new(report, "held_out", json_integer((json_int_t)dataset->n_held_out));
    return report;
}

/* ---- Reading again ---- */

static GArray *examples_new(const HpDataset *dataset, const size_t *indices, size_t first, size_t n,
                            GError **error)
{
    g_autoptr(GArray) examples = g_array_new(FALSE, TRUE, sizeof(HpExample));
    g_array_set_clear_func(examples, (GDestroyNotify)hp_example_clear);
    g_array_set_size(examples, (guint)n);
    for (size_t i = 0; i < n; i++) {
        const HpSelected *selected = &g_array_index(dataset->selection.examples, HpSelected,
                                                    first + (indices ? indices[i] : i));
        if (!hp_selection_fetch(&dataset->selection, selected,
                                &g_array_index(examples, HpExample, i), error))
            return NULL;
    }
    return g_steal_pointer(&examples);
}

size_t hp_dataset_count_held_out(const HpDataset *dataset)
{
    return dataset->n_held_out;
}

size_t hp_dataset_count_trained(const HpDataset *dataset)
{
    return dataset->selection.examples->len - dataset->n_held_out;
}

/* ---- The order of the examples. A position counts them from the stage's first. ---- */

static size_t first_position(const HpStageSettings *stage, size_t step)
{
    return hp_stage_count_drawn(stage) * step / hp_stage_n_steps(stage);
}

/* This rank's positions in the step. */
static HpShare own_positions(const HpStepContext *context)
{
    size_t first = first_position(context->settings, context->step);
    HpShare share = hp_own_share(first_position(context->settings, context->step + 1) - first);
    return (HpShare){first + share.first, first + share.end};
}

/* A new array of a pass's examples, in which those that share a prompt are neighbours. The prompts,
 * and the examples of each, come in the order of the pass's shuffle. */
static size_t *sorted_by_prompt_new(const HpStepContext *context, size_t pass)
{
    const HpDataset *dataset = context->dataset;
    size_t n = hp_dataset_count_trained(dataset), n_placed = 0;
    g_autofree size_t *shuffled = hp_indices_draw(context, pass * n, n, n);
    g_autofree size_t *unplaced = g_new0(size_t, dataset->selection.n_prompts + 1);
    g_autofree size_t *next = g_new0(size_t, dataset->selection.n_prompts + 1);
    for (size_t i = 0; i < n; i++)
        unplaced[prompt_of(dataset, i)]++;
    size_t *sorted = g_new0(size_t, n);
    for (size_t i = 0; i < n; i++) {
        size_t prompt = prompt_of(dataset, shuffled[i]);
        if (unplaced[prompt] > 0) {
            next[prompt] = n_placed;
            n_placed += unplaced[prompt];
            unplaced[prompt] = 0;
        }
        sorted[next[prompt]++] = shuffled[i];
    }
    return sorted;
}

/* A new array with an HpShare for each step: its positions within the pass. The steps go on past
 * the stage's end, so that a part of a pass is a fair sample too. */
static GArray *steps_of_pass_new(const HpStageSettings *stage, size_t pass, size_t n)
{
    GArray *steps = g_array_new(FALSE, FALSE, sizeof(HpShare));
    size_t step = pass * n * hp_stage_n_steps(stage) / hp_stage_count_drawn(stage);
    for (; first_position(stage, step) < (pass + 1) * n; step++) {
        HpShare own = {MAX(first_position(stage, step), pass * n),
                       MIN(first_position(stage, step + 1), (pass + 1) * n)};
        if (own.first < own.end)
            g_array_append_val(steps, own);
    }
    return steps;
}

/* As hp_indices_draw, but so that a step pays for few long prompts. A pass's examples are sorted by
 * prompt, and dealt out to its steps in a random order, a whole step at a time. */
static size_t *draw_grouped(const HpStepContext *context, HpShare positions)
{
    size_t n = hp_dataset_count_trained(context->dataset);
    size_t *drawn = g_new0(size_t, positions.end - positions.first);
    HpRandom stage = hp_random_fork(hp_random_seed(context->seed), context->stage);
    for (size_t pass = positions.first / n; pass * n < positions.end; pass++) {
        g_autofree size_t *sorted = sorted_by_prompt_new(context, pass);
        g_autoptr(GArray) steps = steps_of_pass_new(context->settings, pass, n);
        HpRandom random = hp_random_fork(hp_random_fork_text(stage, "steps"), pass);
        hp_random_shuffle(&random, steps->data, steps->len, sizeof(HpShare));
        for (size_t i = 0, n_dealt = 0; i < steps->len; i++) {
            HpShare step = g_array_index(steps, HpShare, i);
            for (size_t position = step.first; position < step.end; position++, n_dealt++)
                if (position >= positions.first && position < positions.end)
                    drawn[position - positions.first] = sorted[n_dealt];
        }
    }
    return drawn;
}

GArray *hp_dataset_draw(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const HpDataset *dataset = context->dataset;
    /* The notes on the log are shown at the first step, so that the user need not wait for the
     * run's final warnings. */
    g_autoptr(json_t) report =
        context->step == 0 && hp_is_leader() ? hp_dataset_report_new(dataset) : NULL;
    const json_t *notes = json_object_get(report, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        hp_step_result_note(result, "in %s, %s", context->settings->data.path,
                            json_string_value(json_array_get(notes, i)));
    HpShare own = own_positions(context);
    g_autofree size_t *indices = dataset->groups_by_prompt
                                     ? draw_grouped(context, own)
                                     : hp_indices_draw(context, own.first, own.end - own.first,
                                                       hp_dataset_count_trained(dataset));
    return examples_new(dataset, indices, dataset->n_held_out, own.end - own.first, error);
}

GArray *hp_dataset_read_held_out(const HpDataset *dataset, GError **error)
{
    HpShare own = hp_own_share(dataset->n_held_out);
    return examples_new(dataset, NULL, own.first, own.end - own.first, error);
}

HpRandom hp_dataset_random(const HpStepContext *context, size_t index)
{
    HpRandom stage = hp_random_fork(hp_random_seed(context->seed), context->stage);
    return hp_random_fork(stage, own_positions(context).first + index);
}

bool hp_dataset_log_step(const HpStepContext *context, const GPtrArray *trees, bool has_work,
                         HpStepResult *result, GError **error)
{
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_DEMONSTRATION);
    result->n_episodes = episodes->len;
    hp_metric_add(result, hp_metric_name(HP_METRIC_EPISODES), episodes->len);
    hp_metric_add(result, hp_metric_name(HP_METRIC_TRUNCATED),
                  (double)hp_tally(episodes).truncated);
    const HpEpisode *cut = NULL;
    for (size_t i = 0; !has_work && !cut && i < episodes->len; i++)
        cut = ((const HpEpisode *)episodes->pdata[i])->error ? episodes->pdata[i] : NULL;
    return hp_tasks_check_trainable(context, has_work, cut, context->settings->data.path, result,
                                    error);
}

static bool log_held_out_loss(const HpStepContext *context, HpMetricId id, HpStepResult *result,
                              GError **error)
{
    HpMean loss = {0};
    if (!hp_stage_data_method(context->settings)->measure_held_out(context, &loss, error))
        return false;
    hp_metric_add_mean(result, hp_metric_name(id), loss.sum, loss.count);
    return true;
}

bool hp_dataset_log_first_loss(const HpStepContext *context, HpStepResult *result, GError **error)
{
    if (context->step > 0)
        return true;
    return log_held_out_loss(context, HP_METRIC_HELD_OUT_LOSS_BEFORE, result, error);
}

bool hp_dataset_log_final_loss(const HpStepContext *context, HpStepResult *result, GError **error)
{
    if (context->step + 1 < hp_stage_n_steps(context->settings))
        return true;
    return log_held_out_loss(context, HP_METRIC_HELD_OUT_LOSS, result, error);
}
