/* A table of where each type of object tends to be, and the search order that follows from it. */
#include "env/alfworld/places.h"

#include <string.h>

/* Counted on the games of the published training split only. A type of receptacle is listed if at
 * least 1% of them held the object, and the order is by that share for each turn of a look. */
static const struct {
    const char *object, *places;
} HABITS[] = {
    {"alarmclock", "diningtable desk dresser sidetable countertop shelf"},
    {"apple", "diningtable sidetable garbagecan fridge countertop sinkbasin microwave"},
    {"book", "bed coffeetable desk diningtable countertop dresser sofa armchair sidetable tvstand "
             "cabinet drawer shelf"},
    {"bowl", "desk diningtable coffeetable dresser tvstand fridge countertop shelf sidetable "
             "sinkbasin microwave cabinet"},
    {"box",
     "diningtable desk coffeetable sofa dresser tvstand ottoman sidetable shelf armchair cabinet"},
    {"bread", "diningtable countertop fridge sidetable"},
    {"butterknife", "diningtable countertop sidetable sinkbasin drawer"},
    {"candle", "toilet countertop sidetable coffeetable cart diningtable dresser shelf tvstand "
               "cabinet drawer"},
    {"cd", "diningtable dresser desk sidetable garbagecan armchair cabinet drawer shelf safe"},
    {"cellphone", "bed desk diningtable dresser coffeetable countertop sofa sidetable armchair "
                  "ottoman tvstand safe shelf drawer"},
    {"cloth",
     "bathtubbasin countertop dresser cart shelf cabinet sinkbasin toilet drawer sidetable"},
    {"creditcard", "desk dresser diningtable sofa tvstand coffeetable countertop sidetable "
                   "armchair ottoman shelf drawer"},
    {"cup", "diningtable sidetable sinkbasin fridge countertop microwave shelf cabinet"},
    {"desklamp", "sidetable desk dresser coffeetable shelf"},
    {"dishsponge", "bathtubbasin diningtable cart countertop sinkbasin toilet sidetable garbagecan "
                   "shelf drawer cabinet"},
    {"egg", "diningtable sidetable garbagecan sinkbasin fridge countertop microwave"},
    {"fork", "diningtable countertop sidetable sinkbasin drawer"},
    {"glassbottle", "diningtable sinkbasin countertop garbagecan shelf fridge cabinet"},
    {"handtowel", "handtowelholder countertop"},
    {"kettle", "diningtable countertop stoveburner sinkbasin cabinet"},
    {"keychain", "desk dresser coffeetable diningtable tvstand sidetable safe sofa ottoman "
                 "armchair shelf drawer countertop cabinet"},
    {"knife", "diningtable countertop sidetable sinkbasin drawer"},
    {"ladle", "diningtable countertop sinkbasin drawer cabinet"},
    {"laptop",
     "bed diningtable desk coffeetable sofa countertop dresser tvstand ottoman armchair sidetable"},
    {"lettuce", "diningtable countertop sidetable fridge sinkbasin garbagecan"},
    {"mug", "desk coffeemachine dresser diningtable sidetable countertop fridge sinkbasin "
            "microwave shelf cabinet"},
    {"newspaper", "diningtable dresser sofa coffeetable ottoman sidetable armchair tvstand shelf"},
    {"pan", "countertop stoveburner diningtable fridge"},
    {"papertowelroll", "diningtable toilet countertop sidetable garbagecan cart shelf"},
    {"pencil",
     "desk diningtable dresser coffeetable sidetable countertop tvstand garbagecan shelf drawer"},
    {"pen",
     "desk diningtable dresser coffeetable sidetable countertop tvstand shelf garbagecan drawer"},
    {"peppershaker", "diningtable sidetable countertop shelf drawer cabinet"},
    {"pillow", "bed sofa armchair ottoman"},
    {"plate",
     "diningtable coffeetable countertop tvstand sidetable fridge dresser shelf sinkbasin cabinet"},
    {"potato", "diningtable fridge sinkbasin sidetable countertop garbagecan microwave"},
    {"pot", "stoveburner countertop diningtable fridge shelf"},
    {"remotecontrol", "desk coffeetable dresser tvstand diningtable countertop sofa ottoman "
                      "sidetable armchair shelf drawer"},
    {"saltshaker", "diningtable sidetable countertop shelf drawer cabinet"},
    {"soapbar",
     "countertop sidetable bathtubbasin toilet cart sinkbasin shelf garbagecan cabinet drawer"},
    {"soapbottle", "diningtable toilet dresser countertop sidetable garbagecan cart shelf cabinet"},
    {"spatula", "diningtable countertop sinkbasin sidetable drawer"},
    {"spoon", "diningtable sidetable countertop sinkbasin drawer"},
    {"spraybottle",
     "toilet sidetable cart countertop dresser diningtable garbagecan shelf cabinet"},
    {"statue", "coffeetable diningtable dresser tvstand desk countertop sidetable shelf"},
    {"teddybear", "bed"},
    {"tissuebox", "coffeetable countertop desk diningtable tvstand cart shelf sidetable dresser "
                  "toilet cabinet drawer garbagecan"},
    {"toiletpaper",
     "toilet countertop dresser sidetable cart toiletpaperhanger garbagecan shelf cabinet drawer"},
    {"tomato", "diningtable fridge sidetable countertop garbagecan sinkbasin"},
    {"towel", "towelholder countertop"},
    {"vase", "dresser coffeetable diningtable tvstand desk countertop sidetable shelf cabinet"},
    {"watch", "tvstand diningtable dresser coffeetable desk sidetable drawer shelf"},
    {"wateringcan", "coffeetable shelf sidetable"},
    {"winebottle", "diningtable countertop garbagecan shelf cabinet sidetable fridge"},
};

/* Whether a type, such as "appletype", is that of the first `length` bytes of a word. */
static bool is_type_of(const char *type, const char *word, size_t length)
{
    return strncmp(type, word, length) == 0 && g_str_equal(type + length, "type");
}

static const char *usual_places(const char *object_type)
{
    for (size_t i = 0; i < G_N_ELEMENTS(HABITS); i++)
        if (is_type_of(object_type, HABITS[i].object, strlen(HABITS[i].object)))
            return HABITS[i].places;
    return "";
}

/* Appends the receptacles of `set` that `done` lacks, and returns the union. Numbers run against
 * the order of the game's array. */
static HpHomeSet append(const HpHomeGame *game, HpHomePrior *prior, HpHomeSet done, HpHomeSet set)
{
    g_assert(game->n_receptacles >= 0 && game->n_receptacles <= HP_HOME_MAX_RECEPTACLES);
    int n = __builtin_popcountll(done);
    for (int r = game->n_receptacles - 1; r >= 0; r--)
        if (hp_home_has(set & ~done, r))
            prior->order[n++] = (uint8_t)r;
    return done | set;
}

void hp_alfworld_guess_places(const HpHomeGame *game, const char *object_type, HpHomeSet holders,
                              HpHomePrior *prior)
{
    HpHomeSet done = 0;
    for (const char *word = usual_places(object_type); *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        HpHomeSet of_type = 0;
        for (int r = 0; r < game->n_receptacles; r++)
            if (is_type_of(game->receptacles[r].type, word, length))
                of_type |= hp_home_only(r);
        done = append(game, prior, done, of_type);
        word += length;
    }
    prior->plausible = append(game, prior, done, holders);
    append(game, prior, prior->plausible, ~(HpHomeSet)0);
}
