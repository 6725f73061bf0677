/* Answers that are made wrong on purpose, to measure how a method bears a fallible teacher. Each
 * function spoils its share of the answers, the teacher's `error_rate`. A wrong answer is a listed
 * action that the teacher would not accept, or no answer where there is none such. */
#pragma once

#include "teacher/teacher.h"

/* HpAdvice. The answer at one turn is the same whenever it is asked for. */
void hp_noise_corrupt_advice(const HpTeacher *teacher, GArray *advice);
/* HpReview. A wrong one faults a single turn, drawn at random. */
bool hp_noise_corrupt_reviews(const HpTeacher *teacher, GArray *reviews, GError **error);
