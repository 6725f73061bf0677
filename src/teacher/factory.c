#include "teacher/factory.h"

#include "agent/style.h"
#include "teacher/expert.h"
#include "teacher/local.h"

static HpTeacher *local_new(const char *name, const HpAgent *student, const HpAgent *model)
{
    HpTeacher *teacher = hp_teacher_new(&hp_local_teacher, name, student);
    teacher->agent = g_memdup2(model, sizeof *model);
    teacher->agent->settings.constrain = true;
    teacher->agent->is_reader = model != student;
    const HpCallSyntax *syntax = hp_chat_get_syntax(model->model->chat);
    if (model->style->chats && !model->vocab && syntax)
        teacher->agent->vocab = teacher->vocab = hp_sorted_vocab_new(model->model, syntax);
    return teacher;
}

static HpTeacher *hosted_new(const char *name, const HpAgent *student, HpClient *client)
{
    HpTeacher *teacher = hp_teacher_new(&hp_hosted_teacher, name, student);
    teacher->client = client;
    teacher->owns_client = client != hp_agent_get_client(student);
    return teacher;
}

static HpTeacher *open_model(const char *spec, const HpAgent *student,
                             const HpTeacherFactory *teacher_factory, GError **error)
{
    if (g_str_equal(spec, "self")) {
        HpClient *own = hp_agent_get_client(student);
        return own ? hosted_new(spec, student, own) : local_new(spec, student, student);
    }
    if (hp_is_hosted(spec)) {
        HpClient *client = hp_client_new(spec, teacher_factory->account, error);
        return client ? hosted_new(spec, student, client) : NULL;
    }
    const HpAgent *model = teacher_factory->open_local(teacher_factory->data, spec, student, error);
    return model ? local_new(spec, student, model) : NULL;
}

HpTeacher *hp_teacher_open(const char *spec, const HpAgent *student,
                           const HpTeacherFactory *teacher_factory, GError **error)
{
    if (g_str_equal(spec, "none")) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "this needs a teacher, and teacher is none: " HP_TEACHER_WAYS_OUT);
        return NULL;
    }
    if (g_str_equal(spec, "expert"))
        return hp_teacher_new(&hp_expert_teacher, spec, student);
    HpTeacher *teacher = open_model(spec, student, teacher_factory, error);
    if (teacher && teacher_factory)
        teacher->settings = teacher_factory->settings;
    if (teacher && teacher->agent)
        teacher->agent->extra_instructions = teacher->settings.instructions;
    return teacher;
}
