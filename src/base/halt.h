/* Halting the process's long work, so that Ctrl-C need not wait for a backward pass or a review.
 *
 * Once a halt is asked for, the engine and the environments give up what they are doing, and return
 * results that are well formed but wrong. So whoever asks for one must check hp_halt_has_cut before
 * acting on any result in a way that lasts. A halt can't be undone. Any thread may call these. */
#pragma once

#include <stdbool.h>

/* Safe in a signal handler. */
void hp_halt(void);
bool hp_halt_is_asked(void);

/* Whether the caller must now cut its work short. */
bool hp_halt_cuts(void);
/* Whether any has. */
bool hp_halt_has_cut(void);
