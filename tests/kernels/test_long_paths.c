/* The fast sets' attention over random trees whose paths cross several blocks of keys. */
#include "kernel_sets/emulated.h"
#include "kernels/cpu/device.h"
#include "kernels/trial.h"

#include <math.h>

enum { MAX_SPANS = 7, MAX_LENGTH = 1200, MAX_PAGES = MAX_LENGTH / HP_PAGE_TOKENS };

typedef struct {
    const char *name;
    size_t n_kv_heads, group, head_dim, window;
    size_t n_cached, n_trunk; /* the trunk's tokens that have only keys, and the others */
} Shape;

static const Shape shapes[] = {
    {"two-blocks-of-queries", 1, 3, 6, 0, 200, 61},
    {"every-class-of-keys", 1, 2, 4, 0, 1150, 3},
    {"window", 2, 1, 10, 135, 240, 45},
    {"wide-head", 1, 2, 114, 0, 130, 4},
};

/* Each key has its own row of dk and dv. */
typedef struct {
    HpSpan spans[MAX_SPANS];
    int32_t pages[MAX_SPANS][MAX_PAGES], key_rows[MAX_SPANS][MAX_LENGTH], slots[2 * MAX_LENGTH];
    HpFork forks[MAX_SPANS];
    size_t n_rows, n_keys, n_pages, n_forks;
} Tree;

static void place_keys(Tree *tree, size_t span, size_t first, size_t n)
{
    for (size_t position = first; position < first + n; position++) {
        int32_t *page = &tree->pages[span][position / HP_PAGE_TOKENS];
        if (position % HP_PAGE_TOKENS == 0)
            *page = (int32_t)tree->n_pages++;
        tree->key_rows[span][position] = (int32_t)tree->n_keys;
        tree->slots[tree->n_keys++] = *page * HP_PAGE_TOKENS + (int32_t)(position % HP_PAGE_TOKENS);
    }
}

/* A branch of a few tokens leaves the path before it: at its end or, for the last two, anywhere. */
static void add_branch(Tree *tree, size_t i, HpRandom *random)
{
    const HpSpan *before = &tree->spans[i - 1];
    size_t end = before->first_position + before->n_rows, n_rows = 1 + hp_random_below(random, 3);
    size_t start = end - hp_random_below(random, i + 2 < MAX_SPANS ? 3 : end);
    memcpy(tree->pages[i], before->pages, sizeof *tree->pages);
    memcpy(tree->key_rows[i], before->key_rows, sizeof *tree->key_rows);
    if (start % HP_PAGE_TOKENS) {
        int32_t *page = &tree->pages[i][start / HP_PAGE_TOKENS];
        tree->forks[tree->n_forks++] =
            (HpFork){(int32_t)tree->n_pages, *page, (int32_t)(start % HP_PAGE_TOKENS)};
        *page = (int32_t)tree->n_pages++;
    }
    place_keys(tree, i, start, n_rows);
    tree->spans[i] = (HpSpan){tree->n_rows, n_rows, start, tree->pages[i], tree->key_rows[i]};
    tree->n_rows += n_rows;
}

static Tree *tree_new(const Shape *shape)
{
    HpRandom random = hp_random_seed(shape->n_cached);
    Tree *tree = g_new0(Tree, 1);
    place_keys(tree, 0, 0, shape->n_cached + shape->n_trunk);
    tree->spans[0] =
        (HpSpan){0, shape->n_trunk, shape->n_cached, tree->pages[0], tree->key_rows[0]};
    tree->n_rows = shape->n_trunk;
    for (size_t i = 1; i < MAX_SPANS; i++)
        add_branch(tree, i, &random);
    return tree;
}

typedef struct {
    Trial trial;
    HpAttention op;
    size_t n_queries, n_q, n_k; /* the last two count floats */
} Layer;

static void layer_clear(Layer *layer)
{
    layer->trial.kernels->close(layer->trial.device);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Layer, layer_clear)

/* After a forward and a backward pass. Scores spread widely, so that the highest keeps changing. */
static Layer layer_run(const HpKernels *kernels, size_t n_threads, const Shape *shape,
                       const Tree *tree)
{
    size_t dim = shape->head_dim, page_bytes = kernels->page_bytes(shape->n_kv_heads, dim);
    Layer layer = {{kernels, kernels->open(n_threads, MAX_LENGTH), hp_random_seed(2), NULL},
                   .n_queries = tree->n_rows * shape->n_kv_heads * shape->group,
                   .n_k = tree->n_keys * shape->n_kv_heads * dim};
    layer.n_q = layer.n_queries * dim;
    Trial *trial = &layer.trial;
    HpAttention op = {
        .pages = {take(trial, tree->n_pages * page_bytes), page_bytes, shape->n_kv_heads, dim},
        .spans = tree->spans,
        .n_spans = MAX_SPANS,
        .n_rows = tree->n_rows,
        .n_heads = shape->n_kv_heads * shape->group,
        .window = shape->window};
    float *q = random_floats(trial, layer.n_q);
    for (size_t i = 0; i < layer.n_q; i++)
        q[i] *= 8;
    op.q = q;
    op.dout = random_floats(trial, layer.n_q);
    float **outputs[] = {&op.out, &op.dq, &op.spare};
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
        *outputs[i] = random_floats(trial, layer.n_q);
    op.log_sum_exp = random_floats(trial, layer.n_queries);
    op.dk = take(trial, layer.n_k * sizeof(float));
    op.dv = take(trial, layer.n_k * sizeof(float));
    const float *k = random_floats(trial, layer.n_k), *v = random_floats(trial, layer.n_k);
    kernels->store(trial->device, &(HpCaching){op.pages, k, v, tree->slots, tree->n_keys,
                                               tree->forks, tree->n_forks});
    kernels->attention(trial->device, &op);
    kernels->attention_backward(trial->device, &op);
    layer.op = op;
    return layer;
}

static void assert_near(const float *actual, const float *expected, size_t n, double tolerance)
{
    double error = 0, size = 0;
    for (size_t i = 0; i < n; i++) {
        error += ((double)actual[i] - expected[i]) * ((double)actual[i] - expected[i]);
        size += (double)expected[i] * expected[i];
    }
    g_assert_cmpfloat(size, >, 0);
    g_assert_cmpfloat(sqrt(error / size), <=, tolerance);
}

static void assert_layers_agree(const Layer *actual, const Layer *expected, double tolerance)
{
    assert_near(actual->op.out, expected->op.out, actual->n_q, tolerance);
    assert_near(actual->op.log_sum_exp, expected->op.log_sum_exp, actual->n_queries, tolerance);
    /* Three roundings reach dq, not one: of the output's weights, of dout and of dscores. */
    assert_near(actual->op.dq, expected->op.dq, actual->n_q, sqrt(3) * tolerance);
    assert_near(actual->op.dk, expected->op.dk, actual->n_k, tolerance);
    assert_near(actual->op.dv, expected->op.dv, actual->n_k, tolerance);
}

/* A step of decoding, which multiplies by other code. The next row is on a path that differs in
 * just one page, and so must not be given the same keys. */
static void assert_decoding_agrees(Layer *layer)
{
    HpAttention step = layer->op;
    size_t width = step.n_heads * step.pages.head_dim;
    float *q = random_floats(&layer->trial, 2 * width);
    step.n_spans = step.n_rows = 2;
    step.q = q;
    step.out = random_floats(&layer->trial, 2 * width);
    step.log_sum_exp = random_floats(&layer->trial, 2 * step.n_heads);
    for (const HpSpan *span = layer->op.spans; span < layer->op.spans + MAX_SPANS; span++) {
        int32_t other_pages[MAX_PAGES];
        memcpy(other_pages, span->pages, sizeof other_pages);
        other_pages[7] = other_pages[0];
        for (size_t i = 0; i < span->n_rows; i += 1 + i / 4) {
            size_t row = span->first_row + i, position = span->first_position + i;
            step.spans = (HpSpan[]){{0, 1, position, span->pages, NULL},
                                    {1, 1, position, other_pages, NULL}};
            memcpy(q, layer->op.q + row * width, width * sizeof *q);
            layer->trial.kernels->attention(layer->trial.device, &step);
            assert_near(step.out, layer->op.out + row * width, width, 0);
            assert_near(step.log_sum_exp, layer->op.log_sum_exp + row * step.n_heads, step.n_heads,
                        0);
        }
    }
}

static void test_long_paths(gconstpointer data)
{
    const HpKernels *kernels = data;
    /* The others round nothing but fp32, and have an exponential that is good to 3e-6. */
    double tolerance = g_str_equal(kernels->name, "avx512") ? BF16 : FP32;
    for (const Shape *shape = shapes; shape < shapes + G_N_ELEMENTS(shapes); shape++) {
        g_test_message("%s", shape->name);
        g_autofree Tree *tree = tree_new(shape);
        g_auto(Layer) truth = layer_run(&hp_kernels_portable, 1, shape, tree);
        g_auto(Layer) layer = layer_run(kernels, 1, shape, tree);
        assert_layers_agree(&layer, &truth, tolerance);
        assert_decoding_agrees(&layer);
        g_auto(Layer) threaded = layer_run(kernels, 3, shape, tree);
        assert_layers_agree(&threaded, &layer, 0);
    }
}

static void add_case(const char *prefix, const HpKernels *kernels)
{
    g_autofree char *path = g_strjoin("/", prefix, kernels->name, NULL);
    if (!g_str_equal(kernels->name, "amx")) /* it has another set's attention */
        g_test_add_data_func(path, kernels, test_long_paths);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; hp_kernels_get(i) != &hp_kernels_portable; i++)
        add_case("/long-paths/native", hp_kernels_get(i));
    for (size_t i = 0; emulated_kernels_get(i); i++)
        add_case("/long-paths/emulated", emulated_kernels_get(i));
    return g_test_run();
}
