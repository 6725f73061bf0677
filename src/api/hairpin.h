/* libhairpin: the hairpin program, with environments of your own that are written in C.
 *
 * Register each environment, and then hand the command line to hairpin_main. Link the library with
 * `pkg-config --cflags --libs hairpin`; it can't be opened with dlopen, since it starts your
 * program again to watch over child processes. docs/your-environment.md has a whole example. */
#ifndef HAIRPIN_H
#define HAIRPIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HAIRPIN_API __attribute__((visibility("default")))

typedef struct {
    const char *id;    /* no two tasks have the same */
    const char *split; /* "train", "validation" or "test" */
    const char *kind;  /* a label by which results are broken down; may be NULL */
} HairpinTask;

/* What the agent meets after a reset or an action. It starts zeroed. hairpin copies its texts as
 * soon as your function has returned, so they may lie in the state, but not on the stack. */
typedef struct {
    const char *observation;
    double reward; /* for this step alone */
    bool done;     /* the task has ended; hairpin itself keeps the limit on turns */
    bool success;  /* it was solved; this counts only with done */
    /* Each of these two ends with NULL, or is NULL. */
    const char *const *actions; /* what may be said now; decoding is held to these */
    const char *const *expert;  /* the acceptable actions, best first, for `teacher: expert` */
    /* Set this if the environment itself broke. The episode ends, and is counted as an error. */
    const char *error;
} HairpinStep;

/* A state is one episode under way. Many are in play at once, and different ones may be used by
 * different threads. The same task, seed and actions must give the same steps. */
typedef struct {
    const char *name;        /* what a recipe's `env` calls it: letters, digits, - and _ */
    const char *instruction; /* the start of the system prompt */
    unsigned max_turns;      /* of an episode, unless the recipe says otherwise */
    const HairpinTask *tasks;
    size_t n_tasks;
    void *data; /* yours, for reset */

    /* Returns a new state for tasks[task], or NULL if it can't make one. */
    void *(*reset)(void *data, size_t task, uint64_t seed, HairpinStep *first);
    /* `action` may be any text. Answer a senseless one with an observation, not an error. */
    void (*step)(void *state, const char *action, HairpinStep *step);
    void (*release)(void *state);

    /* May be NULL. Returns an independent copy. Without it, the methods that go back to an earlier
     * turn repeat the actions before it, and need `replay: true`. */
    void *(*copy)(const void *state);
    /* May be NULL. The fewest turns to success, or -1 in a dead end, for `hairpin blame`. */
    int (*distance)(const void *state);
} HairpinEnv;

/* Adds an environment beside the built-in ones. It and all that it points to must stay as they are
 * until hairpin_main has returned. If it is incomplete or its name is taken, prints why on standard
 * error and returns false. */
HAIRPIN_API bool hairpin_register(const HairpinEnv *env);

/* Does what the hairpin program does with that command line, and returns its exit status. Call it
 * once, from the main thread. It writes to standard output and error, and handles signals. */
HAIRPIN_API int hairpin_main(int argc, char **argv);

#ifdef __cplusplus
}
#endif
#endif
