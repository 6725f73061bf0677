#include "env/own_agent/pace.h"

#include <glib.h>
#include <time.h>

/* A rest is this many times as long as the start before it. */
#define REST_AFTER_START 2
/* The model is busy if it used this share of the cores, over a stretch at least this long. */
#define BUSY_SHARE 0.1
#define LEAST_STRETCH_SECONDS 0.1

HpMoment hp_moment_now(void)
{
    return (HpMoment){(double)g_get_monotonic_time() / G_USEC_PER_SEC,
                      (double)clock() / CLOCKS_PER_SEC};
}

void hp_pace_note_start(HpPace *pace, HpMoment now, double took_seconds)
{
    pace->rest_end = now.seconds + REST_AFTER_START * took_seconds;
}

bool hp_pace_allows_start(HpPace *pace, HpMoment now)
{
    double stretch = now.seconds - pace->looked.seconds;
    if (stretch >= LEAST_STRETCH_SECONDS) {
        double used = now.processor_seconds - pace->looked.processor_seconds;
        pace->is_busy = used > BUSY_SHARE * stretch * (double)pace->n_cores;
        pace->looked = now;
    }
    return !pace->is_busy || now.seconds >= pace->rest_end;
}
