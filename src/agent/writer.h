/* Who writes an agent's replies: the engine, or a hosted model. Many are written at once. */
#pragma once

#include "agent/agent.h"
#include "agent/episode.h"

struct HpReplyWriter {
    /* Starts the next turn of an open episode. False if it has ended instead. */
    bool (*begin)(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner);
    /* Works on those for a while, and sets *owner to one that is whole, or to NULL. *turn is ready
     * for hp_turn_play, or NULL if the episode has failed. After an error none is under way. */
    bool (*next)(const HpAgent *agent, void **owner, HpTurn **turn, GError **error);
    void (*cancel)(const HpAgent *agent);
};

extern const HpReplyWriter hp_engine_writer, hp_hosted_writer;
