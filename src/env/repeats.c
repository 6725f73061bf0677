#include "env/repeats.h"

#include "base/random.h"

#include <pthread.h>
#include <string.h>

/* Attempts at a task are played close together, so a small table that forgets is enough. */
enum { N_SLOTS = 1 << 14, QUOTED_BYTES = 60 };

typedef struct {
    uint64_t place, reply; /* digests */
} Slot;

struct HpRepeats {
    bool compares_text;
    pthread_mutex_t lock; /* of what follows */
    Slot *slots;
    size_t n_repeated, n_different;
    char *first_difference;
};

HpRepeats *hp_repeats_new(bool compares_text)
{
    HpRepeats *repeats = g_new(HpRepeats, 1);
    *repeats =
        (HpRepeats){compares_text, PTHREAD_MUTEX_INITIALIZER, .slots = g_new0(Slot, N_SLOTS)};
    return repeats;
}

void hp_repeats_free(HpRepeats *repeats)
{
    if (!repeats)
        return;
    g_free(repeats->slots);
    g_free(repeats->first_difference);
    g_free(repeats);
}

static uint64_t mix(uint64_t digest, const char *text)
{
    return hp_random_fork_text(hp_random_seed(digest), text).key;
}

HpHistory hp_history_start(const char *task, uint64_t seed)
{
    return (HpHistory){task, .digest = mix(seed, task)};
}

static char *place_dup(const HpHistory *history, const char *action)
{
    if (!action)
        return g_strdup_printf("the reset of task %s", history->task);
    g_autofree char *start = g_utf8_make_valid(action, (gssize)strnlen(action, QUOTED_BYTES));
    return g_strdup_printf("turn %u of task %s, after \"%s\"", history->turn, history->task,
                           g_strdelimit(start, "\n", ' '));
}

void hp_repeats_add(HpRepeats *repeats, HpHistory *history, const char *action, const HpStep *step)
{
    char outcome[64];
    g_snprintf(outcome, sizeof outcome, "%.17g %d %d", step->reward, step->done, step->success);
    uint64_t place = mix(history->digest, action ? action : "");
    Slot now = {place, mix(mix(place, outcome), repeats->compares_text ? step->observation : "")};
    history->turn += action != NULL;
    /* After a difference, the next reply has nothing to be compared with. */
    history->digest = mix(now.reply, step->observation);

    pthread_mutex_lock(&repeats->lock);
    Slot *slot = &repeats->slots[place % N_SLOTS];
    bool differs = slot->place == place && slot->reply != now.reply;
    repeats->n_repeated += slot->place == place;
    if (differs && repeats->n_different++ == 0)
        repeats->first_difference = place_dup(history, action);
    *slot = now;
    pthread_mutex_unlock(&repeats->lock);
}

char *hp_repeats_describe_dup(HpRepeats *repeats)
{
    pthread_mutex_lock(&repeats->lock);
    char *sentence =
        repeats->n_different == 0
            ? NULL
            : g_strdup_printf(
                  "The environment ignores its seed: given the same task, seed and "
                  "actions again, it answered differently %zu times in %zu, first at "
                  "%s. Attempts at a task then differ by luck as well as by the model's "
                  "choices.",
                  repeats->n_different, repeats->n_repeated, repeats->first_difference);
    pthread_mutex_unlock(&repeats->lock);
    return sentence;
}
