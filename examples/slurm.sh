#!/bin/bash
# sbatch examples/slurm.sh RECIPE RUN
# One rank for each GPU. RUN must be on a file system that every node sees. Submitted again, or
# requeued, the job goes on from its last checkpoint, also with another number of nodes.
#SBATCH --job-name=hairpin
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

if [ -e "$2/run.sqlite" ]; then
    work=(resume "$2")
else
    work=(train "$1" --out "$2")
fi
srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" build/hairpin "${work[@]}"
