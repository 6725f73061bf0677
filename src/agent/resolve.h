/* Matching a teacher's words to the actions that an environment admits. Lists end with NULL. */
#pragma once

#include <stdbool.h>

/* Whether two actions are equal but for case and spacing. Replies that call tools are equal if
 * their calls are. NULL, for no action, equals nothing. */
bool hp_action_equal(const char *a, const char *b);
bool hp_action_is_among(const char *action, const char *const *actions);

/* The admissible action that `named` means, by the first rule that gives one winner: equal as it
 * is; equal but for case, spacing and punctuation; equal without articles too; its words in a row
 * within one action; the best Jaccard overlap of words, above 0.6. NULL if no rule does. Where
 * `admissible` is NULL any text may be an action, so this gives `named` unless it is blank. */
const char *hp_action_resolve(const char *named, const char *const *admissible);
