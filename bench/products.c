/* Times a large matrix product, beside the rate that the kernels reach in registers. */
#include "base/random.h"
#include "cli/command.h"
#include "engine/engine.h"
#include "engine/random_weights.h"
#include "kernels/kernels.h"
#include "measure.h"

#include <math.h>

enum { N_TRIES = 8, MAX_EXTENT = 1 << 14 };
static const double least_try_seconds = 0.05;

/* The engine picks the kernels and the threads, and measures their peak. */
static HpEngine *tiny_engine_new(GError **error)
{
    HpModelConfig config = {.n_layers = 1,
                            .hidden = 16,
                            .intermediate = 16,
                            .n_heads = 1,
                            .n_kv_heads = 1,
                            .head_dim = 16,
                            .vocab = 16,
                            .max_context = 16,
                            .rope.theta = 1e4};
    return hp_engine_new(&config, hp_random_weights(), &(HpEngineOptions){.device = "cpu"}, error);
}

static const HpKernels *find_kernels(const char *name)
{
    size_t i = 0;
    while (!g_str_equal(hp_kernels_get(i)->name, name))
        i++;
    return hp_kernels_get(i);
}

/* NULL if there is no memory for them. */
static float *random_floats(const HpKernels *kernels, HpDevice *device, size_t n)
{
    g_autofree float *values = g_new(float, n);
    HpRandom random = hp_random_seed(n);
    for (size_t i = 0; i < n; i++)
        values[i] = (float)(hp_random_uniform(&random) - 0.5);
    float *floats = kernels->alloc(device, n * sizeof(float));
    if (floats)
        kernels->upload(device, floats, values, n);
    return floats;
}

/* The best of several tries, as the peak is; 0 if there is no memory. */
static double product_gflops(const HpKernels *kernels, HpDevice *device, size_t n_rows, size_t n_in,
                             size_t n_out)
{
    HpMatrix weight = {kernels->alloc(device, kernels->matrix_bytes(n_out, n_in)), n_out, n_in, 0};
    HpPack pack = {weight, random_floats(kernels, device, n_out * n_in), 0, n_out};
    HpLinear op = {.y = random_floats(kernels, device, n_rows * n_out),
                   .x = random_floats(kernels, device, n_rows * n_in),
                   .n_rows = n_rows,
                   .weight = weight};
    if (!weight.data || !pack.rows || !op.y || !op.x)
        return 0;
    kernels->pack(device, &pack);
    double best = 0;
    for (size_t i = 0; i < N_TRIES; i++) {
        double start = wall_seconds(), operations = 0;
        do {
            kernels->linear(device, &op);
            operations += 2.0 * (double)(n_rows * n_in * n_out);
        } while (wall_seconds() - start < least_try_seconds);
        best = fmax(best, operations / 1e9 / (wall_seconds() - start));
    }
    return best;
}

int main(int argc, char **argv)
{
    guint64 extents[3] = {0};
    for (size_t i = 0; i < G_N_ELEMENTS(extents); i++) {
        if (argc != 4 ||
            !g_ascii_string_to_unsigned(argv[i + 1], 10, 1, MAX_EXTENT, &extents[i], NULL)) {
            fprintf(stderr, "usage: %s ROWS INPUTS OUTPUTS (1 to %d)\n", argv[0], MAX_EXTENT);
            return 2;
        }
    }
    g_autoptr(GError) error = NULL;
    HpEngine *engine = tiny_engine_new(&error);
    if (!engine)
        return report_error(error);
    HpEngineInfo info = hp_engine_info(engine);
    double peak = hp_engine_peak_gflops(engine);
    hp_engine_free(engine); /* or its threads would compete with the product's */

    const HpKernels *kernels = find_kernels(info.kernels);
    HpDevice *device = kernels->open(info.n_threads, info.max_context);
    double rate = device ? product_gflops(kernels, device, extents[0], extents[1], extents[2]) : 0;
    if (device)
        kernels->close(device);
    if (rate == 0) {
        fprintf(stderr, "the system refused the threads or the memory\n");
        return 1;
    }
    hp_print_json_take(json_pack("{sf sf}", "gflops", rate, "peak_gflops", peak));
    return 0;
}
