/* A task played in the browser: the HpEnvOps of an environment whose world starts with an HpWeb. */
#pragma once

#include "env/backend.h"
#include "env/browser/action.h"

#include <pthread.h>

typedef struct HpWeb HpWeb;

/* What the agent is given. The arrays own their strings. */
typedef struct {
    char *goal;
    GPtrArray *values;        /* the texts that are listed for typing */
    char *answer;             /* the user's to any question; NULL if there is nobody to ask */
    GPtrArray *answer_values; /* listed as well, once the user has been asked */
    char *way_home;           /* a goto that is listed on every page, or NULL */
    unsigned settle_ms;       /* a page is read once it has stayed the same for this long */
} HpWebBrief;

/* All that an expert may know. */
typedef struct {
    const HpWebBrief *brief;
    const HpWebPage *page;
    const GPtrArray *history; /* the actions so far */
    const GPtrArray *actions; /* those that are listed now */
    bool has_asked;
} HpWebExpertView;

/* `task` is a task's data. `visit` is what the site keeps for one tab. */
typedef struct {
    int width, height;
    bool is_one_page; /* so that goto does nothing, and an episode's end shows no page */
    /* Loads the first page and fills the brief. */
    bool (*begin)(HpWeb *web, const void *task, HpTab *tab, HpWebBrief *brief, void **visit,
                  GError **error);
    /* Sets the reward, `done` and `success` after an action. */
    bool (*score)(const void *task, HpTab *tab, void *visit, HpStep *step, GError **error);
    void (*visit_free)(void *visit); /* may be NULL */
    /* Adds good actions, best first, of which unlisted ones are dropped. Returns false if the task
     * has no expert. */
    bool (*advise)(const void *task, const HpWebExpertView *situation, GPtrArray *advice);
} HpWebRules;

struct HpWeb {
    const HpWebRules *rules;
    bool is_short;
    bool is_repeatable; /* the same actions may be played again, and lead to the same pages */
    HpChromium *chromium;
    pthread_mutex_t lock; /* over `parked` */
    GQueue parked;        /* freed episodes, whose tabs a copy may take over */
};

/* Call these with the first three fields set and the rest zeroed. The second is safe without the
 * first, and must come before the site stops serving. */
bool hp_web_start(HpWeb *web, HpEnv *env, const char *const *origins, GError **error);
void hp_web_stop(HpWeb *web);
/* For hp_env_describe. */
const char *hp_web_instruction(const HpWeb *web);

void *hp_web_episode_new(const void *world, const char *id, const void *task, uint64_t seed,
                         HpStep *first, GError **error);
bool hp_web_episode_step(void *data, const char *action, HpStep *step, GError **error);
/* Only where the site is_repeatable. A copy has no tab until it is stepped. */
void *hp_web_episode_dup(const void *data, GError **error);
void hp_web_episode_free(void *data);
const char *hp_web_episode_get_goal(const void *episode);
const char *const *hp_web_episode_get_actions(void *data);
const char *const *hp_web_episode_get_expert(void *data);

#define HP_WEB_OPS                                                                                 \
    .has_unlisted_actions = true, .state_new = hp_web_episode_new, .step = hp_web_episode_step,    \
    .state_free = hp_web_episode_free, .get_goal = hp_web_episode_get_goal,                        \
    .get_actions = hp_web_episode_get_actions, .get_expert = hp_web_episode_get_expert
