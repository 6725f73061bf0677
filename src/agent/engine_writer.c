/* Replies from the engine: each draft has one generation there at a time. */
#include "agent/draft.h"
#include "agent/writer.h"

static bool begin(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner)
{
    HpDraft *draft = hp_draft_new(agent, episode, temperature, owner);
    if (draft)
        hp_engine_submit(agent->engine, hp_draft_next(draft));
    return draft;
}

static bool next(const HpAgent *agent, void **owner, HpTurn **turn, G_GNUC_UNUSED GError **error)
{
    *owner = NULL;
    HpGeneration *finished = hp_engine_advance(agent->engine);
    if (!finished)
        return true;
    HpDraft *draft = finished->data;
    HpGeneration *sequel = hp_draft_next(draft);
    if (sequel) {
        hp_engine_submit(agent->engine, sequel);
    } else {
        *owner = hp_draft_get_owner(draft);
        *turn = hp_draft_finish(draft);
    }
    return true;
}

static void cancel(const HpAgent *agent)
{
    for (HpGeneration *finished = NULL; (finished = hp_engine_poll(agent->engine));)
        hp_draft_free(finished->data);
}

const HpReplyWriter hp_engine_writer = {begin, next, cancel};
