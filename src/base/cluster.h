/* The processes of one job, which are called ranks. Until hp_cluster_start there is one.
 *
 * Each rank runs the same code on its share of the work, and they meet at the functions marked
 * "collective", which all must call in the same order, from the main thread. A rank that fails
 * skips to hp_cluster_regroup or hp_cluster_leave. The others hear of it at their next meeting,
 * from which on a collective function acts as if the rank were alone. So call hp_cluster_check
 * before acting on what one gave in a way that lasts. */
#pragma once

#include "base/json.h"

typedef struct {
    void *data;
    size_t size_bytes; /* below 2 GiB; 0 sends nothing */
} HpRankBuffer;

typedef struct {
    size_t rank, n_ranks;
    size_t local_rank, n_local; /* among those on this host */
    /* Sends out[r] to rank r and fills in[r] from it, for every r. Both ends know the size. */
    void (*exchange)(const HpRankBuffer *out, const HpRankBuffer *in);
} HpCluster;

void hp_cluster_start(HpCluster started);
const HpCluster *hp_cluster(void);
/* The first rank, which alone writes and prints. */
bool hp_is_leader(void);

/* [first, end) */
typedef struct {
    size_t first, end;
} HpShare;

/* Shares lie in the order of their ranks, so the ranks' results in that order are in the order of
 * the items. A share may be empty. */
HpShare hp_share_of(size_t n_items, size_t rank);
HpShare hp_own_share(size_t n_items);

/* ---- Collective ---- */

/* Each adds in the order of the ranks, so all get the same bits, every time. */
void hp_cluster_sum(double *values, size_t n);
/* The sum over all ranks, and in *before, unless that is NULL, over those before this one. */
size_t hp_cluster_count(size_t own, size_t *before);
bool hp_cluster_any(bool own);

/* Consumes this rank's value and returns the merger of all: numbers add up, lists join, objects
 * merge key by key, and of anything else the first stands. */
json_t *hp_cluster_merge_take(json_t *own);
/* The same for the leader, while the others only send, and keep their own. */
json_t *hp_cluster_collect_take(json_t *own);

/* Fails, naming a key, unless all ranks have equal objects. `what` is a plural such as "recipes".
 */
bool hp_cluster_check_same(const json_t *own, const char *what, GError **error);

/* The parcels are arrays of n_ranks. */
void hp_cluster_exchange(const HpRankBuffer *out, const HpRankBuffer *in);

/* ---- Failure ---- */

/* Fails, with that rank's error, if one is known to have failed. */
bool hp_cluster_check(GError **error);
/* Collective, also for a rank that has failed, whose cause is in *error. All return alike, with the
 * first rank's error, and can then work together again. */
bool hp_cluster_regroup(bool ok, GError **error);
/* The same, as the last that a rank does. After it, no other can regroup. */
bool hp_cluster_leave(bool ok, GError **error);
