/* A recipe in miniature: it asks each teacher one question, takes a very small step of each stage,
 * plays a little of the evaluation, and scales up what that cost. */
#pragma once

#include "train/driver.h"

/* The driver is of no use for training afterwards. `scratch` is a new run, to be thrown away. Each
 * trial stops after `seconds`, and where training would take longer, its time is worked out.
 * Sentences are added to the lists "faults" and "warnings" of `report`.
 *
 * "parts" is set to a row for each stage, and one for all evaluations and validations, up to the
 * first fault. A row has its "name", and for the whole of that part its "seconds",
 * "computed_tokens", "hosted_tokens" and "stored_bytes" of episodes. With "at_least" true, the
 * trial was stopped early. */
void hp_driver_probe(HpDriver *driver, HpStore *scratch, double seconds, json_t *report);
