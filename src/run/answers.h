/* A run's cache of hosted models' answers, in answers.sqlite. Each answer is committed as it comes,
 * apart from the steps, so that a step that is taken again pays for none of them twice. */
#pragma once

#include "net/hosted/account.h"
#include "run/database.h"

/* Makes it the account's cache, and starts the bill at the tokens that the run has spent so far.
 * The caller frees the database once the account is no longer used. */
HpDatabase *hp_answers_open(const char *run_folder, HpAccount *account, GError **error);
