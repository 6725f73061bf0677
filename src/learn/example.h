/* One line of a user's data: a logged conversation, or two that part ways. */
#pragma once

#include "agent/agent.h"
#include "agent/episode.h"
#include "learn/pair.h"

typedef struct {
    json_t *tools;
    json_t *sides[HP_N_SIDES]; /* whole lists of messages; a log has the chosen side alone */
    size_t n_given;            /* messages that both sides start with, which are not trained */
} HpExample;

void hp_example_clear(HpExample *example);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HpExample, hp_example_clear)

/* Fills a zeroed example, which is to be cleared either way. */
typedef bool (*HpExampleReader)(const json_t *line, HpExample *example, GError **error);
/* {"messages", "tools"} */
bool hp_example_read_log(const json_t *line, HpExample *example, GError **error);
/* TRL's {"prompt", "chosen", "rejected", "tools"}, where the prompt may be within the other two. */
bool hp_example_read_preference(const json_t *line, HpExample *example, GError **error);

/* Whether every side has a reply to train on. */
bool hp_example_is_useful(const HpExample *example);
/* The same for all spellings of an example. */
uint64_t hp_example_hash(const HpExample *example);

typedef struct {
    HpTurn *turn;
    double weight; /* above 0 */
} HpLoggedTurn;

/* Adds a side to `trees` as a tree of one scripted episode, and returns a new array with an
 * HpLoggedTurn for each reply to train on. The episode ends as truncated at a turn that outgrows
 * the context. */
GArray *hp_example_script(const HpExample *example, HpSide side, const HpAgent *agent,
                          HpRandom random, GPtrArray *trees);
