/* A log's episodes as traces for blame, with what the log itself says of each: its outcome, and
 * where it parts from a won trial of its task. */
#pragma once

#include "blame/trace.h"
#include "chat/trials.h"

typedef struct {
    HpLog *log;
    HpLogSurvey survey;
    /* Whether traces get the log's outcomes and divergences. It starts as true if there is no
     * environment, and may be cleared before the first is read. */
    bool uses_outcomes;
    json_t *known_tools; /* those that any line declares, each as it first came */

    const HpEnv *env;
    GArray *divergences; /* HpDivergence */
    json_t *faults;      /* {"line", "error"} of each record that could not be read */
    size_t next_row, next_divergence, next_fault;
} HpLoggedEpisodes;

/* `tools_path`, `min_reward` and `env` may each be NULL. The environment is lent. */
HpLoggedEpisodes *hp_logged_episodes_open(const char *path, const char *tools_path,
                                          const char *min_reward, const HpEnv *env, GError **error);
void hp_logged_episodes_free(HpLoggedEpisodes *episodes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpLoggedEpisodes, hp_logged_episodes_free)

/* Gives the next record's number, and a new trace or else NULL and the cause. False after the last.
 * `seed` is as for hp_trace_new. */
bool hp_logged_episodes_next(HpLoggedEpisodes *episodes, uint64_t seed, HpTrace **trace,
                             size_t *number, GError **fault);

/* The "notes" of hp_log_report_new, and whether there are "logged_outcomes" in use. */
json_t *hp_logged_episodes_report_new(const HpLoggedEpisodes *episodes);
