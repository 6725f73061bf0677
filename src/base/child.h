/* Child processes. None outlives this process, however that ends, and nor does anything that they
 * start. One thread uses a child at a time, and it need not be the thread that started it.
 *
 * A deadline is a time of g_get_monotonic_time. Passing it is an HP_ERROR_LIMIT, which loses no
 * output. A child that has ended or closed its end is an HP_ERROR_IO. Messages start with a verb,
 * as in "exited with status 3", for the caller to put a name before. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct HpChild HpChild;

enum { HP_CHILD_MAX_SHARED = 4, HP_CHILD_TAIL_BYTES = 2000 };

typedef struct {
    const char *const *argv;        /* the first is looked for on our PATH */
    const char *const *environment; /* all its variables, as "NAME=VALUE"; NULL for ours */
    const char *folder;             /* NULL for ours */
    bool merges_errors;             /* its standard error is read as part of its output */
    /* Its input is descriptor 3 and its output 4. Its standard input is then empty, and its
     * standard output joins its standard error. */
    bool talks_on_3_and_4;
    /* Descriptors of ours that it gets copies of, from 3 up, or from 5 if it talks on 3 and 4. */
    const int *shared;
    size_t n_shared;
} HpChildSetup;

int64_t hp_deadline_in(double seconds);

/* The child gets a process group of its own, no terminal, and no other descriptor of ours. */
HpChild *hp_child_start(const HpChildSetup *setup, GError **error);
/* Kills it and all that it started, and returns once they are gone. */
void hp_child_free(HpChild *child);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpChild, hp_child_free)

bool hp_child_write(HpChild *child, const void *bytes, size_t size_bytes, int64_t deadline,
                    GError **error);
void hp_child_close_input(HpChild *child);

/* Waits for some output. Returns its size, 0 at its end, or -1 on an error. */
ssize_t hp_child_read(HpChild *child, void *buffer, size_t size_bytes, int64_t deadline,
                      GError **error);
/* Sets `record` to the output up to the next `end`, which is dropped. A record of more than
 * max_bytes is an HP_ERROR_INPUT. */
bool hp_child_read_until(HpChild *child, char end, size_t max_bytes, int64_t deadline,
                         GString *record, GError **error);
/* Whether a read would find output, or its end, without waiting. */
bool hp_child_has_output(HpChild *child);

/* Waits for it to end, which also ends all that it started, and drops output that was not read.
 * `status` is waitpid's, and may be NULL. */
bool hp_child_wait(HpChild *child, int64_t deadline, int *status, GError **error);

/* The last HP_CHILD_TAIL_BYTES of its standard error, as trimmed UTF-8 with secrets masked; perhaps
 * "". */
char *hp_child_errors_dup(HpChild *child);
/* A message that quotes that output must end with this and then the output, so that what is made to
 * be shared can leave it out. */
#define HP_CHILD_ERRORS_HEADING "\nIts last error output:\n"
