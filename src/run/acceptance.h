/* The rule by which later weights, the challenger, replace those that a run has accepted so far.
 * Both play the same validation tasks, and more of them while the call is close. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The tasks that both have played. */
typedef struct {
    size_t n_tasks;
    size_t n_gained, n_lost; /* won by the challenger alone, and by the accepted weights alone */
    size_t n_won_by_both;
} HpPaired;

/* The tasks double each time, up to this many times the first number. */
enum { HP_MOST_VALIDATION_GROWTH = 8 };

/* The challenger is accepted unless it has won fewer tasks. */
bool hp_accepts(HpPaired paired);

/* Whether that call could still be wrong by a margin that matters: 10 points of success, or where
 * the weights lose fewer tasks than that, as many as they lose, down to 4 points. */
bool hp_call_is_close(HpPaired paired);
