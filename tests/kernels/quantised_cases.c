#include "kernels/quantised_cases.h"

#include "base/bf16.h"
#include "base/random.h"
#include "kernels/cpu/device.h"

#include <glib.h>
#include <math.h>

/* A quantised matrix on a device of its own. */
typedef struct {
    const HpKernels *kernels;
    HpDevice *device;
    HpMatrix matrix;
    size_t bits;
} Packed;

static void packed_clear(Packed *packed)
{
    packed->kernels->close(packed->device);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Packed, packed_clear)

static Packed pack(const HpKernels *kernels, size_t n_threads, const float *weights, size_t n_out,
                   size_t n_in, size_t bits)
{
    const HpQuantisedKernels *quantised = kernels->quantised();
    HpDevice *device = kernels->open(n_threads, 1);
    HpMatrix matrix = {kernels->alloc(device, quantised->matrix_bytes(n_out, n_in, bits)), n_out,
                       n_in, 0};
    for (size_t row = 0; row < n_out; row += HP_PACK_ROWS)
        quantised->pack(
            device, &(HpPack){matrix, weights + row * n_in, row, MIN(HP_PACK_ROWS, n_out - row)},
            bits);
    return (Packed){kernels, device, matrix, bits};
}

static float *unpacked_new(const Packed *packed)
{
    HpMatrix matrix = packed->matrix;
    g_autofree int32_t *rows = g_new(int32_t, matrix.n_out);
    for (size_t i = 0; i < matrix.n_out; i++)
        rows[i] = (int32_t)i;
    float *values = g_new(float, matrix.n_out *matrix.n_in);
    packed->kernels->quantised()->unpack_rows(packed->device, values, matrix, rows, matrix.n_out,
                                              packed->bits);
    return values;
}

/* Each run of 20 values has a size of its own, so that scales can't be mixed up unseen. */
static float *random_new(size_t n, uint64_t seed)
{
    HpRandom random = hp_random_seed(seed);
    float *values = g_new(float, n);
    for (size_t i = 0; i < n; i++)
        values[i] = (float)(2 * hp_random_uniform(&random) - 1) * (float)(1 + i / 20 % 7);
    return values;
}

static double largest_of(const float *values, size_t n)
{
    double largest = 0;
    for (size_t i = 0; i < n; i++)
        largest = MAX(largest, fabsf(values[i]));
    return largest;
}

/* ---- Rounding ---- */

/* A step is the block's largest magnitude over 127 or 8, give or take its own rounding to bf16. A
 * weight moves by half a step, but in 4 bits one of the other sign than the extreme may be clipped
 * from 8 steps to 7. */
static void test_rounding_is_bounded(gconstpointer kernels)
{
    enum { N_OUT = 41, N_IN = 75 };
    g_autofree float *weights = random_new((size_t)N_OUT * N_IN, 1);
    for (size_t bits = 4; bits <= 8; bits += 4) {
        g_auto(Packed) packed = pack(kernels, 1, weights, N_OUT, N_IN, bits);
        g_auto(Packed) reference = pack(&hp_kernels_portable, 1, weights, N_OUT, N_IN, bits);
        g_autofree float *values = unpacked_new(&packed), *expected = unpacked_new(&reference);
        double squared_steps = 0;
        for (size_t i = 0; i < (size_t)N_OUT * N_IN; i++) {
            size_t in = i % N_IN, place = in % HP_BLOCK_WEIGHTS;
            double largest =
                largest_of(weights + i - place, MIN(HP_BLOCK_WEIGHTS, N_IN - (in - place)));
            double step = largest / (bits == 8 ? 127 : 8);
            double steps = fabs((double)values[i] - weights[i]) / step;
            bool may_clip = bits == 4 && fabsf(weights[i]) > 7.4 * step;
            g_assert_cmpfloat(steps, <=, may_clip ? 1 + 7 * 0x1p-8 : 0.5 * (1 + 0x1p-7));
            g_assert_cmpfloat(values[i], ==, expected[i]);
            squared_steps += steps * steps;
        }
        /* That of an error which is uniform within half a step. */
        g_assert_cmpfloat_with_epsilon(sqrt(squared_steps / (N_OUT * N_IN)), sqrt(1.0 / 12), 0.02);
    }
}

/* Rows hold blocks of q8_0 or q4_0, with scales of either sign, and then zeros. */
static void test_gguf_blocks_are_exact(gconstpointer kernels)
{
    enum { N_OUT = 9, N_IN = HP_BLOCK_WEIGHTS };
    for (size_t bits = 4; bits <= 8; bits += 4) {
        float weights[N_OUT][N_IN] = {0};
        for (int out = 0; out < N_OUT - 1; out++) {
            float scale = (out % 2 ? -0x1.8p-9F : 0x1.fep3F);
            for (int in = 0; in < N_IN; in++)
                weights[out][in] = scale * (float)(bits == 4   ? (in + out) % 16 - 8
                                                   : in == out ? 127
                                                               : (out * N_IN + in) % 255 - 127);
        }
        g_auto(Packed) packed = pack(kernels, 1, weights[0], N_OUT, N_IN, bits);
        g_autofree float *values = unpacked_new(&packed);
        for (size_t i = 0; i < (size_t)N_OUT * N_IN; i++)
            g_assert_cmpfloat(values[i], ==, weights[i / N_IN][i % N_IN]);
    }
}

/* ---- Products ---- */

static float *product_new(const Packed *packed, bool is_backward, const float *x, size_t n_rows,
                          const float *bias, const float *add)
{
    const HpQuantisedKernels *quantised = packed->kernels->quantised();
    size_t n = n_rows * (is_backward ? packed->matrix.n_in : packed->matrix.n_out);
    float *y = add ? g_memdup2(add, n * sizeof *y) : random_new(n, 2);
    HpLinear op = {y, x, n_rows, packed->matrix, .bias = bias, .add = add ? y : NULL};
    (is_backward ? quantised->linear_backward : quantised->linear)(packed->device, &op,
                                                                   packed->bits);
    return y;
}

typedef struct {
    size_t n_rows, n_out, n_in;
} Shape;

static bool multiplies_back_in_bf16(const HpKernels *kernels)
{
    return g_str_equal(kernels->name, "avx512");
}

static float operand(float value, bool is_bf16)
{
    return is_bf16 ? hp_bf16_to_float(hp_bf16_from_float(value)) : value;
}

/* Going forwards, each x may move by half of 1 / 32767 of its row's largest. Going backwards, one
 * set rounds both operands to bf16. Otherwise there is only the rounding of fp32. */
static void assert_near_exact(const Packed *packed, bool is_backward, const float *x, size_t n_rows,
                              const float *bias, const float *add, const float *y)
{
    g_autofree float *weights = unpacked_new(packed);
    size_t n_in = packed->matrix.n_in, n_out = packed->matrix.n_out;
    size_t width = is_backward ? n_in : n_out, depth = is_backward ? n_out : n_in;
    bool is_bf16 = is_backward && multiplies_back_in_bf16(packed->kernels);
    for (size_t row = 0; row < n_rows; row++, x += depth) {
        double moved = is_backward ? 0 : largest_of(x, depth) / 65534;
        for (size_t i = 0, at = row * width; i < width; i++, at++) {
            double sum = (bias ? (double)bias[i] : 0) + (add ? add[at] : 0), allowed = 2e-6;
            for (size_t k = 0; k < depth; k++) {
                double weight =
                    operand(weights[is_backward ? k * n_in + i : i * n_in + k], is_bf16);
                sum += weight * operand(x[k], is_bf16);
                allowed += fabs(weight) * (moved + 1e-6 * fabsf(x[k]));
            }
            g_assert_cmpfloat_with_epsilon(y[at], sum, allowed);
        }
    }
}

/* `twin` must give the same bits, on the last row alone and on all rows. */
static void check_product(const Packed *packed, const Packed *twin, size_t n_rows, bool is_backward)
{
    size_t n_in = packed->matrix.n_in, n_out = packed->matrix.n_out, last = n_rows - 1;
    size_t width = is_backward ? n_in : n_out, depth = is_backward ? n_out : n_in;
    g_autofree float *x = random_new(n_rows * depth, 3);
    g_autofree float *add = n_rows % 2 ? random_new(n_rows * width, 4) : NULL;
    g_autofree float *bias = !is_backward && n_rows % 3 ? random_new(width, 5) : NULL;
    g_autofree float *y = product_new(packed, is_backward, x, n_rows, bias, add);
    assert_near_exact(packed, is_backward, x, n_rows, bias, add, y);

    g_autofree float *again = product_new(twin, is_backward, x, n_rows, bias, add);
    g_assert_cmpmem(again, n_rows * width * sizeof *y, y, n_rows * width * sizeof *y);
    g_autofree float *alone =
        product_new(twin, is_backward, x + last * depth, 1, bias, add ? add + last * width : NULL);
    g_assert_cmpmem(alone, width * sizeof *y, y + last * width, width * sizeof *y);
}

/* The first of this CPU's fast sets that should give the same bits, or else the set itself. */
static const HpKernels *twin_set(const HpKernels *kernels, bool is_backward)
{
    for (size_t i = 0; kernels != &hp_kernels_portable && hp_kernels_get(i) != &hp_kernels_portable;
         i++)
        if (!is_backward ||
            multiplies_back_in_bf16(hp_kernels_get(i)) == multiplies_back_in_bf16(kernels))
            return hp_kernels_get(i);
    return kernels;
}

/* The twin has other threads. */
static void test_products(gconstpointer kernels)
{
    static const Shape shapes[] = {{1, 5, 7},     {2, 16, 32},    {3, 33, 33},   {4, 47, 95},
                                   {5, 70, 48},   {6, 9, 130},    {13, 64, 64},  {7, 35, 2100},
                                   {8, 290, 530}, {7, 555, 1100}, {203, 40, 50}, {300, 8, 20}};
    for (const Shape *shape = shapes; shape < shapes + G_N_ELEMENTS(shapes); shape++) {
        g_autofree float *weights = random_new(shape->n_out * shape->n_in, 6);
        for (size_t bits = 4; bits <= 8; bits += 4) {
            g_auto(Packed) packed = pack(kernels, 1, weights, shape->n_out, shape->n_in, bits);
            for (int is_backward = 0; is_backward <= 1; is_backward++) {
                g_auto(Packed) twin = pack(twin_set(kernels, is_backward), 3, weights, shape->n_out,
                                           shape->n_in, bits);
                check_product(&packed, &twin, shape->n_rows, is_backward);
            }
        }
    }
}

/* The largest integers must not overflow, and what is not finite must reach the result. */
static void test_extremes(gconstpointer kernels)
{
    enum { N = 64, N_ROWS = 6, N_OUT = 3 };
    static const float fills[N_ROWS] = {3, -3, 0, 1e-40F, 1, 1};
    float weights[N_OUT][N], x[N_ROWS][N];
    for (size_t i = 0; i < N; i++) {
        weights[0][i] = 127;
        weights[1][i] = -127;
        weights[2][i] = i == 40 ? INFINITY : 1;
        for (size_t row = 0; row < N_ROWS; row++)
            x[row][i] = fills[row];
    }
    x[4][9] = NAN;
    x[5][50] = -INFINITY;
    for (size_t bits = 4; bits <= 8; bits += 4) {
        g_auto(Packed) packed = pack(kernels, 1, weights[0], N_OUT, N, bits);
        g_autofree float *y = product_new(&packed, false, x[0], N_ROWS, NULL, NULL);
        for (size_t i = 0; i < (size_t)N_ROWS * N_OUT; i++) {
            size_t row = i / N_OUT, out = i % N_OUT;
            if (row >= 4 || out == 2)
                g_assert_false(isfinite(y[i]));
            else
                g_assert_cmpfloat_with_epsilon(y[i], N * fills[row] * weights[out][0], 0.01);
        }
    }
}

void quantised_add_cases(const char *prefix, const HpKernels *kernels)
{
    static const struct {
        const char *name;
        GTestDataFunc test;
    } cases[] = {{"rounding-is-bounded", test_rounding_is_bounded},
                 {"gguf-blocks-are-exact", test_gguf_blocks_are_exact},
                 {"products", test_products},
                 {"extremes", test_extremes}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strjoin("/", prefix, "quantised", cases[i].name, NULL);
        g_test_add_data_func(path, kernels, cases[i].test);
    }
}
