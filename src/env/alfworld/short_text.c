/* What the official text says of a room and of a receptacle, in far fewer tokens. */
#include "env/alfworld/wording.h"

#include <stdlib.h>
#include <string.h>

/* A name such as "mug 2", taken apart. A game's file can also give a name with no number. */
typedef struct {
    const char *name;
    size_t type_length;
    long number;
} Thing;

static int compare_types(const Thing *a, const Thing *b)
{
    return strncmp(a->name, b->name, a->type_length + 1);
}

static int compare_things(const void *left, const void *right)
{
    const Thing *a = left, *b = right;
    int order = compare_types(a, b);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* "bowl mug 2 pen 1-3 5": each type once, with its numbers unless they are just 1. */
static void write_list(GString *out, const char *const *names, size_t n)
{
    Thing things[MAX(HP_HOME_MAX_OBJECTS, HP_HOME_MAX_RECEPTACLES)];
    for (size_t i = 0; i < n; i++) {
        const char *space = strrchr(names[i], ' ');
        things[i] = space ? (Thing){names[i], (size_t)(space - names[i]), strtol(space, NULL, 10)}
                          : (Thing){names[i], strlen(names[i]), 1};
    }
    qsort(things, n, sizeof *things, compare_things);
    for (size_t first = 0, last = 0; first < n; first = ++last) {
        const Thing *thing = &things[first];
        while (last + 1 < n && !compare_types(thing, &things[last + 1]) &&
               things[last + 1].number == things[last].number + 1)
            last++;
        bool ends_type = last + 1 == n || compare_types(thing, &things[last + 1]);
        if (first == 0 || compare_types(thing, thing - 1))
            g_string_append_printf(out, "%s%.*s", first ? " " : "", (int)thing->type_length,
                                   thing->name);
        if (last > first)
            g_string_append_printf(out, " %ld-%ld", thing->number, things[last].number);
        else if (thing->number != 1 || !ends_type)
            g_string_append_printf(out, " %ld", thing->number);
    }
    if (n == 0)
        g_string_append(out, "nothing");
}

void hp_alfworld_introduce_briefly(GString *out, const HpHomeScene *scene)
{
    const char *names[HP_HOME_MAX_RECEPTACLES];
    g_string_append(out, "Room: ");
    write_list(out, names, hp_home_name_receptacles(scene->game, ~(HpHomeSet)0, names));
    g_string_append(out, "\nTask: ");
    g_string_append(out, scene->game->goal);
}

void hp_alfworld_describe_briefly(GString *out, const HpHomeScene *scene)
{
    const char *names[HP_HOME_MAX_OBJECTS];
    if (hp_home_has(scene->state->closed, scene->move.receptacle)) {
        g_string_append(out, "closed");
        return;
    }
    /* The space gives the first name the tokens that it has in the task and in a command. */
    g_string_append(out, "See ");
    write_list(out, names, hp_home_name_contents(scene, names));
}
