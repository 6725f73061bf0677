/* The list of all keys of a recipe: the run's, which are declared in keys.c, and a stage's, which
 * learn/ declares. It feeds recipes, overrides, --help and the reference page. */
#pragma once

#include "recipe/settings.h"

typedef enum {
    HP_KEYS_WEIGHTS = 1 << 0,    /* fixed once there are trained weights */
    HP_KEYS_TRAINING = 1 << 1,   /* of a run as a whole */
    HP_KEYS_PLAY = 1 << 2,       /* the environment and the agent */
    HP_KEYS_EVALUATION = 1 << 3, /* which tasks are played, and how */
    HP_KEYS_SEARCH = 1 << 4,     /* of tree search, in training and in evaluation */
    HP_KEYS_MACHINE = 1 << 5,    /* may differ when a run is resumed */
    HP_KEYS_HOSTED = 1 << 6,     /* of hosted models; these may differ too */
    HP_KEYS_STAGE = 1 << 7,      /* of a stage; the others are of the run */
    HP_KEYS_OWN_MODEL = 1 << 8,  /* how a fine-tune is opened, also by commands that only play */
    HP_KEYS_BASE_MODEL = 1 << 9, /* which a command on a run may name, if it has moved */
    HP_KEYS_ALL = (1 << 10) - 1,
    HP_KEYS_RUN = HP_KEYS_ALL & ~HP_KEYS_STAGE,
} HpKeyGroup;

const char *hp_key_group_title(HpKeyGroup group);

typedef struct {
    HpKeyGroup group;
    /* A run's key describes an HpRecipe. Where a stage's key lies depends on the method, so set it
     * through hp_method_find_key. */
    HpKey key;
} HpRecipeKey;

/* By index, a group at a time; NULL past the last. A key that methods share comes once. */
const HpRecipeKey *hp_recipe_key_at(size_t index);
/* NULL if those groups have no such key. */
const HpRecipeKey *hp_recipe_key_find(unsigned groups, const char *name);
/* The key of a run's stored setting, such as "seed" or "stages.0.lr"; NULL if there is none. */
const HpKey *hp_setting_find_key(const char *setting);
/* Its help, with the methods that have it and any defaults of their own. */
char *hp_recipe_key_meaning_dup(const HpRecipeKey *row);
