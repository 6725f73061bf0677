/* MPI only carries bytes. Its own sums may take any order, so base/cluster.c does those. */
#include "train/ranks.h"

#include "base/cluster.h"

#include <stdio.h>

/* Starting MPI takes a moment and opens sockets, so a lone process doesn't. */
static bool is_one_of_several(void)
{
    static const char *const counts[] = {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        if (g_getenv(counts[i]))
            return g_ascii_strtoull(g_getenv(counts[i]), NULL, 10) > 1;
    return false;
}

#ifdef HAIRPIN_MPI

#include <mpi.h>

/* An error in any call ends the whole job, which is MPI's default. */
static void exchange(const HpRankBuffer *out, const HpRankBuffer *in)
{
    size_t n_ranks = hp_cluster()->n_ranks;
    g_autofree MPI_Request *requests = g_new(MPI_Request, 2 * n_ranks);
    int n = 0;
    for (size_t rank = 0; rank < n_ranks; rank++) {
        if (MAX(in[rank].size_bytes, out[rank].size_bytes) > G_MAXINT)
            g_error("a rank's part of one step is over 2 GiB; use more ranks, or fewer tasks");
        if (in[rank].size_bytes > 0)
            MPI_Irecv(in[rank].data, (int)in[rank].size_bytes, MPI_BYTE, (int)rank, 0,
                      MPI_COMM_WORLD, &requests[n++]);
        if (out[rank].size_bytes > 0)
            MPI_Isend(out[rank].data, (int)out[rank].size_bytes, MPI_BYTE, (int)rank, 0,
                      MPI_COMM_WORLD, &requests[n++]);
    }
    MPI_Waitall(n, requests, MPI_STATUSES_IGNORE);
}

bool hp_ranks_join(GError **error)
{
    if (!is_one_of_several())
        return true;
    int provided = 0, rank = 0, n_ranks = 0, local_rank = 0, n_local = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &n_ranks);
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_size(host, &n_local);
    MPI_Comm_free(&host);
    hp_cluster_start(
        (HpCluster){(size_t)rank, (size_t)n_ranks, (size_t)local_rank, (size_t)n_local, exchange});
    if (n_ranks == 1)
        return hp_fail(error, HP_ERROR_USAGE,
                       "several ranks were started, but they can't find each other: use mpirun, or "
                       "srun --mpi=pmix");
    return hp_is_leader() || freopen("/dev/null", "w", stdout) ||
           hp_fail(error, HP_ERROR_IO, "cannot open /dev/null");
}

void hp_ranks_finish(void)
{
    if (hp_cluster()->exchange)
        MPI_Finalize();
}

#else

bool hp_ranks_join(GError **error)
{
    return !is_one_of_several() ||
           hp_fail(
               error, HP_ERROR_UNSUPPORTED,
               "several ranks were started, but this hairpin was built without MPI: run make mpi");
}

void hp_ranks_finish(void)
{
}

#endif
