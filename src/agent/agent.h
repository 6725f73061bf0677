/* An agent: a model set to play an environment in one style and context. */
#pragma once

#include "agent/episode.h"
#include "agent/follower.h"
#include "agent/guide.h"
#include "engine/engine.h"
#include "env/env.h"
#include "model/model.h"
#include "net/hosted/client.h"

typedef struct {
    const char *style;       /* a name from hp_style_name; NULL for what suits the environment */
    const char *context;     /* a name from hp_context_name */
    size_t window;           /* earlier turns that the context "window" shows */
    size_t max_turns;        /* of an episode; 0 for the environment's own limit */
    size_t max_reply_tokens; /* of freely written text in a reply; 0 for the style's own */
    const char *thinking;    /* a name from hp_thinking_name; NULL for "auto" */
    size_t thinking_tokens;  /* of reasoning, beside those */
    bool constrain;          /* decode along the actions that the environment lists, or its tools */
    bool list_actions;       /* show those actions in the prompt */
    size_t live_episodes;    /* most episodes under way at once, at least 1 */
    double temperature;      /* in training, above 0 */
    double eval_temperature; /* in evaluation, where 0 takes the likeliest token */
} HpAgentSettings;

/* The choices for `style` and `context`, by index; NULL past the last. */
const char *hp_style_name(size_t index);
const char *hp_context_name(size_t index);

typedef struct HpStyle HpStyle;
typedef struct HpContext HpContext;
typedef struct HpAgent HpAgent;

/* Who writes an agent's replies: a model in the engine (local_agent.c), or a hosted one
 * (hosted_agent.c). Many replies are written at once. */
typedef struct {
    bool has_logprobs; /* its turns hold ids and log-probs, and so can be trained on */
    const char *constrained_decoding; /* what evaluations call its way of keeping to the actions */

    /* Starts the next turn of an open episode. False if it has ended instead. */
    bool (*begin)(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner);
    /* Works on those for a while, and sets *owner to one that is whole, or to NULL. *turn is ready
     * for hp_turn_play, or NULL if the episode has failed. After an error none is under way. */
    bool (*next)(const HpAgent *agent, void **owner, HpTurn **turn, GError **error);
    void (*cancel)(const HpAgent *agent);

    /* The tokens that this process has put through the model so far. */
    uint64_t (*count_computed)(const HpAgent *agent);
    /* Makes the next replies cost as much as if there had been none before. */
    void (*clear_cache)(const HpAgent *agent);
    GDestroyNotify state_free; /* may be NULL */
} HpAgentOps;

/* Puts its own outcome in place of the environment's, and fails only if it can't work at all.
 * Zeroed for none. */
typedef struct {
    /* Scores an array of HpEpisode that have been played. */
    bool (*score)(void *data, const GPtrArray *episodes, GError **error);
    /* The same during one rollout. The follower puts out each episode once that is scored. */
    HpFollower (*follower_new)(void *data);
    void *data;
} HpRewardModel;

/* Read-only once it plays, but for `unenforced` and `state`, which its one thread updates. */
struct HpAgent {
    const HpAgentOps *ops;
    void *state;      /* the ops' own */
    HpEngine *engine; /* this and the model are set if it has_logprobs */
    const HpModel *model;
    const HpEnv *env;
    HpAgentSettings settings; /* with the style and the limits filled in */
    const HpStyle *style;
    const HpContext *context;
    bool thinks; /* its model starts each reply with a thought */

    HpSortedVocab *vocab; /* if it is held to tools; else NULL */
    json_t *
        unenforced; /* with a sorted vocabulary: hp_tools_find_unenforced of the tools met so far */
    bool is_reader; /* the turns that it is shown hold another model's ids */

    HpRewardModel reward_model;
    const char
        *extra_instructions; /* a paragraph that ends the system prompt, for a teacher; or NULL */
};

/* The engine, model and environment are lent for the agent's life. An agent that only reads logs
 * has a NULL environment. A style or context that is unknown or doesn't suit is an HP_ERROR_USAGE.
 */
HpAgent *hp_agent_new(HpEngine *engine, const HpModel *model, const HpEnv *env,
                      const HpAgentSettings *settings, GError **error);
/* `spec` and `account` are as for hp_client_new. */
HpAgent *hp_agent_new_hosted(const char *spec, HpAccount *account, const HpEnv *env,
                             const HpAgentSettings *settings, GError **error);
/* The client of a hosted agent; NULL for any other. */
HpClient *hp_agent_get_client(const HpAgent *agent);
/* What those two constructors start from. With NULL `ops` the agent can't play, and only gives a
 * teacher the style and the limits of episodes that were played elsewhere. */
HpAgent *hp_agent_new_with(const HpAgentOps *ops, const HpEnv *env, const HpAgentSettings *settings,
                           GError **error);
/* Whether the reply after this turn is held to a list of actions. */
bool hp_agent_picks_action(const HpAgent *agent, const HpTurn *after);
/* Whether the reasoning in a logged reply is trained. It isn't where prompts ask for none. */
bool hp_agent_learns_reasoning(const HpAgent *agent);
void hp_agent_free(HpAgent *agent);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpAgent, hp_agent_free)
