/* A teacher may accept several actions. Teaching the first of them would push down the others,
 * which are as good, so the policy is taught the one that it already finds likeliest. */
#pragma once

#include "teacher/teacher.h"

/* Moves that one to the front of each HpAdvice's actions, where the policy is held to a list. With
 * is_before, the advice is about the state before its turn, as a review's candidates are. */
bool hp_advice_put_likeliest_first(const HpAgent *agent, GArray *advice, bool is_before,
                                   GError **error);
