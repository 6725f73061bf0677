#include "chat/trials.h"

#include "base/random.h"
#include "chat/calls.h"

enum { MAX_WINNERS = 64 }; /* of a task, that each of its lost trials is compared with */

typedef struct {
    size_t at;        /* the index of its message */
    uint64_t request; /* a hash of the tool and the arguments */
    uint64_t result;  /* a hash of the tool and what it returned; 0 if that was nothing */
} Call;

/* A trial, reduced to what comparing takes. */
typedef struct {
    size_t row;
    GArray *hashes;                 /* uint64_t, of each message */
    GArray *replies;                /* size_t, the indices of the assistant's messages */
    GArray *calls;                  /* Call */
    GHashTable *requests, *results; /* sets of those two hashes, lent by `calls` */
} Outline;

static void outline_clear(void *data)
{
    Outline *outline = data;
    g_array_unref(outline->hashes);
    g_array_unref(outline->replies);
    g_array_unref(outline->calls);
    g_hash_table_unref(outline->requests);
    g_hash_table_unref(outline->results);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outline, outline_clear)

static Call outline_call(const json_t *messages, size_t at, size_t index)
{
    const json_t *calls = json_object_get(json_array_get(messages, at), "tool_calls");
    const json_t *function = json_object_get(json_array_get(calls, index), "function");
    const json_t *answer = json_array_get(messages, at + 1 + index);
    const char *result = hp_message_is(answer, "tool") ? hp_message_get_content(answer) : "";
    g_autofree char *arguments = json_dumps(json_object_get(function, "arguments"), JSON_SORT_KEYS);
    HpRandom tool = hp_random_fork_text(hp_random_seed(0), hp_json_get_string(function, "name"));
    return (Call){at, hp_random_fork_text(tool, arguments).key,
                  *result ? hp_random_fork_text(tool, result).key : 0};
}

static Outline outline_trial(const json_t *messages, size_t row)
{
    Outline outline = {row,
                       g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                       g_array_new(FALSE, FALSE, sizeof(size_t)),
                       g_array_new(FALSE, FALSE, sizeof(Call)),
                       g_hash_table_new(g_int64_hash, g_int64_equal),
                       g_hash_table_new(g_int64_hash, g_int64_equal)};
    for (size_t at = 0; at < json_array_size(messages); at++) {
        const json_t *message = json_array_get(messages, at);
        size_t n_calls = json_array_size(json_object_get(message, "tool_calls"));
        /* Two replies are one action if they make the same calls, whatever is said beside them. */
        HpRandom hash = hp_random_seed(n_calls > 0 ? 0 : hp_message_hash(message));
        for (size_t i = 0; i < n_calls; i++) {
            Call call = outline_call(messages, at, i);
            g_array_append_val(outline.calls, call);
            hash = hp_random_fork(hash, call.request);
        }
        g_array_append_val(outline.hashes, hash.key);
        if (hp_message_is(message, "assistant"))
            g_array_append_val(outline.replies, at);
    }
    for (size_t i = 0; i < outline.calls->len; i++) {
        g_hash_table_add(outline.requests, &g_array_index(outline.calls, Call, i).request);
        g_hash_table_add(outline.results, &g_array_index(outline.calls, Call, i).result);
    }
    return outline;
}

/* ---- Two trials ---- */

enum { NOWHERE = -1 };

static gssize find_reply_from(const Outline *trial, size_t first)
{
    for (size_t i = 0; i < trial->replies->len; i++)
        if (g_array_index(trial->replies, size_t, i) >= first)
            return (gssize)g_array_index(trial->replies, size_t, i);
    return NOWHERE;
}

/* The first reply with a call that the other trial never made. With by_result, the call must also
 * have returned something that the other never saw. That passes over free wording in arguments,
 * such as a note to itself or a summary for a human. */
static gssize find_own_call(const Outline *trial, const Outline *other, bool by_result)
{
    for (size_t i = 0; i < trial->calls->len; i++) {
        const Call *call = &g_array_index(trial->calls, Call, i);
        bool is_last = call->at + 1 == trial->hashes->len; /* so its result was not logged */
        bool is_news =
            call->result ? !g_hash_table_contains(other->results, &call->result) : is_last;
        if (!g_hash_table_contains(other->requests, &call->request) && (is_news || !by_result))
            return (gssize)call->at;
    }
    return NOWHERE;
}

/* The index just after the trial's last call before `end`, or else `n_shared`. */
static size_t after_last_call(const Outline *trial, size_t n_shared, size_t end)
{
    size_t after = n_shared;
    for (size_t i = 0; i < trial->calls->len && g_array_index(trial->calls, Call, i).at < end; i++)
        after = MAX(after, g_array_index(trial->calls, Call, i).at + 1);
    return after;
}

/* For a trial that only left calls out: the reply at which the other's call, at `other_at`, was
 * due. That is as many replies after its last call as the other took, or else its last reply. */
static gssize find_due_reply(const Outline *trial, const Outline *other, gssize other_at,
                             size_t n_shared)
{
    size_t n_waited = 0, end = other_at == NOWHERE ? 0 : (size_t)other_at;
    size_t first = after_last_call(other, n_shared, end);
    for (size_t i = 0; i < other->replies->len; i++)
        n_waited += g_array_index(other->replies, size_t, i) >= first &&
                    g_array_index(other->replies, size_t, i) < end;
    const size_t *replies = (const size_t *)trial->replies->data;
    size_t due = 0, after = after_last_call(trial, n_shared, SIZE_MAX);
    while (due < trial->replies->len && replies[due] < after)
        due++;
    return (gssize)replies[MIN(due + n_waited, trial->replies->len - 1)];
}

static bool part(const Outline *lost, const Outline *won, HpDivergence *divergence)
{
    size_t n_shared = 0;
    while (n_shared < MIN(lost->hashes->len, won->hashes->len) &&
           g_array_index(lost->hashes, uint64_t, n_shared) ==
               g_array_index(won->hashes, uint64_t, n_shared))
        n_shared++;
    gssize lost_at = find_reply_from(lost, n_shared), won_at = find_reply_from(won, n_shared);
    if (lost_at == NOWHERE || won_at == NOWHERE)
        return false;
    bool is_exact = lost_at == (gssize)n_shared && won_at == (gssize)n_shared;
    if (!is_exact) {
        bool by_result =
            find_own_call(lost, won, true) != NOWHERE || find_own_call(won, lost, true) != NOWHERE;
        gssize lost_call = find_own_call(lost, won, by_result);
        gssize won_call = find_own_call(won, lost, by_result);
        lost_at = lost_call == NOWHERE ? find_due_reply(lost, won, won_call, n_shared) : lost_call;
        won_at = won_call == NOWHERE ? find_due_reply(won, lost, lost_call, n_shared) : won_call;
    }
    *divergence = (HpDivergence){lost->row, won->row, (size_t)lost_at, (size_t)won_at, is_exact};
    return true;
}

bool hp_trials_part(const json_t *lost, const json_t *won, HpDivergence *divergence)
{
    g_auto(Outline) lost_outline = outline_trial(lost, 0), won_outline = outline_trial(won, 0);
    return part(&lost_outline, &won_outline, divergence);
}

/* ---- A log's trials ---- */

static bool fetch_outline(const HpLog *log, const GArray *rows, size_t row, Outline *outline,
                          GError **error)
{
    g_auto(HpLogEntry) entry = {0};
    bool ok = hp_log_fetch(log, g_array_index(rows, HpLogRow, row).place, &entry, error);
    *outline = outline_trial(entry.messages, row);
    return ok;
}

static void add_best_divergence(const Outline *lost, const GArray *winners, GArray *divergences)
{
    HpDivergence best = {0}, divergence = {0};
    bool found = false;
    for (size_t i = 0; i < winners->len; i++) {
        if (!part(lost, &g_array_index(winners, Outline, i), &divergence))
            continue;
        if (!found || divergence.lost_at > best.lost_at ||
            (divergence.lost_at == best.lost_at && divergence.is_exact > best.is_exact))
            best = divergence;
        found = true;
    }
    if (found)
        g_array_append_val(divergences, best);
}

static bool is_won(const GArray *rows, size_t row)
{
    return g_array_index(rows, HpLogRow, row).outcome == HP_OUTCOME_WON;
}

/* `trials` are the n rows of one task, the won ones first. */
static bool add_task(const HpLog *log, const GArray *rows, const size_t *trials, size_t n,
                     GArray *divergences, GError **error)
{
    if (!is_won(rows, trials[0]) || is_won(rows, trials[n - 1]))
        return true;
    g_autoptr(GArray) winners = g_array_new(FALSE, FALSE, sizeof(Outline));
    g_array_set_clear_func(winners, outline_clear);
    for (size_t i = 0; i < n; i++) {
        if (is_won(rows, trials[i]) && winners->len == MAX_WINNERS)
            continue;
        Outline outline;
        bool ok = fetch_outline(log, rows, trials[i], &outline, error);
        if (is_won(rows, trials[i])) {
            g_array_append_val(winners, outline);
        } else {
            add_best_divergence(&outline, winners, divergences);
            outline_clear(&outline);
        }
        if (!ok)
            return false;
    }
    return true;
}

static int by_task_then_outcome(const void *a, const void *b, void *rows)
{
    const HpLogRow *first = &g_array_index((GArray *)rows, HpLogRow, *(const size_t *)a);
    const HpLogRow *second = &g_array_index((GArray *)rows, HpLogRow, *(const size_t *)b);
    if (first->task != second->task)
        return first->task < second->task ? -1 : 1;
    return (second->outcome == HP_OUTCOME_WON) - (first->outcome == HP_OUTCOME_WON);
}

static int by_lost_row(const void *a, const void *b)
{
    size_t first = ((const HpDivergence *)a)->lost, second = ((const HpDivergence *)b)->lost;
    return (first > second) - (first < second);
}

GArray *hp_divergences_new(const HpLog *log, const GArray *rows, GError **error)
{
    const HpLogRow *row = (const HpLogRow *)rows->data;
    g_autoptr(GArray) trials = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t i = 0; i < rows->len; i++)
        if (!row[i].is_preference && (is_won(rows, i) || row[i].outcome == HP_OUTCOME_LOST))
            g_array_append_val(trials, i);
    g_array_sort_with_data(trials, by_task_then_outcome, (void *)rows);
    g_autoptr(GArray) divergences = g_array_new(FALSE, FALSE, sizeof(HpDivergence));
    const size_t *trial = (const size_t *)trials->data;
    for (size_t first = 0, end = 0; first < trials->len; first = end) {
        while (end < trials->len && row[trial[end]].task == row[trial[first]].task)
            end++;
        if (!add_task(log, rows, trial + first, end - first, divergences, error))
            return NULL;
    }
    g_array_sort(divergences, by_lost_row);
    return g_steal_pointer(&divergences);
}
