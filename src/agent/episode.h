/* The episode tree: everything that was played on one task, as turns that branch from a shared
 * past. A tree owns its episodes, and an episode owns the turns that it added. A turn is named by
 * its episode's index and its depth, neither of which depends on the order of play. Threads may
 * restore and play different episodes of a tree at once. */
#pragma once

#include "base/json.h"
#include "base/random.h"
#include "engine/engine.h"
#include "env/env.h"

#include <pthread.h>

typedef struct HpTree HpTree;
typedef struct HpEpisode HpEpisode;
typedef struct HpTurn HpTurn;

/* A reply, and the state that it led to. The root is the task's start, so it has a state alone. */
struct HpTurn {
    HpTree *tree;
    HpEpisode *episode; /* NULL at the root */
    HpTurn *parent;     /* NULL at the root */
    size_t depth;       /* 0 at the root, so turns count from 1 */

    GArray *prompt;  /* HpToken, never with a hint */
    char *hint;      /* the action that was hinted while the reply was written, or NULL */
    HpReply *reply;  /* its log-probs are those it was sampled with, and 0 if it was scripted */
    HpStop stop;     /* why the reply stopped */
    bool is_sampled; /* a model wrote it, so it was not scripted */
    bool is_cut;     /* it, or one of its lines, ran into the limit on tokens */
    char *text;      /* the reply as valid UTF-8, without its end-of-turn token */
    char *action;    /* NULL if the reply holds none; the environment was then sent "" */
    /* The reply as later prompts get it, with any reasoning apart. NULL if no engine's model wrote
     * or was given it. */
    json_t *message;
    size_t n_untrained; /* the reply's first tokens, which only stand in for a thought */
    char *gold;         /* set on a pivotal or a noisy turn: the action that the teacher wanted */
    /* Earlier actions or replies were barred from it. Its masks list them all the same, and after a
     * list of actions its log-probs are 0 until it is scored again. */
    bool barred;
    size_t n_billed; /* tokens, if a hosted model wrote it */

    char *observation; /* NULL at a root that was never reached, as the reset failed */
    char **actions;    /* admissible next, or NULL for any text */
    double reward;     /* this and `success` are the reward model's, if the agent has one */
    double env_reward; /* what a replay must earn */
    bool done, success;
    HpEnvState *state; /* a clone to branch from, or NULL */

    json_t *marks; /* what training made of it, for people to read: see docs/runs.md; or NULL */
};

typedef enum {
    HP_EPISODE_ROLLOUT,       /* the policy, unaided */
    HP_EPISODE_DEMONSTRATION, /* a teacher, or a log */
    HP_EPISODE_HINTED,        /* one scripted turn that obeys a random hint */
    HP_EPISODE_RECOVERY,      /* the policy with hints, after a pivotal turn */
    HP_EPISODE_SEARCH,        /* the policy, from a node of a search; left open if only proposed */
} HpEpisodeKind;

typedef enum {
    HP_END_OPEN,      /* it could go on */
    HP_END_DONE,      /* the environment ended it */
    HP_END_TURNS,     /* the turn limit */
    HP_END_TRUNCATED, /* the next prompt and reply would outgrow the model's context */
    HP_END_ERROR,     /* the environment broke, or a replay left the record */
} HpEnd;

/* Lower-case words for records, such as "recovery" and "truncated". */
const char *hp_episode_kind_name(HpEpisodeKind kind);
const char *hp_end_name(HpEnd end);

struct HpEpisode {
    HpEpisodeKind kind;
    size_t index;       /* in its tree */
    HpTurn *from;       /* where it branches off: the root, or a turn of an earlier episode */
    GPtrArray *turns;   /* HpTurn, those after `from` */
    char *next_hint;    /* owned: an action to hint in the next turn alone, or NULL */
    char **next_barred; /* owned: listed actions that the next turn alone may not take, or NULL */
    /* Owned, or NULL: lent replies (HpReply) whose text the next turn alone avoids, where it is
     * held to tools. */
    GPtrArray *next_avoided;
    char *next_action; /* owned: an action that a rollout scripts as the next turn, or NULL */
    char *lesson;      /* the teacher's, or NULL */
    HpEnd end;
    char *error;   /* the cause of HP_END_ERROR or HP_END_TRUNCATED */
    bool unjudged; /* its HP_END_ERROR is only that the reward model gave no answer */
};

struct HpTree {
    const HpEnv *env;
    char *task;
    HpRandom random; /* every stream of the tree is forked from this */
    uint64_t seed;   /* what the environment is reset with */
    char *goal;      /* NULL until the root is reached */
    HpTurn *root;
    GPtrArray *episodes;      /* HpEpisode */
    size_t n_pairs;           /* that its turns are marked with */
    size_t n_replays, n_lost; /* restores of a turn after the root: all, and those that failed */
    char *why_lost;           /* the last time */
    pthread_mutex_t lock;     /* of those three, and of the root until it is reached */
};

/* The environment is first reset when a turn is restored. It must outlive the tree. */
HpTree *hp_tree_new(const HpEnv *env, const char *task, HpRandom random);
void hp_tree_free(HpTree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTree, hp_tree_free)
/* An empty array that owns the trees added to it. */
GPtrArray *hp_trees_new(void);
/* A new array that lends the trees' episodes of one kind, in order. */
GPtrArray *hp_trees_list(const GPtrArray *trees, HpEpisodeKind kind);

/* Adds an episode with no turns yet to the tree of `from`. */
HpEpisode *hp_episode_branch(HpTurn *from, HpEpisodeKind kind);
/* The same, but the tree doesn't list it, and the caller frees it. */
HpEpisode *hp_episode_new_detached(HpTurn *from);
void hp_episode_free(HpEpisode *episode);
/* Bars every listed action but those, which must be listed, from the episode's next turn. */
void hp_episode_allow_only(HpEpisode *episode, const char *const *actions);
/* Its last turn, or `from` if it has none. */
HpTurn *hp_episode_get_last(const HpEpisode *episode);
/* The sum of the rewards from the root to its last turn. */
double hp_episode_return(const HpEpisode *episode);
/* The stream for one purpose at the episode's turn of that depth. */
HpRandom hp_episode_random(const HpEpisode *episode, size_t depth, const char *purpose);
/* Ends it if its last turn ended the task or reached the limit. Returns whether it is open. */
bool hp_episode_goes_on(HpEpisode *episode, size_t max_turns);
/* Ends it as HP_END_ERROR. */
void hp_episode_fail(HpEpisode *episode, const GError *cause);
/* A new state at the last turn of an open episode, as by hp_turn_restore; or NULL, and it fails. */
HpEnvState *hp_episode_restore(HpEpisode *episode);

/* An empty turn, to be filled with a reply and then played. */
HpTurn *hp_turn_new(HpEpisode *episode);
/* A turn whose reply no engine wrote, so that its prompt and reply have no ids. */
HpTurn *hp_turn_new_of_text(HpEpisode *episode, const char *text, const char *action);
/* Only for a turn that was never played. */
void hp_turn_free(HpTurn *turn);
/* Sends the turn's action to `state`, which stands at its parent, records the outcome and gives
 * the turn to its episode. With keep_state it keeps a clone, if the environment can make one.
 * If the environment breaks, the turn is freed and its episode fails. */
bool hp_turn_play(HpTurn *turn, HpEnvState *state, bool keep_state);
/* For an episode that was stored: its first state, in a tree whose root has not been reached, and
 * then each of its turns. `recorded` is as for hp_env_step_again. */
HpEnvState *hp_tree_start_again(HpTree *tree, const char *recorded, GError **error);
bool hp_turn_play_again(HpTurn *turn, HpEnvState *state, const char *recorded);
/* Gives the turn to its episode unplayed, and takes `observation`, which may be NULL. */
void hp_turn_keep(HpTurn *turn, char *observation);

/* Sets one of the turn's marks. Nothing in training reads them, so the turn counts as unchanged. */
void hp_turn_mark_take(const HpTurn *turn, const char *key, json_t *value);
/* Marks two turns of a tree as the ends of a preference, whose sides start where they part. */
void hp_turns_mark_pair(const HpTurn *chosen, const HpTurn *rejected);

/* A new state that stands just after `turn`: a copy of the nearest clone or else a reset, then a
 * replay of the turns between. A replay that differs from the record is an error. */
HpEnvState *hp_turn_restore(HpTurn *turn, GError **error);
/* Moves *state from the turn's parent to the turn, likewise. After an error it can only be freed.
 */
bool hp_turn_follow(const HpTurn *turn, HpEnvState **state, GError **error);

/* Sums over episodes. Every episode counts, however it ended. */
typedef struct {
    size_t episodes, successes, truncated, errors, turns;
    size_t unjudged; /* among the errors; these have no part in a mean of success or reward */
    double reward;
} HpTally;

void hp_tally_add(HpTally *tally, const HpEpisode *episode);
HpTally hp_tally(const GPtrArray *episodes);
