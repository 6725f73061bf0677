/* ALFWorld's replies. Their oddities ("a apple 1", "A, and B") are the official engine's. */
#include "env/alfworld/wording.h"

static const char HELP[] =
    "Available commands:\n"
    "  look:                             look around your current location\n"
    "  inventory:                        check your current inventory\n"
    "  go to (receptacle):               move to a receptacle\n"
    "  open (receptacle):                open a receptacle\n"
    "  close (receptacle):               close a receptacle\n"
    "  take (object) from (receptacle):  take an object from a receptacle\n"
    "  move (object) to (receptacle):  place an object in or on a receptacle\n"
    "  examine (something):              examine a receptacle or an object\n"
    "  use (object):                     use an object\n"
    "  heat (object) with (receptacle):  heat an object using a receptacle\n"
    "  clean (object) with (receptacle): clean an object using a receptacle\n"
    "  cool (object) with (receptacle):  cool an object using a receptacle\n"
    "  slice (object) with (object):     slice an object using a sharp object\n";

static const char MIDDLE[] = "You are in the middle of a room. Looking quickly around you, ";

static void write_list(GString *out, const char *article, const char *const *names, size_t n_names)
{
    for (size_t i = 0; i < n_names; i++) {
        if (i > 0)
            g_string_append(out, i + 1 < n_names ? ", " : ", and ");
        g_string_append(out, article);
        g_string_append(out, names[i]);
    }
    g_string_append(out, n_names ? "." : "nothing.");
}

static void write_sight(GString *out, const char *const *names, size_t n_names)
{
    g_string_append(out, "you see ");
    write_list(out, "a ", names, n_names);
}

static void introduce(GString *out, const HpHomeScene *scene)
{
    const char *names[HP_HOME_MAX_RECEPTACLES];
    g_string_append(out, "-= Welcome to TextWorld, ALFRED! =-\n\n");
    g_string_append(out, MIDDLE);
    write_sight(out, names, hp_home_name_receptacles(scene->game, ~(HpHomeSet)0, names));
    g_string_append(out, "\n\nYour task is to: ");
    g_string_append(out, scene->game->goal);
}

static void describe(GString *out, const HpHomeScene *scene)
{
    if (hp_home_has(scene->state->closed, scene->move.receptacle)) {
        hp_home_expand(out, "The $r is closed.", scene);
        return;
    }
    const char *names[HP_HOME_MAX_OBJECTS];
    bool door = hp_home_has(scene->game->doors, scene->move.receptacle);
    hp_home_expand(out, door ? "The $r is open. In it, " : "On the $r, ", scene);
    write_sight(out, names, hp_home_name_contents(scene, names));
}

static void describe_container(GString *out, const HpHomeScene *scene)
{
    const HpHomeGame *game = scene->game;
    const uint64_t *contents = game->objects[scene->move.object].contents;
    const char *names[HP_HOME_MAX_OBJECTS];
    size_t n = 0;
    for (int o = 0; o < game->n_objects; o++)
        if (o != scene->move.object && contents[o / 64] >> o % 64 & 1)
            names[n++] = game->objects[o].name;
    hp_home_expand(out, "This is a normal $o. In it, ", scene);
    write_sight(out, names, n);
}

static void describe_held(GString *out, const HpHomeScene *scene)
{
    unsigned flags = scene->state->objects[scene->move.object].flags & ~HP_HOME_IS_ON;
    if (scene->game->objects[scene->move.object].container) {
        describe_container(out, scene);
    } else if (flags == 0) {
        hp_home_expand(out, "There's nothing special about $o.", scene);
    } else if (flags == HP_HOME_IS_COOL) {
        hp_home_expand(out, "This is a cold $o.", scene);
    } else {
        unsigned temperature = flags & (HP_HOME_IS_HOT | HP_HOME_IS_COOL);
        g_string_append(out, "This is a ");
        if (temperature)
            g_string_append(out, flags & HP_HOME_IS_HOT ? "hot " : "cool ");
        if (flags & HP_HOME_IS_CLEAN)
            g_string_append(out, temperature ? "and clean " : "clean ");
        hp_home_expand(out, flags & HP_HOME_IS_SLICED ? "sliced $o." : "$o.", scene);
    }
}

static void describe_inventory(GString *out, const HpHomeScene *scene)
{
    bool empty = scene->state->held == HP_HOME_NONE;
    hp_home_expand(out, empty ? "You are not carrying anything." : "You are carrying: a $h.",
                   scene);
}

/* The engine lists an object that lies here once for each receptacle here that it was taken from.
 */
static void describe_surroundings(GString *out, const HpHomeScene *scene)
{
    const HpHomeState *state = scene->state;
    if (!state->here) {
        g_string_append(out, MIDDLE);
        write_sight(out, NULL, 0);
        return;
    }
    const char *names[HP_HOME_MAX_RECEPTACLES];
    g_string_append(out, "You are facing the ");
    write_list(out, "", names, hp_home_name_receptacles(scene->game, state->here, names));
    g_autoptr(GPtrArray) loose = g_ptr_array_new();
    for (int o = 0; o < scene->game->n_objects; o++)
        if (state->objects[o].near & state->here)
            for (HpHomeSet left = state->objects[o].removed & state->here; left; hp_home_pop(&left))
                g_ptr_array_add(loose, (char *)scene->game->objects[o].name);
    g_string_append(out, " Next to it, ");
    write_sight(out, (const char *const *)loose->pdata, loose->len);
}

#define ASIDES                                                                                     \
    [HP_HOME_EXAMINE_HELD] = {"examine $o", "", describe_held},                                    \
    [HP_HOME_INVENTORY] = {"inventory", "", describe_inventory},                                   \
    [HP_HOME_LOOK] = {"look", "", describe_surroundings}

#define SHARED_PHRASES                                                                             \
    [HP_HOME_OPEN] = {"open $r", "You open the $r. ", describe},                                   \
    [HP_HOME_CLOSE] = {"close $r", "You close the $r.", NULL},                                     \
    [HP_HOME_TAKE] = {"take $o from $r", "You pick up the $o from the $r.", NULL},                 \
    [HP_HOME_CLEAN] = {"clean $o with $r", "You clean the $o using the $r.", NULL},                \
    [HP_HOME_HEAT] = {"heat $o with $r", "You heat the $o using the $r.", NULL},                   \
    [HP_HOME_COOL] = {"cool $o with $r", "You cool the $o using the $r.", NULL},                   \
    [HP_HOME_USE] = {"use $o", "You turn on the $o.", NULL},                                       \
    [HP_HOME_SLICE] = {"slice $o with $h", "You sliced the $o with the $h.", NULL},                \
    [HP_HOME_EXAMINE] = {"examine $r", "", describe}, ASIDES

const HpHomeWording hp_alfworld_wording = {
    introduce,
    {
        SHARED_PHRASES,
        [HP_HOME_GO] = {"go to $r", "You arrive at $r. ", describe},
        [HP_HOME_PUT] = {"move $o to $r", "You move the $o to the $r.", NULL},
        [HP_HOME_HELP] = {"help", HELP, NULL},
    },
};

const HpHomeWording hp_alfworld_old_wording = {
    introduce,
    {
        SHARED_PHRASES,
        [HP_HOME_GO] = {"go to $r", "You arrive at $l. ", describe},
        [HP_HOME_PUT] = {"put $o in/on $r", "You put the $o in/on the $r.", NULL},
    },
};

const HpHomeWording hp_alfworld_short_wording = {
    hp_alfworld_introduce_briefly,
    {
        [HP_HOME_GO] = {"go to $r", "", hp_alfworld_describe_briefly},
        [HP_HOME_OPEN] = {"open $r", "", hp_alfworld_describe_briefly},
        [HP_HOME_EXAMINE] = {"examine $r", "", hp_alfworld_describe_briefly},
        [HP_HOME_CLOSE] = {"close $r", "closed", NULL},
        [HP_HOME_TAKE] = {"take $o from $r", "taken", NULL},
        [HP_HOME_PUT] = {"move $o to $r", "moved", NULL},
        [HP_HOME_CLEAN] = {"clean $o with $r", "clean", NULL},
        [HP_HOME_HEAT] = {"heat $o with $r", "hot", NULL},
        [HP_HOME_COOL] = {"cool $o with $r", "cool", NULL},
        [HP_HOME_USE] = {"use $o", "on", NULL},
        [HP_HOME_SLICE] = {"slice $o with $h", "sliced", NULL},
        [HP_HOME_HELP] = {"help", HELP, NULL},
        ASIDES,
    },
};
