/* Picks the device and the kernel set. */
#pragma once

#include "base/error.h"
#include "kernels/kernels.h"

/* "auto", "cpu" and "cuda"; NULL past the last. */
const char *hp_device_name(size_t index);

/* `name` is a kernel set's, and defaults to $HAIRPIN_KERNELS. It counts unless it is a set of
 * another device than the one asked for. The device "auto", or NULL, is that of the named set, or
 * else a GPU if one can be used. If one is there but can't, *gpu_obstacle is set to the reason,
 * which lasts as long as the process.
 *
 * A GPU is first compared with the CPU, once in a process, and refused if it differs. So is the
 * amx set, each time; unless it was named, the next best set then takes its place. */
const HpKernels *hp_kernels_choose(const char *device, const char *name, const char **gpu_obstacle,
                                   GError **error);
