/* An environment written in C, and with it a whole hairpin program:
 *
 *     cc lock.c -o lock $(pkg-config --cflags --libs hairpin)
 *     ./lock play lock
 *
 * The agent must press a code's digits in order. A wrong key starts it over. */
#include <hairpin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N_DIGITS = 3, N_CODES = 5 * 5 * 5 };

static const char *const keys[] = {"press 1", "press 2", "press 3", "press 4", "press 5", NULL};
static char codes[N_CODES][N_DIGITS + 1];
static HairpinTask tasks[N_CODES];

typedef struct {
    const char *code;
    int n_right;
    char text[100];
    const char *expert[2];
} Lock;

static void describe(Lock *lock, const char *news, HairpinStep *step)
{
    snprintf(lock->text, sizeof lock->text, "%s The code is %s, and the display shows [%.*s].",
             news, lock->code, lock->n_right, lock->code);
    step->observation = lock->text;
    step->done = step->success = lock->n_right == N_DIGITS;
    step->reward = step->success;
    if (step->done)
        return;
    lock->expert[0] = keys[lock->code[lock->n_right] - '1'];
    step->actions = keys;
    step->expert = lock->expert;
}

static void *reset(void *data, size_t task, uint64_t seed, HairpinStep *first)
{
    (void)data, (void)seed;
    Lock *lock = calloc(1, sizeof *lock);
    if (lock) {
        lock->code = codes[task];
        describe(lock, "You face a keypad.", first);
    }
    return lock;
}

static void press(void *state, const char *action, HairpinStep *step)
{
    Lock *lock = state;
    bool is_right = strcmp(action, lock->expert[0]) == 0;
    lock->n_right = is_right ? lock->n_right + 1 : 0;
    describe(lock, is_right ? "Click." : "Buzz.", step);
}

static void *copy(const void *state)
{
    Lock *twin = malloc(sizeof *twin);
    return twin ? memcpy(twin, state, sizeof *twin) : NULL;
}

static int distance(const void *state)
{
    return N_DIGITS - ((const Lock *)state)->n_right;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < N_CODES; i++) {
        for (int digit = 0, rest = i; digit < N_DIGITS; digit++, rest /= 5)
            codes[i][digit] = (char)('1' + rest % 5);
        const char *split = i % 7 == 0 ? "test" : i % 7 == 1 ? "validation" : "train";
        tasks[i] = (HairpinTask){.id = codes[i], .split = split};
    }
    static const HairpinEnv env = {
        .name = "lock",
        .instruction = "Open the lock by pressing the digits of its code in order.",
        .max_turns = 6,
        .tasks = tasks,
        .n_tasks = N_CODES,
        .reset = reset,
        .step = press,
        .release = free,
        .copy = copy,
        .distance = distance,
    };
    return hairpin_register(&env) ? hairpin_main(argc, argv) : 1;
}
