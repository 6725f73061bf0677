#include "learn/stage.h"
#include "teacher/factory.h"

#include <math.h>

static void begin(Stage *stage, const char *method)
{
    stage->settings = (HpStageSettings){
        .method = method,
        .updates = 1,
        .optimiser = {.warmup = 0.1,
                      .decay = 0.9,
                      .beta1 = 0.9,
                      .beta2 = 0.99,
                      .epsilon = 1e-8,
                      .grad_clip = 1},
        .episodes = 200,
        .hinted = 0.5,
        .tasks = 8,
        .group = 4,
        .normalise = true,
        .clip = 0.2,
        .discount = 0.95,
        .w_turn = 1,
        .w_rl = 1,
        .pivots = "teacher",
        .scorer = "self",
        .candidates = 5,
        .recovery_turns = 2,
        .max_recoveries = 64,
        .w_prev = 0.1,
        .w_rec = 1,
        .d_clip = 5,
        .hints = "teacher",
        .beta = 0.1,
        .buffer = 3,
        .search =
            {.critic = "self", .proposals = 4, .rollouts = 16, .exploration = 1, .live_tasks = 8},
        .selection = "ucb",
        .alpha = 0.5,
        .theta = 0.25,
        .repairs = 1,
    };
    stage->context.step = stage->n_barren = stage->n_updates = 0;
    g_clear_pointer(&stage->reference, g_array_unref);
    stage->reference = rig_read(stage->rig, HP_STATE_WEIGHTS);
    stage->context.reference = (const float *)stage->reference->data;
}

Stage *stage_new(const char *method, RigOptions options)
{
    Stage *stage = g_new0(Stage, 1);
    stage->rig = rig_new(options);
    stage->context =
        (HpStepContext){.agent = stage->rig->agent,
                        .teacher = hp_teacher_open("expert", stage->rig->agent, NULL, NULL),
                        .settings = &stage->settings,
                        .seed = 1,
                        .n_updates = &stage->n_updates,
                        .n_barren = &stage->n_barren};
    begin(stage, method);
    return stage;
}

void stage_free(Stage *stage)
{
    hp_teacher_free(stage->context.teacher);
    g_array_unref(stage->reference);
    rig_free(stage->rig);
    g_free(stage);
}

void stage_follow(Stage *stage, const char *method)
{
    HpEngine *engine = stage->rig->engine;
    hp_engine_write(engine, HP_STATE_MOMENT1, 0, hp_engine_n_trained(engine), NULL);
    hp_engine_write(engine, HP_STATE_MOMENT2, 0, hp_engine_n_trained(engine), NULL);
    stage->context.stage++;
    begin(stage, method);
}

void stage_expose_gradient(Stage *stage)
{
    stage->settings.optimiser.beta1 = 0;
    stage->settings.optimiser.grad_clip = 0;
}

static const HpAgent *lend_agent(void *rig, G_GNUC_UNUSED const char *spec,
                                 G_GNUC_UNUSED const HpAgent *student, G_GNUC_UNUSED GError **error)
{
    return ((const Rig *)rig)->agent;
}

void stage_hire(Stage *stage, Rig *teacher)
{
    hp_teacher_free(stage->context.teacher);
    stage->context.teacher = hp_teacher_open(
        "other", stage->rig->agent, &(HpTeacherFactory){NULL, lend_agent, .data = teacher}, NULL);
}

HpTeacher *open_critic(const Rig *rig, const char *name)
{
    return g_str_equal(name, "none") ? NULL : hp_teacher_open(name, rig->agent, NULL, NULL);
}

HpStepResult *stage_try_step(Stage *stage, GError **error)
{
    g_autoptr(HpStepResult) result = hp_step_result_new();
    g_autoptr(HpTeacher) critic = open_critic(stage->rig, stage->settings.search.critic);
    stage->context.critic = critic;
    if (!hp_method_find(stage->settings.method)->step(&stage->context, result, error))
        return NULL;
    stage->context.step++;
    for (size_t i = 0; i < result->metrics->len; i++) {
        const HpMetric *given = &g_array_index(result->metrics, HpMetric, i);
        g_assert_true(isfinite(given->value));
    }
    return g_steal_pointer(&result);
}

HpStepResult *stage_step(Stage *stage)
{
    g_autoptr(GError) error = NULL;
    HpStepResult *result = stage_try_step(stage, &error);
    g_assert_no_error(error);
    return result;
}

double stage_warm_up(Stage *stage, size_t n_episodes, double hinted)
{
    const char *method = stage->settings.method;
    stage_follow(stage, "sft");
    stage->settings.episodes = n_episodes;
    stage->settings.hinted = hinted;
    stage->settings.optimiser.lr = 1e-2;
    stage_run(stage);
    stage_follow(stage, method);
    return rig_success(stage->rig);
}

void stage_run(Stage *stage)
{
    while (stage->context.step < hp_method_find(stage->settings.method)->n_steps(&stage->settings))
        hp_step_result_free(stage_step(stage));
}

double metric(const HpStepResult *result, const char *name)
{
    double value = hp_step_result_get(result, name);
    if (isnan(value))
        g_error("the step has no metric \"%s\"", name);
    return value;
}

double relative_error(const GArray *a, const GArray *b)
{
    g_assert_cmpuint(a->len, ==, b->len);
    double difference = 0, norm = 0;
    for (size_t i = 0; i < a->len; i++) {
        double x = g_array_index(a, float, i), y = g_array_index(b, float, i);
        difference += (x - y) * (x - y);
        norm += y * y;
    }
    g_assert_cmpfloat(norm, >, 0);
    return sqrt(difference / norm);
}
