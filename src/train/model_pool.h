/* The models that take part in a command, by the names that users give them: a model, RUN@STAGE or
 * a hosted model's address. The pool owns all that it opens. */
#pragma once

#include "recipe/target.h"
#include "teacher/factory.h"

typedef struct {
    const HpRecipe *recipe; /* lent */
    HpAccount account;
    HpTeacherFactory teacher_factory;
    GPtrArray *policies, *agents;
    GHashTable *locals; /* the agent of each local teacher, by its name */
    /* What the local models that teach were loaded in, runs aside: NULL if there are none, and
     * "auto" if they differ. */
    const char *teacher_precision;
    HpTeacher *judge; /* NULL unless one was appointed */
} HpModelPool;

HpModelPool *hp_model_pool_new(const HpRecipe *recipe);
void hp_model_pool_free(HpModelPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpModelPool, hp_model_pool_free)

/* The target's model with the target's settings. `env` is the one that the pool's recipe names. */
HpAgent *hp_model_pool_open_agent(HpModelPool *pool, HpTarget *target, const HpEnv *env,
                                  GError **error);

/* If hosted models were used, says what they cost on standard error, and adds it to `result` as
 * "hosted". `result` may be NULL. */
void hp_model_pool_report_bill(const HpModelPool *pool, json_t *result);
