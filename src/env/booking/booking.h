/* `booking`: reserving a table on a generated restaurant site, in a real browser. */
#pragma once

#include "env/backend.h"

extern const HpEnvOps hp_booking_ops;
