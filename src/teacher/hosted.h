/* A hosted teacher's questions one at a time, for a caller that collects the answers from the
 * teacher's client itself. The duty is to review, advise or judge, and a question is that duty's
 * HpReview, HpAdvice or HpVerdict. */
#pragma once

#include "teacher/teacher.h"

/* Returns whether there was anything to ask. The question is then the owner of an HpAnswer. */
bool hp_hosted_ask(const HpTeacher *teacher, HpDuty duty, void *question);
/* Writes the answer into its question. */
void hp_hosted_take(const HpTeacher *teacher, HpDuty duty, const HpAnswer *answer);
/* A review leaves out the lists of actions, which would dwarf it. So where the action of one of its
 * candidates is not allowed, this asks for advice with that turn's list, if a call is left. Returns
 * whether it did. */
bool hp_hosted_ask_again(const HpTeacher *teacher, HpAdvice *candidate);
