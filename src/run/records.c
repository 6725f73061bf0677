#include "run/records.h"

#include "base/cluster.h"
#include "run/evaluation.h"
#include "run/ids.h"

/* ---- Writing episodes ---- */

/* The root turn has neither prompt nor reply. */
static json_t *ids_new(const GArray *ids, size_t first)
{
    return ids ? hp_ids_list_new(ids, first, ids->len) : json_array();
}

/* A tree's rows, in which a turn's id is its place among them, counted from 1. */
typedef struct {
    json_t *turns, *episodes;
    GHashTable *ids; /* HpTurn -> id */
} Rows;

static json_int_t id_of(const Rows *rows, const HpTurn *turn)
{
    return (json_int_t)GPOINTER_TO_SIZE(g_hash_table_lookup(rows->ids, turn));
}

static void list_turn(Rows *rows, const HpTurn *turn)
{
    size_t n_shared = turn->parent ? hp_ids_count_shared(turn->prompt, turn->parent->prompt) : 0;
    json_array_append_new(
        rows->turns,
        json_pack("[I, I, I, o, o, o, o, o, o, o, f, O?]", id_of(rows, turn->parent),
                  (json_int_t)turn->depth, (json_int_t)n_shared, ids_new(turn->prompt, n_shared),
                  ids_new(turn->reply ? turn->reply->ids : NULL, 0),
                  hp_json_nullable_new(turn->text), hp_json_nullable_new(turn->action),
                  hp_json_nullable_new(turn->hint), hp_json_nullable_new(turn->gold),
                  hp_json_nullable_new(turn->observation), turn->reward, turn->marks));
    g_hash_table_insert(rows->ids, (HpTurn *)turn, GSIZE_TO_POINTER(json_array_size(rows->turns)));
}

static void list_episode(Rows *rows, int stage, json_t *step, const HpEpisode *episode)
{
    for (size_t i = 0; i < episode->turns->len; i++)
        list_turn(rows, episode->turns->pdata[i]);
    const HpTurn *last = hp_episode_get_last(episode);
    const char *kind = last->tree->env ? hp_env_get_kind(last->tree->env, last->tree->task) : NULL;
    json_array_append_new(rows->episodes,
                          json_pack("[i, O?, s, s, s, o, b, f, o, I, I, o]", stage, step,
                                    last->tree->task, hp_episode_kind_name(episode->kind),
                                    hp_end_name(episode->end), hp_json_nullable_new(episode->error),
                                    last->success, hp_episode_return(episode),
                                    hp_json_nullable_new(episode->lesson), id_of(rows, last),
                                    (json_int_t)last->tree->seed, hp_json_nullable_new(kind)));
}

static json_t *tree_rows_new(int stage, json_t *step, const HpTree *tree)
{
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    Rows rows = {json_array(), json_array(), ids};
    list_turn(&rows, tree->root);
    for (size_t i = 0; i < tree->episodes->len; i++)
        list_episode(&rows, stage, step, tree->episodes->pdata[i]);
    return json_pack("{s:o, s:o}", "turns", rows.turns, "episodes", rows.episodes);
}

/* Puts the id of a turn's row in the database in place of that among its tree's rows. */
static json_t *renumbered(json_t *row, size_t column, const json_t *ids)
{
    json_array_set(row, column,
                   json_array_get(ids, (size_t)json_integer_value(json_array_get(row, column))));
    return json_incref(row);
}

static bool insert_tree(HpDatabase *database, const json_t *rows, GError **error)
{
    enum { PARENT = 0, LAST_TURN = 9 };
    const json_t *turns = json_object_get(rows, "turns"),
                 *episodes = json_object_get(rows, "episodes");
    g_autoptr(json_t) ids = json_pack("[n]");
    for (size_t i = 0; i < json_array_size(turns); i++) {
        if (!hp_database_run_take(database,
                                  "INSERT INTO turns VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?)",
                                  renumbered(json_array_get(turns, i), PARENT, ids), error))
            return false;
        json_array_append_new(ids, json_integer(hp_database_last_id(database)));
    }
    for (size_t i = 0; i < json_array_size(episodes); i++)
        if (!hp_database_run_take(database,
                                  "INSERT INTO episodes VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?)",
                                  renumbered(json_array_get(episodes, i), LAST_TURN, ids), error))
            return false;
    return true;
}

/* `step` is NULL for an evaluation. The leader's own trees are written one by one, to save memory.
 */
static bool add_trees(HpDatabase *database, int stage, json_t *step, const GPtrArray *trees,
                      GError **error)
{
    g_autoptr(json_t) others = json_array();
    for (size_t i = 0; i < trees->len; i++) {
        g_autoptr(json_t) rows = tree_rows_new(stage, step, trees->pdata[i]);
        if (!database)
            json_array_append(others, rows);
        else if (!insert_tree(database, rows, error))
            return false;
    }
    others = hp_cluster_collect_take(others);
    for (size_t i = 0; database && i < json_array_size(others); i++)
        if (!insert_tree(database, json_array_get(others, i), error))
            return false;
    return true;
}

/* ---- Steps and evaluations ---- */

static json_t *object_or_empty_new(json_t *object)
{
    return object ? json_incref(object) : json_object();
}

bool hp_record_step(HpStore *store, const HpStepRecord *record, const GPtrArray *trees,
                    GError **error)
{
    HpDatabase *database = hp_store_get_database(store);
    g_autoptr(json_t) step = json_integer((json_int_t)record->step);
    g_autoptr(json_t) values =
        json_pack("[i, O, f, o, I, I, I, o, O?]", record->stage, step, record->seconds,
                  object_or_empty_new(record->phases), (json_int_t)record->requested_tokens,
                  (json_int_t)record->forward_tokens, (json_int_t)record->backward_tokens,
                  object_or_empty_new(record->metrics), record->teaching);
    if (database && !hp_database_run_take(database, "INSERT INTO steps VALUES (?,?,?,?,?,?,?,?,?)",
                                          json_incref(values), error))
        return false;
    return add_trees(database, record->stage, step, trees, error);
}

json_t *hp_read_steps(HpStore *store, int stage, GError **error)
{
    return hp_database_query_take(hp_store_get_database(store),
                                  "SELECT * FROM steps WHERE stage = ? ORDER BY step",
                                  json_pack("[i]", stage), error);
}

bool hp_record_evaluation(HpStore *store, int stage, const json_t *evaluation,
                          const GPtrArray *trees, GError **error)
{
    HpDatabase *database = hp_store_get_database(store);
    g_autoptr(json_t) values =
        json_pack("[i, O, O]", stage, json_object_get(evaluation, "decoding"),
                  json_object_get(evaluation, "outcomes"));
    if (database && !hp_database_run_take(database, "INSERT INTO evaluations VALUES (?,?,?)",
                                          json_incref(values), error))
        return false;
    return add_trees(database, stage, NULL, trees, error);
}

json_t *hp_read_evaluation(HpStore *store, int stage, GError **error)
{
    g_autoptr(json_t) rows = hp_database_query_take(
        hp_store_get_database(store), "SELECT decoding, outcomes FROM evaluations WHERE stage = ?",
        json_pack("[i]", stage), error);
    if (!rows)
        return NULL;
    json_t *evaluation = json_array_get(rows, 0);
    if (evaluation && !json_array_size(json_object_get(evaluation, "outcomes"))) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s: the evaluation of stage %d is damaged",
                    hp_store_get_folder(store), stage);
        return NULL;
    }
    return evaluation ? json_incref(evaluation) : json_null();
}

/* ---- Validations ---- */

bool hp_record_validation(HpStore *store, const json_t *validation, GError **error)
{
    static const char *const columns[] = {"stage",   "step",     "forward_tokens", "seconds",
                                          "success", "decoding", "outcomes",       "decision"};
    g_autoptr(json_t) values = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
        json_array_append(values, json_object_get(validation, columns[i]));
    HpDatabase *database = hp_store_get_database(store);
    return !database ||
           hp_database_run_take(database, "INSERT INTO validations VALUES (?,?,?,?,?,?,?,?)",
                                json_incref(values), error);
}

json_t *hp_read_validations(HpStore *store, int stage, GError **error)
{
    json_t *rows = hp_database_query_take(hp_store_get_database(store),
                                          "SELECT * FROM validations WHERE stage = ? ORDER BY step",
                                          json_pack("[i]", stage), error);
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_set_new(rows, i, hp_evaluation_summary_new(json_array_get(rows, i)));
    return rows;
}

bool hp_validation_has_figures(const json_t *validation)
{
    const json_t *decision = json_object_get(validation, "decision");
    return json_array_size(json_object_get(validation, "outcomes")) > 0 ||
           json_object_get(decision, "loss") || json_object_get(decision, "rival");
}

json_t *hp_validation_find(const json_t *validations, size_t step)
{
    for (size_t i = 0; i < json_array_size(validations); i++)
        if ((size_t)hp_json_get_number(json_array_get(validations, i), "step") == step)
            return json_array_get(validations, i);
    return NULL;
}

/* `*spent` grows by the stage's steps and validations. */
static bool add_spending(HpStore *store, int stage, HpSpending *spent, GError **error)
{
    g_autoptr(json_t) history = hp_read_steps(store, stage, error);
    g_autoptr(json_t) validations = history ? hp_read_validations(store, stage, error) : NULL;
    if (!validations)
        return false;
    for (size_t i = 0; i < json_array_size(history); i++) {
        HpStepRecord step = hp_history_step(history, i);
        spent->tokens += (double)step.forward_tokens;
        spent->seconds += step.seconds;
    }
    spent->calls += hp_history_count(history, HP_METRIC_TEACHER_REVIEWS) +
                    hp_history_count(history, HP_METRIC_TEACHER_ACTIONS) +
                    hp_history_count(history, HP_METRIC_TEACHER_RANKINGS);
    for (size_t i = 0; i < json_array_size(validations); i++)
        spent->seconds += hp_json_get_number(json_array_get(validations, i), "seconds");
    return true;
}

bool hp_read_spending(HpStore *store, int stage, HpSpending *own, HpSpending *earlier,
                      GError **error)
{
    *own = *earlier = (HpSpending){0};
    for (int each = HP_STAGE_START; each <= stage; each++)
        if (!add_spending(store, each, each == stage ? own : earlier, error))
            return false;
    return true;
}

/* ---- Reading episodes ---- */

static void restore_prompts(json_t *turns)
{
    const json_t *above = NULL;
    for (size_t i = 0; i < json_array_size(turns); i++) {
        json_t *turn = json_array_get(turns, i), *prompt = json_array();
        size_t n_shared = (size_t)json_integer_value(json_object_get(turn, "shared_tokens"));
        for (size_t j = 0; j < MIN(n_shared, json_array_size(above)); j++)
            json_array_append(prompt, json_array_get(above, j));
        json_array_extend(prompt, json_object_get(turn, "prompt_rest"));
        json_object_del(turn, "shared_tokens");
        json_object_del(turn, "prompt_rest");
        json_object_set_new(turn, "prompt", prompt);
        above = prompt;
    }
}

json_t *hp_read_turns(HpStore *store, json_int_t last_turn, GError **error)
{
    json_t *turns = hp_database_query_take(
        hp_store_get_database(store),
        "WITH RECURSIVE path(id) AS (VALUES (?) UNION SELECT parent FROM turns JOIN path USING "
        "(id))"
        "SELECT shared_tokens, prompt_rest, reply, text, action, hint, gold, observation, reward, "
        "json_extract(marks, '$.reasoning') AS reasoning "
        "FROM turns JOIN path USING (id) ORDER BY depth",
        json_pack("[I]", last_turn), error);
    restore_prompts(turns);
    return turns;
}

json_t *hp_list_rollouts(HpStore *store, int stage, size_t step, GError **error)
{
    return hp_database_query_take(
        hp_store_get_database(store),
        "SELECT task, seed, success, last_turn FROM episodes WHERE stage = ? "
        "AND IFNULL(step, 0) = ? AND kind IN (?, ?) AND ending NOT IN (?, ?) ORDER BY id",
        json_pack("[i, I, s, s, s, s]", stage, (json_int_t)step,
                  hp_episode_kind_name(HP_EPISODE_ROLLOUT), hp_episode_kind_name(HP_EPISODE_SEARCH),
                  hp_end_name(HP_END_OPEN), hp_end_name(HP_END_ERROR)),
        error);
}

json_t *hp_read_episodes(HpStore *store, HpEpisodeQuery query, GError **error)
{
    HpDatabase *database = hp_store_get_database(store);
    g_autoptr(json_t) episodes = hp_database_query_take(
        database,
        "SELECT task, kind, success, reward, ending, error, lesson, last_turn FROM episodes "
        "WHERE stage = ? AND IFNULL(step, 0) = ? AND task = IFNULL(?, task) ORDER BY id LIMIT ?",
        json_pack("[i, I, o, I]", query.stage, (json_int_t)query.step,
                  hp_json_nullable_new(query.task), (json_int_t)query.n),
        error);
    for (size_t i = 0; i < json_array_size(episodes); i++) {
        json_t *episode = json_array_get(episodes, i);
        json_t *turns =
            hp_read_turns(store, json_integer_value(json_object_get(episode, "last_turn")), error);
        if (!turns)
            return NULL;
        json_object_del(episode, "last_turn");
        json_object_set_new(episode, "turns", turns);
        json_object_set_new(episode, "success",
                            json_boolean(json_integer_value(json_object_get(episode, "success"))));
    }
    return g_steal_pointer(&episodes);
}
