/* The models that take part in a command, by the names that users give them: a model, RUN@STAGE or
 * a hosted model's address. The cast owns all that it opens. */
#pragma once

#include "cli/target.h"

typedef struct {
    const HpRecipe *recipe; /* lent */
    HpAccount account;
    HpFaculty faculty;
    GPtrArray *policies, *agents;
    GHashTable *locals; /* the agent of each local teacher, by its name */
    HpTeacher *judge;   /* NULL unless one was appointed */
} HpCast;

HpCast *hp_cast_new(const HpRecipe *recipe);
void hp_cast_free(HpCast *cast);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpCast, hp_cast_free)

/* The target's model with the target's settings. */
HpAgent *hp_cast_open_agent(HpCast *cast, const HpTarget *target, const HpEnv *env, GError **error);

/* A teacher's or a critic's name as a run should store it: a path is made absolute, and a run's
 * stage is spelt out. Refuses a name that can be none, and an address that may hold a key. */
char *hp_cast_pin_dup(const char *spec, bool is_critic, GError **error);

/* If hosted models were used, says what they cost on standard error, and adds it to `result` as
 * "hosted". `result` may be NULL. */
void hp_cast_report_bill(const HpCast *cast, json_t *result);
