/* A game under ALFWorld's rules: a room of receptacles and objects, and a goal. ALFWorld reads its
 * games from files and `household` generates them; both are played by the code in this folder. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { HP_HOME_MAX_RECEPTACLES = 64, HP_HOME_MAX_OBJECTS = 128, HP_HOME_NONE = -1 };

/* A set of receptacles, one bit each. A location is the set of receptacles that stand there. */
typedef uint64_t HpHomeSet;

static inline HpHomeSet hp_home_only(int receptacle)
{
    return (HpHomeSet)1 << receptacle;
}

static inline bool hp_home_has(HpHomeSet set, int receptacle)
{
    return set >> receptacle & 1;
}

/* Removes the lowest member of a set that isn't empty, and returns it. */
static inline int hp_home_pop(HpHomeSet *set)
{
    int lowest = __builtin_ctzll(*set);
    *set &= *set - 1;
    return lowest;
}

/* The first three are the treatments, which a task may need before its object is placed. */
typedef enum {
    HP_HOME_TASK_CLEAN,
    HP_HOME_TASK_HEAT,
    HP_HOME_TASK_COOL,
    HP_HOME_TASK_PLACE,
    HP_HOME_TASK_LOOK,
    HP_HOME_TASK_TWO,
} HpHomeTask;
enum { HP_HOME_N_TREATMENTS = HP_HOME_TASK_COOL + 1, HP_HOME_N_TASKS = HP_HOME_TASK_TWO + 1 };

/* An object's `flags` say what has been done to it, and its `abilities` what can be. */
enum {
    HP_HOME_IS_CLEAN = 1 << HP_HOME_TASK_CLEAN,
    HP_HOME_IS_HOT = 1 << HP_HOME_TASK_HEAT,
    HP_HOME_IS_COOL = 1 << HP_HOME_TASK_COOL,
    HP_HOME_IS_SLICED = 1 << 3,
    HP_HOME_IS_ON = 1 << 4,
};

typedef struct {
    HpHomeSet in;      /* it can be in several receptacles at once, also while it is held */
    HpHomeSet near;    /* the union of the locations it lies at, which is kept apart from `in` */
    HpHomeSet removed; /* taken from these, and not put back */
    uint8_t flags;
    uint8_t treated; /* the flags that the player's own actions have set */
} HpHomeObjectState;

typedef struct {
    const char *name;
    HpHomeObjectState start;
    HpHomeSet fits;                              /* where it can be put down */
    uint64_t contents[HP_HOME_MAX_OBJECTS / 64]; /* the objects that a container lists */
    uint8_t abilities;
    bool portable, container, knife;
    bool target, lamp; /* of the type that the goal asks for, or asks to turn on */
} HpHomeObject;

typedef struct {
    const char *name, *type;
    HpHomeSet location;
    const char *location_name; /* NULL unless the wording shows it */
} HpHomeReceptacle;

/* Where general knowledge says to look for a type of object. It says nothing of this game's
 * objects, since the expert reads it. */
typedef struct {
    uint8_t order[HP_HOME_MAX_RECEPTACLES]; /* every receptacle, the most promising first */
    HpHomeSet plausible;
} HpHomePrior;

typedef struct HpHomeWording HpHomeWording;

/* Observations list things in the order of these arrays. Strings belong to the HpHomeGames. */
typedef struct {
    const HpHomeWording *wording;
    HpHomeTask task;
    const char *goal;
    int n_receptacles, n_objects;
    HpHomeReceptacle *receptacles;
    HpHomeObject *objects;
    HpHomeSet start, doors, destinations;
    HpHomeSet stations[HP_HOME_N_TREATMENTS]; /* sinks, microwaves and fridges */
    HpHomePrior target_prior, lamp_prior;
} HpHomeGame;

/* Owns games and their strings. */
typedef struct {
    GPtrArray *list;
    GStringChunk *strings;
} HpHomeGames;

HpHomeGames *hp_home_games_new(void);
void hp_home_games_free(void *games);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpHomeGames, hp_home_games_free)

/* Keeps a copy of a game and its two arrays, and lends it. */
const HpHomeGame *hp_home_games_add(HpHomeGames *games, const HpHomeGame *game);

/* "place", "clean", "heat", "cool", "two" or "look". */
const char *hp_home_task_name(HpHomeTask task);

/* The flag that the task's object needs, or 0. */
static inline unsigned hp_home_needed_flag(const HpHomeGame *game)
{
    return (int)game->task < HP_HOME_N_TREATMENTS ? 1U << game->task : 0;
}

/* Whether an object is of the goal's type, and can take the treatment that the goal needs. */
static inline bool hp_home_is_candidate(const HpHomeGame *game, int object)
{
    return game->objects[object].target &&
           !(hp_home_needed_flag(game) & ~game->objects[object].abilities);
}

/* How many objects must be in one destination. */
static inline int hp_home_n_wanted(const HpHomeGame *game)
{
    return game->task == HP_HOME_TASK_TWO ? 2 : 1;
}
