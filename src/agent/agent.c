/* Putting an agent together from its settings. */
#include "agent/agent.h"

#include "agent/prompt.h"
#include "agent/style.h"

enum { LINE_TOKENS = 64, MESSAGE_TOKENS = 512 };

static bool check_fit(const HpStyle *style, const char *context, bool chats, GError **error)
{
    if (style->chats && !chats)
        return hp_fail(
            error, HP_ERROR_USAGE,
            "the style tools needs an environment whose reset gives \"system\" or \"tools\"");
    if (chats && !(style->chats && g_str_equal(context, "transcript")))
        return hp_fail(
            error, HP_ERROR_USAGE,
            "conversations are shown as they are deployed, but the recipe or the run has the style "
            "%s and the context %s: set style=tools context=transcript max_reply_tokens=0",
            style->name, context);
    return true;
}

HpAgent *hp_agent_new_with(const HpAgentOps *ops, const HpEnv *env, const HpAgentSettings *settings,
                           GError **error)
{
    g_assert(settings->live_episodes > 0);
    bool chats = !env || hp_env_has(env, HP_ENV_CHATS);
    const char *own_style = chats ? "tools" : "action";
    const HpStyle *style = hp_style_find(settings->style ? settings->style : own_style);
    const HpContext *context = hp_context_find(settings->context);
    if (!style || !context) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "there is no %s \"%s\"",
                    style ? "context" : "style", style ? settings->context : settings->style);
        return NULL;
    }
    if (!check_fit(style, settings->context, chats, error))
        return NULL;
    HpAgent *agent = g_new(HpAgent, 1);
    *agent = (HpAgent){ops, .env = env, .settings = *settings, .style = style, .context = context};
    agent->settings.style = style->name;
    if (!settings->max_turns && env)
        agent->settings.max_turns = hp_env_turn_limit(env);
    if (env)
        agent->settings.live_episodes = MIN(settings->live_episodes, hp_env_max_states(env));
    if (!settings->max_reply_tokens)
        agent->settings.max_reply_tokens = chats ? MESSAGE_TOKENS : LINE_TOKENS;
    return agent;
}

bool hp_agent_picks_action(const HpAgent *agent, const HpTurn *after)
{
    return agent->settings.constrain && after->actions;
}

void hp_agent_free(HpAgent *agent)
{
    if (!agent)
        return;
    if (agent->state)
        agent->ops->state_free(agent->state);
    hp_sorted_vocab_free(agent->vocab);
    json_decref(agent->unenforced);

    g_free(agent);
}
