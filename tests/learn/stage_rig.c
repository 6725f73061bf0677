#include "learn/stage_rig.h"
#include "learn/methods/table.h"
#include "teacher/factory.h"

#include <math.h>

/* False if only other methods have that key. */
static bool find_key(const Stage *stage, const char *name, HpKey *key)
{
    bool is_known = false;
    for (size_t i = 0; hp_method_at(i); i++)
        is_known |= hp_method_find_key(hp_method_at(i), name, key);
    g_assert_true(is_known);
    return hp_method_find_key(stage->settings.method, name, key);
}

void stage_set_text(Stage *stage, const char *name, const char *text)
{
    HpKey key;
    g_autoptr(GError) error = NULL;
    if (find_key(stage, name, &key))
        hp_key_set(&key, text, &stage->settings, &error);
    g_assert_no_error(error);
}

void stage_set(Stage *stage, const char *name, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    stage_set_text(stage, name, g_ascii_dtostr(text, sizeof text, value));
}

double stage_get(const Stage *stage, const char *name)
{
    HpKey key;
    g_assert_true(find_key(stage, name, &key));
    g_autofree char *text = hp_key_get_dup(&key, &stage->settings);
    return g_ascii_strtod(text, NULL);
}

/* The tests keep settings of their own, so that tuning a method's defaults doesn't change them. */
static const HpDefault plain_settings[] = {
    {"updates", "1"},     {"group", "4"},        {"hinted", "0.5"},       {"demonstrate", "false"},
    {"discount", "0.95"}, {"candidates", "5"},   {"recovery_turns", "2"}, {"w_rec", "1"},
    {"d_clip", "5"},      {"rehearsal", "0"},    {"beta", "0.1"},         {"buffer", "3"},
    {"selection", "ucb"}, {"min_rejected", "0"}, {"w_wins", "0"},         {"replay_wins", "0"},
    {"repairs", "1"},     {"trials", "0"},
};

static void begin(Stage *stage, const char *method)
{
    hp_stage_init(&stage->settings, hp_method_find(method));
    for (size_t i = 0; i < G_N_ELEMENTS(plain_settings); i++)
        stage_set_text(stage, plain_settings[i].key, plain_settings[i].text);
    stage->search = (HpSearchSettings){
        .critic = "self", .proposals = 4, .rollouts = 16, .exploration = 1, .live_tasks = 8};
    stage->context.step = stage->n_untrainable = stage->n_updates = 0;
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
                        .search = &stage->search,
                        .seed = 1,
                        .n_updates = &stage->n_updates,
                        .n_untrainable = &stage->n_untrainable};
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
    g_autoptr(HpTeacher) critic = open_critic(stage->rig, stage->search.critic);
    stage->context.critic = critic;
    if (!hp_take_step(&stage->context, result, error))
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
    const char *method = stage->settings.method->name;
    stage_follow(stage, "sft");
    stage_set(stage, "episodes", n_episodes);
    stage_set(stage, "hinted", hinted);
    stage->settings.optimiser.lr = 1e-2;
    stage_run(stage);
    stage_follow(stage, method);
    return rig_success(stage->rig);
}

void stage_run(Stage *stage)
{
    while (stage->context.step < hp_stage_n_steps(&stage->settings))
        hp_step_result_free(stage_step(stage));
}

double metric_or_nan(const HpStepResult *result, const char *name)
{
    for (size_t i = 0; i < result->metrics->len; i++)
        if (g_str_equal(g_array_index(result->metrics, HpMetric, i).name, name))
            return g_array_index(result->metrics, HpMetric, i).value;
    return NAN;
}

double metric(const HpStepResult *result, const char *name)
{
    double value = metric_or_nan(result, name);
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
