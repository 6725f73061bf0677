/* A run's numbers as the report's page draws them. They cover every episode, kept or not. */
#pragma once

#include "report/tree_index.h"

/* Turns an hp_run_summary_new into that, given the run's HpStoredTree. Evaluations lose their
 * outcomes, and in place of its history each stage gets:
 *
 *   "saved"     its steps so far
 *   "curve"     columns with at most max_points rows, each for consecutive steps: where they end
 *               ("step", "tokens" and "seconds", within the stage), the means of their "metrics",
 *               and "success", as [rate, low, high, tasks] over them and their neighbours
 *   "teaching"  the sums of "seconds" and "tokens" by duty
 *   "hosted"    the sums of the hosted models' bills
 *   "by_kind"   success in its training rollouts
 *   "stored"    the number of episodes of its evaluation, and then of each step
 *
 * At most max_points of its "validations" stay, each with the stage's "seconds_before" it.
 * The run gets "stored_before", that number for the evaluation before its first stage. */
void hp_report_figures(json_t *summary, const GArray *trees, size_t max_points);
