#include "learn/method.h"

#include <math.h>

enum { DEFAULT_STEPS = 64 }; /* enough to come through the dip that the first twenty often bring */
/* A step in every weight moves a model much further than the same step in an adapter. */
enum { FULL_TRAINING_SLOWDOWN = 10 };

/* ---- A stage's keys ---- */

bool hp_method_key_at(const HpMethod *method, size_t index, HpKey *key)
{
    static const HpKey none[] = {{0}};
    const HpKey all[] = {
        {.included = hp_stage_keys},
        {.included = method->from_data ? hp_data_keys : none},
        {HP_INCLUDE_KEYS(HpStageSettings, own, method->keys ? method->keys : none)},
        {0},
    };
    if (!hp_keys_at(all, index, key))
        return false;
    if (key->offset >= sizeof(HpStageSettings))
        g_error("the settings of %s outgrow HP_MAX_OWN_SETTINGS_BYTES", method->name);
    for (const HpDefault *own = method->defaults; own && own->key; own++)
        if (g_str_equal(own->key, key->name))
            key->default_text = own->text;
    return true;
}

bool hp_method_find_key(const HpMethod *method, const char *name, HpKey *key)
{
    for (size_t i = 0; hp_method_key_at(method, i, key); i++)
        if (g_str_equal(key->name, name))
            return true;
    return false;
}

void hp_stage_init(HpStageSettings *stage, const HpMethod *method)
{
    memset(stage, 0, sizeof *stage);
    stage->method = method;
    HpKey key;
    GError *error = NULL;
    for (size_t i = 0; hp_method_key_at(method, i, &key); i++)
        if (key.default_text && !hp_key_set(&key, key.default_text, stage, &error))
            g_error("%s has a bad default: %s", method->name, error->message);
}

size_t *hp_stage_find_count(const HpStageSettings *stage, const char *name)
{
    HpKey key;
    if (!hp_method_find_key(stage->method, name, &key) || key.type != HP_KEY_COUNT)
        return NULL;
    return (size_t *)((char *)stage + key.offset);
}

/* ---- What follows from them ---- */

const HpDataMethod *hp_stage_data_method(const HpStageSettings *stage)
{
    return stage->data.path ? stage->method->from_data : NULL;
}

HpNeeds hp_stage_needs(const HpStageSettings *stage)
{
    if (stage->data.path)
        return (HpNeeds){.reference = stage->method->from_data->needs_reference};
    return stage->method->needs ? stage->method->needs(stage) : (HpNeeds){0};
}

const HpLength *hp_stage_length(const HpStageSettings *stage)
{
    if (stage->data.path)
        return &hp_length_in_epochs;
    return stage->method->length ? stage->method->length : &hp_length_in_steps;
}

size_t hp_stage_count_drawn(const HpStageSettings *stage)
{
    if (stage->steps)
        return stage->steps * stage->tasks;
    return (size_t)ceil(stage->data.epochs * (double)stage->data.n_examples);
}

double hp_stage_count_passes(const HpStageSettings *stage)
{
    return MAX(stage->data.epochs, 1);
}

size_t hp_stage_n_steps(const HpStageSettings *stage)
{
    if (stage->data.path)
        return (hp_stage_count_drawn(stage) + stage->tasks - 1) / stage->tasks;
    if (stage->method->n_steps)
        return stage->method->n_steps(stage);
    return stage->steps ? stage->steps : DEFAULT_STEPS;
}

double hp_stage_peak_rate(const HpStageSettings *stage, HpTrainMode train)
{
    if (stage->optimiser.lr > 0)
        return stage->optimiser.lr;
    const HpMethod *method = stage->method;
    double lr = method->choose_lr ? method->choose_lr(stage) : method->lr;
    return train == HP_TRAIN_FULL ? lr / FULL_TRAINING_SLOWDOWN : lr;
}

bool hp_take_step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    const HpDataMethod *from_data = hp_stage_data_method(context->settings);
    HpStepFunction *step = from_data ? from_data->step : context->settings->method->step;
    /* A step that plays then trains on what it played. */
    HpEngine *engine = from_data ? NULL : context->agent->engine;
    if (engine)
        hp_engine_expect_backward(engine, true);
    bool ok = step(context, result, error);
    if (engine)
        hp_engine_expect_backward(engine, false);
    return ok;
}
