/* The schemas that one value must all satisfy, as allOf and $ref gather them. */
#pragma once

#include "base/json.h"

enum { HP_MAX_INDIRECTIONS = 32 }; /* of allOf, anyOf and $ref, without a value in between */

/* What the conjunctions of one schema share. */
typedef struct {
    const json_t *root;
    json_t *unenforced; /* an object, whose keys are keywords */
    /* Alternatives within alternatives multiply. Below 0, the rest of a schema is given up. */
    long long steps_left;
} HpSchemaContext;

typedef struct {
    HpSchemaContext *context;
    GPtrArray *schemas; /* lent objects, each once */
    GPtrArray *chosen;  /* their anyOf and oneOf lists of which an alternative is among them */
    bool is_unsatisfiable;
} HpConjunction;

HpConjunction *hp_conjunction_new(HpSchemaContext *context);
HpConjunction *hp_conjunction_dup(const HpConjunction *conjunction);
void hp_conjunction_free(HpConjunction *conjunction);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpConjunction, hp_conjunction_free)

/* Adds a schema, which may be NULL or a boolean, and all that it refers to. */
void hp_conjunction_add(HpConjunction *conjunction, const json_t *schema);
/* Marks an anyOf or oneOf as chosen, and lends its list. NULL if none is left. */
const json_t *hp_conjunction_choose(HpConjunction *conjunction);

void hp_schema_give_up(HpSchemaContext *context, const char *keyword);
