/* The tasks of an outside environment, and what its list of them says about it. */
#include "env/outside/outside.h"

#include "base/random.h"
#include "chat/calls.h"
#include "env/outside/answer.h"

#define INSTRUCTION "Complete the task that you are given."
enum { TURN_LIMIT = 30, MAX_TURN_LIMIT = 10000, TRAIN = 0, N_SPLITS = HP_ENV_N_STANDARD_SPLITS };

typedef struct {
    HpEnv *env;
    HpOutside *outside;
    json_t *replies[N_SPLITS]; /* NULL for a split that is missing */
    GError *refusals[N_SPLITS];
    GPtrArray *ids[N_SPLITS];
} Catalogue;

static void catalogue_clear(Catalogue *catalogue)
{
    for (size_t s = 0; s < N_SPLITS; s++) {
        json_decref(catalogue->replies[s]);
        g_clear_error(&catalogue->refusals[s]);
        g_clear_pointer(&catalogue->ids[s], g_ptr_array_unref);
    }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Catalogue, catalogue_clear)

static const char *split_name(const Catalogue *catalogue, size_t split)
{
    return hp_env_get_splits(catalogue->env)[split];
}

static const json_t *get_list(const Catalogue *catalogue, size_t split)
{
    return json_object_get(catalogue->replies[split], "tasks");
}

/* A program may know nothing of a split, and say so with an error or, once it has shown that it
 * runs at all, by crashing. */
static bool ask_split(Catalogue *catalogue, size_t split, GError **error)
{
    HpLinks *links = catalogue->outside->links;
    HpLink *link = hp_links_take(links, error);
    if (!link)
        return false;
    g_autoptr(GError) fault = NULL;
    g_autoptr(json_t) request =
        json_pack("{s:s, s:s}", "op", "tasks", "split", split_name(catalogue, split));
    json_t *reply = catalogue->replies[split] = hp_links_ask(links, link, request, &fault);
    if (reply && (json_is_array(get_list(catalogue, split)) ||
                  hp_reply_refuse(reply, "gave no list \"tasks\"", &fault))) {
        hp_links_give_back(links, link);
        return true;
    }
    g_prefix_error(&fault, "asked for the %s tasks, it ", split_name(catalogue, split));
    if (fault->code == HP_ERROR_SERVICE)
        hp_links_give_back(links, link);
    else
        hp_links_drop(links, link, &fault);
    bool is_missing =
        fault->code == HP_ERROR_SERVICE || (fault->code == HP_ERROR_IO && split != TRAIN);
    g_propagate_error(is_missing ? &catalogue->refusals[split] : error, g_steal_pointer(&fault));
    return is_missing;
}

static bool read_ids(Catalogue *catalogue, size_t split, GError **error)
{
    const json_t *list = get_list(catalogue, split);
    catalogue->ids[split] = g_ptr_array_new_with_free_func(g_free);
    if (split != TRAIN && json_equal(list, get_list(catalogue, TRAIN)))
        return true; /* the program pays no heed to the split */
    if (!hp_check_task_count(json_object_size(catalogue->outside->tasks) + json_array_size(list),
                             error))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *task = json_array_get(list, i);
        if (!json_is_string(task) && !json_is_integer(task))
            return hp_fail(error, HP_ERROR_INPUT, "%s task %zu is neither a string nor an integer",
                           split_name(catalogue, split), i + 1);
        char *id =
            json_is_string(task) ? g_strdup(json_string_value(task)) : hp_json_spaced_dup(task);
        g_ptr_array_add(catalogue->ids[split], id);
        if (json_object_get(catalogue->outside->tasks, id))
            return hp_fail(error, HP_ERROR_INPUT,
                           "the %s task \"%s\" was listed before; a task may be in one split, once",
                           split_name(catalogue, split), id);
        json_object_set(catalogue->outside->tasks, id, task);
    }
    return true;
}

typedef struct {
    uint64_t hash;
    char *id;
} HashedId;

static int compare_hashes(const void *a, const void *b)
{
    const HashedId *x = a, *y = b;
    return x->hash == y->hash ? strcmp(x->id, y->id) : (x->hash > y->hash) - (x->hash < y->hash);
}

static void sort_by_hash(GPtrArray *ids)
{
    g_autofree HashedId *hashed = g_new(HashedId, ids->len);
    for (guint i = 0; i < ids->len; i++) {
        HpRandom random = hp_random_fork_text(hp_random_seed(0), ids->pdata[i]);
        hashed[i] = (HashedId){hp_random_next(&random), ids->pdata[i]};
    }
    qsort(hashed, ids->len, sizeof *hashed, compare_hashes);
    for (guint i = 0; i < ids->len; i++)
        ids->pdata[i] = hashed[i].id;
}

/* By a hash of the ids, so that neither a seed nor their order changes the splits. */
static void hold_out(Catalogue *catalogue)
{
    GPtrArray *train = catalogue->ids[TRAIN];
    size_t n_held = MAX(train->len / 10, 1);
    for (size_t s = N_SPLITS - 1; s > TRAIN; s--) {
        if (catalogue->ids[s]->len > 0)
            continue;
        if (train->len <= n_held) {
            hp_env_add_note(catalogue->env, "It has no %s tasks, and too few to hold out any.",
                            split_name(catalogue, s));
            continue;
        }
        sort_by_hash(train);
        for (size_t i = 0; i < n_held; i++)
            g_ptr_array_add(catalogue->ids[s], g_ptr_array_steal_index(train, train->len - 1));
        const GError *refusal = catalogue->refusals[s];
        hp_env_add_note(catalogue->env,
                        "It has no %s tasks of its own, so hairpin holds out %zu%s%s",
                        split_name(catalogue, s), n_held, refusal ? ": " : ".",
                        refusal ? refusal->message : "");
    }
}

static bool describe(HpEnv *env, const json_t *reply, GError **error)
{
    const json_t *turns = json_object_get(reply, "max_turns");
    json_int_t limit = turns && !json_is_null(turns) ? json_integer_value(turns) : TURN_LIMIT;
    if (limit < 1 || limit > MAX_TURN_LIMIT)
        return hp_fail(error, HP_ERROR_INPUT, "\"max_turns\" must be a whole number from 1 to %d",
                       MAX_TURN_LIMIT);
    const char *instruction = hp_json_get_string(reply, "instruction");
    hp_env_describe(env, instruction ? instruction : INSTRUCTION, (unsigned)limit);
    if (json_is_true(json_object_get(reply, "unlisted_actions")))
        hp_env_add_traits(env, HP_ENV_HAS_UNLISTED_ACTIONS);
    if (json_is_true(json_object_get(reply, "distinct_tasks")))
        hp_env_add_traits(env, HP_ENV_HAS_DISTINCT_TASKS);
    return true;
}

static void add_tasks(const Catalogue *catalogue, size_t split)
{
    for (size_t i = 0; i < catalogue->ids[split]->len; i++) {
        const char *id = catalogue->ids[split]->pdata[i], *kind = NULL;
        for (size_t s = 0; s < N_SPLITS && !kind; s++)
            kind = hp_json_get_string(json_object_get(catalogue->replies[s], "kinds"), id);
        hp_env_add_task(catalogue->env, split_name(catalogue, split), id, kind ? kind : "task",
                        json_object_get(catalogue->outside->tasks, id));
    }
}

bool hp_outside_read_catalogue(HpEnv *env, HpOutside *outside, GError **error)
{
    g_auto(Catalogue) catalogue = {.env = env, .outside = outside};
    const json_t *first = NULL;
    for (size_t s = 0; s < N_SPLITS; s++) {
        if (!ask_split(&catalogue, s, error) || !read_ids(&catalogue, s, error))
            return false;
        first = first ? first : catalogue.replies[s];
    }
    const GError *refusal = catalogue.refusals[TRAIN];
    if (json_object_size(outside->tasks) == 0)
        return hp_fail(error, HP_ERROR_INPUT, "%s", refusal ? refusal->message : "it has no tasks");
    if (refusal)
        hp_env_add_note(env, "It has no train tasks: %s", refusal->message);
    hold_out(&catalogue);
    for (size_t s = 0; s < N_SPLITS; s++)
        add_tasks(&catalogue, s);
    return describe(env, first, error);
}
