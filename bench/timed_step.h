/* What the programs that time a training step share. */
#pragma once

#include "base/json.h"
#include "learn/step.h"
#include "measure.h"
#include "recipe/recipe.h"

/* A recipe of one stage of that method, with the `key=value` arguments. */
static inline bool read_recipe(HpRecipe *recipe, const char *method, GStrv overrides,
                               GError **error)
{
    g_autoptr(GPtrArray) entries = hp_entries_new();
    hp_entries_set(entries, "stages.0.method", method, "the benchmark");
    return hp_recipe_override(entries, overrides, HP_KEYS_ALL, error) &&
           hp_recipe_read(recipe, entries, error) &&
           hp_recipe_check(recipe, "the command line", error);
}

typedef struct {
    double seconds;
    HpEngineInfo info;
} Mark;

static inline Mark mark(const HpEngine *engine)
{
    return (Mark){wall_seconds(), hp_engine_info(engine)};
}

static inline json_t *phase_json_new(Mark start, Mark end)
{
    return json_pack("{sf sI sI sI}", "seconds", end.seconds - start.seconds, "requested",
                     (json_int_t)(end.info.requested_tokens - start.info.requested_tokens),
                     "forward", (json_int_t)(end.info.forward_tokens - start.info.forward_tokens),
                     "backward",
                     (json_int_t)(end.info.backward_tokens - start.info.backward_tokens));
}

static inline double metric(const HpStepResult *result, const char *name)
{
    for (size_t i = 0; i < result->metrics->len; i++)
        if (g_str_equal(g_array_index(result->metrics, HpMetric, i).name, name))
            return g_array_index(result->metrics, HpMetric, i).value;
    g_assert_not_reached();
}
