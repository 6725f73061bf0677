/* Opens a teacher by the name that a recipe gives it. */
#pragma once

#include "teacher/teacher.h"

/* Where teachers come from. `open_local` gives the agent of a model or a run, which outlives the
 * teacher and is not the teacher's to free. */
typedef struct {
    HpAccount *account;
    const HpAgent *(*open_local)(void *data, const char *spec, const HpAgent *student,
                                 GError **error);
    void *data;
    HpTeacherSettings settings;
} HpTeacherFactory;

/* `spec` is "expert", "self", a hosted model's address or else a local model, and only the last two
 * need the teacher_factory, whose settings it keeps. The student is lent for the teacher's life. */
HpTeacher *hp_teacher_open(const char *spec, const HpAgent *student,
                           const HpTeacherFactory *teacher_factory, GError **error);

/* A hosted model as a teacher. */
extern const HpTeacherOps hp_hosted_teacher;
