/* Preference pairs, and the replay buffer that keeps them in a run's store. */
#pragma once

#include "agent/episode.h"
#include "run/store.h"

/* One reply of a pair. It shares nothing with a tree, so it outlives the step that played it. */
typedef struct {
    GArray *prompt; /* HpToken */
    HpReply *reply; /* its log-probs are the reference: those of the policy that sampled it */
} HpMove;

typedef enum { HP_CHOSEN, HP_REJECTED, HP_N_SIDES } HpSide;

typedef struct {
    char *task;
    size_t group;              /* pairs of one group go to the same update and rank */
    double weight;             /* of a win, which has a chosen side alone */
    bool is_stored;            /* it was read from the store */
    GArray *sides[HP_N_SIDES]; /* HpMove, in the order played: one turn, or an episode's */
} HpPair;

/* An empty array that owns the pairs added to it. */
GPtrArray *hp_pairs_new(void);
/* Adds a pair whose sides are still empty. */
HpPair *hp_pairs_add(GPtrArray *pairs, const char *task);
void hp_pair_add_turn(HpPair *pair, HpSide side, const HpTurn *turn);
/* Has that side weighed over the whole vocabulary, but for its filler. Its
 * reference log-probs are lost. */
void hp_pair_unmask(HpPair *pair, HpSide side);
/* Adds the pair of two sibling turns, and marks them. If the chosen one was scripted, and so has no
 * masks, the other loses its own: both are then weighed over the whole vocabulary. */
void hp_pairs_add_turns(GPtrArray *pairs, const HpTurn *chosen, const HpTurn *rejected);

/* Both are collective, and concern the pairs of all ranks.
 * Replaces any that a cancelled try at the step left. They last once the store commits. */
bool hp_pairs_save(HpStore *store, size_t stage, size_t step, const GPtrArray *pairs,
                   GError **error);
/* Those of a stage from first_step to last_step, exactly as they were saved and in that order. */
GPtrArray *hp_pairs_load(HpStore *store, size_t stage, size_t first_step, size_t last_step,
                         GError **error);

/* Likewise for wins. */
bool hp_wins_save(HpStore *store, size_t stage, size_t step, const GPtrArray *wins, GError **error);
GPtrArray *hp_wins_load(HpStore *store, size_t stage, size_t step, GError **error);
/* Up to n different ones, at random, of the latest that the stage saved before `step`. The policy
 * has mastered older ones, so there are this many times n to draw from. */
enum { HP_WINS_KEPT_PER_DRAWN = 12 };
GPtrArray *hp_wins_draw(HpStore *store, size_t stage, size_t step, size_t n, HpRandom random,
                        GError **error);
