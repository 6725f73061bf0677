/* Gives ids their names, and turns facts into a game. Facts may come in any order, so they are
 * read in passes: ids, then what each id is, then where receptacles stand, then the rest. */
#include "env/alfworld/problem.h"

#include "env/alfworld/facts.h"
#include "env/alfworld/goal.h"
#include "env/alfworld/places.h"

#include <string.h>

typedef struct {
    const char *id, *name;
    const char *object_type, *receptacle_type; /* NULL unless it is one */
    int object, receptacle;                    /* its index, if it is one */
    HpHomeSet receptacles;                     /* that stand at this location, or have this type */
    HpHomeSet holders;                         /* that can contain this type */
} Entity;

typedef struct {
    GStringChunk *strings;
    GHashTable *by_id;
    GPtrArray *entities;
    HpHomeGame game;
    HpHomeReceptacle receptacles[HP_HOME_MAX_RECEPTACLES];
    HpHomeObject objects[HP_HOME_MAX_OBJECTS];
    const Entity *locations[HP_HOME_MAX_RECEPTACLES];
    const char *object_types[HP_HOME_MAX_OBJECTS];
} Builder;

typedef enum { TYPES, LAYOUT, DETAILS } Pass;
typedef enum { ABSENT, ANY, OBJECT, RECEPTACLE } Role;

static const char *keep(Builder *builder, const char *text)
{
    return g_string_chunk_insert_const(builder->strings, text);
}

static Entity *intern(Builder *builder, const char *id)
{
    Entity *entity = g_hash_table_lookup(builder->by_id, id);
    if (!entity) {
        entity = g_new0(Entity, 1);
        entity->id = entity->name = id;
        g_hash_table_insert(builder->by_id, (char *)id, entity);
        g_ptr_array_add(builder->entities, entity);
    }
    return entity;
}

typedef enum {
    OBJECT_TYPE,
    RECEPTACLE_TYPE,
    STANDS_AT,
    CAN_CONTAIN,
    AGENT_AT,
    OPENABLE,
    PORTABLE,
    ABILITY,
    STARTS_COOL,
    CONTAINER,
    LIES_IN,
    LIES_AT,
    NESTED,
} Meaning;

/* Any other predicate has no effect on play. */
static const struct Predicate {
    const char *name;
    Meaning meaning;
    Pass pass;
    Role roles[HP_PDDL_MAX_ARGUMENTS];
    uint8_t ability;
} PREDICATES[] = {
    {"cancontain", CAN_CONTAIN, DETAILS, {ANY, ANY}, 0},
    {"objecttype", OBJECT_TYPE, TYPES, {ANY, ANY}, 0},
    {"receptacletype", RECEPTACLE_TYPE, TYPES, {ANY, ANY}, 0},
    {"receptacleatlocation", STANDS_AT, LAYOUT, {RECEPTACLE, ANY}, 0},
    {"atlocation", AGENT_AT, DETAILS, {ANY, ANY}, 0},
    {"openable", OPENABLE, DETAILS, {RECEPTACLE}, 0},
    {"pickupable", PORTABLE, DETAILS, {ANY}, 0},
    {"cleanable", ABILITY, DETAILS, {OBJECT}, HP_HOME_IS_CLEAN},
    {"heatable", ABILITY, DETAILS, {OBJECT}, HP_HOME_IS_HOT},
    {"coolable", ABILITY, DETAILS, {OBJECT}, HP_HOME_IS_COOL},
    {"sliceable", ABILITY, DETAILS, {OBJECT}, HP_HOME_IS_SLICED},
    {"toggleable", ABILITY, DETAILS, {OBJECT}, HP_HOME_IS_ON},
    {"iscool", STARTS_COOL, DETAILS, {OBJECT}, 0},
    {"isreceptacleobject", CONTAINER, DETAILS, {OBJECT}, 0},
    {"inreceptacle", LIES_IN, DETAILS, {OBJECT, RECEPTACLE}, 0},
    {"objectatlocation", LIES_AT, DETAILS, {OBJECT, ANY}, 0},
    {"inreceptacleobject", NESTED, DETAILS, {OBJECT, OBJECT}, 0},
};

/* A fact with its words looked up. */
typedef struct {
    const struct Predicate *predicate;
    Entity *arguments[HP_PDDL_MAX_ARGUMENTS];
    unsigned line;
} Fact;

static bool resolve_fact(Builder *builder, const HpPddlFact *words, GArray *facts, GError **error)
{
    Fact fact = {.line = words->line};
    /* An id takes a number even if only a fact with no effect mentions it. */
    for (unsigned i = 0; i < MIN(words->n_arguments, HP_PDDL_MAX_ARGUMENTS); i++)
        fact.arguments[i] = intern(builder, words->arguments[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(PREDICATES) && !fact.predicate; i++)
        if (strcmp(words->predicate, PREDICATES[i].name) == 0)
            fact.predicate = &PREDICATES[i];
    if (!fact.predicate)
        return true;
    unsigned n_wanted = fact.predicate->roles[1] == ABSENT ? 1 : 2;
    if (words->n_arguments != n_wanted)
        return hp_fail(error, HP_ERROR_INPUT, "line %u: %s takes %u argument%s, not %u", fact.line,
                       words->predicate, n_wanted, n_wanted == 1 ? "" : "s", words->n_arguments);
    g_array_append_val(facts, fact);
    return true;
}

static bool check_roles(const Fact *fact, GError **error)
{
    for (size_t i = 0; i < HP_PDDL_MAX_ARGUMENTS; i++) {
        Role role = fact->predicate->roles[i];
        const Entity *entity = fact->arguments[i];
        if ((role == OBJECT && !entity->object_type) ||
            (role == RECEPTACLE && !entity->receptacle_type))
            return hp_fail(error, HP_ERROR_INPUT, "line %u: %s names %s, which has no %s",
                           fact->line, fact->predicate->name, entity->id,
                           role == OBJECT ? "objecttype" : "receptacletype");
    }
    return true;
}

static void apply_fact(Builder *builder, const Fact *fact)
{
    Entity *first = fact->arguments[0];
    Entity *second = fact->arguments[1];
    HpHomeObject *object = &builder->objects[first->object];
    switch (fact->predicate->meaning) {
    case OBJECT_TYPE:
        first->object_type = second->id;
        break;
    case RECEPTACLE_TYPE:
        first->receptacle_type = second->id;
        break;
    case STANDS_AT:
        second->receptacles |= hp_home_only(first->receptacle);
        builder->locations[first->receptacle] = second;
        break;
    case CAN_CONTAIN:
        second->holders |= first->receptacles;
        break;
    case AGENT_AT:
        builder->game.start = second->receptacles;
        break;
    case OPENABLE:
        builder->game.doors |= hp_home_only(first->receptacle);
        break;
    case PORTABLE: /* Two published games say this of an egg that is nowhere. */
        object->portable |= first->object_type != NULL;
        break;
    case ABILITY:
        object->abilities |= fact->predicate->ability;
        break;
    case STARTS_COOL:
        object->start.flags |= HP_HOME_IS_COOL;
        break;
    case CONTAINER:
        object->container = true;
        break;
    case LIES_IN:
        object->start.in |= hp_home_only(second->receptacle);
        break;
    case LIES_AT:
        object->start.near |= second->receptacles;
        break;
    case NESTED:
        builder->objects[second->object].contents[first->object / 64] |= 1ULL << first->object % 64;
        break;
    }
}

static bool run_pass(Builder *builder, const GArray *facts, Pass pass, GError **error)
{
    for (unsigned i = 0; i < facts->len; i++) {
        const Fact *fact = &g_array_index(facts, Fact, i);
        if (fact->predicate->pass != pass)
            continue;
        if (!check_roles(fact, error))
            return false;
        apply_fact(builder, fact);
    }
    return true;
}

static int compare_entities(const void *a, const void *b)
{
    return strcmp((*(Entity *const *)a)->id, (*(Entity *const *)b)->id);
}

/* Sorts the ids. Those of one base are numbered from the last: "drawer 2", then "drawer 1". */
static void name_entities(Builder *builder)
{
    g_ptr_array_sort(builder->entities, compare_entities);
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) name = g_string_new(NULL);
    for (unsigned i = builder->entities->len; i-- > 0;) {
        Entity *entity = builder->entities->pdata[i];
        const char *bar = strstr(entity->id, "_bar_");
        if (!bar)
            continue;
        g_string_append_len(g_string_truncate(name, 0), entity->id, bar - entity->id);
        if (strstr(entity->id, "basin"))
            g_string_append(name, "basin");
        unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(counts, name->str)) + 1;
        g_hash_table_insert(counts, g_strdup(name->str), GUINT_TO_POINTER(number));
        g_string_append_printf(name, " %u", number);
        entity->name = keep(builder, name->str);
    }
}

static bool index_entities(Builder *builder, GError **error)
{
    HpHomeGame *game = &builder->game;
    for (unsigned i = 0; i < builder->entities->len; i++) {
        Entity *entity = builder->entities->pdata[i];
        if ((entity->object_type && game->n_objects == HP_HOME_MAX_OBJECTS) ||
            (entity->receptacle_type && game->n_receptacles == HP_HOME_MAX_RECEPTACLES))
            return hp_fail(error, HP_ERROR_LIMIT, "a game may have %d objects and %d receptacles",
                           HP_HOME_MAX_OBJECTS, HP_HOME_MAX_RECEPTACLES);
        if (entity->object_type) {
            entity->object = game->n_objects++;
            game->objects[entity->object].name = keep(builder, entity->name);
            builder->object_types[entity->object] = entity->object_type;
        }
        if (entity->receptacle_type) {
            entity->receptacle = game->n_receptacles++;
            game->receptacles[entity->receptacle].name = keep(builder, entity->name);
            game->receptacles[entity->receptacle].type = keep(builder, entity->receptacle_type);
            intern(builder, entity->receptacle_type)->receptacles |=
                hp_home_only(entity->receptacle);
        }
    }
    return true;
}

static bool finish_room(Builder *builder, GError **error)
{
    HpHomeGame *game = &builder->game;
    for (int r = 0; r < game->n_receptacles; r++) {
        const Entity *location = builder->locations[r];
        if (!location)
            return hp_fail(error, HP_ERROR_INPUT, "%s has no receptacleatlocation",
                           game->receptacles[r].name);
        game->receptacles[r].location = location->receptacles;
        game->receptacles[r].location_name = keep(builder, location->name);
    }
    for (int o = 0; o < game->n_objects; o++) {
        const char *type = builder->object_types[o];
        game->objects[o].fits = intern(builder, type)->holders;
        game->objects[o].knife =
            g_str_equal(type, "knifetype") || g_str_equal(type, "butterknifetype");
    }
    game->stations[HP_HOME_TASK_CLEAN] = intern(builder, "sinkbasintype")->receptacles;
    game->stations[HP_HOME_TASK_HEAT] = intern(builder, "microwavetype")->receptacles;
    game->stations[HP_HOME_TASK_COOL] = intern(builder, "fridgetype")->receptacles;
    return true;
}

static bool read_room(Builder *builder, const GArray *init, GError **error)
{
    g_autoptr(GArray) facts = g_array_sized_new(FALSE, FALSE, sizeof(Fact), init->len);
    for (unsigned i = 0; i < init->len; i++)
        if (!resolve_fact(builder, &g_array_index(init, HpPddlFact, i), facts, error))
            return false;
    name_entities(builder);
    return run_pass(builder, facts, TYPES, error) && index_entities(builder, error) &&
           run_pass(builder, facts, LAYOUT, error) && run_pass(builder, facts, DETAILS, error) &&
           finish_room(builder, error);
}

static void set_goal(Builder *builder, const HpAlfworldGoal *goal)
{
    HpHomeGame *game = &builder->game;
    game->task = goal->task;
    for (int o = 0; o < game->n_objects; o++) {
        HpHomeObject *object = &game->objects[o];
        object->target = g_str_equal(builder->object_types[o], goal->target);
        object->lamp = g_strcmp0(builder->object_types[o], goal->lamp) == 0 &&
                       object->abilities & HP_HOME_IS_ON;
    }
    hp_alfworld_guess_places(game, goal->target, intern(builder, goal->target)->holders,
                             &game->target_prior);
    if (goal->task == HP_HOME_TASK_LOOK)
        hp_alfworld_guess_places(game, goal->lamp, 0, &game->lamp_prior);
    else
        game->destinations = intern(builder, goal->destination)->receptacles;
}

const HpHomeGame *hp_alfworld_problem_read(HpHomeGames *games, const char *pddl,
                                           const char *sentence, const HpHomeWording *wording,
                                           GError **error)
{
    g_autoptr(HpPddlProblem) problem = hp_pddl_problem_new(pddl, error);
    g_autoptr(GHashTable) by_id = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) entities = g_ptr_array_new_with_free_func(g_free);
    Builder builder = {.strings = games->strings, .by_id = by_id, .entities = entities};
    builder.game = (HpHomeGame){.wording = wording,
                                .goal = keep(&builder, sentence),
                                .receptacles = builder.receptacles,
                                .objects = builder.objects};
    HpAlfworldGoal goal;
    if (!problem || !read_room(&builder, problem->init, error) ||
        !hp_alfworld_goal_read(problem->goal, &goal, error))
        return NULL;
    set_goal(&builder, &goal);
    return hp_home_games_add(games, &builder.game);
}
