/* What sft and dpo make of a user's data: a logged conversation, or two that part ways. */
#pragma once

#include "agent/agent.h"
#include "agent/episode.h"
#include "chat/trials.h"
#include "learn/pair.h"

typedef struct {
    json_t *tools;
    json_t *sides[HP_N_SIDES];  /* whole lists of messages; a log has the chosen side alone */
    size_t n_given[HP_N_SIDES]; /* messages before the sides part, which are not trained */
} HpExample;

void hp_example_clear(HpExample *example);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpExample, hp_example_clear)

/* Each fills a zeroed example. Of a preference, the first takes the chosen side. */
void hp_example_of_conversation(const HpLogEntry *entry, HpExample *example);
void hp_example_of_preference(const HpLogEntry *entry, HpExample *example);
/* The won trial is chosen and the lost one rejected, each from where they part to its end. */
void hp_example_of_trials(const HpLogEntry *won, const HpLogEntry *lost,
                          const HpDivergence *divergence, HpExample *example);

/* Whether every side has a reply to train on. */
bool hp_example_is_useful(const HpExample *example);
/* The same for all spellings of an example. */
uint64_t hp_example_hash(const HpExample *example);
/* A hash of its tools and system prompt, or 0 where they are too short to be worth sharing. */
uint64_t hp_example_hash_long_prompt(const HpExample *example);

/* Above 0 if that message is a reply to train on. */
double hp_example_get_weight(const HpExample *example, HpSide side, size_t index);

typedef struct {
    HpTurn *turn;
    double weight; /* above 0 */
} HpLoggedTurn;

/* Adds a side to `trees` as a tree of one scripted episode, and returns a new array with an
 * HpLoggedTurn for each reply to train on. The episode ends as truncated at a turn that outgrows
 * the context. */
GArray *hp_example_script(const HpExample *example, HpSide side, const HpAgent *agent,
                          HpRandom random, GPtrArray *trees);
