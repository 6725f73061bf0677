/* Runs a script in bubblewrap, on a copy of a source tree that lives in memory and ends with it.
 * Nothing that a script writes reaches the disk, and every limit is enforced from outside. */
#pragma once

#include "base/error.h"

typedef struct HpSandbox HpSandbox;

enum { HP_SANDBOX_MAX_PROCESSES = 256, HP_SANDBOX_PRODUCT_MB = 32 };

typedef struct {
    const char *tree, *runtime; /* folders, seen read-only at /tree and /runtime */
    /* For bash -e, in a copy of the tree at /testbed. It calls `begin` before it does anything that
     * the agent could make fail. It reads `inputs` on descriptors 4 and 5, writes its product on 6,
     * and has /run for its own files. */
    const char *script;
    const char *const *arguments; /* may be NULL */
    GBytes *inputs[2];            /* NULL for an empty one */
    double seconds;               /* from `begin` */
    size_t max_output_bytes;
} HpSandboxJob;

typedef enum {
    HP_SANDBOX_DONE,
    HP_SANDBOX_FAILED, /* the script's status was not 0 */
    HP_SANDBOX_TIMED_OUT,
    HP_SANDBOX_FLOODED,
    HP_SANDBOX_OUT_OF_MEMORY,
    HP_SANDBOX_CROWDED, /* too many processes */
} HpSandboxEnd;

typedef struct {
    HpSandboxEnd end;
    GString *output; /* any bytes */
    GBytes *product; /* NULL unless it is done */
} HpSandboxResult;

void hp_sandbox_result_free(HpSandboxResult *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpSandboxResult, hp_sandbox_result_free)

/* Fails if there is no bubblewrap. */
HpSandbox *hp_sandbox_new(size_t memory_mb, size_t disk_mb, GError **error);
void hp_sandbox_free(HpSandbox *sandbox);

/* Whether `path` lies in a system folder that scripts see, or in the tree or the runtime. */
bool hp_sandbox_shows(const char *tree, const char *runtime, const char *path);

/* Any thread may call it. No more jobs run at once than there are cores, so that none runs out of
 * time for waiting on others. An error means that the script never came to `begin`. */
HpSandboxResult *hp_sandbox_run(HpSandbox *sandbox, const HpSandboxJob *job, GError **error);
