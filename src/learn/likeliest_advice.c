#include "learn/likeliest_advice.h"

#include "agent/agent.h"
#include "agent/resolve.h"

static void put_first(HpAdvice *advice, const HpTurn *written)
{
    const char *const *listed = (const char *const *)written->parent->actions;
    for (char **named = advice->actions; *named; named++) {
        if (g_strcmp0(hp_action_resolve(*named, listed), written->action) != 0)
            continue;
        char *first = advice->actions[0];
        advice->actions[0] = *named;
        *named = first;
        return;
    }
}

bool hp_advice_put_likeliest_first(const HpAgent *agent, GArray *advice, bool is_before,
                                   GError **error)
{
    g_autoptr(GPtrArray) detached_episodes =
        g_ptr_array_new_with_free_func((GDestroyNotify)hp_episode_free);
    size_t n_begun = 0;
    for (size_t i = 0; agent->settings.constrain && i < advice->len; i++) {
        HpAdvice *one = &g_array_index(advice, HpAdvice, i);
        HpTurn *after = is_before ? one->turn->parent : one->turn;
        g_autofree const char **accepted = hp_advice_resolve(one->actions, after);
        if (!after->actions || !accepted[0] || !accepted[1])
            continue;
        HpEpisode *detached = hp_episode_new_detached(after);
        hp_episode_allow_only(detached, accepted);
        g_ptr_array_add(detached_episodes, detached);
        n_begun += agent->ops->begin(agent, detached, 0, one);
    }
    while (n_begun > 0) {
        void *owner = NULL;
        HpTurn *turn = NULL;
        if (!agent->ops->next(agent, &owner, &turn, error))
            return false;
        if (!owner)
            continue;
        n_begun--;
        put_first(owner, turn);
        hp_turn_free(turn);
    }
    return true;
}
