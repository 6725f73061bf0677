#include "kernels/cuda/links.h"

#include "base/cluster.h"
#include "kernels/cuda/queue.h"

#if __has_include(<nccl.h>)

#include <nccl.h>

#define NCCL_CALLS(X)                                                                              \
    X(ncclGetErrorString)                                                                          \
    X(ncclGetUniqueId)                                                                             \
    X(ncclCommInitRank) X(ncclGroupStart) X(ncclGroupEnd) X(ncclReduce) X(ncclBroadcast)

static struct {
    NCCL_CALLS(HP_CALL_FIELD)
    ncclComm_t peers;
} nccl;

static void require(ncclResult_t result, const char *call)
{
    if (result != ncclSuccess)
        hp_cuda_give_up(call, nccl.ncclGetErrorString(result));
}
#define NCCL(call, ...) require(nccl.call(__VA_ARGS__), #call)

/* Shards differ in length, which ncclReduceScatter and ncclAllGather don't allow. */
static void for_each_shard(HpDevice *device, float *vector, size_t n, bool sums)
{
    CUstream stream = hp_cuda_flush(device);
    NCCL(ncclGroupStart);
    for (size_t rank = 0; rank < hp_cluster()->n_ranks; rank++) {
        HpShare shard = hp_share_of(n, rank);
        float *values = vector + shard.first;
        size_t count = shard.end - shard.first;
        if (sums)
            NCCL(ncclReduce, values, values, count, ncclFloat32, ncclSum, (int)rank, nccl.peers,
                 stream);
        else
            NCCL(ncclBroadcast, values, values, count, ncclFloat32, (int)rank, nccl.peers, stream);
    }
    NCCL(ncclGroupEnd);
    hp_cuda_wait(device);
}

/* The first rank's cause, as a new string; NULL if no rank has one. */
static char *agreed_obstacle_dup(const char *own)
{
    g_autoptr(json_t) all =
        hp_cluster_merge_take(json_pack("{s:o*}", "why", own ? hp_json_string_new(own) : NULL));
    return g_strdup(hp_json_get_string(all, "why"));
}

static void share_id(ncclUniqueId *id)
{
    g_autofree HpRankBuffer *out = g_new0(HpRankBuffer, hp_cluster()->n_ranks);
    g_autofree HpRankBuffer *in = g_new0(HpRankBuffer, hp_cluster()->n_ranks);
    for (size_t rank = 1; hp_is_leader() && rank < hp_cluster()->n_ranks; rank++)
        out[rank] = (HpRankBuffer){id, sizeof *id};
    in[0] = (HpRankBuffer){id, hp_is_leader() ? 0 : sizeof *id};
    hp_cluster_exchange(out, in);
}

/* Rank r gives (r + 1) (i + 1) at place i, whose sums are exact. */
static bool sums_rightly(HpDevice *device)
{
    size_t n_ranks = hp_cluster()->n_ranks, n = 2 * n_ranks + 1;
    g_autofree float *values = g_new(float, n);
    for (size_t i = 0; i < n; i++)
        values[i] = (float)((hp_cluster()->rank + 1) * (i % 16 + 1));
    float *vector = hp_cuda_scratch(device, n * sizeof *values);
    hp_cuda_upload(device, vector, values, n * sizeof *values);
    for_each_shard(device, vector, n, true);
    for_each_shard(device, vector, n, false);
    hp_cuda_download(device, values, vector, n * sizeof *values);
    size_t sum_of_ranks = n_ranks * (n_ranks + 1) / 2;
    for (size_t i = 0; i < n; i++)
        if (values[i] != (float)(sum_of_ranks * (i % 16 + 1)))
            return false;
    return true;
}

static const char *describe(ncclResult_t result)
{
    return result == ncclSuccess ? NULL : nccl.ncclGetErrorString(result);
}

static char *connect_dup(HpDevice *device)
{
#define SYMBOL(name) {#name, (void **)&nccl.name},
    static const HpSymbol symbols[] = {NCCL_CALLS(SYMBOL)};
    hp_cuda_flush(device); /* which makes the GPU this thread's, for NCCL to find */
    ncclUniqueId id = {0};
    const char *own =
        hp_cuda_load("libnccl.so." G_STRINGIFY(NCCL_MAJOR), symbols, G_N_ELEMENTS(symbols));
    char *obstacle =
        agreed_obstacle_dup(own || !hp_is_leader() ? own : describe(nccl.ncclGetUniqueId(&id)));
    if (obstacle)
        return obstacle;
    share_id(&id);
    /* It refuses ranks that share a GPU. */
    obstacle = agreed_obstacle_dup(describe(nccl.ncclCommInitRank(
        &nccl.peers, (int)hp_cluster()->n_ranks, id, (int)hp_cluster()->rank)));
    return obstacle ? obstacle
                    : agreed_obstacle_dup(sums_rightly(device) ? NULL : "its sums are wrong");
}

#else

static char *connect_dup(G_GNUC_UNUSED HpDevice *device)
{
    return g_strdup("this program was built without nccl.h");
}

static void for_each_shard(G_GNUC_UNUSED HpDevice *device, G_GNUC_UNUSED float *vector,
                           G_GNUC_UNUSED size_t n, G_GNUC_UNUSED bool sums)
{
    g_assert_not_reached();
}

#endif

bool hp_cuda_link(HpDevice *device)
{
    static bool was_tried, is_linked;
    if (was_tried)
        return is_linked;
    g_autofree char *obstacle = connect_dup(device);
    if (obstacle && hp_is_leader())
        g_printerr("gradients are summed through the hosts' memory, since NCCL can't be used: %s\n",
                   obstacle);
    was_tried = true;
    is_linked = !obstacle;
    return is_linked;
}

void hp_cuda_sum_shards(HpDevice *device, float *vector, size_t n)
{
    for_each_shard(device, vector, n, true);
}

void hp_cuda_spread_shards(HpDevice *device, float *vector, size_t n)
{
    for_each_shard(device, vector, n, false);
}
