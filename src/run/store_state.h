/* The inside of a store, shared by store.c and checkpoint_store.c. */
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

#define HP_CHECKPOINTS_FOLDER "checkpoints"

/* NULL past the last. */
const HpPosition *hp_store_checkpoint_at(const HpStore *store, size_t index);
/* The name of its folder, such as "stage-0-step-20". */
char *hp_checkpoint_name_dup(const HpPosition *position);
/* Fills `checkpoints`, `best` and `is_accepted` from the database. */
bool hp_store_read_checkpoints(HpStore *store, GError **error);
