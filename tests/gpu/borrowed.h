/* The GPU's recurrent kernels inside an engine that otherwise runs on the CPU. They round nothing
 * to bf16, so in a portable engine a whole model's gradient must stay exact to fp32. */
#pragma once

#include "engine/engine.h"
#include "kernels/kernels.h"

/* Lends them to one engine at a time, until borrowed_end, which returns how often they ran. */
void borrowed_begin(HpEngine *engine, const HpKernels *gpu);
size_t borrowed_end(HpEngine *engine);
