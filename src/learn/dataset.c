#include "learn/dataset.h"

#include "base/cluster.h"
#include "base/lines.h"
#include "learn/tasks.h"

#include <errno.h>
#include <math.h>

enum { MAX_HELD_OUT = 200 }; /* enough to measure a loss */

typedef struct {
    uint64_t hash;
    off_t offset;  /* of the line, or of blank ones before it */
    size_t number; /* of the line */
} Place;

struct HpDataset {
    char *path;
    FILE *file;
    HpExampleReader reader;
    GArray *places; /* Place, by hash: those set aside come first */
    size_t n_held_out, n_useless;
};

void hp_dataset_free(HpDataset *dataset)
{
    if (!dataset)
        return;
    if (dataset->file)
        fclose(dataset->file);
    g_array_unref(dataset->places);
    g_free(dataset->path);
    g_free(dataset);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpDataset, hp_dataset_free)

static bool parse(const HpDataset *dataset, const GString *line, HpExample *example, GError **error)
{
    g_autoptr(json_t) object = hp_line_parse(line, error);
    return object && dataset->reader(object, example, error);
}

/* ---- Opening ---- */

typedef struct {
    HpDataset *dataset;
    const HpChat *chat;
    off_t offset;
} Survey;

static bool add_line(void *data, const GString *line, size_t number, GError **error)
{
    Survey *survey = data;
    HpDataset *dataset = survey->dataset;
    g_auto(HpExample) example = {0};
    if (!parse(dataset, line, &example, error))
        return false;
    for (HpSide side = 0; side < HP_N_SIDES; side++)
        if (!hp_chat_check(survey->chat, example.sides[side], example.tools, error))
            return false;
    Place place = {hp_example_hash(&example), survey->offset, number};
    if (hp_example_is_useful(&example))
        g_array_append_val(dataset->places, place);
    else
        dataset->n_useless++;
    survey->offset = ftello(dataset->file);
    return survey->offset >= 0 ||
           hp_fail(error, HP_ERROR_INPUT,
                   "lines are read many times, so this must be a file, not a pipe");
}

static int by_hash(const void *a, const void *b)
{
    uint64_t first = ((const Place *)a)->hash, second = ((const Place *)b)->hash;
    return (first > second) - (first < second);
}

static size_t count_held_out(const GArray *places, double share)
{
    const Place *place = (const Place *)places->data;
    size_t n = MIN((size_t)(share * places->len), MAX_HELD_OUT);
    while (n > 0 && place[n].hash == place[n - 1].hash)
        n--;
    return n;
}

HpDataset *hp_dataset_open(const HpStageSettings *settings, HpExampleReader reader,
                           const HpChat *chat, GError **error)
{
    const char *path = settings->data;
    g_autoptr(HpDataset) dataset = g_new(HpDataset, 1);
    *dataset = (HpDataset){g_strdup(path), .reader = reader,
                           .places = g_array_new(FALSE, FALSE, sizeof(Place))};
    dataset->file = fopen(path, "rbe");
    if (!dataset->file) {
        g_set_error(error, HP_ERROR, HP_ERROR_IO, "cannot read %s: %s", path, g_strerror(errno));
        return NULL;
    }
    if (!hp_lines_read(dataset->file, path, add_line, &(Survey){dataset, chat, 0}, NULL, error))
        return NULL;
    if (dataset->places->len == 0) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s: none of its %zu line(s) has an assistant's message to train on", path,
                    dataset->n_useless);
        return NULL;
    }
    g_array_sort(dataset->places, by_hash);
    dataset->n_held_out = count_held_out(dataset->places, settings->held_out);
    return g_steal_pointer(&dataset);
}

char *hp_dataset_digest_dup(const HpDataset *dataset)
{
    HpRandom digest = hp_random_seed(0);
    for (size_t i = 0; i < dataset->places->len; i++)
        digest = hp_random_fork(digest, g_array_index(dataset->places, Place, i).hash);
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x", digest.key);
}

/* ---- Reading again ---- */

typedef struct {
    const HpDataset *dataset;
    HpExample example;
    bool is_read;
} Fetch;

static bool fetch_line(void *data, const GString *line, G_GNUC_UNUSED size_t number, GError **error)
{
    Fetch *fetch = data;
    fetch->is_read = parse(fetch->dataset, line, &fetch->example, error);
    return fetch->is_read;
}

static GArray *examples_new(const HpDataset *dataset, const size_t *indices, size_t first, size_t n,
                            GError **error)
{
    g_autoptr(GArray) examples = g_array_new(FALSE, FALSE, sizeof(HpExample));
    g_array_set_clear_func(examples, (GDestroyNotify)hp_example_clear);
    for (size_t i = 0; i < n; i++) {
        const Place *place =
            &g_array_index(dataset->places, Place, first + (indices ? indices[i] : i));
        Fetch fetch = {.dataset = dataset};
        if (fseeko(dataset->file, place->offset, SEEK_SET) == 0)
            hp_lines_read(dataset->file, dataset->path, fetch_line, &fetch, &fetch.is_read, NULL);
        g_array_append_val(examples, fetch.example);
        if (!fetch.is_read || hp_example_hash(&fetch.example) != place->hash) {
            g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s, line %zu: changed during training",
                        dataset->path, place->number);
            return NULL;
        }
    }
    return g_steal_pointer(&examples);
}

static size_t count_trained(const HpDataset *dataset)
{
    return dataset->places->len - dataset->n_held_out;
}

/* In the whole stage. */
static size_t count_drawn(const HpStageSettings *settings)
{
    if (settings->steps)
        return settings->steps * settings->tasks;
    return (size_t)ceil(settings->epochs * (double)count_trained(settings->dataset));
}

size_t hp_dataset_n_steps(const HpStageSettings *settings)
{
    return (count_drawn(settings) + settings->tasks - 1) / settings->tasks;
}

/* This rank's positions in the step, counted from the stage's first. */
static HpShare own_positions(const HpStepContext *context)
{
    size_t n_drawn = count_drawn(context->settings),
           n_steps = hp_dataset_n_steps(context->settings);
    size_t first = n_drawn * context->step / n_steps, end = n_drawn * (context->step + 1) / n_steps;
    HpShare share = hp_own_share(end - first);
    return (HpShare){first + share.first, first + share.end};
}

GArray *hp_dataset_draw(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const HpDataset *dataset = context->settings->dataset;
    if (context->step == 0 && dataset->n_useless > 0 && hp_is_leader())
        hp_step_result_note(result, "%zu line(s) of %s have no reply to train on, and are left out",
                            dataset->n_useless, dataset->path);
    HpShare own = own_positions(context);
    g_autofree size_t *indices =
        hp_indices_draw(context, own.first, own.end - own.first, count_trained(dataset));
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

bool hp_dataset_account(const HpStepContext *context, const GPtrArray *trees, bool is_barren,
                        HpStepResult *result, GError **error)
{
    g_autoptr(GPtrArray) episodes = hp_trees_list(trees, HP_EPISODE_DEMONSTRATION);
    hp_step_result_add(result, "episodes", episodes->len);
    hp_step_result_add(result, "truncated", (double)hp_tally(episodes).truncated);
    const HpEpisode *cut = NULL;
    for (size_t i = 0; is_barren && !cut && i < episodes->len; i++)
        cut = ((const HpEpisode *)episodes->pdata[i])->error ? episodes->pdata[i] : NULL;
    return hp_tasks_check_barren(context, !is_barren, cut, context->settings->data, result, error);
}
