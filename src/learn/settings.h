/* What a recipe can say about a stage. The agent's settings are in agent/agent.h, and all
 * defaults in recipe/options.c. */
#pragma once

#include "agent/search.h"

typedef struct {
    double lr;     /* the peak learning rate; 0 for the method's own */
    double warmup; /* share of the stage's steps over which it rises, 0 to 1 */
    double decay;  /* share of it that a cosine then takes away, 0 to 1 */
    double beta1;  /* this and the next three are AdamW's */
    double beta2;
    double epsilon;
    double weight_decay;
    double grad_clip; /* largest norm of a gradient, or 0 for any */
} HpOptimiserSettings;

typedef struct HpDataset HpDataset;

typedef struct {
    const char *method;   /* a name from hp_method_name */
    size_t steps;         /* 0 for the method's own */
    size_t budget_tokens; /* of the stage, forward through the model; 0 for none */
    size_t updates;       /* mini-batches in a step, each one optimiser update; at least 1 */
    size_t patience;      /* steps in a row that may teach nothing; 0 for any number */
    size_t validations;   /* evenly spaced, the last at the stage's end */
    bool stop_early;      /* end once those stop improving */
    HpOptimiserSettings optimiser;

    /* sft */
    const char *demonstrator; /* "teacher" or "expert" */
    size_t episodes;          /* demonstrations, spread over the steps; at least 1 */
    double hinted;            /* mean number of examples that obey a random hint, per turn */
    double noise;             /* chance that a turn plays a random action, untrained */

    /* sft and dpo from a file. A step takes `tasks` lines. */
    const char *data;       /* its path, or NULL to learn from the environment */
    const char *tools;      /* the path of a file of tools for lines that have none, or NULL */
    const char *min_reward; /* the least reward of a won episode, as a text; or NULL */
    HpDataset *dataset;     /* that file, once the driver has opened it */
    double epochs;          /* passes over it, unless `steps` is set */
    double held_out; /* share of its lines that measure the loss, and are not trained; below 1 */

    /* grpo and the methods that build on it */
    size_t tasks;     /* in a step, at least 1 */
    size_t group;     /* attempts at each task, at least 1 */
    bool normalise;   /* divide advantages by their group's deviation */
    double clip;      /* how far a token's ratio may move from 1 */
    double kl_weight; /* of the penalty for leaving the stage's first weights */

    /* dagger */
    bool demonstrate; /* the teacher also plays each task itself */

    /* gigpo */
    double discount; /* of later rewards, for each turn */
    double w_turn;   /* weight of a turn's advantage beside its episode's */

    /* pivotopd */
    double w_rl;           /* weight of the group's advantage */
    double w_opd;          /* weight of distillation from the teacher, on every turn */
    const char *pivots;    /* "teacher", "random" or "last" */
    const char *scorer;    /* of prevention: "self" or "teacher" */
    size_t candidates;     /* m, the turns that the teacher may name in an episode */
    size_t recovery_turns; /* K, the hinted turns after a pivot */
    size_t max_recoveries; /* pivots recovered from in a step */
    double w_prev;         /* weight of prevention, on pivotal turns */
    double w_traj;         /* weight of the lesson, on every turn */
    double w_rec;          /* weight of recovery */
    double d_clip;         /* bound on a recovery token's log-ratio D */
    double rehearsal;      /* as `hinted`, beside each turn of a rollout */
    bool correct;          /* also train a hinted reply in place of each pivotal one */
    const char *hints;     /* "teacher", or "shuffled": random actions, as a control */

    /* dpo, agentq and pivotq. They and rft use `tasks` too, and all but agentq use `group`. */
    double beta;         /* how sharply DPO tells a winner from a loser, above 0 */
    double w_likelihood; /* weight of the winner's cross-entropy beside DPO */
    size_t buffer;       /* latest steps whose pairs are trained on, at least 1 */

    /* agentq */
    HpSearchSettings search;
    const char *selection; /* of nodes: "unsure" or "ucb" */
    double alpha;          /* the outcomes' share of a value, the rest being the critic's */
    double theta;          /* siblings form a pair if their values differ by more */
    double min_rejected;   /* the least probability of a loser that was drawn without replacement */
    double w_wins; /* weight of the cross-entropy of a task's shortest win, against one pair */

    /* pivotq, which also takes `discount`, `candidates`, `w_wins` and the settings of dpo */
    size_t repairs;     /* most reviews of one task in a step */
    size_t replay_wins; /* wins of earlier steps that a step trains on again */
    size_t trials; /* episodes through each of the two actions at a pivot; 0 trusts the teacher */
} HpStageSettings;
