#include "kernels/test_cases.h"

#include "kernels/trial.h"

static size_t random_size(Trial *trial, size_t most)
{
    return 1 + hp_random_below(&trial->random, most);
}

static void keep_number(Trial *trial, const char *operation, double tolerance, double number)
{
    HpTrialResult result = {operation, tolerance, g_new(float, 1), 1};
    result.values[0] = (float)number;
    g_array_append_val(trial->results, result);
}

static void submit(Trial *trial, bool recurs)
{
    if (trial->kernels->gpu)
        trial->kernels->gpu->submit(trial->device, recurs);
}

/* ---- Products ---- */

static HpMatrix empty_matrix(Trial *trial, size_t n_out, size_t n_in)
{
    return (HpMatrix){take(trial, trial->kernels->matrix_bytes(n_out, n_in)), n_out, n_in, 0};
}

static HpMatrix fill_matrix(Trial *trial, HpMatrix matrix)
{
    const float *rows = random_floats(trial, matrix.n_out * matrix.n_in);
    size_t n_first = MIN(matrix.n_out, HP_PACK_ROWS);
    trial->kernels->pack(trial->device, &(HpPack){matrix, rows, 0, n_first});
    if (matrix.n_out > n_first)
        trial->kernels->pack(trial->device, &(HpPack){matrix, rows + n_first * matrix.n_in, n_first,
                                                      matrix.n_out - n_first});
    return matrix;
}

static HpMatrix random_matrix(Trial *trial, size_t n_out, size_t n_in)
{
    return fill_matrix(trial, empty_matrix(trial, n_out, n_in));
}

static HpAdapted random_adapted(Trial *trial, size_t n_out, size_t n_in, size_t rank)
{
    const HpGpu *gpu = trial->kernels->gpu;
    HpAdapted adapted;
    if (gpu)
        adapted = gpu->place_adapted(take(trial, gpu->adapted_bytes(n_out, n_in, rank)), n_out,
                                     n_in, rank);
    else
        adapted = (HpAdapted){empty_matrix(trial, n_out, n_in), empty_matrix(trial, rank, n_in),
                              empty_matrix(trial, n_out, rank)};
    fill_matrix(trial, adapted.weight);
    fill_matrix(trial, adapted.down);
    fill_matrix(trial, adapted.up);
    return adapted;
}

static HpMatrix transposed_matrix(Trial *trial, HpMatrix from)
{
    if (!trial->kernels->transpose)
        return (HpMatrix){from.data, from.n_in, from.n_out, from.pitch};
    HpMatrix matrix = empty_matrix(trial, from.n_in, from.n_out);
    trial->kernels->transpose(trial->device, matrix, from);
    return matrix;
}

/* The matrices of a backward pass. */
static HpAdapted transposed_adapted(Trial *trial, size_t n_out, size_t n_in, size_t rank)
{
    HpAdapted from = random_adapted(trial, n_in, n_out, rank); /* NOLINT: swapped on purpose */
    return (HpAdapted){transposed_matrix(trial, from.weight), transposed_matrix(trial, from.up),
                       transposed_matrix(trial, from.down)};
}

static void try_linear(Trial *trial, size_t n_rows, size_t n_out, size_t n_in, bool transposes)
{
    const HpKernels *kernels = trial->kernels;
    size_t rank = random_size(trial, 20);
    HpLinear op = {
        .n_rows = n_rows, .scale = 0.25F, .is_transposed = transposes && !kernels->transpose};
    op.add = op.y = random_floats(trial, n_rows * n_out);
    op.x = random_floats(trial, n_rows * n_in);
    op.bias = random_floats(trial, n_out);
    op.low = random_floats(trial, n_rows * rank);
    HpAdapted adapted =
        (transposes ? transposed_adapted : random_adapted)(trial, n_out, n_in, rank);
    op.weight = adapted.weight;
    op.down = adapted.down;
    op.up = adapted.up;
    kernels->linear(trial->device, &op);
    keep(trial, "linear", BF16, op.y, n_rows * n_out);
    keep(trial, "linear", BF16, op.low, n_rows * rank);

    float *sum = random_floats(trial, n_out * n_in), *thin_sum = random_floats(trial, rank * n_in);
    const float *thin = random_floats(trial, n_rows * rank);
    kernels->outer(trial->device, &(HpOuter){sum, op.bias, op.x, 1, n_out, n_in}, 1);
    const HpOuter both[] = {{sum, op.y, op.x, n_rows, n_out, n_in},
                            {thin_sum, thin, op.x, n_rows, rank, n_in}};
    kernels->outer(trial->device, both, G_N_ELEMENTS(both));
    keep(trial, "outer", BF16, sum, n_out * n_in);
    keep(trial, "outer", BF16, thin_sum, rank * n_in);
}

static void try_small_products(Trial *trial)
{
    for (size_t n_rows = 1; n_rows <= 13; n_rows++)
        for (size_t n_out = 5; n_out < 90; n_out += 17)
            try_linear(trial, n_rows, n_out, random_size(trial, 70), (n_rows + n_out) % 2);
}

static void try_large_products(Trial *trial)
{
    try_linear(trial, 201, 33, 35, true);
    try_linear(trial, 7, 200, 1100, true);
    try_linear(trial, 260, 40, 50, false);
    try_linear(trial, 64, 128, 256, false);
}

/* As in decoding, the same operations come again with other indices, which a GPU runs as a graph.
 */
static void try_recurring(Trial *trial)
{
    enum { N_ROWS = 3, N_OUT = 37, N_IN = 72, N_ROUNDS = 4 };
    const HpKernels *kernels = trial->kernels;
    float *x = random_floats(trial, N_ROWS * N_IN), *bias = random_floats(trial, N_OUT);
    HpLinear plain = {.x = x, .n_rows = N_ROWS, .weight = random_matrix(trial, N_OUT, N_IN)};
    plain.y = random_floats(trial, N_ROWS * N_OUT);
    HpLinear biased = plain, added = plain, summed = plain;
    biased.bias = bias;
    added.add = biased.y = random_floats(trial, N_ROWS * N_OUT);
    summed.add = summed.y = plain.y;
    float *other = added.y = random_floats(trial, N_ROWS * N_OUT);
    for (int32_t round = 0; round < N_ROUNDS; round++) {
        int32_t rows[N_ROWS] = {N_OUT - 1 - round, round, 2 * round};
        kernels->unpack_rows(trial->device, x, plain.weight, rows, N_ROWS);
        const HpLinear *ops[] = {&plain, &biased, &added, &summed};
        for (size_t i = 0; i < G_N_ELEMENTS(ops); i++)
            kernels->linear(trial->device, ops[i]);
        submit(trial, true);
        keep(trial, round ? "unpack_rows, repeated," : "unpack_rows", 0, x, N_ROWS * N_IN);
        keep(trial, round ? "linear, repeated," : "linear", BF16, plain.y, N_ROWS * N_OUT);
        keep(trial, round ? "linear, repeated," : "linear", BF16, other, N_ROWS * N_OUT);
    }
}

/* ---- Attention ---- */

/* A trunk lies on pages 7 down to 1. A branch leaves it inside page 1 for page 8, and a twig of one
 * token leaves that for page 9. The trunk's start is only cached: its rows are the last. */
enum { CACHED = 21, TRUNK = 107, FORK = 101, TWIG = 104, BRANCH = 109, N_PAGES = 10 };
enum { N_QUERY_ROWS = TRUNK - CACHED + BRANCH - FORK + 1, N_KEY_ROWS = N_QUERY_ROWS + CACHED };

typedef struct {
    int32_t pages[3][7], key_rows[3][BRANCH], slots[N_KEY_ROWS];
    HpSpan spans[3];
} Tree;

static void tree_init(Tree *tree)
{
    static const size_t starts[] = {CACHED, FORK, TWIG}, ends[] = {TRUNK, BRANCH, TWIG + 1};
    static const int32_t last_pages[] = {1, 8, 9};
    for (size_t i = 0, first_row = 0; i < 3; first_row += ends[i] - starts[i], i++) {
        for (int32_t page = 0; page < 7; page++)
            tree->pages[i][page] = page < 6 ? 7 - page : last_pages[i];
        for (size_t position = 0; position < ends[i]; position++) {
            if (i > 0 && position < starts[i]) {
                tree->key_rows[i][position] = tree->key_rows[i - 1][position];
                continue;
            }
            size_t row =
                position < CACHED ? N_QUERY_ROWS + position : first_row + position - starts[i];
            tree->key_rows[i][position] = (int32_t)row;
            tree->slots[row] = tree->pages[i][position / HP_PAGE_TOKENS] * HP_PAGE_TOKENS +
                               (int32_t)(position % HP_PAGE_TOKENS);
        }
        tree->spans[i] =
            (HpSpan){first_row, ends[i] - starts[i], starts[i], tree->pages[i], tree->key_rows[i]};
    }
}

static void try_attention(Trial *trial, size_t n_kv_heads, size_t group, size_t dim, size_t window)
{
    static const HpFork forks[] = {{8, 1, FORK % HP_PAGE_TOKENS}, {9, 8, TWIG % HP_PAGE_TOKENS}};
    Tree tree;
    tree_init(&tree);
    size_t page_bytes = trial->kernels->page_bytes(n_kv_heads, dim);
    size_t n_keys = N_KEY_ROWS * n_kv_heads * dim, n_queries = N_QUERY_ROWS * n_kv_heads * group;
    HpAttention op = {.pages = {take(trial, N_PAGES * page_bytes), page_bytes, n_kv_heads, dim},
                      .spans = tree.spans,
                      .n_spans = G_N_ELEMENTS(tree.spans),
                      .n_rows = N_QUERY_ROWS,
                      .n_heads = n_kv_heads * group,
                      .window = window};
    op.q = random_floats(trial, n_queries * dim);
    op.dout = random_floats(trial, n_queries * dim);
    float **outputs[] = {&op.out, &op.dq, &op.spare};
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
        *outputs[i] = random_floats(trial, n_queries * dim);
    op.log_sum_exp = random_floats(trial, n_queries);
    const float *k = random_floats(trial, n_keys), *v = random_floats(trial, n_keys);
    op.dk = take(trial, n_keys * sizeof(float));
    op.dv = take(trial, n_keys * sizeof(float));
    trial->kernels->store(trial->device, &(HpCaching){op.pages, k, v, tree.slots, N_KEY_ROWS, forks,
                                                      G_N_ELEMENTS(forks)});
    trial->kernels->attention(trial->device, &op);
    keep(trial, "attention", BF16, op.out, n_queries * dim);
    keep(trial, "attention", BF16, op.log_sum_exp, n_queries);
    trial->kernels->attention_backward(trial->device, &op);
    keep(trial, "attention_backward", BF16, op.dq, n_queries * dim);
    keep(trial, "attention_backward", BF16, op.dk, n_keys);
    keep(trial, "attention_backward", BF16, op.dv, n_keys);
}

enum { LONG_CONTEXT = 530 };

/* A few tokens at the end of a long context, whose keys a GPU shares out among blocks. The first
 * token sees none of the last share. */
static void try_long_context(Trial *trial)
{
    enum {
        LENGTH = LONG_CONTEXT,
        N_NEW = 150,
        N_LONG_PAGES = LENGTH / HP_PAGE_TOKENS + 1,
        DIM = 24
    };
    int32_t pages[N_LONG_PAGES], slots[LENGTH];
    for (int32_t i = 0; i < N_LONG_PAGES; i++)
        pages[i] = N_LONG_PAGES - 1 - i;
    for (int32_t i = 0; i < LENGTH; i++)
        slots[i] = pages[i / HP_PAGE_TOKENS] * HP_PAGE_TOKENS + i % HP_PAGE_TOKENS;
    const HpSpan spans[] = {{0, N_NEW, LENGTH - N_NEW, pages, NULL}, {N_NEW, 1, 2, pages, NULL}};
    size_t page_bytes = trial->kernels->page_bytes(1, DIM), n_rows = N_NEW + 1;
    HpAttention op = {.pages = {take(trial, N_LONG_PAGES * page_bytes), page_bytes, 1, DIM},
                      .spans = spans,
                      .n_spans = G_N_ELEMENTS(spans),
                      .n_rows = n_rows,
                      .n_heads = 1};
    op.q = random_floats(trial, n_rows * DIM);
    op.out = random_floats(trial, n_rows * DIM);
    op.log_sum_exp = random_floats(trial, n_rows);
    const float *k = random_floats(trial, LENGTH * DIM), *v = random_floats(trial, LENGTH * DIM);
    trial->kernels->store(trial->device, &(HpCaching){op.pages, k, v, slots, LENGTH, NULL, 0});
    for (op.window = 0; op.window <= 70; op.window += 70) {
        trial->kernels->attention(trial->device, &op);
        keep(trial, "attention", BF16, op.out, n_rows * DIM);
        keep(trial, "attention", BF16, op.log_sum_exp, n_rows);
    }
}

static void try_narrow_heads(Trial *trial)
{
    try_attention(trial, 1, 1, 6, 0);
    try_attention(trial, 2, 7, 40, 0);
    try_attention(trial, 3, 3, 64, 0);
    try_attention(trial, 1, 3, 24, 37);
    try_attention(trial, 1, 1, 8, 2);
}

static void try_wide_heads(Trial *trial)
{
    try_attention(trial, 2, 1, 128, 0);
    try_attention(trial, 1, 2, 256, 0);
    try_attention(trial, 1, 2, HP_MAX_HEAD_DIM, 70);
}

/* ---- Rows and elements ---- */

static void try_norm(Trial *trial, size_t n_rows, size_t width, bool is_trained)
{
    size_t n = n_rows * width;
    HpNorm op = {.n_rows = n_rows, .width = width, .eps = 1e-5F, .offset = (float)(n_rows % 2)};
    op.x = random_floats(trial, n);
    op.weight = random_floats(trial, width);
    op.y = random_floats(trial, n);
    op.dy = op.dx = random_floats(trial, n);
    op.add = is_trained ? op.dy : NULL;
    op.dweight = is_trained ? random_floats(trial, width) : NULL;
    trial->kernels->norm(trial->device, &op);
    keep(trial, "norm", FP32, op.y, n);
    trial->kernels->norm_backward(trial->device, &op);
    keep(trial, "norm_backward", FP32, op.dx, n);
    if (is_trained)
        keep(trial, "norm_backward", FP32, op.dweight, width);
}

static void try_glu(Trial *trial, size_t n, HpActivation activation, bool has_up)
{
    HpGlu op = {.n = n, .activation = activation};
    op.gate = random_floats(trial, n);
    op.up = has_up ? random_floats(trial, n) : NULL;
    op.y = random_floats(trial, n);
    op.dy = random_floats(trial, n);
    trial->kernels->glu(trial->device, &op);
    keep(trial, "glu", FP32, op.y, n);
    trial->kernels->glu_backward(trial->device, &op);
    keep(trial, "glu_backward", FP32, op.gate, n);
    if (has_up)
        keep(trial, "glu_backward", FP32, op.up, n);
}

static void try_rope(Trial *trial, size_t n_heads, size_t dim, bool inverse)
{
    static const int32_t positions[] = {2, 0, 1};
    HpRope op = {.n_rows = 3,
                 .n_heads = n_heads,
                 .head_dim = dim,
                 .n_rotated = n_heads == 2 ? dim / 4 : dim,
                 .positions = positions,
                 .inverse = inverse};
    op.x = random_floats(trial, op.n_rows * n_heads * dim);
    op.table = random_floats(trial, op.n_rows * dim);
    trial->kernels->rope(trial->device, &op);
    keep(trial, "rope", FP32, op.x, op.n_rows * n_heads * dim);
}

static void try_columns(Trial *trial)
{
    HpColumns op = {.n_rows = 5, .width = 21, .to_pitch = 30, .from_pitch = 43, .factor = 0.75};
    op.to = random_floats(trial, op.n_rows * op.to_pitch);
    op.from = random_floats(trial, op.n_rows * op.from_pitch);
    trial->kernels->columns(trial->device, &op);
    op.add = op.to;
    trial->kernels->columns(trial->device, &op);
    keep(trial, "columns", FP32, op.to, op.n_rows * op.to_pitch);
}

static void try_layers(Trial *trial)
{
    for (size_t width = 2; width < 60; width += 6) {
        try_norm(trial, 3, width, true);
        try_glu(trial, 3 * width, HP_SILU, true);
        try_rope(trial, 1, width, false);
    }
    try_norm(trial, 2, 1100, false);
    try_norm(trial, 70, 300, true);
    try_glu(trial, 2500, HP_SILU, true);
    for (HpActivation activation = HP_SILU; activation <= HP_IDENTITY; activation++) {
        try_glu(trial, 77, activation, true);
        try_glu(trial, 30, activation, false);
    }
    try_columns(trial);
    try_rope(trial, 2, 40, false);
    try_rope(trial, 5, 128, true);
}

static void try_rows(Trial *trial)
{
    enum { N = 40, WIDTH = 300 };
    const HpKernels *kernels = trial->kernels;
    int32_t some[N], reversed[N];
    for (int32_t i = 0; i < N; i++) {
        some[i] = (int32_t)hp_random_below(&trial->random, N / 2);
        reversed[i] = N - 1 - i;
    }
    const int32_t *const lists[][2] = {{reversed, some}, {NULL, some}, {some, NULL}};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        HpRows op = {.to_rows = lists[i][0], .from_rows = lists[i][1], .n = N, .width = WIDTH};
        op.to = random_floats(trial, N * WIDTH);
        op.from = random_floats(trial, N * WIDTH);
        kernels->add_rows(trial->device, &op);
        keep(trial, "add_rows", FP32, op.to, N * WIDTH);
        op.scales = random_floats(trial, N);
        kernels->dot_rows(trial->device, &op);
        keep(trial, "dot_rows", FP32, op.scales, N);
        kernels->add_rows(trial->device, &op);
        keep(trial, "add_rows", FP32, op.to, N * WIDTH);
        if (op.to_rows == some)
            continue;
        kernels->copy_rows(trial->device, &op);
        kernels->zero(trial->device, op.to + 3, 5 * sizeof(float));
        keep(trial, "copy_rows or zero", 0, op.to, N * WIDTH);
    }
}

static void try_softmax(Trial *trial)
{
    static const size_t sizes[] = {4, 22, 167, 5003};
    enum { N_KINDS = 4, N_PICKS = N_KINDS * G_N_ELEMENTS(sizes) };
    HpPick picks[N_PICKS];
    size_t n_logits = 1;
    for (size_t i = 0; i < N_PICKS; i++) {
        const int32_t kinds[N_KINDS] = {HP_PICK_LIKELIEST, HP_PICK_SAMPLE, HP_PICK_SAMPLE, 3};
        picks[i] = (HpPick){n_logits,  sizes[i / N_KINDS], i % 3,
                            2,         kinds[i % N_KINDS], hp_random_uniform(&trial->random),
                            .dlogp = 3};
        n_logits += picks[i].n + picks[i].n_padding;
    }
    HpSoftmax op = {random_floats(trial, n_logits), picks, N_PICKS};
    trial->kernels->softmax(trial->device, &op);
    for (size_t i = 0; i < N_PICKS; i++) {
        keep_number(trial, "softmax's choice", 0, picks[i].index);
        keep_number(trial, "softmax", FP32, picks[i].logp);
    }
    trial->kernels->softmax_backward(trial->device, &op);
    for (size_t i = 0; i < N_PICKS; i++)
        keep(trial, "softmax_backward", FP32, op.logits + picks[i].offset,
             picks[i].n + picks[i].n_padding);
}

static void try_update(Trial *trial)
{
    enum { N = 2500 };
    HpUpdate op = {.n = N,
                   .gradient_scale = 0.5F,
                   .beta1 = 0.9F,
                   .beta2 = 0.75F,
                   .epsilon = 0.01F,
                   .keep = 0.9F,
                   .step_size = 0.1F,
                   .root_correction2 = 0.7F};
    op.weights = random_floats(trial, N);
    op.moment1 = random_floats(trial, N);
    op.moment2 = take(trial, N * sizeof(float));
    for (size_t step = 0; step < 2; step++) {
        op.gradient = random_floats(trial, N);
        keep_number(trial, "sum_squares", FP32,
                    trial->kernels->sum_squares(trial->device, op.gradient, N));
        trial->kernels->update(trial->device, &op);
    }
    const float *states[] = {op.weights, op.gradient, op.moment1, op.moment2};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++)
        keep(trial, "update", FP32, states[i], N);
}

/* ---- The list ---- */

static void (*const trials[])(Trial *trial) = {
    try_recurring,  try_update,         try_softmax,        try_rows,
    try_layers,     try_large_products, try_small_products, try_narrow_heads,
    try_wide_heads, try_long_context,   hp_try_recurrent,
};
const size_t hp_n_trials = G_N_ELEMENTS(trials);

static void result_clear(void *data)
{
    g_free(((HpTrialResult *)data)->values);
}

GArray *hp_trial_run(const HpKernels *kernels, size_t index)
{
    if (kernels->gpu && kernels->gpu->free_bytes() < HP_TRIAL_BYTES)
        return NULL;
    Trial trial = {kernels, kernels->open(2, LONG_CONTEXT), hp_random_seed(1), NULL};
    if (!trial.device)
        return NULL;
    trial.results = g_array_new(FALSE, FALSE, sizeof(HpTrialResult));
    g_array_set_clear_func(trial.results, result_clear);
    trials[index](&trial);
    kernels->close(trial.device);
    return trial.results;
}
