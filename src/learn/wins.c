/* Most pairs come from a task's first turns, and training on those alone wears away what the policy
 * knows of the later ones. */
#include "learn/wins.h"

void hp_wins_add_shortest(GPtrArray *wins, const GPtrArray *episodes, GHashTable *losers)
{
    const HpTurn *turn = NULL;
    for (size_t i = 0; i < episodes->len; i++) {
        const HpTurn *last = hp_episode_get_last(episodes->pdata[i]);
        if (last->success && (!turn || last->depth < turn->depth))
            turn = last;
    }
    HpPair *win = turn ? hp_pairs_add(wins, turn->tree->task) : NULL;
    for (; turn && turn->parent; turn = turn->parent) {
        if (g_hash_table_contains(losers, turn))
            continue;
        hp_pair_add_turn(win, HP_CHOSEN, turn);
        hp_turn_mark_take(turn, "rehearsed", json_true());
    }
}
