/* The examples of a stage's log, as its steps draw them. Only the place of each is held in memory.
 */
#pragma once

#include "learn/example.h"
#include "learn/method.h"

/* Selects the examples as learn/selection.h says, and holds the stage's share of them out: those of
 * the lowest hashes, so that copies of a line, and trials of a task, are on one side. */
HpDataset *hp_dataset_open(const HpDataSettings *data, HpDataKind kind, const HpAgent *agent,
                           GError **error);
void hp_dataset_free(HpDataset *dataset);

/* Changes with what any line means. */
char *hp_dataset_digest_dup(const HpDataset *dataset);

/* As hp_log_report_new, with the number of "examples" and of those that are "held_out". */
json_t *hp_dataset_report_new(const HpDataset *dataset);

size_t hp_dataset_count_held_out(const HpDataset *dataset);
size_t hp_dataset_count_trained(const HpDataset *dataset);
/* Each gives a new array that owns HpExample: this rank's share of the step's, or those that were
 * set aside. Each pass over the log is a seeded shuffle, in which examples that share a long prompt
 * come in the same steps. */
GArray *hp_dataset_draw(const HpStepContext *context, HpStepResult *result, GError **error);
GArray *hp_dataset_read_held_out(const HpDataset *dataset, GError **error);

/* The stream for the index-th example of the step. */
HpRandom hp_dataset_random(const HpStepContext *context, size_t index);

/* Adds the metrics "episodes" and "truncated" of the scripted trees. Without has_work, the
 * context's limit left nothing to train on, and it may fail as hp_tasks_check_trainable does. */
bool hp_dataset_log_step(const HpStepContext *context, const GPtrArray *trees, bool has_work,
                         HpStepResult *result, GError **error);

/* Each logs the method's loss on the held-out examples, if there are any: the first in a stage's
 * first step, as "held_out_loss_before", and the second in its last, as "held_out_loss". */
bool hp_dataset_log_first_loss(const HpStepContext *context, HpStepResult *result, GError **error);
bool hp_dataset_log_final_loss(const HpStepContext *context, HpStepResult *result, GError **error);
