/* Joins the other ranks, where mpirun or srun started several. */
#pragma once

#include "base/error.h"

/* From here on only the leader has a standard output. Fails where several were started and this
 * program was built without MPI. */
bool hp_ranks_join(GError **error);
/* Does nothing unless it has joined. */
void hp_ranks_finish(void);
