/* Shares the cores between the model and an agent's processes that are starting.
 *
 * A start takes seconds of a core. Were dozens made in a row, the first episodes would crawl until
 * the last had begun. So each start is followed by a rest, unless the model has nothing to do. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double seconds;           /* by a clock that never goes back */
    double processor_seconds; /* that hairpin itself has used, over all its threads */
} HpMoment;

/* Zero but for n_cores, to begin with. */
typedef struct {
    size_t n_cores;
    double rest_end;
    HpMoment looked; /* when is_busy was last worked out */
    bool is_busy;
} HpPace;

HpMoment hp_moment_now(void);

/* A process has just finished starting, which took it `took_seconds`. */
void hp_pace_note_start(HpPace *pace, HpMoment now, double took_seconds);
bool hp_pace_allows_start(HpPace *pace, HpMoment now);
