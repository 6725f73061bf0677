/* The choice of a kernel set on pretended CPUs, the amx set, and the emulation that it runs on. */
#include "kernel_sets/emulated.h"
#include "kernels/choose.h"
#include "kernels/cpu/device.h"
#include "kernels/trial.h"

#ifdef __x86_64__
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <tiles.h>
#include <unistd.h>

typedef struct {
    const char *features; /* as GCC names them, each followed by a space */
    unsigned signature, amx_bits;
    bool is_refused;
    const char *order;
} Cpu;

#define AVX512F "avx2 fma avx512f avx512bw avx512vl avx512dq "
#define AVX512 AVX512F "avx512bf16 "
enum { AMX_TILE = 1 << 24, AMX = AMX_TILE | 1 << 22 };

static const Cpu cpus[] = {
    /* Sapphire Rapids: as it is, under an old Linux, and with AMX or part of it hidden. */
    {"intel " AVX512, 0x806f8, AMX, false, "amx avx512f avx512 avx2 portable"},
    {"intel " AVX512, 0x806f8, AMX, true, "avx512f avx512 avx2 portable"},
    {"intel " AVX512, 0x806f8, 0, false, "avx512f avx512 avx2 portable"},
    {"intel " AVX512, 0x806f8, AMX_TILE, false, "avx512f avx512 avx2 portable"},
    {"intel avx2 fma ", 0x806f8, AMX, false, "avx2 portable"},
    {"intel " AVX512, 0xc06f2, 0, false, "avx512f avx512 avx2 portable"}, /* Emerald Rapids */
    {"intel " AVX512, 0xa06d1, 0, false, "avx512f avx512 avx2 portable"}, /* Granite Rapids */
    {"intel " AVX512, 0x5065b, 0, false, "avx512 avx512f avx2 portable"}, /* Cooper Lake */
    {"intel " AVX512F, 0x606a6, 0, false, "avx512f avx2 portable"},       /* Ice Lake */
    {"amd " AVX512, 0xa10f11, 0, false, "avx512 avx512f avx2 portable"},  /* Zen 4 */
};

static const Cpu *cpu = cpus;
static HpKernels amx;

static bool pretend_feature(const char *name)
{
    g_autofree char *word = g_strconcat(name, " ", NULL);
    return strstr(cpu->features, word) != NULL;
}

static int pretend_cpuid(unsigned leaf, unsigned subleaf, unsigned *eax, unsigned *ebx,
                         unsigned *ecx, unsigned *edx)
{
    *eax = leaf == 1 ? cpu->signature : 0;
    *ebx = *ecx = 0;
    *edx = leaf == 7 && subleaf == 0 ? cpu->amx_bits : 0;
    return 1;
}

static long pretend_syscall(long number, long request, long feature)
{
    g_assert_cmpint(number, ==, SYS_arch_prctl);
#ifdef ARCH_REQ_XCOMP_PERM
    g_assert_cmpint(request, ==, ARCH_REQ_XCOMP_PERM);
#endif
    g_assert_cmpint(feature, ==, 18);
    return cpu->is_refused ? -1 : 0;
}

#define __builtin_cpu_supports pretend_feature
#define __builtin_cpu_is pretend_feature
#define __get_cpuid_count pretend_cpuid
#define syscall pretend_syscall
#define hp_kernels_amx() (&amx)
#include "kernels/kernels.c" /* NOLINT(bugprone-suspicious-include) */

static void test_order(void)
{
    for (cpu = cpus; cpu < cpus + G_N_ELEMENTS(cpus); cpu++) {
        g_autoptr(GString) order = g_string_new(NULL);
        for (size_t i = 0; hp_kernels_get(i); i++)
            g_string_append_printf(order, "%s%s", i ? " " : "", hp_kernels_get(i)->name);
        g_assert_cmpstr(order->str, ==, cpu->order);
    }
    cpu = cpus;
}

/* ---- The self-check ---- */

static const HpKernels *emulated;

static void linear_with_one_wrong_sum(HpDevice *device, const HpLinear *op)
{
    emulated->linear(device, op);
    op->y[op->n_rows / 2 * op->weight.n_out] += 1;
}

static void linear_with_another_way_to_decode(HpDevice *device, const HpLinear *op)
{
    (op->n_rows == 1 ? &hp_kernels_avx2 : emulated)->linear(device, op);
}

static void assert_passed_over(void (*linear)(HpDevice *, const HpLinear *), const char *reason)
{
    g_autoptr(GError) error = NULL;
    amx.linear = linear;
    g_assert_cmpstr(hp_kernels_choose("cpu", NULL, NULL, NULL)->name, ==, "avx512f");
    g_assert_null(hp_kernels_choose("cpu", "amx", NULL, &error));
    g_assert_error(error, HP_ERROR, HP_ERROR_NUMERIC);
    g_assert_nonnull(strstr(error->message, reason));
    amx = *emulated;
}

static void test_self_check(void)
{
    g_assert_true(hp_kernels_choose("cpu", NULL, NULL, NULL) == &amx);
    g_assert_true(hp_kernels_choose("cpu", "amx", NULL, NULL) == &amx);
    assert_passed_over(linear_with_one_wrong_sum, "differs");
    assert_passed_over(linear_with_another_way_to_decode, "number of rows");
}

/* ---- Rows and threads ---- */

enum { N_ROWS = 147, N_OUT = 70, N_IN = 1061, RANK = 33 };

static HpMatrix random_matrix(Trial *trial, size_t n_out, size_t n_in)
{
    HpMatrix matrix = {take(trial, emulated->matrix_bytes(n_out, n_in)), n_out, n_in, 0};
    emulated->pack(trial->device, &(HpPack){matrix, random_floats(trial, n_out * n_in), 0, n_out});
    return matrix;
}

/* A row of NaN is among the others, and is left in the scratch memory for the later calls. */
static void test_rows_are_independent(void)
{
    Trial trial = {emulated, emulated->open(3, 0), hp_random_seed(1), NULL};
    HpDevice *one_thread = emulated->open(1, 0);
    float *x = random_floats(&trial, N_ROWS * N_IN);
    for (size_t i = 0; i < N_ROWS * N_IN; i++)
        x[i] = i / N_IN == 1 ? NAN : x[i] / 3;
    HpLinear whole = {.x = x, .n_rows = N_ROWS, .scale = 0.3F};
    whole.weight = random_matrix(&trial, N_OUT, N_IN);
    whole.down = random_matrix(&trial, RANK, N_IN);
    whole.up = random_matrix(&trial, N_OUT, RANK);
    whole.y = random_floats(&trial, N_ROWS * N_OUT);
    whole.low = random_floats(&trial, N_ROWS * RANK);
    emulated->linear(one_thread, &whole);

    static const size_t parts[][2] = {{0, 1}, {15, 2}, {120, 17}, {N_ROWS - 1, 1}};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        HpLinear part = whole;
        part.x += parts[i][0] * N_IN;
        part.n_rows = parts[i][1];
        part.y = random_floats(&trial, part.n_rows * N_OUT);
        emulated->linear(i % 2 ? one_thread : trial.device, &part);
        for (size_t j = 0; j < part.n_rows * N_OUT; j++)
            g_assert_cmpfloat(part.y[j], ==, whole.y[parts[i][0] * N_OUT + j]);
    }
    emulated->close(one_thread);
    emulated->close(trial.device);
}

/* ---- The emulation ---- */

/* Tile 0 is one sum, tile 1 a row of four steps, and tile 2 a column of four. Tile 3 is as 1. */
static const uint8_t small_tiles[64] = {1, [16] = 4, 0, 8, 0, 4, 0, 8, [48] = 1, 1, 2, 1};

static float tile_dot(float sum, const float *steps, float weight)
{
    uint16_t row[4], column[4];
    for (size_t i = 0; i < 4; i++) {
        row[i] = hp_bf16_from_float(steps[i]);
        column[i] = hp_bf16_from_float(weight);
    }
    _tile_loadconfig(small_tiles);
    _tile_loadd(0, &sum, 0);
    _tile_loadd(1, row, 0);
    _tile_loadd(2, column, 4);
    _tile_dpbf16ps(0, 1, 2);
    _tile_stored(0, &sum, 0);
    _tile_release();
    return sum;
}

/* 2^24 + 1 rounds to 2^24, so the results show the order of the sums. */
static void test_tile_rounding(void)
{
    g_assert_cmpfloat(tile_dot(0, (float[]){0x1p24F, 1, -0x1p24F, 1}, 1), ==, 2);
    g_assert_cmpfloat(tile_dot(0, (float[]){0x1p24F, -0x1p24F, 1, 0}, 1), ==, 0);
    g_assert_cmpfloat(tile_dot(0x1p24F, (float[]){1, 1, 0, 0}, 1), ==, 0x1p24F + 2);
    g_assert_cmpfloat(tile_dot(0, (float[]){0x1p-127F, 0, 0, 0}, 0x1p100F), ==, 0);
    g_assert_cmpfloat(tile_dot(0, (float[]){0x1p-100F, 0, 0, 0}, 0x1p-27F), ==, 0);
}

static void test_tile_fault(gconstpointer reason)
{
    if (!g_test_subprocess()) {
        g_test_trap_subprocess(NULL, 0, 0);
        g_test_trap_assert_failed();
        g_test_trap_assert_stderr(reason);
        return;
    }
    _tile_loadconfig(small_tiles);
    if (g_str_equal(reason, "*not configured*"))
        _tile_release();
    _tile_dpbf16ps(0, 1, 3);
}
#endif

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
#ifdef __x86_64__
    g_unsetenv("HAIRPIN_KERNELS");
    for (size_t i = 0; emulated_kernels_get(i); i++)
        if (g_str_equal(emulated_kernels_get(i)->name, "amx"))
            emulated = emulated_kernels_get(i);
    if (!emulated)
        return g_test_run();
    amx = *emulated;
    g_test_add_func("/intel/order", test_order);
    g_test_add_func("/intel/self-check", test_self_check);
    g_test_add_func("/intel/rows-are-independent", test_rows_are_independent);
    g_test_add_func("/intel/tiles/rounding", test_tile_rounding);
    g_test_add_data_func("/intel/tiles/unconfigured", "*not configured*", test_tile_fault);
    g_test_add_data_func("/intel/tiles/wrong-shapes", "*shapes don't agree*", test_tile_fault);
#endif
    return g_test_run();
}
