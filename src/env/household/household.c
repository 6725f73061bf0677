/* `household`: short generated games under ALFWorld's rules. This file has their sizes, and cuts
 * them into splits. */
#include "env/builtin.h"

#include "base/random.h"
#include "env/home/episode.h"
#include "env/household/generate.h"

#include <string.h>

enum { N_SEEDS = 5000, N_BUCKETS = 10 };

static const HpHouseholdSize SIZES[] = {
    {"easy", .n_tasks = 4, .min_receptacles = 3, .max_receptacles = 4, .max_distractors = 1,
     .max_doors = 0, .max_expert_turns = 6, .turn_limit = 8},
    {"normal", .n_tasks = 6, .min_receptacles = 4, .max_receptacles = 5, .max_distractors = 2,
     .max_doors = 2, .max_expert_turns = 9, .turn_limit = 12},
    {"hard", .n_tasks = 6, .min_receptacles = 7, .max_receptacles = 9, .max_distractors = 3,
     .max_doors = 4, .max_expert_turns = 17, .turn_limit = 20},
};

static const HpHouseholdSize *find_size(const char *name, GError **error)
{
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(SIZES); i++) {
        if (g_str_equal(name, SIZES[i].name))
            return &SIZES[i];
        g_string_append_printf(known, "%s%s", i ? ", " : "", SIZES[i].name);
    }
    g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "household has no size \"%s\"; its sizes are %s",
                name, known->str);
    return NULL;
}

static uint64_t hash_text(const char *text)
{
    return hp_hash_bytes(text, strlen(text));
}

/* Covers the goal and the furniture in any order, which is all that the first observation shows.
 * So no held-out game is a training game with other distractors, or with its list reordered. */
static uint64_t hash_game(const HpHomeGame *game)
{
    uint64_t hash = hash_text(game->goal);
    for (int r = 0; r < game->n_receptacles; r++)
        hash += hash_text(game->receptacles[r].name);
    return hash;
}

static const char *split_of(uint64_t hash)
{
    uint64_t bucket = hash % N_BUCKETS;
    if (bucket > 1)
        return "train";
    return bucket == 0 ? "test" : "validation";
}

static void *open_household(HpEnv *env, const char *argument, GError **error)
{
    const HpHouseholdSize *size = find_size(argument ? argument : "normal", error);
    if (!size)
        return NULL;
    hp_env_describe(env, "Do the task, one command a turn.", size->turn_limit);
    HpHomeGames *games = hp_home_games_new();
    g_autofree uint64_t *hashes = g_new(uint64_t, N_SEEDS);
    g_autoptr(GHashTable) known = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (unsigned seed = 0; seed < N_SEEDS; seed++) {
        const HpHomeGame *game = hp_household_generate(games, size, seed);
        hashes[seed] = hash_game(game);
        if (!g_hash_table_add(known, &hashes[seed]))
            continue;
        /* Padded, so that ids sort as their seeds do and a prefix of a split is a fair sample. */
        g_autofree char *id = g_strdup_printf("%s-%04u", size->name, seed);
        hp_env_add_task(env, split_of(hashes[seed]), id, hp_home_task_name(game->task), game);
    }
    return games;
}

const HpEnvOps hp_household_ops = {
    .name = "household",
    .usage = "household[:easy|hard]",
    .has_distinct_tasks = true,
    .open = open_household,
    HP_HOME_OPS,
};
