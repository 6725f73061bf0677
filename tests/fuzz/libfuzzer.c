/* Drives a target from libFuzzer. An input's first byte chooses the parser. */
#include "fuzz.h"

#include <signal.h>
#include <time.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static GPtrArray *seeds; /* of each parser */

/* libFuzzer's own limit is in wall time, which a busy machine cuts short. It stops at SIGUSR1. */
static void stop_after_cpu_time(time_t seconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    g_assert_cmpint(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer), ==, 0);
    struct itimerspec once = {.it_value = {seconds, 0}};
    g_assert_cmpint(timer_settime(timer, 0, &once, NULL), ==, 0);
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv)
{
    g_log_set_always_fatal(G_LOG_LEVEL_WARNING | G_LOG_LEVEL_CRITICAL);
    seeds = g_ptr_array_new();
    for (const HpFuzzParser *parser = hp_fuzz_parsers; parser->name; parser++)
        g_ptr_array_add(seeds, hp_fuzz_seeds_new(parser));
    const char *seconds = g_getenv("HAIRPIN_FUZZ_SECONDS");
    if (seconds)
        stop_after_cpu_time((time_t)g_ascii_strtoll(seconds, NULL, 10));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    HpRandom random = hp_random_seed(seed);
    size_t choice = hp_random_below(&random, 32);
    if (size > 1 && choice >= 20)
        return 1 + LLVMFuzzerMutate(data + 1, size - 1, max_size - 1);
    /* The corpus soon loses whatever adds no coverage, so the seeds keep coming back. */
    bool is_fresh = size < 2 || choice < 4;
    data[0] = (uint8_t)(is_fresh ? hp_random_below(&random, seeds->len) : data[0] % seeds->len);
    const GPtrArray *own = seeds->pdata[data[0]];
    const GString *fresh = own->pdata[hp_random_below(&random, own->len)];
    g_autoptr(GString) input = is_fresh ? g_string_new_len(fresh->str, (gssize)fresh->len)
                                        : g_string_new_len((char *)data + 1, (gssize)size - 1);
    hp_fuzz_mutate(input, own, &random);
    g_string_truncate(input, max_size - 1);
    memcpy(data + 1, input->str, input->len);
    return 1 + input->len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0)
        hp_fuzz_check(&hp_fuzz_parsers[data[0] % seeds->len], (const char *)data + 1, size - 1);
    return 0;
}
