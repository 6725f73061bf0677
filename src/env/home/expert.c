/* The expert keeps no plan: it reads its next move off the state, so it can take over anywhere.
 * It learns about objects only through seen_in and is_treated. It also knows the room's furniture
 * (what stands together, what has a door, what holds which types), as the admissible list does. */
#include "env/home/expert.h"

typedef struct {
    const HpHomeGame *game;
    const HpHomeState *state;
    GArray *moves;
} Expert;

/* Only the player moves things, so what it saw in a receptacle stays true. */
static HpHomeSet seen_in(const Expert *expert, int object)
{
    return expert->state->objects[object].in & expert->state->seen;
}

/* An object that starts cold doesn't count: no list of contents says so. */
static bool is_treated(const Expert *expert, int object)
{
    return !(hp_home_needed_flag(expert->game) & ~expert->state->objects[object].treated);
}

/* Advises a verb at each receptacle of a set, and returns whether there was one. */
static bool advise_in_order(Expert *expert, const HpHomePrior *prior, HpHomeVerb verb, int object,
                            HpHomeSet set)
{
    int facing = expert->state->facing;
    if (facing != HP_HOME_NONE && hp_home_has(set, facing))
        hp_home_add_move(expert->moves, verb, object, facing);
    for (int i = 0; i < expert->game->n_receptacles; i++)
        if (prior->order[i] != facing && hp_home_has(set, prior->order[i]))
            hp_home_add_move(expert->moves, verb, object, prior->order[i]);
    return set != 0;
}

static bool advise(Expert *expert, HpHomeVerb verb, int object, HpHomeSet set)
{
    return advise_in_order(expert, &expert->game->target_prior, verb, object, set);
}

/* The next move towards one of some receptacles, of which none is open here. */
static bool approach(Expert *expert, HpHomeSet set)
{
    return advise(expert, HP_HOME_OPEN, HP_HOME_NONE, set & expert->state->here) ||
           advise(expert, HP_HOME_GO, HP_HOME_NONE, set);
}

static bool put_in(Expert *expert, HpHomeSet set)
{
    const HpHomeState *state = expert->state;
    set &= expert->game->objects[state->held].fits;
    return advise(expert, HP_HOME_PUT, state->held, set & state->here & ~state->closed) ||
           approach(expert, set);
}

/* Looks into receptacles that it hasn't seen, outside `ruled_out`. */
static void explore(Expert *expert, const HpHomePrior *prior, HpHomeSet ruled_out)
{
    const HpHomeState *state = expert->state;
    HpHomeSet unseen = ~state->seen & ~ruled_out;
    if (unseen & prior->plausible)
        unseen &= prior->plausible;
    /* To walk away from a door that is worth opening wastes the walk to it. */
    HpHomeSet doors = unseen & state->here & state->closed;
    advise_in_order(expert, prior, HP_HOME_OPEN, HP_HOME_NONE, doors);
    if (state->facing != HP_HOME_NONE && hp_home_has(doors, state->facing))
        return;
    for (int i = 0; i < expert->game->n_receptacles; i++) {
        int r = prior->order[i];
        if (hp_home_has(unseen & ~doors, r))
            hp_home_add_move(expert->moves,
                             hp_home_has(state->here, r) ? HP_HOME_EXAMINE : HP_HOME_GO,
                             HP_HOME_NONE, r);
    }
}

/* The destinations in which a candidate other than `object` has been seen. */
static HpHomeSet started_destinations(const Expert *expert, int object)
{
    HpHomeSet set = 0;
    for (int o = 0; o < expert->game->n_objects; o++)
        if (o != object && hp_home_is_candidate(expert->game, o))
            set |= seen_in(expert, o);
    return set & expert->game->destinations;
}

/* The receptacles that an object is worth taking from. */
static HpHomeSet sources_of(const Expert *expert, int object)
{
    const HpHomeGame *game = expert->game;
    if (!hp_home_is_candidate(game, object) || !game->objects[object].portable)
        return 0;
    /* The first of a pair stays where it is, unless the other lies in a destination too. */
    if (game->task == HP_HOME_TASK_TWO && seen_in(expert, object) & game->destinations &&
        !started_destinations(expert, object))
        return 0;
    return seen_in(expert, object);
}

static void fetch(Expert *expert)
{
    const HpHomeGame *game = expert->game;
    HpHomeSet reachable = expert->state->here & ~expert->state->closed;
    HpHomeSet sources = 0;
    for (int treated = 1; treated >= 0; treated--) {
        for (int o = 0; o < game->n_objects; o++) {
            HpHomeSet set = is_treated(expert, o) == treated ? sources_of(expert, o) : 0;
            advise(expert, HP_HOME_TAKE, o, set & reachable);
            sources |= set;
        }
    }
    if (sources & reachable || approach(expert, sources))
        return;
    /* A plain placing task would be won already if its object were in a destination. */
    explore(expert, &game->target_prior, game->task == HP_HOME_TASK_PLACE ? game->destinations : 0);
}

/* Advises turning on each lamp that is here, and returns where lamps have been seen. */
static HpHomeSet use_lamps(Expert *expert)
{
    HpHomeSet places = 0;
    for (int o = 0; o < expert->game->n_objects; o++) {
        HpHomeSet in = expert->game->objects[o].lamp ? seen_in(expert, o) : 0;
        if (in & expert->state->here && !(expert->state->objects[o].treated & HP_HOME_IS_ON))
            hp_home_add_move(expert->moves, HP_HOME_USE, o, HP_HOME_NONE);
        places |= in;
    }
    return places;
}

static void carry_to_lamp(Expert *expert)
{
    HpHomeSet places = use_lamps(expert);
    if (!places)
        explore(expert, &expert->game->lamp_prior, 0);
    else if (!(places & expert->state->here))
        advise(expert, HP_HOME_GO, HP_HOME_NONE, places);
}

static void carry_to_destination(Expert *expert)
{
    const HpHomeGame *game = expert->game;
    int held = expert->state->held;
    if (!is_treated(expert, held)) {
        HpHomeSet stations = game->stations[game->task];
        if (!advise(expert, (HpHomeVerb)game->task, held, stations & expert->state->here))
            advise(expert, HP_HOME_GO, HP_HOME_NONE, stations);
    } else if (game->task != HP_HOME_TASK_TWO ||
               !put_in(expert, started_destinations(expert, held))) {
        put_in(expert, game->destinations);
    }
}

void hp_home_advise(const HpHomeGame *game, const HpHomeState *state, GArray *moves)
{
    Expert expert = {game, state, moves};
    g_array_set_size(moves, 0);
    if (state->held == HP_HOME_NONE) {
        fetch(&expert);
        use_lamps(&expert);
    } else if (!hp_home_is_candidate(game, state->held)) {
        put_in(&expert, ~(HpHomeSet)0);
    } else if (game->task == HP_HOME_TASK_LOOK) {
        carry_to_lamp(&expert);
    } else {
        carry_to_destination(&expert);
    }
    /* In a dead end, no move is worse than another. */
    if (moves->len == 0)
        hp_home_list_moves(game, state, moves);
}
