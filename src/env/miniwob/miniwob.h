/* `miniwob:PATH`: the pages of MiniWoB++, in a real browser. */
#pragma once

#include "env/backend.h"

extern const HpEnvOps hp_miniwob_ops;
