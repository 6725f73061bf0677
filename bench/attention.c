/* Times one layer's attention, forward and backward, on one thread: a causal sequence in the
 * engine's chunks. Only useful work counts: two products forward and four backward, over the keys
 * that each query sees. The backward pass also computes the scores again, so it can reach at most
 * four fifths of the peak. Last comes a step of decoding at the sequence's end, for one reply and
 * for several that share it. */
#include "base/random.h"
#include "kernels/choose.h"
#include "measure.h"

#include <math.h>

enum { CHUNK_TOKENS = 512, MAX_TOKENS = 1 << 15, MAX_TRIES = 100, N_REPLIES = 16 };

typedef struct {
    const char *name;
    size_t n_heads, n_kv_heads, head_dim, window;
} Shape;

static const Shape shapes[] = {
    {"smollm2-135m", 9, 3, 64, 0},
    {"qwen3-0.6b", 16, 8, 128, 0},
    {"qwen3.5-0.8b", 8, 2, 256, 0},
    {"gemma3-1b-local", 4, 1, 256, 512},
};

typedef struct {
    const HpKernels *kernels;
    HpDevice *device;
    size_t n_tokens, n_tries;
    int32_t *counting; /* 0, 1, 2 and so on: the sequence's pages, slots and rows */
} Bench;

static void *take(const Bench *bench, size_t size_bytes)
{
    void *memory = bench->kernels->alloc(bench->device, size_bytes);
    if (!memory)
        g_error("the system refused the memory");
    return memory;
}

static float *random_floats(const Bench *bench, size_t n, uint64_t seed)
{
    float *floats = take(bench, n * sizeof *floats);
    HpRandom random = hp_random_seed(seed);
    for (size_t i = 0; i < n; i++)
        floats[i] = (float)(4 * hp_random_uniform(&random) - 2);
    return floats;
}

/* A layer with the whole sequence in its cache, and the buffers of one chunk. */
static HpAttention layer_of(const Bench *bench, const Shape *shape)
{
    size_t n_keys = bench->n_tokens * shape->n_kv_heads * shape->head_dim;
    size_t n_queries = CHUNK_TOKENS * shape->n_heads * shape->head_dim;
    size_t page_bytes = bench->kernels->page_bytes(shape->n_kv_heads, shape->head_dim);
    HpAttention op = {.pages = {take(bench, (bench->n_tokens / HP_PAGE_TOKENS + 1) * page_bytes),
                                page_bytes, shape->n_kv_heads, shape->head_dim},
                      .n_spans = 1,
                      .n_heads = shape->n_heads,
                      .window = shape->window};
    op.q = random_floats(bench, n_queries, 1);
    op.dout = random_floats(bench, n_queries, 2);
    op.dk = random_floats(bench, n_keys, 3);
    op.dv = random_floats(bench, n_keys, 4);
    float **outputs[] = {&op.out, &op.log_sum_exp, &op.dq, &op.spare};
    for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
        *outputs[i] = random_floats(bench, n_queries, 5);
    bench->kernels->store(bench->device, &(HpCaching){op.pages, op.dk, op.dv, bench->counting,
                                                      bench->n_tokens, NULL, 0});
    return op;
}

/* The operations of one product, such as all the scores. */
static double product_operations(const Shape *shape, size_t n_tokens)
{
    double n_pairs = 0;
    for (size_t n_seen = 1; n_seen <= n_tokens; n_seen++)
        n_pairs += (double)(shape->window ? MIN(n_seen, shape->window) : n_seen);
    return 2 * n_pairs * (double)(shape->n_heads * shape->head_dim);
}

static double peak_gflops(const Bench *bench)
{
    double start = cpu_seconds(), operations = bench->kernels->spin(bench->device);
    return operations / 1e9 / (cpu_seconds() - start);
}

static double decoding_ms(const Bench *bench, HpAttention op, size_t n_replies)
{
    HpSpan spans[N_REPLIES];
    for (size_t i = 0; i < n_replies; i++)
        spans[i] = (HpSpan){i, 1, bench->n_tokens - 1, bench->counting, NULL};
    op.spans = spans;
    op.n_spans = op.n_rows = n_replies;
    double seconds = INFINITY;
    for (size_t i = 0; i < 3 * bench->n_tries; i++) {
        double start = cpu_seconds();
        bench->kernels->attention(bench->device, &op);
        seconds = fmin(seconds, cpu_seconds() - start);
    }
    return 1e3 * seconds;
}

/* Each chunk counts with its fastest try. */
static void measure(const Bench *bench, const Shape *shape)
{
    HpAttention op = layer_of(bench, shape);
    double forward_seconds = 0, backward_seconds = 0, peak = 0;
    for (size_t first = 0; first < bench->n_tokens; first += CHUNK_TOKENS) {
        op.n_rows = MIN(CHUNK_TOKENS, bench->n_tokens - first);
        op.spans = &(HpSpan){0, op.n_rows, first, bench->counting, bench->counting};
        double forward = INFINITY, backward = INFINITY;
        for (size_t i = 0; i < bench->n_tries; i++) {
            double start = cpu_seconds();
            bench->kernels->attention(bench->device, &op);
            double middle = cpu_seconds();
            bench->kernels->attention_backward(bench->device, &op);
            forward = fmin(forward, middle - start);
            backward = fmin(backward, cpu_seconds() - middle);
        }
        forward_seconds += forward;
        backward_seconds += backward;
        peak = fmax(peak, peak_gflops(bench));
    }
    double product = product_operations(shape, bench->n_tokens) / 1e9;
    double forward = 2 * product / forward_seconds, backward = 4 * product / backward_seconds;
    printf("%-16s %5.1f %7.1f (%2.0f%%) %8.1f (%2.0f%%) %10.2f %15.2f\n", shape->name, peak,
           forward, 100 * forward / peak, backward, 100 * backward / peak,
           decoding_ms(bench, op, 1), decoding_ms(bench, op, N_REPLIES));
}

static bool read_count(const char *text, size_t most, size_t *count)
{
    guint64 number = 0;
    bool is_valid = g_ascii_string_to_unsigned(text, 10, 1, most, &number, NULL);
    *count = number;
    return is_valid;
}

static bool is_wanted(const Shape *shape, const char *prefix)
{
    return g_str_has_prefix(shape->name, prefix);
}

int main(int argc, char **argv)
{
    Bench bench = {.n_tokens = 4096, .n_tries = 3};
    const char *prefix = argc > 3 ? argv[3] : "";
    size_t n_wanted = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
        n_wanted += is_wanted(&shapes[i], prefix);
    if (argc > 4 || n_wanted == 0 ||
        (argc > 1 && !read_count(argv[1], MAX_TOKENS, &bench.n_tokens)) ||
        (argc > 2 && !read_count(argv[2], MAX_TRIES, &bench.n_tries))) {
        fprintf(stderr, "usage: %s [TOKENS (to %d) [TRIES (to %d) [SHAPE]]]\nshapes:", argv[0],
                MAX_TOKENS, MAX_TRIES);
        for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++)
            fprintf(stderr, " %s", shapes[i].name);
        fprintf(stderr, "\n");
        return 2;
    }
    g_autoptr(GError) error = NULL;
    bench.kernels = hp_kernels_choose("cpu", NULL, NULL, &error);
    if (!bench.kernels)
        return report_error(error);
    g_autofree int32_t *counting = bench.counting = g_new(int32_t, bench.n_tokens);
    for (size_t i = 0; i < bench.n_tokens; i++)
        counting[i] = (int32_t)i;
    printf("%zu tokens with the %s kernels; rates in GFLOP/s, decoding in ms\n", bench.n_tokens,
           bench.kernels->name);
    printf("%-16s %5s %13s %14s %10s %7d replies\n", "shape", "peak", "forward", "backward",
           "1 reply", N_REPLIES);
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        if (!is_wanted(&shapes[i], prefix))
            continue;
        bench.device = bench.kernels->open(1, bench.n_tokens);
        if (!bench.device)
            g_error("the system refused the memory");
        measure(&bench, &shapes[i]);
        bench.kernels->close(bench.device);
    }
    return 0;
}
