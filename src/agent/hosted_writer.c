/* Replies from a hosted model. It can't be held to a list of actions, so it is shown the list, and
 * what it names is matched against that. */
#include "agent/conversation.h"
#include "agent/prompt.h"
#include "agent/resolve.h"
#include "agent/style.h"
#include "agent/writer.h"

typedef struct {
    HpEpisode *episode;
    void *owner;
} Pending;

static bool begin(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner)
{
    const HpTurn *last = hp_episode_get_last(episode);
    g_auto(GStrv) barred = g_steal_pointer(&episode->next_barred);
    Pending *pending = g_memdup2(&(Pending){episode, owner}, sizeof *pending);
    g_hash_table_add(agent->pending, pending);
    hp_client_ask(agent->client,
                  (HpQuestion){.messages = hp_hosted_prompt_new(agent, last, barred),
                               .tools = agent->style->chats ? hp_tree_tools_new(last->tree) : NULL,
                               .temperature = temperature,
                               .salt = hp_episode_random(episode, last->depth + 1, "reply").key,
                               .owner = pending});
    return true;
}

static HpTurn *turn_new(const HpAgent *agent, HpEpisode *episode, const HpAnswer *answer)
{
    if (answer->failure) {
        g_autoptr(GError) cause = g_error_new_literal(HP_ERROR, HP_ERROR_SERVICE, answer->failure);
        hp_episode_fail(episode, cause);
        return NULL;
    }
    g_autofree char *named = agent->style->chats ? hp_style_parse(agent->style, answer->text)
                                                 : hp_find_action(answer->text);
    const char *const *listed = (const char *const *)hp_episode_get_last(episode)->actions;
    const char *resolved =
        named && agent->settings.constrain ? hp_action_resolve(named, listed) : NULL;
    HpTurn *turn = hp_turn_new_of_text(episode, answer->text, resolved ? resolved : named);
    turn->n_billed = answer->n_tokens;
    turn->is_sampled = true;
    turn->is_cut = answer->is_cut;
    return turn;
}

static bool next(const HpAgent *agent, void **owner, HpTurn **turn, GError **error)
{
    g_autoptr(HpAnswer) answer = NULL;
    *owner = NULL;
    if (!hp_client_wait(agent->client, &answer, error)) {
        g_hash_table_remove_all(agent->pending);
        return false;
    }
    if (answer) {
        const Pending *pending = answer->owner;
        *owner = pending->owner;
        *turn = turn_new(agent, pending->episode, answer);
        g_hash_table_remove(agent->pending, pending);
    }
    return true;
}

static void cancel(const HpAgent *agent)
{
    hp_client_cancel(agent->client);
    g_hash_table_remove_all(agent->pending);
}

const HpReplyWriter hp_hosted_writer = {begin, next, cancel};
