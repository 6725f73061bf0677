#include "blame/totals.h"

#include "blame/replays.h"
#include "chat/calls.h"
#include "run/statistics.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_KINDS = 8 };

typedef struct {
    double sum;
    size_t n;
} Share;

static void count(Share *share, double value)
{
    share->sum += value;
    share->n++;
}

/* NULL for a share of nothing. */
static json_t *share_new(Share share)
{
    if (share.n == 0)
        return NULL;
    HpEstimate estimate = hp_estimate_share(share.sum / (double)share.n, share.n);
    return json_pack("{s:f, s:[f, f], s:I}", "share", estimate.value, "interval", estimate.low,
                     estimate.high, "of", (json_int_t)share.n);
}

static bool has_pivot(const json_t *row)
{
    return json_is_integer(json_object_get(row, "pivot"));
}

/* ---- Kinds of mistake ---- */

static char *tool_names_dup(const char *action)
{
    g_autoptr(json_t) reply = hp_reply_parse(action);
    const json_t *calls = json_object_get(reply, "tool_calls");
    GString *names = g_string_new(calls ? NULL : "(a message)");
    for (size_t i = 0; i < json_array_size(calls); i++)
        g_string_append_printf(
            names, "%s%s", i ? "+" : "",
            hp_json_get_string(json_object_get(json_array_get(calls, i), "function"), "name"));
    return g_string_free(names, FALSE);
}

/* What an action does, without what it does it to: "take", or "click". */
static char *verb_dup(const char *action, bool chats)
{
    if (!action)
        return g_strdup("(nothing)");
    if (chats)
        return tool_names_dup(action);
    g_autofree char *word = g_strndup(action, strcspn(action, " [("));
    return g_utf8_strdown(word, -1);
}

static int by_count(const void *a, const void *b)
{
    double first = hp_json_get_number(*(json_t *const *)a, "count");
    double second = hp_json_get_number(*(json_t *const *)b, "count");
    return (first < second) - (first > second);
}

static json_t *kinds_new(const json_t *lost, bool chats)
{
    g_autoptr(json_t) by_name = json_object();
    g_autoptr(GPtrArray) kinds = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(lost); i++) {
        const json_t *row = json_array_get(lost, i);
        if (!has_pivot(row))
            continue;
        g_autofree char *did = verb_dup(hp_json_get_string(row, "action"), chats);
        g_autofree char *best = verb_dup(hp_json_get_string(row, "best"), chats);
        g_autofree char *name = g_strconcat(did, " ", best, NULL);
        json_t *kind = json_object_get(by_name, name);
        if (!kind) {
            kind = json_pack("{s:s, s:s, s:O}", "action", did, "best", best, "example_line",
                             json_object_get(row, "line"));
            json_object_set_new(by_name, name, kind);
            g_ptr_array_add(kinds, kind);
        }
        json_object_set_new(kind, "count",
                            json_integer((json_int_t)hp_json_get_number(kind, "count") + 1));
    }
    g_ptr_array_sort(kinds, by_count);
    json_t *commonest = json_array();
    for (size_t i = 0; i < MIN(kinds->len, MOST_KINDS); i++)
        json_array_append(commonest, kinds->pdata[i]);
    return commonest;
}

/* ---- The teacher against the distance ---- */

/* The chance that n_named of n_turns, drawn without replacement, include one of n_near. */
static double chance_of_a_hit(size_t n_turns, size_t n_near, size_t n_named)
{
    double miss = 1;
    for (size_t i = 0; i < n_named; i++)
        miss *= (double)(n_turns - MIN(n_turns, n_near + i)) / (double)(n_turns - i);
    return 1 - miss;
}

static json_t *agreement_new(const json_t *lost)
{
    Share first = {0}, any = {0};
    double first_chance = 0, any_chance = 0;
    for (size_t i = 0; i < json_array_size(lost); i++) {
        const json_t *row = json_array_get(lost, i), *named = json_object_get(row, "teacher_turns");
        if (!named || !json_object_get(row, "distance"))
            continue;
        json_int_t pivot = json_integer_value(json_object_get(row, "pivot"));
        size_t n_turns = (size_t)hp_json_get_number(row, "turns"), n_named = json_array_size(named);
        size_t n_near = 1 + (pivot > 1) + ((size_t)pivot < n_turns), hit = 0;
        while (hit < n_named && llabs(json_integer_value(json_array_get(named, hit)) - pivot) > 1)
            hit++;
        count(&first, n_named > 0 && hit == 0);
        count(&any, hit < n_named);
        first_chance += chance_of_a_hit(n_turns, n_near, 1);
        any_chance += chance_of_a_hit(n_turns, n_near, n_named);
    }
    if (any.n == 0)
        return NULL;
    return json_pack("{s:o, s:f, s:o, s:f}", "first", share_new(first), "first_by_chance",
                     first_chance / (double)any.n, "any", share_new(any), "any_by_chance",
                     any_chance / (double)any.n);
}

/* ---- All of it ---- */

static json_t *replays_new(const json_t *lost)
{
    json_t *replays = json_object();
    for (size_t kind = 0; kind < HP_N_REPLAYS; kind++) {
        Share won = {0};
        for (size_t i = 0; i < json_array_size(lost); i++) {
            const json_t *shares = json_object_get(json_array_get(lost, i), "replays");
            if (json_object_get(shares, hp_replay_names[kind]))
                count(&won, hp_json_get_number(shares, hp_replay_names[kind]));
        }
        if (won.n > 0)
            json_object_set_new(replays, hp_replay_names[kind], share_new(won));
    }
    return replays;
}

json_t *hp_blame_totals_new(const json_t *rows, bool chats)
{
    g_autoptr(json_t) lost = json_array();
    Share pivotal = {0};
    json_int_t n_unjudged = 0;
    double n_turns = 0, n_stalls = 0, n_loops = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        n_unjudged += json_is_null(json_object_get(row, "success"));
        if (!json_is_false(json_object_get(row, "success")))
            continue;
        json_array_append(lost, row);
        if (!json_is_null(json_object_get(row, "teacher_turns")) || has_pivot(row))
            count(&pivotal, has_pivot(row));
        n_turns += hp_json_get_number(row, "turns");
        n_stalls += hp_json_get_number(row, "stalls");
        n_loops += hp_json_get_number(row, "loops");
    }
    json_t *replays = replays_new(lost);
    return json_pack("{s:I, s:I, s:o*, s:f, s:f, s:o, s:o, s:O*, s:o*}", "failed",
                     (json_int_t)json_array_size(lost), "unjudged", n_unjudged, "with_pivot",
                     share_new(pivotal), "stalls", n_stalls / MAX(n_turns, 1), "loops",
                     n_loops / MAX(n_turns, 1), "kinds", kinds_new(lost, chats), "replays", replays,
                     "recovery", json_object_get(replays, hp_replay_names[HP_REPLAY_KEPT]),
                     "teacher", agreement_new(lost));
}
