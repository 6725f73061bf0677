/* Which records of a log a stage learns from, and an account of all that it leaves out. sft takes
 * the conversations that were not lost. dpo takes the preferences, and pairs each lost trial with a
 * won trial of its task. */
#pragma once

#include "learn/example.h"
#include "learn/method.h"

/* An example, by where it stands in the log. */
typedef struct {
    uint64_t hash;  /* as from hp_example_hash */
    uint64_t group; /* examples that share it are held out together: copies, or trials of a task */
    HpLogPlace place; /* in a pair of trials, the won one's */
    uint32_t trials;  /* 0, or in a pair of trials, 1 + its index in `pairs` */
    uint32_t prompt;  /* 0, or the number of its long system prompt and tools, from 1 */
    bool fits;        /* the context holds enough of it to train on */
} HpSelected;

typedef struct {
    HpLogPlace lost;
    HpDivergence divergence;
} HpTrialPair;

typedef struct {
    HpLog *log; /* whose totals have the account */
    HpDataKind kind;
    GArray *examples; /* HpSelected, in the log's order; at least one fits */
    size_t n_prompts; /* long ones */
    GArray *pairs;    /* HpTrialPair */
} HpSelection;

/* Reads the stage's data through. `agent` is the one that will script the examples. The selection
 * is zeroed at first, and is to be cleared either way. */
bool hp_selection_open(HpSelection *selection, const HpDataSettings *data, HpDataKind kind,
                       const HpAgent *agent, GError **error);
void hp_selection_clear(HpSelection *selection);

/* Fills a zeroed example, which is to be cleared either way. Fails if the log has changed. */
bool hp_selection_fetch(const HpSelection *selection, const HpSelected *selected,
                        HpExample *example, GError **error);
