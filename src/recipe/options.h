/* The one table of settings. It feeds recipes, overrides, --help and the reference page. */
#pragma once

#include "learn/method.h"
#include "run/policy.h"

enum { HP_MAX_STAGES = 32 };

/* recipe/options.c describes each field. */
typedef struct {
    HpPolicySettings policy;
    HpAgentSettings agent;
    HpSearchSettings search; /* each stage has a copy */
    HpHostedSettings hosted;
    HpEnvSettings env_settings;
    HpTeacherSettings standards;
    const char *env, *teacher, *from;
    const char *logs, *validations; /* a new run hands these on to its stages */
    double teacher_errors, max_minutes;
    size_t max_teacher_calls;
    const char *eval_split;
    size_t eval_tasks, eval_seed, validation_tasks;
    size_t seed, checkpoint_seconds;
    size_t n_stages;
    HpStageSettings stages[HP_MAX_STAGES];
} HpRecipe;

/* What hp_teacher_open takes for its critic; NULL for none. */
const char *hp_recipe_get_critic(const HpRecipe *recipe);

typedef enum {
    HP_KEYS_WEIGHTS = 1 << 0,    /* fixed once there are trained weights */
    HP_KEYS_TRAINING = 1 << 1,   /* of a run as a whole */
    HP_KEYS_PLAY = 1 << 2,       /* the environment and the agent */
    HP_KEYS_EVALUATION = 1 << 3, /* which tasks are played, and how */
    HP_KEYS_SEARCH = 1 << 4,     /* of tree search, in training and in evaluation */
    HP_KEYS_MACHINE = 1 << 5,    /* may differ when a run is resumed */
    HP_KEYS_HOSTED = 1 << 6,     /* of hosted models; these may differ too */
    HP_KEYS_STAGE = 1 << 7,      /* fields of an HpStageSettings; the others are of an HpRecipe */
    HP_KEYS_OWN_MODEL = 1 << 8,  /* how a fine-tune is opened, also by commands that only play */
    HP_KEYS_BASE_MODEL = 1 << 9, /* which a command on a run may name, if it has moved */
    HP_KEYS_ALL = (1 << 10) - 1,
} HpKeyGroup;

/* The fields are const char *, size_t, double and bool. */
typedef enum { HP_OPTION_TEXT, HP_OPTION_COUNT, HP_OPTION_REAL, HP_OPTION_SWITCH } HpOptionType;

enum { HP_MOST_TUNED = 3 };

typedef struct {
    HpKeyGroup group;
    HpOptionType type;
    size_t offset;
    const char *name;
    const char *fallback; /* the default, as a recipe would write it; NULL for none */
    const char *help;
    double min, max;                     /* of a number */
    const char *(*choice)(size_t index); /* the texts that are allowed; NULL for any */
    const char *methods; /* those that read a stage's key, with ", " between; NULL for all */
    struct {
        const char *method, *fallback;
    } tuned[HP_MOST_TUNED]; /* methods that have a default of their own */
} HpOption;

/* The options by index, a group at a time; NULL past the last. */
const HpOption *hp_option_at(size_t index);
/* NULL if those groups have no such option. */
const HpOption *hp_option_find(unsigned groups, const char *name);
/* The default in a stage of `method`, which may be NULL. */
const char *hp_option_fallback(const HpOption *option, const char *method);
const char *hp_key_group_title(HpKeyGroup group);
