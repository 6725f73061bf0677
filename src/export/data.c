/* An episode is written as a whole transcript, whatever part of it the agent's context showed. */
#include "export/data.h"

#include "base/file.h"
#include "chat/calls.h"
#include "chat/conversation.h"
#include "chat/prompt_reader.h"
#include "learn/pair.h"
#include "run/ids.h"
#include "run/messages.h"
#include "run/records.h"

#include <string.h>

typedef struct {
    HpStore *store;
    const HpModel *model;
    HpWriter *writer;
    GHashTable *written; /* a digest of each line */
} Export;

static bool write_line_take(Export *export, json_t *value, GError **error)
{
    g_autofree char *line = hp_json_spaced_dup(value);
    json_decref(value);
    char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, line, -1);
    if (!g_hash_table_add(export->written, digest))
        return true; /* the line repeats another */
    return hp_writer_add(export->writer, line, strlen(line), error) &&
           hp_writer_add(export->writer, "\n", 1, error);
}

static json_t *prompt_new(const Export *export, const GArray *ids, GError **error)
{
    json_t *messages = hp_prompt_read(export->model->chat, ids);
    if (!messages)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s holds a prompt that is not in the chat format of %s",
                    hp_store_get_folder(export->store), export->model->name);
    return messages;
}

/* Adds the reply. Unless it is the first, the observation that it answers comes before it. */
static bool add_move(const Export *export, const GArray *prompt, const GArray *reply, bool is_first,
                     json_t *messages, GError **error)
{
    if (!is_first) {
        g_autoptr(json_t) shown = prompt_new(export, prompt, error);
        if (!shown)
            return false;
        json_array_append(messages, json_array_get(shown, json_array_size(shown) - 1));
    }
    json_array_append_new(messages, hp_reply_message_new(export->model, reply));
    return true;
}

/* ---- Conversations ---- */

/* The user's own agent is sent a reply without its reasoning, so none of that is in a later prompt.
 */
static bool drops_reasoning(const Export *export)
{
    const json_t *settings = json_object_get(hp_store_get_plan(export->store), "settings");
    const char *env = hp_json_get_string(settings, "env");
    return env && g_str_has_prefix(env, "agent:");
}

/* The turns as later prompts showed their replies. */
static json_t *history_new(const Export *export, const json_t *turns)
{
    json_t *history = json_array();
    for (size_t i = 0; i < json_array_size(turns); i++) {
        json_t *turn = json_copy(json_array_get(turns, i));
        if (drops_reasoning(export))
            json_object_del(turn, "reasoning");
        json_array_append_new(history, turn);
    }
    return history;
}

/* `written` is a conversation, and `shown` is the same as history. A reply that differs between
 * them can't be both trained and history in one line, so it ends a line, and has no weight in the
 * next. */
static bool write_conversation(Export *export, json_t *task, const json_t *written, json_t *shown,
                               GError **error)
{
    const json_t *messages = json_object_get(written, "messages");
    g_autoptr(json_t) before = json_array();
    size_t n_messages = json_array_size(messages);
    for (size_t i = 0; i < n_messages; i++) {
        json_t *message = json_array_get(messages, i),
               *as_history = json_array_get(json_object_get(shown, "messages"), i);
        bool is_trained = !json_object_get(message, "weight");
        bool ends_line = i + 1 == n_messages || (is_trained && !json_equal(message, as_history));
        if (ends_line) {
            json_t *line = json_pack("{s:O, s:o, s:O*}", "task", task, "messages",
                                     json_copy(before), "tools", json_object_get(shown, "tools"));
            json_array_append(json_object_get(line, "messages"), message);
            if (!write_line_take(export, line, error))
                return false;
        }
        json_array_append(before, as_history);
        for (size_t j = 0; ends_line && j <= i; j++)
            if (hp_message_is(json_array_get(before, j), "assistant"))
                json_object_set_new(json_array_get(before, j), "weight", json_integer(0));
    }
    return true;
}

static bool write_chat(Export *export, const json_t *episode, const json_t *turns, GError **error)
{
    size_t depth = 0;
    while (depth + 1 < json_array_size(turns) &&
           !hp_json_get_string(json_array_get(turns, depth + 1), "gold"))
        depth++;
    g_autoptr(json_t) history = history_new(export, turns);
    g_autoptr(json_t) written = hp_stored_conversations_new(turns, depth);
    g_autoptr(json_t) shown = hp_stored_conversations_new(history, depth);
    for (size_t i = 0; i < json_array_size(written); i++)
        if (!write_conversation(export, json_object_get(episode, "task"),
                                json_array_get(written, i), json_array_get(shown, i), error))
            return false;
    return true;
}

static bool write_episode(Export *export, const json_t *episode, GError **error)
{
    g_autoptr(json_t) turns = hp_read_turns(
        export->store, json_integer_value(json_object_get(episode, "last_turn")), error);
    if (!turns)
        return false;
    if (hp_stored_turns_chat(turns))
        return write_chat(export, episode, turns, error);
    g_autoptr(json_t) messages = NULL;
    for (size_t i = 1; i < json_array_size(turns); i++) {
        const json_t *turn = json_array_get(turns, i);
        if (hp_json_get_string(turn, "gold"))
            break;
        g_autoptr(GArray) prompt = hp_ids_new(json_object_get(turn, "prompt"));
        g_autoptr(GArray) reply = hp_ids_new(json_object_get(turn, "reply"));
        if (i == 1)
            messages = prompt_new(export, prompt, error);
        if (!messages || !add_move(export, prompt, reply, i == 1, messages, error))
            return false;
    }
    return !messages ||
           write_line_take(export,
                           json_pack("{s:O, s:O}", "task", json_object_get(episode, "task"),
                                     "messages", messages),
                           error);
}

/* An open demonstration is one turn of dagger's, after turns that may be mistakes. */
static bool write_episodes(Export *export, GError **error)
{
    g_autoptr(json_t) episodes = hp_database_query_take(
        hp_store_get_database(export->store),
        "SELECT task, last_turn FROM episodes WHERE step IS NOT NULL "
        "AND ((kind = ? AND ending != ?) OR (success AND kind IN (?, ?))) ORDER BY id",
        json_pack("[s, s, s, s]", hp_episode_kind_name(HP_EPISODE_DEMONSTRATION),
                  hp_end_name(HP_END_OPEN), hp_episode_kind_name(HP_EPISODE_ROLLOUT),
                  hp_episode_kind_name(HP_EPISODE_SEARCH)),
        error);
    for (size_t i = 0; i < json_array_size(episodes); i++)
        if (!write_episode(export, json_array_get(episodes, i), error))
            return false;
    return episodes != NULL;
}

/* ---- Pairs ---- */

static bool write_pair(Export *export, const HpPair *pair, GError **error)
{
    json_t *prompt =
        prompt_new(export, g_array_index(pair->sides[HP_CHOSEN], HpMove, 0).prompt, error);
    if (!prompt)
        return false;
    json_t *sides[HP_N_SIDES] = {json_array(), json_array()};
    g_autoptr(json_t) line = json_pack("{s:s, s:o, s:o, s:o}", "task", pair->task, "prompt", prompt,
                                       "chosen", sides[HP_CHOSEN], "rejected", sides[HP_REJECTED]);
    for (HpSide side = 0; side < HP_N_SIDES; side++) {
        for (size_t i = 0; i < pair->sides[side]->len; i++) {
            const HpMove *move = &g_array_index(pair->sides[side], HpMove, i);
            if (!add_move(export, move->prompt, move->reply->ids, i == 0, sides[side], error))
                return false;
        }
    }
    return write_line_take(export, g_steal_pointer(&line), error);
}

static bool is_move(const json_t *turn, const HpMove *move)
{
    g_autoptr(json_t) reply = hp_ids_list_new(move->reply->ids, 0, move->reply->ids->len);
    if (!json_equal(reply, json_object_get(turn, "reply")))
        return false;
    g_autoptr(json_t) prompt = hp_ids_list_new(move->prompt, 0, move->prompt->len);
    return json_equal(prompt, json_object_get(turn, "prompt"));
}

static bool starts_moves(const json_t *turns, size_t depth, const GArray *moves)
{
    for (size_t i = 0; i < moves->len; i++)
        if (!is_move(json_array_get(turns, depth + i), &g_array_index(moves, HpMove, i)))
            return false;
    return true;
}

/* The turns of any episode that made the moves, and the depth of the first there. */
static const json_t *find_moves(const json_t *episodes, const GArray *moves, size_t *depth)
{
    for (size_t i = 0; i < json_array_size(episodes); i++) {
        const json_t *turns = json_object_get(json_array_get(episodes, i), "turns");
        for (*depth = 1; *depth < json_array_size(turns); ++*depth)
            if (starts_moves(turns, *depth, moves))
                return turns;
    }
    return NULL;
}

/* A template's text can't be read back into tools, calls and results, so these come from the
 * episodes that the pair was made of. A side is one conversation, so it ends where the user's own
 * agent began another or changed it, as it does by dropping a reply's reasoning. */
static bool write_chat_pair(Export *export, const HpPair *pair, const json_t *episodes,
                            GError **error)
{
    static const char *const names[HP_N_SIDES] = {"chosen", "rejected"};
    g_autoptr(json_t) line = json_pack("{s:s}", "task", pair->task);
    for (HpSide side = 0; side < HP_N_SIDES; side++) {
        const GArray *moves = pair->sides[side];
        size_t first = 0;
        const json_t *turns = find_moves(episodes, moves, &first);
        if (!turns)
            return hp_fail(error, HP_ERROR_INPUT, "%s holds a pair of %s without its episode",
                           hp_store_get_folder(export->store), pair->task);
        g_autoptr(json_t) history = history_new(export, turns);
        size_t last = first;
        while (last + 1 < first + moves->len &&
               json_equal(json_array_get(history, last), json_array_get(turns, last)) &&
               hp_stored_turn_get_predecessor(turns, last + 1) == last)
            last++;
        g_autoptr(json_t) before = hp_stored_conversation_new(history, first - 1, true);
        json_array_set(history, last, json_array_get(turns, last));
        g_autoptr(json_t) whole = hp_stored_conversation_new(history, last, false);
        json_t *prompt = json_object_get(before, "messages"),
               *rest = json_object_get(whole, "messages");
        for (size_t i = 0; i < json_array_size(prompt); i++)
            json_array_remove(rest, 0);
        json_object_update_new(line, json_pack("{s:O, s:O, s:O*}", "prompt", prompt, names[side],
                                               rest, "tools", json_object_get(before, "tools")));
    }
    return write_line_take(export, g_steal_pointer(&line), error);
}

/* Whether any episode is a conversation. All are checked, since one whose reset failed has no
 * observation to tell by. */
static bool any_chats(const json_t *episodes)
{
    for (size_t i = 0; i < json_array_size(episodes); i++)
        if (hp_stored_turns_chat(json_object_get(json_array_get(episodes, i), "turns")))
            return true;
    return false;
}

/* A pair's stage counts those of earlier runs, and its step counts from 0. */
static bool write_step(Export *export, size_t stage, size_t step, GError **error)
{
    g_autoptr(GPtrArray) pairs = hp_pairs_load(export->store, stage, step, step, error);
    if (!pairs)
        return false;
    HpEpisodeQuery query = {(int)(stage - hp_store_count_earlier_stages(export->store)), step + 1,
                            .n = G_MAXINT};
    g_autoptr(json_t) episodes = NULL;
    for (size_t i = 0; i < pairs->len; i++) {
        const HpPair *pair = pairs->pdata[i];
        if (g_strcmp0(query.task, pair->task) != 0) {
            query.task = pair->task;
            json_decref(episodes);
            episodes = hp_read_episodes(export->store, query, error);
        }
        if (!episodes || !(any_chats(episodes) ? write_chat_pair(export, pair, episodes, error)
                                               : write_pair(export, pair, error)))
            return false;
    }
    return true;
}

/* A step at a time, so that a long run's pairs are never all in memory. */
static bool write_pairs(Export *export, GError **error)
{
    g_autoptr(json_t) steps =
        hp_database_query_take(hp_store_get_database(export->store),
                               "SELECT DISTINCT stage, step FROM pairs ORDER BY 1, 2", NULL, error);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        size_t stage =
            (size_t)json_integer_value(json_object_get(json_array_get(steps, i), "stage"));
        size_t step = (size_t)json_integer_value(json_object_get(json_array_get(steps, i), "step"));
        if (!write_step(export, stage, step, error))
            return false;
    }
    return steps != NULL;
}

static bool write_text_pairs(Export *export, GError **error)
{
    for (json_int_t id = 1;; id++) {
        g_autoptr(json_t) rows = hp_database_query_take(
            hp_store_get_database(export->store),
            "SELECT task, prompt, chosen, rejected FROM text_pairs WHERE id = ?",
            json_pack("[I]", id), error);
        if (json_array_size(rows) == 0)
            return rows;
        json_t *line = json_array_get(rows, 0);
        g_autoptr(json_t) prompt = json_incref(json_object_get(line, "prompt"));
        if (json_is_object(prompt))
            json_object_update(line, prompt);
        if (!write_line_take(export, json_incref(line), error))
            return false;
    }
}

/* ---- The file ---- */

static bool export_lines(HpStore *store, const HpModel *model, const char *out,
                         bool (*write_lines)(Export *export, GError **error), const char *lacking,
                         size_t *n_lines, GError **error)
{
    if (g_file_test(out, G_FILE_TEST_EXISTS))
        return hp_fail(error, HP_ERROR_USAGE, "%s exists: name a new file", out);
    g_autoptr(HpWriter) writer = hp_writer_new(out, error);
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!writer || !write_lines(&(Export){store, model, writer, written}, error))
        return false;
    *n_lines = g_hash_table_size(written);
    if (*n_lines == 0)
        return hp_fail(error, HP_ERROR_INPUT, "%s holds no %s", hp_store_get_folder(store),
                       lacking);
    return hp_writer_commit(writer, error);
}

bool hp_export_sft(HpStore *store, const HpModel *model, const char *out, size_t *n_lines,
                   GError **error)
{
    return export_lines(store, model, out, write_episodes,
                        "demonstration, and no episode that was won in training", n_lines, error);
}

bool hp_export_dpo(HpStore *store, const HpModel *model, const char *out, size_t *n_lines,
                   GError **error)
{
    return export_lines(store, model, out, model ? write_pairs : write_text_pairs,
                        "pairs: only stages of dpo, agentq and pivotq make them", n_lines, error);
}
