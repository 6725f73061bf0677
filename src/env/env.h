/* Environments: sets of tasks that are played in text, one action a turn.
 *
 * An HpEnv's tasks don't change once it is open, and any thread may use it. It must outlive its
 * states. One thread uses a state at a time, and states share nothing mutable. The same task, seed
 * and actions give the same steps. All text that an environment gives is valid UTF-8, and secrets
 * (base/secrets.h) are masked in its observations.
 *
 * In an environment that chats, an action is a reply in the text of chat/calls.h, and an
 * observation is a JSON object whose "messages", in the form of chat/conversation.h, follow that
 * reply. The first observation also has "tools", and its messages start with the system prompt, if
 * any. env/dialogue.h has the rest, and puts the conversation together. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct HpEnv HpEnv;
typedef struct HpEnvState HpEnvState;

typedef struct {
    const char *observation; /* lent until this state is stepped or freed */
    double reward;           /* for this step alone */
    bool done;               /* the task has ended; turn limits are the caller's job */
    bool success;            /* it has ended, and was solved */
} HpStep;

/* The most tasks in an environment, and the largest size of a step's reward. Sums of squares of
 * larger rewards would lose their meaning in fp32. */
enum { HP_MAX_TASKS = 1000000, HP_MAX_REWARD = 1000000000 };

/* What hp_env_distance gives in place of a number of turns. */
enum { HP_DISTANCE_DEAD_END = -1, HP_DISTANCE_UNKNOWN = -2 };

typedef struct {
    bool replay;            /* the user allows actions with real effects to be repeated */
    double timeout_seconds; /* the longest wait for an answer from another process */

    /* For the user's own agent. Each text is lent for the environment's life, and may be NULL. */
    const char *task_file, *other_models;
    const char *withheld_variables; /* names, with spaces between, of those that it doesn't get */
    bool is_judged;                 /* so it need not give a reward */
} HpEnvSettings;

/* Withholds each variable that `spec`, which may be NULL, names as in URL#MODEL,key=VARIABLE. */
void hp_env_settings_withhold_keys(HpEnvSettings *settings, const char *spec);

/* Opens "NAME" or "NAME:ARGUMENT", such as "household:hard" or "alfworld:games.zip".
 * An unknown name is an HP_ERROR_USAGE that lists the known ones. */
HpEnv *hp_env_open(const char *spec, GError **error);
/* hp_env_open allows no replay, and waits a minute. */
HpEnv *hp_env_open_with(const char *spec, const HpEnvSettings *settings, GError **error);
void hp_env_free(HpEnv *env);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpEnv, hp_env_free)

typedef enum {
    HP_ENV_CHATS = 1 << 0,
    HP_ENV_WAITS = 1 << 1, /* on another process, so its states are best stepped side by side */
    HP_ENV_HAS_EFFECTS = 1 << 2,          /* its actions may do something real */
    HP_ENV_CANNOT_DUP = 1 << 3,           /* though others of its kind can */
    HP_ENV_HAS_UNLISTED_ACTIONS = 1 << 4, /* likewise; see hp_env_has_unlisted_actions */
    /* Its splits share no problem, even where two tasks begin alike. */
    HP_ENV_HAS_DISTINCT_TASKS = 1 << 5,
    /* It is the user's own agent, each of whose requests is an observation. */
    HP_ENV_OWNS_LOOP = 1 << 6,
} HpEnvTrait;

bool hp_env_has(const HpEnv *env, HpEnvTrait trait);

/* Fails, saying why, if going back to an earlier turn would repeat real effects unasked. */
bool hp_env_check_branching(const HpEnv *env, GError **error);

/* How many states can be in play at once: at least 1, and SIZE_MAX if there is no limit. A reset
 * beyond that waits for one to end or be freed, and fails if none does in time. */
size_t hp_env_max_states(const HpEnv *env);

/* What was decided for the user on opening, such as a split that was held out. One sentence each,
 * NULL-terminated. */
const char *const *hp_env_get_notes(const HpEnv *env);

/* The spec, changed if need be so that it means the same in any folder. */
char *hp_env_spec_absolute_dup(const char *spec);

/* One line for the system prompt that says what the agent is to do. */
const char *hp_env_get_instruction(const HpEnv *env);

/* The turns an episode gets unless the user says otherwise. */
unsigned hp_env_turn_limit(const HpEnv *env);

/* NULL-terminated. The first three are "train", "validation" and "test", which share no task. */
enum { HP_ENV_N_STANDARD_SPLITS = 3 };
const char *const *hp_env_get_splits(const HpEnv *env);

/* The task ids of a split, sorted bytewise, NULL-terminated and lent for the life of env. n_tasks
 * may be NULL. Ids may sort by kind, so draw a subset at random instead of taking a prefix.
 * An unknown split is an HP_ERROR_USAGE that lists the known ones; an empty one is an error too. */
const char *const *hp_env_get_tasks(const HpEnv *env, const char *split, size_t *n_tasks,
                                    GError **error);

/* A short label to break results down by, such as "heat", lent for the life of env.
 * NULL if there is no such task. */
const char *hp_env_get_kind(const HpEnv *env, const char *task);

/* Starts an episode, and sets *first to what the agent sees before it acts. */
HpEnvState *hp_env_reset(const HpEnv *env, const char *task, uint64_t seed, HpStep *first,
                         GError **error);

/* Plays a turn. `action` may be any bytes, and a senseless one is an ordinary step. An error means
 * that the episode was already done or the environment broke; the state can then only be freed. */
bool hp_env_step(HpEnvState *state, const char *action, HpStep *step, GError **error);

/* The same two for a replay, where `recorded` is the observation that they gave before, or NULL. An
 * environment that can tell a harmless difference, such as a timestamp, from a real one gives
 * `recorded` again or fails. Any other ignores it, so the caller still compares. */
HpEnvState *hp_env_reset_again(const HpEnv *env, const char *task, uint64_t seed,
                               const char *recorded, HpStep *first, GError **error);
bool hp_env_step_again(HpEnvState *state, const char *action, const char *recorded, HpStep *step,
                       GError **error);

/* A reset or step that fails with HP_ERROR_UNSUPPORTED shows a fault of the whole environment, such
 * as rewards of an unknown scale, which also makes the episodes that didn't fail untrustworthy.
 * From then on, this fails with the first such error. */
bool hp_env_check_sound(const HpEnv *env, GError **error);

/* A sentence on how often an environment with effects has answered the same task, seed and actions
 * differently so far, as one does that ignores its seed. NULL if it never has. */
char *hp_env_divergence_dup(const HpEnv *env);

/* Whether hp_env_state_dup works. Where it doesn't, branch by replay. */
bool hp_env_can_dup(const HpEnv *env);
HpEnvState *hp_env_state_dup(const HpEnvState *state, GError **error);
void hp_env_state_free(HpEnvState *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpEnvState, hp_env_state_free)

/* The sentence that sets the task, such as "put a mug on the desk.", lent for the life of the
 * state. The first observation contains it. */
const char *hp_env_get_goal(const HpEnvState *state);

/* The rest cost nothing unless they are asked for. Lists are NULL-terminated, are lent until the
 * state is stepped or freed, and are not to be relied on once the episode is done. */

/* The admissible actions, each once and at least one. NULL if any text may be an action. */
const char *const *hp_env_get_actions(HpEnvState *state);

/* Whether an action outside that list can have an effect, as a search has on any page of a shop. */
bool hp_env_has_unlisted_actions(const HpEnv *env);

/* Every action that a sensible player who has seen only this episode might take, best first, and
 * at least one even in a dead end. NULL if the environment has no expert. */
const char *const *hp_env_get_expert(HpEnvState *state);

/* The fewest turns to success for a player who knows the whole state, or an HP_DISTANCE_ value. */
int hp_env_distance(HpEnvState *state);
