/* Replies from a hosted model. It can't be held to a list of actions, so it is shown the list, and
 * what it names is matched against that. */
#include "agent/agent.h"
#include "agent/conversation.h"
#include "agent/prompt.h"
#include "agent/resolve.h"
#include "agent/style.h"
#include "chat/calls.h"

typedef struct {
    HpEpisode *episode;
    void *owner;
} Pending;

typedef struct {
    HpClient *client;
    GHashTable *pending; /* Pending: the replies that it awaits */
} State;

/* Providers differ in which of a request's options they take, so those that shape a reply are put
 * in words. The agent's environment applies the rest. */
static char *options_text_dup(const HpTurn *last)
{
    g_autoptr(json_t) options = hp_turn_options_new(last);
    const json_t *schema = json_object_get(options, "schema");
    if (json_object_get(options, "must_call"))
        return g_strdup("Your next reply must call a tool.");
    g_autofree char *spelt = schema ? hp_json_spaced_dup(schema) : NULL;
    return spelt
               ? g_strconcat(
                     "A reply that calls no tool must be JSON alone, by this schema: ", spelt, NULL)
               : NULL;
}

static bool begin(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner)
{
    const State *state = agent->state;
    const HpTurn *last = hp_episode_get_last(episode);
    g_auto(GStrv) barred = g_steal_pointer(&episode->next_barred);
    Pending *pending = g_memdup2(&(Pending){episode, owner}, sizeof *pending);
    g_hash_table_add(state->pending, pending);
    g_autofree char *options = agent->style->chats ? options_text_dup(last) : NULL;
    HpAgent briefed = *agent;
    briefed.extra_instructions = options ? options : agent->extra_instructions;
    hp_client_ask(state->client,
                  (HpQuestion){.messages = hp_hosted_prompt_new(&briefed, last, barred),
                               .tools = agent->style->chats ? hp_turn_callable_new(last) : NULL,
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
    const State *state = agent->state;
    g_autoptr(HpAnswer) answer = NULL;
    *owner = NULL;
    if (!hp_client_wait(state->client, &answer, error)) {
        g_hash_table_remove_all(state->pending);
        return false;
    }
    if (answer) {
        const Pending *pending = answer->owner;
        *owner = pending->owner;
        *turn = turn_new(agent, pending->episode, answer);
        g_hash_table_remove(state->pending, pending);
    }
    return true;
}

static void cancel(const HpAgent *agent)
{
    const State *state = agent->state;
    hp_client_cancel(state->client);
    g_hash_table_remove_all(state->pending);
}

/* The server computes its tokens, and the account has the bill. */
static uint64_t count_computed(G_GNUC_UNUSED const HpAgent *agent)
{
    return 0;
}

static void clear_cache(G_GNUC_UNUSED const HpAgent *agent)
{
}

static void state_free(void *data)
{
    State *state = data;
    hp_client_free(state->client);
    g_hash_table_unref(state->pending);
    g_free(state);
}

static const HpAgentOps hosted_ops = {
    .constrained_decoding = "listed",
    .begin = begin,
    .next = next,
    .cancel = cancel,
    .count_computed = count_computed,
    .clear_cache = clear_cache,
    .state_free = state_free,
};

HpAgent *hp_agent_new_hosted(const char *spec, HpAccount *account, const HpEnv *env,
                             const HpAgentSettings *settings, GError **error)
{
    g_autoptr(HpAgent) agent = hp_agent_new_with(&hosted_ops, env, settings, error);
    HpClient *client = agent ? hp_client_new(spec, account, error) : NULL;
    if (!client)
        return NULL;
    State state = {client, g_hash_table_new_full(NULL, NULL, g_free, NULL)};
    agent->state = g_memdup2(&state, sizeof state);
    return g_steal_pointer(&agent);
}

HpClient *hp_agent_get_client(const HpAgent *agent)
{
    return agent->ops == &hosted_ops ? ((const State *)agent->state)->client : NULL;
}
