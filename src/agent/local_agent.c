/* Replies from the engine: each draft has one generation there at a time. */
#include "agent/agent.h"
#include "agent/draft.h"
#include "agent/style.h"
#include "agent/thought.h"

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
    HpGeneration *next_part = hp_draft_next(draft);
    if (next_part) {
        hp_engine_submit(agent->engine, next_part);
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

static uint64_t count_computed(const HpAgent *agent)
{
    return hp_engine_info(agent->engine).forward_tokens;
}

static void clear_cache(const HpAgent *agent)
{
    hp_engine_clear_cache(agent->engine);
}

static const HpAgentOps local_ops = {
    .has_logprobs = true,
    .constrained_decoding = "constrained",
    .begin = begin,
    .next = next,
    .cancel = cancel,
    .count_computed = count_computed,
    .clear_cache = clear_cache,
};

HpAgent *hp_agent_new(HpEngine *engine, const HpModel *model, const HpEnv *env,
                      const HpAgentSettings *settings, GError **error)
{
    HpAgent *agent = hp_agent_new_with(&local_ops, env, settings, error);
    if (!agent)
        return NULL;
    agent->engine = engine;
    agent->model = model;
    agent->thinks = hp_thinking_is_on(model, settings->thinking);
    const HpCallSyntax *syntax = hp_chat_get_syntax(model->chat);
    if (env && agent->style->chats && settings->constrain && syntax) {
        agent->vocab = hp_sorted_vocab_new(model, syntax);
        agent->unenforced = json_object();
    }
    return agent;
}

bool hp_agent_learns_reasoning(const HpAgent *agent)
{
    return agent->thinks || (!hp_chat_get_template(agent->model->chat)->has_switch &&
                             g_strcmp0(agent->settings.thinking, "false") != 0);
}
