/* A game that an untrained model wins about half the time, so that every method finds something to
 * learn: of the two turns, the second must repeat the word that is shown. */
#pragma once

#include "env/backend.h"

/* With the argument "flaky", every other task fails to reset. */
extern const HpEnvOps coins_ops;
