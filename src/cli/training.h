/* What train and resume share: running the driver before the user's eyes. */
#pragma once

#include "train/driver.h"

/* Runs to the end, and prints each evaluation and then an episode, or else the summary as JSON.
 * SIGINT or SIGTERM stops it with the finished steps saved; a second one stops it at once. */
bool hp_train_and_print(HpDriver *driver, HpStore *store, bool json, GError **error);
