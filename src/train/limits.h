/* What ends a stage besides its number of steps: its share of the run's limits, or validations that
 * have stopped improving. Both are worked out from the store, so a resumed run ends alike. */
#pragma once

#include "train/driver.h"

/* Collective. Sets what the stage has spent so far, and what it is allowed. */
bool hp_budget_load(HpDriver *driver, int stage, GError **error);
/* The spent share of whichever limit is nearest to its end; 0 if there is none. */
double hp_spending_share(HpSpending spent, HpSpending allowed);
/* That of the stage under way. */
double hp_budget_spent_share(const HpDriver *driver);
/* Tells the teacher and the critic how many calls this rank may still make. */
void hp_budget_limit_calls(const HpDriver *driver);

bool hp_may_stop_early(const HpStageSettings *settings);
/* Collective. Sets `cooldown` for a stage that may, and leaves it zeroed while that
 * improves. */
bool hp_cooldown_find(const HpDriver *driver, int stage, HpCooldown *cooldown, GError **error);
