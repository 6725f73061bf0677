/* The distance and the expert, in small random rooms that are dense with the rules' traps: shared
 * locations, objects in several receptacles, objects that start cold or fit nowhere. */
#include "base/random.h"
#include "env/env.h"
#include "env/home/expert.h"

#include <string.h>

enum { N_RECEPTACLES = 4, N_OBJECTS = 4, LAMP = N_OBJECTS - 1, ALL = (1 << N_RECEPTACLES) - 1 };

typedef struct {
    HpHomeGame game;
    HpHomeReceptacle receptacles[N_RECEPTACLES];
    HpHomeObject objects[N_OBJECTS];
    HpHomeState state;
    HpRandom random;
} Room;

static size_t draw(Room *room, size_t n)
{
    return hp_random_below(&room->random, n);
}

/* Mostly one receptacle, and sometimes two. */
static HpHomeSet draw_places(Room *room)
{
    HpHomeSet set = hp_home_only((int)draw(room, N_RECEPTACLES));
    return draw(room, 3) ? set : set | hp_home_only((int)draw(room, N_RECEPTACLES));
}

static void furnish(Room *room)
{
    HpHomeGame *game = &room->game;
    bool shared = draw(room, 2);
    for (int r = 0; r < N_RECEPTACLES; r++) {
        room->receptacles[r].location = shared && r < 2 ? 3 : hp_home_only(r);
        game->target_prior.order[r] = game->lamp_prior.order[r] = (uint8_t)r;
    }
    game->doors = draw(room, ALL + 1);
    game->target_prior.plausible = draw(room, ALL + 1);
    game->lamp_prior.plausible = draw(room, ALL + 1);
    game->destinations = game->task == HP_HOME_TASK_LOOK ? 0 : draw_places(room);
    for (int t = 0; t < HP_HOME_N_TREATMENTS; t++)
        game->stations[t] = draw_places(room);
    HpHomeSet target_fits = draw(room, ALL + 1) | game->destinations;
    for (int o = 0; o < LAMP; o++) {
        bool target = o < 2;
        room->objects[o] = (HpHomeObject){
            .start = {.in = draw_places(room), .flags = draw(room, 3) ? 0 : HP_HOME_IS_COOL},
            .fits = target ? target_fits : draw(room, ALL + 1),
            .abilities = (uint8_t)(hp_home_needed_flag(game) | HP_HOME_IS_HOT),
            .portable = true,
            .target = target};
    }
    room->objects[LAMP] = (HpHomeObject){.start = {.in = draw_places(room)},
                                         .abilities = HP_HOME_IS_ON,
                                         .lamp = game->task == HP_HOME_TASK_LOOK};
}

static GArray *moves_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(HpHomeMove));
}

/* Draws a room and blunders about in it. Returns false if the game is won by then. */
static bool draw_room(Room *room, unsigned seed)
{
    *room = (Room){.random = hp_random_seed(seed)};
    room->game = (HpHomeGame){.task = (HpHomeTask)(seed % HP_HOME_N_TASKS),
                              .n_receptacles = N_RECEPTACLES,
                              .n_objects = N_OBJECTS,
                              .receptacles = room->receptacles,
                              .objects = room->objects};
    furnish(room);
    hp_home_start(&room->game, &room->state);
    g_autoptr(GArray) moves = moves_new();
    for (size_t n = draw(room, 40); n > 0 && !hp_home_is_won(&room->game, &room->state); n--) {
        hp_home_list_moves(&room->game, &room->state, moves);
        hp_home_apply(&room->game, &room->state,
                      g_array_index(moves, HpHomeMove, draw(room, moves->len)));
    }
    return !hp_home_is_won(&room->game, &room->state);
}

/* All of a state that bears on winning. */
static gsize key_of(const HpHomeState *state)
{
    gsize key = (state->here << N_RECEPTACLES | state->closed) << 3 | (gsize)(state->held + 1);
    for (int o = 0; o < N_OBJECTS; o++)
        key = (key << N_RECEPTACLES | state->objects[o].in) << 5 | state->objects[o].flags;
    return key;
}

static int breadth_first_distance(const Room *room)
{
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) queue = g_array_new(FALSE, FALSE, sizeof(HpHomeState));
    g_autoptr(GArray) moves = moves_new();
    g_array_append_val(queue, room->state);
    for (int depth = 1; queue->len > 0; depth++) {
        unsigned n_states = queue->len;
        for (unsigned i = 0; i < n_states; i++) {
            hp_home_list_moves(&room->game, &g_array_index(queue, HpHomeState, i), moves);
            for (unsigned m = 0; m < moves->len; m++) {
                HpHomeState next = g_array_index(queue, HpHomeState, i);
                hp_home_apply(&room->game, &next, g_array_index(moves, HpHomeMove, m));
                if (hp_home_is_won(&room->game, &next))
                    return depth;
                if (g_hash_table_add(known, GSIZE_TO_POINTER(key_of(&next))))
                    g_array_append_val(queue, next);
            }
        }
        g_array_remove_range(queue, 0, n_states);
    }
    return HP_DISTANCE_DEAD_END;
}

static void test_distance(void)
{
    unsigned n_dead_ends = 0;
    for (unsigned seed = 0; seed < (g_test_thorough() ? 100000 : 1200); seed++) {
        Room room;
        if (!draw_room(&room, seed))
            continue;
        int distance = hp_home_distance(&room.game, &room.state);
        g_assert_cmpint(distance, ==, breadth_first_distance(&room));
        n_dead_ends += distance == HP_DISTANCE_DEAD_END;
    }
    g_assert_cmpuint(n_dead_ends, >, 0);
}

/* Redraws all that no observation has shown: what is in unseen places, and what started cold. */
static void shuffle_the_unseen(Room *room)
{
    for (int o = 0; o < N_OBJECTS; o++) {
        HpHomeObjectState *object = &room->state.objects[o];
        object->in = (object->in & room->state.seen) | (draw_places(room) & ~room->state.seen);
        if (!(object->treated & (HP_HOME_IS_HOT | HP_HOME_IS_COOL)) && draw(room, 2))
            object->flags ^= HP_HOME_IS_COOL;
        room->objects[o].start = *object;
    }
}

static void test_expert_is_fair(void)
{
    g_autoptr(GArray) before = moves_new();
    g_autoptr(GArray) after = moves_new();
    unsigned n_changed_rooms = 0;
    for (unsigned seed = 0; seed < 20000; seed++) {
        Room room;
        if (!draw_room(&room, seed))
            continue;
        int distance = hp_home_distance(&room.game, &room.state);
        if (distance == HP_DISTANCE_DEAD_END)
            continue;
        hp_home_advise(&room.game, &room.state, before);
        shuffle_the_unseen(&room);
        hp_home_advise(&room.game, &room.state, after);
        g_assert_cmpmem(before->data, before->len * sizeof(HpHomeMove), after->data,
                        after->len * sizeof(HpHomeMove));
        n_changed_rooms += hp_home_distance(&room.game, &room.state) != distance;
    }
    g_assert_cmpuint(n_changed_rooms, >, 1000);
}

static bool contains(const GArray *moves, HpHomeMove move)
{
    for (unsigned i = 0; i < moves->len; i++)
        if (memcmp(&g_array_index(moves, HpHomeMove, i), &move, sizeof move) == 0)
            return true;
    return false;
}

/* Not only the best move: any run of accepted moves wins, so none of them undoes another. */
static void test_any_advice_wins(void)
{
    g_autoptr(GArray) advised = moves_new();
    g_autoptr(GArray) admissible = moves_new();
    for (unsigned seed = 0; seed < 20000; seed++) {
        Room room;
        if (!draw_room(&room, seed) ||
            hp_home_distance(&room.game, &room.state) == HP_DISTANCE_DEAD_END)
            continue;
        for (int turn = 0; !hp_home_is_won(&room.game, &room.state); turn++) {
            g_assert_cmpint(turn, <, 30);
            hp_home_advise(&room.game, &room.state, advised);
            hp_home_list_moves(&room.game, &room.state, admissible);
            HpHomeMove move = g_array_index(advised, HpHomeMove, draw(&room, advised->len));
            g_assert_true(contains(admissible, move));
            hp_home_apply(&room.game, &room.state, move);
        }
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/home/distance-equals-breadth-first-search", test_distance);
    g_test_add_func("/home/expert-ignores-what-was-not-seen", test_expert_is_fair);
    g_test_add_func("/home/any-accepted-moves-win-from-any-state", test_any_advice_wins);
    return g_test_run();
}
