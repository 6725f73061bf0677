/* Blocks, warps and lanes. Each thread is a coroutine, which runs until it must wait for others.
 *
 * A warp runs as far ahead of the rest as it may, and blocks, warps and lanes take their turns
 * forwards or backwards at random. So a missing barrier gives wrong results, and a sum whose order
 * is left to chance gives results that don't repeat. */
#include "base/bf16.h"
#include "emulation.h"

#include <string.h>
#include <ucontext.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 128 << 10, MOST_COPIES = 16, COPY_BYTES = 16 };

typedef enum { READY, AT_EXCHANGE, AT_MULTIPLY, AT_LOAD, AT_BARRIER, DONE } State;

typedef struct {
    void *to;
    const void *from; /* NULL for zeros */
} Copy;

typedef struct {
    void *resume[5];
    void *stack;
    State state;
    float value; /* AT_EXCHANGE */
    int lane_mask;
    bool transposes; /* AT_LOAD */
    float *sums;     /* AT_MULTIPLY */
    const uint32_t *a;
    uint32_t b[2];
    const uint32_t *row; /* AT_LOAD */
    uint32_t *pairs;
    Copy copies[MOST_COPIES];
    size_t n_copies;
} Thread;

Extent threadIdx, blockIdx, blockDim, gridDim;

extern char __start_gpu_shared[], __stop_gpu_shared[];

static Thread threads[MOST_THREADS];
static void *scheduler[5];
static const Kernel *running;
static const void *running_args;

static ucontext_t newborn;

/* NULL stands for the newborn. swapcontext would make a system call at each switch. */
__attribute__((noinline)) static void jump(void **to)
{
    if (!to)
        setcontext(&newborn);
    __builtin_longjmp(to, 1);
}

static void save_and_jump(void **from, void **to)
{
    if (__builtin_setjmp(from) == 0)
        jump(to);
}

/* A caller that could see the function would count on the registers that it doesn't touch. */
static void (*const volatile pass_to)(void **from, void **to) = save_and_jump;

static void wait_in(State state)
{
    Thread *thread = &threads[threadIdx.x];
    thread->state = state;
    pass_to(thread->resume, scheduler);
}

static void thread_main(void)
{
    for (;;) {
        wait_in(DONE);
        running->run(running_args);
        if (threads[threadIdx.x].n_copies > 0)
            breach("%s ends with a copy under way", running->name);
    }
}

static void thread_start(unsigned index)
{
    threadIdx.x = index;
    threads[index].stack = g_malloc(STACK_BYTES);
    getcontext(&newborn);
    newborn.uc_stack = (stack_t){.ss_sp = threads[index].stack, .ss_size = STACK_BYTES};
    makecontext(&newborn, thread_main, 0);
    pass_to(scheduler, NULL);
}

/* ---- What a thread calls ---- */

void threads_meet(void)
{
    wait_in(AT_BARRIER);
}

float lanes_exchange(float value, int lane_mask)
{
    Thread *thread = &threads[threadIdx.x];
    thread->value = value;
    thread->lane_mask = lane_mask;
    wait_in(AT_EXCHANGE);
    return thread->value;
}

void lanes_multiply(float sums[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    Thread *thread = &threads[threadIdx.x];
    thread->sums = sums;
    thread->a = a;
    thread->b[0] = b0;
    thread->b[1] = b1;
    wait_in(AT_MULTIPLY);
}

static void require_shared(const void *address)
{
    if ((uintptr_t)address % COPY_BYTES != 0 || (const char *)address < __start_gpu_shared ||
        (const char *)address + COPY_BYTES > __stop_gpu_shared)
        breach("%s names a row that is misaligned, or not in shared memory", running->name);
}

void lanes_load_matrices(uint32_t pairs[4], const uint32_t *row, bool transposes)
{
    require_shared(row);
    Thread *thread = &threads[threadIdx.x];
    thread->pairs = pairs;
    thread->row = row;
    thread->transposes = transposes;
    wait_in(AT_LOAD);
}

void thread_start_copy(void *to, const void *from, bool is_real)
{
    Thread *thread = &threads[threadIdx.x];
    require_shared(to);
    memory_check(from, COPY_BYTES);
    g_assert((uintptr_t)from % COPY_BYTES == 0 && thread->n_copies < MOST_COPIES);
    memset(to, 0xff, COPY_BYTES);
    thread->copies[thread->n_copies++] = (Copy){to, is_real ? from : NULL};
}

void thread_await_copies(void)
{
    static const char zeros[COPY_BYTES];
    Thread *thread = &threads[threadIdx.x];
    for (const Copy *copy = thread->copies; copy < thread->copies + thread->n_copies; copy++)
        memcpy(copy->to, copy->from ? copy->from : zeros, COPY_BYTES);
    thread->n_copies = 0;
}

/* ---- What a warp does together ---- */

static void exchange(Thread *lanes)
{
    float values[WARP];
    for (int lane = 0; lane < WARP; lane++)
        values[lane] = lanes[lane].value;
    for (int lane = 0; lane < WARP; lane++)
        lanes[lane].value = values[lane ^ lanes[lane].lane_mask];
}

static float element(const uint32_t *registers, int i)
{
    return hp_bf16_to_float((uint16_t)(registers[i / 2] >> 16 * (i % 2)));
}

/* Rows and columns are those that the PTX manual gives for the fragments of mma.m16n8k16. */
static void multiply(Thread *lanes)
{
    float a[16][16], b[16][8], product[16][8] = {{0}};
    for (int lane = 0; lane < WARP; lane++) {
        int group = lane >> 2, in_group = lane % 4;
        for (int i = 0; i < 8; i++) {
            int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
            a[row][in_group * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(lanes[lane].a, i);
        }
        for (int i = 0; i < 4; i++)
            b[in_group * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(lanes[lane].b, i);
    }
    for (int row = 0; row < 16; row++)
        for (int k = 0; k < 16; k++)
            for (int column = 0; column < 8; column++)
                product[row][column] += a[row][k] * b[k][column];
    for (int lane = 0; lane < WARP; lane++)
        for (int i = 0; i < 4; i++)
            lanes[lane].sums[i] += product[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
}

static uint32_t bits_at(const Thread *rows, int row, int column)
{
    return rows[row].row[column / 2] >> 16 * (column % 2) & 0xffffU;
}

/* As the PTX manual describes ldmatrix.m8n8.x4. */
static void load_matrices(Thread *lanes)
{
    for (int lane = 0; lane < WARP; lane++) {
        int group = lane >> 2, first = lane % 4 * 2;
        for (int i = 0; i < 4; i++) {
            const Thread *rows = lanes + 8 * i;
            lanes[lane].pairs[i] =
                lanes[lane].transposes
                    ? bits_at(rows, first, group) | bits_at(rows, first + 1, group) << 16
                    : rows[group].row[first / 2];
        }
    }
}

/* ---- Taking turns ---- */

static bool toss(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 63;
}

static State common_state(const Thread *first, unsigned n)
{
    for (unsigned i = 1; i < n; i++)
        if (first[i].state != first->state)
            breach("in %s, some threads wait for others that have gone another way", running->name);
    return first->state;
}

/* Until its lanes are at a barrier, or done. */
static void run_warp(unsigned warp)
{
    Thread *lanes = &threads[warp * WARP];
    for (State state = READY; state != AT_BARRIER && state != DONE;) {
        unsigned flip = toss() ? WARP - 1 : 0;
        for (unsigned i = 0; i < WARP; i++) {
            threadIdx.x = warp * WARP + (i ^ flip);
            pass_to(scheduler, lanes[i ^ flip].resume);
        }
        state = common_state(lanes, WARP);
        if (state == AT_EXCHANGE)
            exchange(lanes);
        else if (state == AT_MULTIPLY)
            multiply(lanes);
        else if (state == AT_LOAD)
            load_matrices(lanes);
    }
}

static void run_block(void)
{
    static bool may_have_shared = true;
    if (may_have_shared)
        memset(__start_gpu_shared, 0xff, (size_t)(__stop_gpu_shared - __start_gpu_shared));
    unsigned n_warps = blockDim.x / WARP, n_stretches = 0;
    do {
        bool is_backwards = toss();
        for (unsigned i = 0; i < n_warps; i++)
            run_warp(is_backwards ? n_warps - 1 - i : i);
        n_stretches++;
    } while (common_state(threads, blockDim.x) == AT_BARRIER);
    may_have_shared = n_stretches > 1; /* the filling is slow, and most kernels have no barrier */
}

void threads_run(const Kernel *kernel, const void *args, Extent grid, unsigned n_threads,
                 size_t n_blocks)
{
    if (n_threads % WARP != 0)
        breach("%s has a part of a warp, which is not emulated", kernel->name);
    for (unsigned i = 0; i < n_threads; i++)
        if (!threads[i].stack)
            thread_start(i);
    running = kernel;
    running_args = args;
    gridDim = grid;
    blockDim = (Extent){n_threads, 1};
    bool is_backwards = toss();
    for (size_t i = 0; i < n_blocks; i++) {
        size_t block = is_backwards ? n_blocks - 1 - i : i;
        blockIdx = (Extent){(unsigned)(block % grid.x), (unsigned)(block / grid.x)};
        run_block();
    }
}
