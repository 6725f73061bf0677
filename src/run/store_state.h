/* The inside of a store, for store.c, which opens it, and shelf.c, which keeps its checkpoints. */
#pragma once

#include "run/store.h"

struct HpStore {
    char *folder;
    int lock;             /* the folder's descriptor in a writer, else -1 */
    HpDatabase *database; /* NULL in a writer that is not the leader */
    int format;
    json_t *plan;
    GArray *checkpoints; /* HpPosition, oldest first */
    size_t best;         /* an index into those, or their number if none was validated */
    bool is_accepted;    /* that one was */
};

bool hp_store_read_checkpoints(HpStore *store, GError **error);
