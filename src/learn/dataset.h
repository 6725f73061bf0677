/* The examples of a stage's log, as its steps draw them. Only the place of each is held in memory.
 */
#pragma once

#include "learn/example.h"
#include "learn/method.h"

/* Selects the examples as learn/selection.h says, and holds the stage's share of them out: those of
 * the lowest hashes, so that copies of a line, and trials of a task, are on one side. */
HpDataset *hp_dataset_open(const HpStageSettings *settings, HpDataKind kind, const HpAgent *agent,
                           GError **error);
void hp_dataset_free(HpDataset *dataset);

/* Changes with what any line means. */
char *hp_dataset_digest_dup(const HpDataset *dataset);

/* As hp_log_report_new, with the number of "examples" and of those that are "held_out". */
json_t *hp_dataset_report_new(const HpDataset *dataset);

size_t hp_dataset_count_held_out(const HpDataset *dataset);
/* The examples that all steps of the stage draw. */
size_t hp_dataset_count_drawn(const HpStageSettings *settings);
/* The n_steps of a method that reads settings->dataset. */
size_t hp_dataset_n_steps(const HpStageSettings *settings);

/* Each gives a new array that owns HpExample: this rank's share of the step's, or those that were
 * set aside. */
GArray *hp_dataset_draw(const HpStepContext *context, HpStepResult *result, GError **error);
GArray *hp_dataset_read_held_out(const HpDataset *dataset, GError **error);

/* The stream for the index-th example of the step. */
HpRandom hp_dataset_random(const HpStepContext *context, size_t index);

/* Adds the metrics "episodes" and "truncated" of the scripted trees. Fails as hp_tasks_account does
 * where the context's limit left nothing to train on. */
bool hp_dataset_account(const HpStepContext *context, const GPtrArray *trees, bool is_barren,
                        HpStepResult *result, GError **error);
