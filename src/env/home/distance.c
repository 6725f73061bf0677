/* Branch and bound over macro moves. A macro move is one useful move, with the walk and the opening
 * of a door that it needs first. A shortest plan is a few macro moves, since any place is one move
 * away and nothing is gained by opening a door early or by taking an object that the goal doesn't
 * name. */
#include "env/home/expert.h"

#include "env/env.h"

#include <limits.h>

typedef struct {
    const HpHomeGame *game;
    const HpHomeState *state;
    int place;                       /* the destination, or the lamp's receptacle, being tried */
    bool spent[HP_HOME_MAX_OBJECTS]; /* already handled by the plan being built */
    int best;
} Search;

typedef struct {
    HpHomeSet here, closed;
    int turns;
} Walker;

static Walker walk_to(const Search *search, Walker walker, int receptacle)
{
    walker.turns += !hp_home_has(walker.here, receptacle);
    walker.here = search->game->receptacles[receptacle].location;
    return walker;
}

/* A macro move that ignores doors: a treatment, or turning a lamp on. */
static Walker act_at(const Search *search, Walker walker, int receptacle)
{
    walker.turns++;
    return walk_to(search, walker, receptacle);
}

/* A macro move that takes or puts. */
static Walker act_in(const Search *search, Walker walker, int receptacle)
{
    walker.turns += hp_home_has(walker.closed, receptacle);
    walker.closed &= ~hp_home_only(receptacle);
    return act_at(search, walker, receptacle);
}

static void finish(Search *search, Walker walker)
{
    search->best = MIN(search->best, walker.turns);
}

static bool can_fetch(const Search *search, int object)
{
    return hp_home_is_candidate(search->game, object) && search->game->objects[object].portable &&
           !search->spent[object];
}

static bool is_ready(const Search *search, int object)
{
    return !(hp_home_needed_flag(search->game) & ~search->state->objects[object].flags);
}

static bool is_placed(const Search *search, int object)
{
    return is_ready(search, object) &&
           hp_home_has(search->state->objects[object].in, search->place);
}

static void fetch(Search *search, Walker walker, int n_missing);

/* Goes on with a candidate in hand that is still listed in the receptacles `in`. */
static void deliver(Search *search, Walker walker, int object, HpHomeSet in, int n_missing)
{
    const HpHomeGame *game = search->game;
    bool fits = hp_home_has(game->objects[object].fits, search->place);
    if (is_ready(search, object)) {
        search->spent[object] = true;
        if (fits)
            fetch(search, act_in(search, walker, search->place), n_missing - 1);
        search->spent[object] = false;
        return;
    }
    for (HpHomeSet left = game->stations[game->task]; left;) {
        Walker treated = act_at(search, walker, hp_home_pop(&left));
        if (hp_home_has(in, search->place))
            finish(search, treated);
        else if (fits)
            finish(search, act_in(search, treated, search->place));
    }
}

/* Goes on with empty hands. */
static void fetch(Search *search, Walker walker, int n_missing)
{
    if (n_missing == 0)
        finish(search, walker);
    /* Each missing object costs at least a take and one more move. */
    if (walker.turns + 2 * n_missing >= search->best)
        return;
    for (int o = 0; o < search->game->n_objects; o++) {
        if (!can_fetch(search, o) || is_placed(search, o))
            continue;
        HpHomeSet in = search->state->objects[o].in;
        for (HpHomeSet left = in; left;) {
            int source = hp_home_pop(&left);
            deliver(search, act_in(search, walker, source), o, in & ~hp_home_only(source),
                    n_missing);
        }
    }
}

static void try_destination(Search *search, Walker walker)
{
    const HpHomeGame *game = search->game;
    const HpHomeState *state = search->state;
    int n_missing = hp_home_n_wanted(game) - hp_home_count_placed(game, state, search->place);
    int held = state->held;
    if (held == HP_HOME_NONE) {
        fetch(search, walker, n_missing);
        return;
    }
    if (hp_home_is_candidate(game, held) && !is_placed(search, held))
        deliver(search, walker, held, state->objects[held].in, n_missing);
    /* Even a candidate may be worth dropping, for one nearby that needs no treatment. */
    search->spent[held] = true;
    for (HpHomeSet left = game->objects[held].fits; left;)
        fetch(search, act_in(search, walker, hp_home_pop(&left)), n_missing);
    search->spent[held] = false;
}

/* The lamp can be turned on at any point of the plan. */
static void try_lamp(Search *search, Walker walker, int held, bool on)
{
    const HpHomeGame *game = search->game;
    if (walker.turns >= search->best)
        return;
    if (!on)
        try_lamp(search, act_at(search, walker, search->place), held, true);
    if (held == HP_HOME_NONE) {
        for (int o = 0; o < game->n_objects; o++)
            for (HpHomeSet left = can_fetch(search, o) ? search->state->objects[o].in : 0; left;)
                try_lamp(search, act_in(search, walker, hp_home_pop(&left)), o, on);
    } else if (!game->objects[held].target) {
        for (HpHomeSet left = game->objects[held].fits; left;)
            try_lamp(search, act_in(search, walker, hp_home_pop(&left)), HP_HOME_NONE, on);
    } else if (on) {
        finish(search, walk_to(search, walker, search->place));
    }
}

int hp_home_distance(const HpHomeGame *game, const HpHomeState *state)
{
    if (hp_home_is_won(game, state))
        return 0;
    Search search = {.game = game, .state = state, .best = INT_MAX};
    Walker walker = {.here = state->here, .closed = state->closed};
    for (HpHomeSet left = game->destinations; left;) {
        search.place = hp_home_pop(&left);
        try_destination(&search, walker);
    }
    for (int o = 0; o < game->n_objects; o++) {
        for (HpHomeSet left = game->objects[o].lamp ? state->objects[o].in : 0; left;) {
            search.place = hp_home_pop(&left);
            try_lamp(&search, walker, state->held, state->objects[o].flags & HP_HOME_IS_ON);
        }
    }
    return search.best == INT_MAX ? HP_DISTANCE_DEAD_END : search.best;
}
