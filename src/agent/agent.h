/* An agent: a model set to play an environment in one style and context. */
#pragma once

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
typedef struct HpReplyWriter HpReplyWriter;

/* Puts its own outcome in place of the environment's. `score` is given each HpEpisode that a
 * rollout has played, and fails only if it can't work at all. NULL for none. */
typedef struct {
    bool (*score)(void *data, const GPtrArray *episodes, GError **error);
    void *data;
} HpReferee;

/* Read-only once it plays, but for `unenforced` and `pending`, which its one thread updates. */
typedef struct {
    HpEngine *engine; /* this and the model are NULL in a hosted agent */
    const HpModel *model;
    const HpEnv *env;
    HpAgentSettings settings; /* with the style and the limits filled in */
    const HpStyle *style;
    const HpContext *context;
    const HpReplyWriter *writer;
    HpLexicon *lexicon;  /* if it is held to tools; else NULL */
    json_t *unenforced;  /* with a lexicon: hp_tools_find_unenforced of the tools met so far */
    bool is_reader;      /* the turns that it is shown hold another model's ids */
    HpClient *client;    /* of a hosted agent; else NULL */
    GHashTable *pending; /* the replies that it awaits */
    HpReferee referee;
    const char *briefing; /* a paragraph that ends the system prompt, for a teacher; or NULL */
} HpAgent;

/* The engine, model and environment are lent for the agent's life. An agent that only reads logs
 * has a NULL environment. A style or context that is unknown or doesn't suit is an HP_ERROR_USAGE.
 */
HpAgent *hp_agent_new(HpEngine *engine, const HpModel *model, const HpEnv *env,
                      const HpAgentSettings *settings, GError **error);
/* `spec` and `account` are as for hp_client_new. */
HpAgent *hp_agent_new_hosted(const char *spec, HpAccount *account, const HpEnv *env,
                             const HpAgentSettings *settings, GError **error);
void hp_agent_free(HpAgent *agent);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpAgent, hp_agent_free)
