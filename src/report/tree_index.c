#include "report/tree_index.h"

#include "agent/episode.h"

enum { EPISODES_PER_READ = 1024 };

static json_int_t get_integer(const json_t *row, const char *key)
{
    return json_integer_value(json_object_get(row, key));
}

static bool holds(const json_t *row, const char *key, const char *text)
{
    return g_strcmp0(hp_json_get_string(row, key), text) == 0;
}

/* A task that one step draws twice gets two seeds. */
static bool are_of_one_tree(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"seed", "task", "step", "stage"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const json_t *one = json_object_get(a, keys[i]), *other = json_object_get(b, keys[i]);
        if (one != other && !json_equal(one, other))
            return false;
    }
    return true;
}

static void begin_tree(GArray *trees, const json_t *episode)
{
    const char *task = hp_json_get_string(episode, "task");
    HpStoredTree tree = {
        .first_episode = get_integer(episode, "id"),
        .first_turn =
            1 + (trees->len ? g_array_index(trees, HpStoredTree, trees->len - 1).last_turn : 0),
        .stage = (int)get_integer(episode, "stage"),
        .step = (size_t)get_integer(episode, "step"),
        .task_hash = g_str_hash(task ? task : ""),
        .task_kind = g_intern_string(hp_json_get_string(episode, "task_kind")),
    };
    g_array_append_val(trees, tree);
}

static void count_episode(HpStoredTree *tree, const json_t *episode)
{
    tree->last_episode = get_integer(episode, "id");
    tree->last_turn = MAX(tree->last_turn, get_integer(episode, "last_turn"));
    tree->n_episodes++;
    bool searches = holds(episode, "kind", hp_episode_kind_name(HP_EPISODE_SEARCH));
    if ((searches || holds(episode, "kind", hp_episode_kind_name(HP_EPISODE_ROLLOUT))) &&
        !holds(episode, "ending", hp_end_name(HP_END_OPEN))) {
        tree->n_tries++;
        tree->n_won += get_integer(episode, "success") != 0;
    }
    tree->is_searched |= searches;
    tree->has_pivot |= holds(episode, "kind", hp_episode_kind_name(HP_EPISODE_RECOVERY)) ||
                       hp_json_get_string(episode, "lesson");
    tree->was_cut_short |= hp_json_get_string(episode, "error") != NULL;
}

GArray *hp_stored_trees_list(HpStore *store, json_int_t last_episode, GError **error)
{
    g_autoptr(GArray) trees = g_array_new(FALSE, FALSE, sizeof(HpStoredTree));
    g_autoptr(json_t) previous = NULL;
    while (true) {
        g_autoptr(json_t) rows = hp_database_query_take(
            hp_store_get_database(store),
            "SELECT * FROM episodes WHERE id > ? AND id <= ? AND stage != ? ORDER BY id LIMIT ?",
            json_pack("[I, I, i, i]", get_integer(previous, "id"), last_episode, HP_STAGE_ACCEPTED,
                      EPISODES_PER_READ),
            error);
        if (json_array_size(rows) == 0)
            return rows ? g_steal_pointer(&trees) : NULL;
        for (size_t i = 0; i < json_array_size(rows); i++) {
            json_t *episode = json_array_get(rows, i);
            if (!previous || !are_of_one_tree(previous, episode))
                begin_tree(trees, episode);
            count_episode(&g_array_index(trees, HpStoredTree, trees->len - 1), episode);
            json_decref(previous);
            previous = json_incref(episode);
        }
    }
}
