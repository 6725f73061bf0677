/* Furnishes a room, sets a goal, and keeps the game if the expert wins it soon enough. */
#include "env/household/generate.h"

#include "base/random.h"
#include "env/home/expert.h"
#include "env/household/wording.h"

enum {
    WASHABLE = HP_HOME_IS_CLEAN,
    FOOD = HP_HOME_IS_HOT | HP_HOME_IS_COOL,
    CROCKERY = WASHABLE | FOOD,
    PRODUCE = WASHABLE | FOOD,
};

/* Common words, since each token is paid for on every later turn. */
static const struct ObjectType {
    const char *name, *plural;
    uint8_t abilities;
} OBJECT_TYPES[] = {
    {"mug", "mugs", CROCKERY},
    {"cup", "cups", CROCKERY},
    {"bowl", "bowls", CROCKERY},
    {"plate", "plates", CROCKERY},
    {"pan", "pans", CROCKERY},
    {"pot", "pots", CROCKERY},
    {"jar", "jars", CROCKERY},
    {"bottle", "bottles", CROCKERY},
    {"apple", "apples", PRODUCE},
    {"egg", "eggs", PRODUCE},
    {"potato", "potatoes", PRODUCE},
    {"tomato", "tomatoes", PRODUCE},
    {"onion", "onions", PRODUCE},
    {"carrot", "carrots", PRODUCE},
    {"pear", "pears", PRODUCE},
    {"lemon", "lemons", PRODUCE},
    {"cake", "cakes", FOOD},
    {"pie", "pies", FOOD},
    {"pizza", "pizzas", FOOD},
    {"cookie", "cookies", FOOD},
    {"sandwich", "sandwiches", FOOD},
    {"fork", "forks", WASHABLE},
    {"spoon", "spoons", WASHABLE},
    {"knife", "knives", WASHABLE},
    {"towel", "towels", WASHABLE},
    {"cloth", "cloths", WASHABLE},
    {"brush", "brushes", WASHABLE},
    {"sponge", "sponges", WASHABLE},
    {"shirt", "shirts", WASHABLE},
    {"toy", "toys", WASHABLE},
    {"ball", "balls", WASHABLE},
    {"book", "books", 0},
    {"pen", "pens", 0},
    {"pencil", "pencils", 0},
    {"key", "keys", 0},
    {"phone", "phones", 0},
    {"watch", "watches", 0},
    {"clock", "clocks", 0},
    {"candle", "candles", 0},
    {"coin", "coins", 0},
    {"card", "cards", 0},
    {"hat", "hats", 0},
    {"ring", "rings", 0},
    {"map", "maps", 0},
    {"letter", "letters", 0},
    {"camera", "cameras", 0},
    {"pillow", "pillows", 0},
    {"laptop", "laptops", 0},
};

/* The stations come first, in the order of the treatments. */
static const struct ReceptacleType {
    const char *name, *preposition;
    bool door;
} RECEPTACLE_TYPES[] = {
    {"sink", "in", false},    {"microwave", "in", true}, {"fridge", "in", true},
    {"shelf", "on", false},   {"desk", "on", false},     {"table", "on", false},
    {"counter", "on", false}, {"bench", "on", false},    {"chair", "on", false},
    {"sofa", "on", false},    {"bed", "on", false},      {"cart", "on", false},
    {"rack", "on", false},    {"tray", "on", false},     {"stool", "on", false},
    {"basket", "in", false},  {"bin", "in", false},      {"bucket", "in", false},
    {"drawer", "in", true},   {"cabinet", "in", true},   {"closet", "in", true},
    {"box", "in", true},      {"chest", "in", true},     {"trunk", "in", true},
};

enum {
    N_OBJECT_TYPES = G_N_ELEMENTS(OBJECT_TYPES),
    N_RECEPTACLE_TYPES = G_N_ELEMENTS(RECEPTACLE_TYPES),
};

typedef struct {
    const HpHouseholdSize *size;
    GStringChunk *strings;
    HpRandom random;
    HpHomeGame game;
    HpHomeReceptacle receptacles[N_RECEPTACLE_TYPES];
    int types[N_RECEPTACLE_TYPES]; /* of each receptacle */
    HpHomeObject objects[HP_HOME_MAX_OBJECTS];
    bool used[N_OBJECT_TYPES];
} Draft;

static int draw(Draft *draft, int low, int high)
{
    int n_values = high - low + 1;
    return low + (int)hp_random_below(&draft->random, (size_t)n_values);
}

static int draw_member(Draft *draft, HpHomeSet set)
{
    for (int skip = draw(draft, 0, __builtin_popcountll(set) - 1); skip > 0; skip--)
        hp_home_pop(&set);
    return hp_home_pop(&set);
}

/* A type that the room doesn't have yet, so that names need no numbers. */
static const struct ObjectType *draw_object_type(Draft *draft, unsigned abilities)
{
    int type;
    do
        type = draw(draft, 0, N_OBJECT_TYPES - 1);
    while (draft->used[type] || abilities & ~OBJECT_TYPES[type].abilities);
    draft->used[type] = true;
    return &OBJECT_TYPES[type];
}

static void furnish(Draft *draft)
{
    HpHomeGame *game = &draft->game;
    game->n_receptacles = draw(draft, draft->size->min_receptacles, draft->size->max_receptacles);
    HpHomeSet unused = hp_home_only(N_RECEPTACLE_TYPES) - 1;
    for (int r = 0; r < game->n_receptacles; r++) {
        bool station = r == 0 && hp_home_needed_flag(game);
        draft->types[r] = station ? (int)game->task : draw_member(draft, unused);
        unused &= ~hp_home_only(draft->types[r]);
    }
    hp_random_shuffle(&draft->random, draft->types, (size_t)game->n_receptacles, sizeof(int));
    for (int r = 0; r < game->n_receptacles; r++) {
        const struct ReceptacleType *type = &RECEPTACLE_TYPES[draft->types[r]];
        game->receptacles[r] = (HpHomeReceptacle){type->name, type->name, hp_home_only(r), NULL};
        if (type->door && __builtin_popcountll(game->doors) < draft->size->max_doors)
            game->doors |= hp_home_only(r);
        if (draft->types[r] < HP_HOME_N_TREATMENTS)
            game->stations[draft->types[r]] = hp_home_only(r);
        game->target_prior.order[r] = game->lamp_prior.order[r] = (uint8_t)r;
    }
}

/* A station starts with nothing but what it can treat. */
static unsigned abilities_needed_in(const Draft *draft, int receptacle)
{
    return draft->types[receptacle] < HP_HOME_N_TREATMENTS ? 1U << draft->types[receptacle] : 0;
}

static HpHomeSet suitable_places(const Draft *draft, unsigned abilities)
{
    HpHomeSet set = 0;
    for (int r = 0; r < draft->game.n_receptacles; r++)
        if (!(abilities_needed_in(draft, r) & ~abilities))
            set |= hp_home_only(r);
    return set;
}

/* Anything can be put down anywhere, so `household` has no dead ends. */
static HpHomeObject *add_object(Draft *draft, const char *name, uint8_t abilities, int receptacle)
{
    HpHomeObject *object = &draft->objects[draft->game.n_objects++];
    *object = (HpHomeObject){.name = name,
                             .start = {.in = hp_home_only(receptacle)},
                             .fits = hp_home_only(draft->game.n_receptacles) - 1,
                             .abilities = abilities,
                             .portable = true};
    return object;
}

static void add_targets(Draft *draft, const struct ObjectType *type)
{
    int n_targets = hp_home_n_wanted(&draft->game);
    for (int i = 1; i <= n_targets; i++) {
        g_autofree char *numbered = n_targets > 1 ? g_strdup_printf("%s %d", type->name, i) : NULL;
        const char *name =
            numbered ? g_string_chunk_insert_const(draft->strings, numbered) : type->name;
        int place = draw_member(draft, draft->game.target_prior.plausible);
        add_object(draft, name, type->abilities, place)->target = true;
    }
}

static bool add_lamp(Draft *draft)
{
    HpHomeSet places = 0;
    for (int r = 0; r < draft->game.n_receptacles; r++)
        if (g_str_equal(RECEPTACLE_TYPES[draft->types[r]].preposition, "on"))
            places |= hp_home_only(r);
    if (!places)
        return false;
    draft->game.lamp_prior.plausible = places;
    HpHomeObject *lamp = add_object(draft, "lamp", HP_HOME_IS_ON, draw_member(draft, places));
    lamp->lamp = true;
    lamp->portable = false;
    return true;
}

static void add_distractors(Draft *draft)
{
    for (int r = 0; r < draft->game.n_receptacles; r++) {
        for (int n = draw(draft, 1, draft->size->max_distractors); n > 0; n--) {
            const struct ObjectType *type = draw_object_type(draft, abilities_needed_in(draft, r));
            add_object(draft, type->name, type->abilities, r);
        }
    }
    /* Otherwise the target would always be listed first. */
    hp_random_shuffle(&draft->random, draft->objects, (size_t)draft->game.n_objects,
                      sizeof *draft->objects);
}

/* Returns the type of the target, or NULL if the furniture doesn't allow the task. The target never
 * starts in the destination or in the station that it needs. */
static const struct ObjectType *set_task(Draft *draft)
{
    HpHomeGame *game = &draft->game;
    const struct ObjectType *type = draw_object_type(draft, hp_home_needed_flag(game));
    HpHomeSet places = suitable_places(draft, type->abilities);
    if (hp_home_needed_flag(game))
        places &= ~game->stations[game->task];
    if (__builtin_popcountll(places) < 2)
        return NULL;
    if (game->task != HP_HOME_TASK_LOOK)
        game->destinations = hp_home_only(draw_member(draft, places));
    else if (!add_lamp(draft))
        return NULL;
    game->target_prior.plausible = places & ~game->destinations;
    add_targets(draft, type);
    return type;
}

static char *goal_dup(const Draft *draft, const struct ObjectType *type)
{
    static const char *const adjectives[HP_HOME_N_TREATMENTS] = {"clean", "hot", "cool"};
    HpHomeTask task = draft->game.task;
    if (task == HP_HOME_TASK_LOOK)
        return g_strdup_printf("look at the %s under the lamp.", type->name);
    HpHomeSet destinations = draft->game.destinations;
    const struct ReceptacleType *to = &RECEPTACLE_TYPES[draft->types[hp_home_pop(&destinations)]];
    if (task == HP_HOME_TASK_TWO)
        return g_strdup_printf("put two %s %s the %s.", type->plural, to->preposition, to->name);
    if (task == HP_HOME_TASK_PLACE)
        return g_strdup_printf("put %s %s %s the %s.", hp_household_article(type->name), type->name,
                               to->preposition, to->name);
    return g_strdup_printf("put a %s %s %s the %s.", adjectives[task], type->name, to->preposition,
                           to->name);
}

static bool expert_wins(const HpHomeGame *game, int max_turns)
{
    g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(HpHomeMove));
    HpHomeState state;
    hp_home_start(game, &state);
    for (int turn = 0; turn < max_turns && !hp_home_is_won(game, &state); turn++) {
        hp_home_advise(game, &state, moves);
        hp_home_apply(game, &state, g_array_index(moves, HpHomeMove, 0));
    }
    return hp_home_is_won(game, &state);
}

const HpHomeGame *hp_household_generate(HpHomeGames *games, const HpHouseholdSize *size,
                                        unsigned seed)
{
    HpRandom stream = hp_random_fork_text(hp_random_seed(seed), size->name);
    for (uint64_t attempt = 0;; attempt++) {
        Draft draft = {size, games->strings, .random = hp_random_fork(stream, attempt)};
        /* The task follows from the seed, so that drawing again doesn't favour the short ones. */
        draft.game = (HpHomeGame){.wording = &hp_household_wording,
                                  .task = (HpHomeTask)(seed % size->n_tasks),
                                  .receptacles = draft.receptacles,
                                  .objects = draft.objects};
        furnish(&draft);
        const struct ObjectType *type = set_task(&draft);
        if (!type)
            continue;
        add_distractors(&draft);
        if (!expert_wins(&draft.game, size->max_expert_turns))
            continue;
        g_autofree char *goal = goal_dup(&draft, type);
        draft.game.goal = g_string_chunk_insert(games->strings, goal);
        return hp_home_games_add(games, &draft.game);
    }
}
