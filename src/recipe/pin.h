/* Names of teachers, critics and judges as a run stores them, so that they mean the same later. */
#pragma once

#include "recipe/recipe.h"

/* A path is made absolute, and a run's stage is spelt out. Refuses a name that can be no teacher,
 * and an address that may hold a key. With may_be_teacher, the word "teacher" is a name too. */
char *hp_teacher_pin_dup(const char *spec, bool may_be_teacher, GError **error);
/* Pins every HP_KEY_TEACHER that is given, used or not, since all of them will be stored. */
bool hp_recipe_pin_teachers(HpRecipe *recipe, GError **error);
