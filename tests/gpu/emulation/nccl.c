/* NCCL's sums and copies, through files in a folder that the unique id names. */
#include "emulation.h"

#if __has_include(<nccl.h>)

#include <glib/gstdio.h>
#include <nccl.h>
#include <string.h>

struct ncclComm {
    ncclUniqueId folder;
    int n_ranks, rank;
    size_t n_operations;
};

typedef struct {
    struct ncclComm *peers;
    const float *from;
    float *to;
    size_t n;
    int root;
    bool sums;
} Operation;

static char *path_dup(const struct ncclComm *peers, int from, int to)
{
    return g_strdup_printf("%s/%zu-%d-%d", peers->folder.internal, peers->n_operations, from, to);
}

static void post(const Operation *op, int to)
{
    g_autofree char *path = path_dup(op->peers, op->peers->rank, to);
    if (!g_file_set_contents_full(path, (const char *)op->from, (gssize)(op->n * sizeof(float)),
                                  G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL))
        breach("cannot write %s", path);
}

static void receive(const Operation *op, int from, bool adds)
{
    g_autofree char *path = path_dup(op->peers, from, op->peers->rank), *bytes = NULL;
    gsize size = 0;
    while (!g_file_get_contents(path, &bytes, &size, NULL))
        g_usleep(1000);
    g_remove(path);
    if (size != op->n * sizeof(float))
        breach("the ranks give NCCL different counts");
    for (size_t i = 0; i < op->n; i++)
        op->to[i] = (adds ? op->to[i] : 0) + ((const float *)bytes)[i];
}

static void run(const void *args)
{
    const Operation *op = args;
    bool is_root = op->peers->rank == op->root;
    memory_check(op->from, op->n * sizeof(float));
    memory_check(op->to, op->n * sizeof(float));
    if (op->sums)
        post(op, op->root);
    for (int rank = 0; is_root && rank < op->peers->n_ranks; rank++) {
        if (op->sums)
            receive(op, rank, rank > 0 && !has_fault("nccl"));
        else
            post(op, rank);
    }
    if (!op->sums)
        receive(op, op->root, false);
    op->peers->n_operations++;
}

const char *ncclGetErrorString(G_GNUC_UNUSED ncclResult_t result)
{
    return "an emulated error";
}

/* In the current folder, which a test removes. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    g_strlcpy(uniqueId->internal, "nccl-XXXXXX", sizeof uniqueId->internal);
    return g_mkdtemp(uniqueId->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    static struct ncclComm only;
    require_context();
    only = (struct ncclComm){commId, nranks, rank, 0};
    *comm = &only;
    return g_file_test(commId.internal, G_FILE_TEST_IS_DIR) ? ncclSuccess : ncclInvalidArgument;
}

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* nccl.h declares these two with () */
ncclResult_t ncclGroupStart(void)
{
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    return ncclSuccess;
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream)
{
    stream_add(stream, run, &(Operation){comm, sendbuff, recvbuff, count, root, true},
               sizeof(Operation));
    return datatype == ncclFloat32 && op == ncclSum ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    stream_add(stream, run, &(Operation){comm, sendbuff, recvbuff, count, root, false},
               sizeof(Operation));
    return datatype == ncclFloat32 ? ncclSuccess : ncclInvalidArgument;
}

#endif
