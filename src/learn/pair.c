/* A stored move holds only what its prompt adds to that of the move before it in the pair. */
#include "learn/pair.h"

#include "base/cluster.h"
#include "run/ids.h"

static const char *const side_names[HP_N_SIDES] = {"chosen", "rejected"};

static void move_clear(void *data)
{
    HpMove *move = data;
    g_array_unref(move->prompt);
    hp_reply_free(move->reply);
}

static void pair_free(void *data)
{
    HpPair *pair = data;
    g_free(pair->task);
    for (HpSide side = 0; side < HP_N_SIDES; side++)
        g_array_unref(pair->sides[side]);
    g_free(pair);
}

GPtrArray *hp_pairs_new(void)
{
    return g_ptr_array_new_with_free_func(pair_free);
}

HpPair *hp_pairs_add(GPtrArray *pairs, const char *task)
{
    HpPair *pair = g_new0(HpPair, 1);
    pair->task = g_strdup(task);
    for (HpSide side = 0; side < HP_N_SIDES; side++) {
        pair->sides[side] = g_array_new(FALSE, FALSE, sizeof(HpMove));
        g_array_set_clear_func(pair->sides[side], move_clear);
    }
    g_ptr_array_add(pairs, pair);
    return pair;
}

void hp_pair_add_turn(HpPair *pair, HpSide side, const HpTurn *turn)
{
    HpMove move = {g_array_ref(turn->prompt), hp_reply_dup(turn->reply)};
    g_array_append_val(pair->sides[side], move);
}

void hp_pair_unmask(HpPair *pair, HpSide side)
{
    for (size_t i = 0; i < pair->sides[side]->len; i++) {
        HpMove *move = &g_array_index(pair->sides[side], HpMove, i);
        g_autoptr(HpReply) masked = move->reply;
        move->reply = hp_reply_unmask_new(masked, hp_reply_is_filler);
    }
}

void hp_pairs_add_turns(GPtrArray *pairs, const HpTurn *chosen, const HpTurn *rejected)
{
    HpPair *pair = hp_pairs_add(pairs, chosen->tree->task);
    hp_pair_add_turn(pair, HP_CHOSEN, chosen);
    hp_pair_add_turn(pair, HP_REJECTED, rejected);
    if (chosen->reply->mask_ids->len == 0 && rejected->reply->mask_ids->len > 0)
        hp_pair_unmask(pair, HP_REJECTED);
    hp_turns_mark_pair(chosen, rejected);
}

/* ---- Saving ---- */

static json_t *move_record_new(const HpMove *move, const GArray *before)
{
    size_t n_shared = hp_ids_count_shared(move->prompt, before);
    json_t *reply = json_array();
    const uint32_t *starts = hp_reply_masks(move->reply).starts;
    for (size_t i = 0; i < move->reply->ids->len; i++)
        json_array_append_new(
            reply, json_pack("[i, f, o]", g_array_index(move->reply->ids, HpToken, i),
                             (double)g_array_index(move->reply->logp, float, i),
                             hp_ids_list_new(move->reply->mask_ids, starts[i], starts[i + 1])));
    const GArray *filler = move->reply->filler;
    return json_pack("{s:I, s:o, s:o, s:o*}", "shared_tokens", (json_int_t)n_shared, "prompt_rest",
                     hp_ids_list_new(move->prompt, n_shared, move->prompt->len), "reply", reply,
                     "filler", filler->len ? hp_ids_list_new(filler, 0, filler->len) : NULL);
}

/* *before is the prompt of the move before these, and is moved on. */
static json_t *side_record_new(const GArray *moves, const GArray **before)
{
    json_t *records = json_array();
    for (size_t i = 0; i < moves->len; i++) {
        const HpMove *move = &g_array_index(moves, HpMove, i);
        json_array_append_new(records, move_record_new(move, *before));
        *before = move->prompt;
    }
    return records;
}

/* The tables of pairs and of wins each have two columns after the task. */
static bool save(HpStore *store, bool are_wins, size_t stage, size_t step, const GPtrArray *pairs,
                 GError **error)
{
    g_autoptr(json_t) rows = json_array();
    for (size_t i = 0; i < pairs->len; i++) {
        const HpPair *pair = pairs->pdata[i];
        const GArray *before = NULL;
        json_t *chosen = side_record_new(pair->sides[HP_CHOSEN], &before);
        json_array_append_new(
            rows,
            json_pack("[I, I, s, o, o]", (json_int_t)stage, (json_int_t)step, pair->task, chosen,
                      are_wins ? json_real(pair->weight)
                               : side_record_new(pair->sides[HP_REJECTED], &before)));
    }
    rows = hp_cluster_collect_take(rows);
    HpDatabase *database = hp_store_get_database(store);
    if (!database)
        return true;
    const char *table = are_wins ? "wins" : "pairs";
    g_autofree char *delete = g_strdup_printf("DELETE FROM %s WHERE stage = ? AND step = ?", table);
    g_autofree char *insert = g_strdup_printf("INSERT INTO %s VALUES (NULL,?,?,?,?,?)", table);
    bool saved = hp_database_run_take(
        database, delete, json_pack("[I, I]", (json_int_t)stage, (json_int_t)step), error);
    for (size_t i = 0; saved && i < json_array_size(rows); i++)
        saved = hp_database_run_take(database, insert, json_incref(json_array_get(rows, i)), error);
    return saved;
}

bool hp_pairs_save(HpStore *store, size_t stage, size_t step, const GPtrArray *pairs,
                   GError **error)
{
    return save(store, false, stage, step, pairs, error);
}

bool hp_wins_save(HpStore *store, size_t stage, size_t step, const GPtrArray *wins, GError **error)
{
    return save(store, true, stage, step, wins, error);
}

/* ---- Loading ---- */

static bool read_move(json_t *record, const GArray *before, HpMove *move)
{
    json_int_t n_shared = 0;
    json_t *rest = NULL, *reply = NULL;
    if (json_unpack(record, "{s:I, s:o, s:o}", "shared_tokens", &n_shared, "prompt_rest", &rest,
                    "reply", &reply) != 0 ||
        (size_t)n_shared > (before ? before->len : 0))
        return false;
    if (before)
        g_array_append_vals(move->prompt, before->data, (guint)n_shared);
    hp_ids_append_list(move->prompt, rest);
    hp_ids_append_list(move->reply->filler, json_object_get(record, "filler"));

    for (size_t i = 0; i < json_array_size(reply); i++) {
        int id = 0;
        double logp = 0;
        json_t *mask = NULL;
        if (json_unpack(json_array_get(reply, i), "[i, F, o]", &id, &logp, &mask) != 0)
            return false;
        g_autoptr(GArray) allowed = hp_ids_new(mask);
        hp_reply_add(move->reply, id, (float)logp, (const HpToken *)allowed->data, allowed->len);
    }
    return move->prompt->len > 0 && move->reply->ids->len > 0;
}

static bool read_pair(const json_t *row, bool is_win, HpPair *pair)
{
    const GArray *before = NULL;
    pair->is_stored = true;
    pair->weight = hp_json_get_number(row, "weight");
    for (HpSide side = 0; side <= (is_win ? HP_CHOSEN : HP_REJECTED); side++) {
        const json_t *moves = json_object_get(row, side_names[side]);
        for (size_t i = 0; i < json_array_size(moves); i++) {
            HpMove move = {g_array_new(FALSE, FALSE, sizeof(HpToken)), hp_reply_new()};
            g_array_append_val(pair->sides[side], move);
            if (!read_move(json_array_get(moves, i), before, &move))
                return false;
            before = move.prompt;
        }
        if (pair->sides[side]->len == 0)
            return false;
    }
    return pair->task != NULL;
}

/* Collective. Takes the leader's rows, which are NULL if they could not be read. */
static GPtrArray *load_take(HpStore *store, bool are_wins, json_t *own, GError **error)
{
    if (!own)
        return NULL;
    g_autoptr(json_t) rows = hp_cluster_merge_take(own);
    g_autoptr(GPtrArray) pairs = hp_pairs_new();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (!read_pair(row, are_wins, hp_pairs_add(pairs, hp_json_get_string(row, "task")))) {
            g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s: row %lld of its %s is damaged",
                        hp_store_get_folder(store), json_integer_value(json_object_get(row, "id")),
                        are_wins ? "wins" : "pairs");
            return NULL;
        }
    }
    return g_steal_pointer(&pairs);
}

static GPtrArray *load(HpStore *store, bool are_wins, size_t stage, size_t first_step,
                       size_t last_step, GError **error)
{
    HpDatabase *database = hp_store_get_database(store);
    if (!database)
        return load_take(store, are_wins, json_array(), error);
    g_autofree char *query =
        g_strdup_printf("SELECT * FROM %s WHERE stage = ? AND step BETWEEN ? AND ? ORDER BY id",
                        are_wins ? "wins" : "pairs");
    json_t *bounds =
        json_pack("[I, I, I]", (json_int_t)stage, (json_int_t)first_step, (json_int_t)last_step);
    return load_take(store, are_wins, hp_database_query_take(database, query, bounds, error),
                     error);
}

GPtrArray *hp_pairs_load(HpStore *store, size_t stage, size_t first_step, size_t last_step,
                         GError **error)
{
    return load(store, false, stage, first_step, last_step, error);
}

GPtrArray *hp_wins_load(HpStore *store, size_t stage, size_t step, GError **error)
{
    return load(store, true, stage, step, step, error);
}

static json_t *draw_rows(HpDatabase *database, size_t stage, size_t step, size_t n, HpRandom random,
                         GError **error)
{
    g_autoptr(json_t) ids = hp_database_query_take(
        database, "SELECT id FROM wins WHERE stage = ? AND step < ? ORDER BY id DESC LIMIT ?",
        json_pack("[I, I, I]", (json_int_t)stage, (json_int_t)step,
                  HP_WINS_KEPT_PER_DRAWN * (json_int_t)n),
        error);
    g_autoptr(json_t) rows = ids ? json_array() : NULL;
    while (json_array_size(ids) > 0 && json_array_size(rows) < n) {
        size_t drawn = hp_random_below(&random, json_array_size(ids));
        g_autoptr(json_t) found = hp_database_query_take(
            database, "SELECT * FROM wins WHERE id = ?",
            json_pack("[O]", json_object_get(json_array_get(ids, drawn), "id")), error);
        if (!found)
            return NULL;
        json_array_extend(rows, found);
        json_array_remove(ids, drawn);
    }
    return g_steal_pointer(&rows);
}

GPtrArray *hp_wins_draw(HpStore *store, size_t stage, size_t step, size_t n, HpRandom random,
                        GError **error)
{
    HpDatabase *database = hp_store_get_database(store);
    return load_take(store, true,
                     database ? draw_rows(database, stage, step, n, random, error) : json_array(),
                     error);
}
