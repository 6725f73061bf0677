#include "blame/blame.h"

#include "agent/conversation.h"
#include "agent/resolve.h"
#include "agent/style.h"
#include "blame/totals.h"
#include "chat/call_check.h"
#include "chat/calls.h"
#include "run/messages.h"
#include "teacher/judge.h"
#include "teacher/transcript.h"

#include <math.h>
#include <string.h>

enum { REVIEW_BATCH = 32, MAX_SEEN_CHARACTERS = 200 };

typedef struct {
    HpTrace *trace;
    size_t number;
    json_t *row; /* lent by `rows`, once it is made */
} Case;

struct HpBlame {
    HpBlameSettings settings;
    json_t *rows;
    GArray *waiting, *drawn; /* Case */
    size_t n_mistakes;       /* that might have been drawn */
    HpRandom random;
    size_t n_late, n_broken, n_failed_reviews, n_misplaced, n_pairs, n_bad_corrections, n_inexact;
};

static GArray *cases_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Case));
}

static void cases_free(GArray *cases)
{
    for (size_t i = 0; i < cases->len; i++)
        hp_trace_free(g_array_index(cases, Case, i).trace);
    g_array_unref(cases);
}

HpBlame *hp_blame_new(HpBlameSettings settings)
{
    HpBlame *blame = g_new(HpBlame, 1);
    *blame = (HpBlame){settings, json_array(), cases_new(), cases_new(),
                       .random = hp_random_fork_text(hp_random_seed(settings.seed), "mistakes")};
    return blame;
}

void hp_blame_free(HpBlame *blame)
{
    if (!blame)
        return;
    cases_free(blame->waiting);
    cases_free(blame->drawn);
    json_decref(blame->rows);
    g_free(blame);
}

static bool was_lost(const HpTrace *trace)
{
    return !hp_episode_get_last(trace->episode)->success && !trace->episode->unjudged;
}

/* ---- An episode's row ---- */

static json_t *depths_new(const GPtrArray *turns)
{
    json_t *depths = json_array();
    for (size_t i = 0; i < turns->len; i++)
        json_array_append_new(depths, json_integer((json_int_t)((HpTurn *)turns->pdata[i])->depth));
    return depths;
}

/* Turns that took an action again, after the very observation that it was taken after before. */
static size_t count_loops(const HpEpisode *episode)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < episode->turns->len; i++) {
        const HpTurn *turn = episode->turns->pdata[i];
        g_hash_table_add(seen, g_strconcat(turn->parent->observation, "\n", turn->action, NULL));
    }
    return episode->turns->len - g_hash_table_size(seen);
}

static size_t count_stalls(const HpTrace *trace)
{
    size_t n = 0;
    for (size_t i = 0; i < trace->episode->turns->len; i++) {
        const HpTurn *turn = trace->episode->turns->pdata[i];
        n += hp_trace_distance(trace, turn) == hp_trace_distance(trace, turn->parent);
    }
    return n;
}

/* The start of the last message that a chat's turn answered. NULL if there is none. */
static json_t *seen_new(const HpTurn *turn)
{
    g_autoptr(json_t) observation =
        hp_turn_chats(turn) ? json_loads(turn->parent->observation, 0, NULL) : NULL;
    const json_t *messages = json_object_get(observation, "messages");
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    if (!last)
        return NULL;
    const char *content = hp_message_get_content(last);
    g_autofree char *start =
        g_utf8_substring(content, 0, MIN(g_utf8_strlen(content, -1), MAX_SEEN_CHARACTERS));
    return json_pack("{s:s, s:s+}", "role", hp_json_get_string(last, "role"), "content", start,
                     g_str_equal(start, content) ? "" : "...");
}

static json_t *first_pivot_new(const HpTrace *trace)
{
    const HpTurn *pivot = trace->pivots->pdata[0];
    json_t *distance = hp_trace_knows_distances(trace)
                           ? json_pack("[i, i]", hp_trace_distance(trace, pivot->parent),
                                       hp_trace_distance(trace, pivot))
                           : NULL;
    return json_pack("{s:I, s:o, s:o, s:o*, s:o*}", "pivot", (json_int_t)pivot->depth, "action",
                     hp_json_nullable_new(pivot->action), "best", hp_json_nullable_new(pivot->gold),
                     "distance", distance, "after", seen_new(pivot));
}

static json_t *divergence_new(const HpTrace *trace)
{
    return json_pack("{s:I, s:I, s:I, s:b}", "turn", (json_int_t)trace->divergence.turn->depth,
                     "won_line", (json_int_t)trace->divergence.won_number, "won_turn",
                     (json_int_t)trace->divergence.won_turn, "exact", trace->divergence.is_exact);
}

/* Whether pivots come from comparing trials, for want of a distance and of a teacher. */
static bool goes_by_trials(const HpBlame *blame)
{
    const HpTeacher *teacher = blame->settings.teacher;
    return !teacher->student->env && teacher->ops->is_expert;
}

static json_t *row_new(const HpBlame *blame, const HpTrace *trace, size_t number)
{
    bool by_distance = hp_trace_knows_distances(trace);
    const char *task = trace->tree->task;
    json_t *row = json_pack("{s:I, s:s?, s:o, s:i, s:s, s:n, s:o, s:I}", "line", (json_int_t)number,
                            "task", *task ? task : NULL, "success",
                            trace->episode->unjudged ? json_null() : json_boolean(!was_lost(trace)),
                            "turns", (int)trace->episode->turns->len, "by",
                            by_distance             ? "distance"
                            : goes_by_trials(blame) ? "trials"
                                                    : "teacher",
                            "pivot", "pivots", depths_new(trace->pivots), "loops",
                            (json_int_t)count_loops(trace->episode));
    if (!trace->tree->env)
        json_object_set_new(row, "replayed", json_false());
    if (by_distance)
        json_object_set_new(row, "stalls", json_integer((json_int_t)count_stalls(trace)));
    if (trace->divergence.turn)
        json_object_set_new(row, "parting", divergence_new(trace));
    if (trace->pivots->len > 0)
        json_object_update_new(row, first_pivot_new(trace));
    return row;
}

/* Keeps an even sample of the lost episodes that have a pivot, and frees the rest. */
static void draw_take(HpBlame *blame, Case one)
{
    const HpTurn *pivot =
        one.trace->pivots->len && was_lost(one.trace) ? one.trace->pivots->pdata[0] : NULL;
    if (pivot && pivot->depth > blame->settings.max_turns) {
        blame->n_late += blame->settings.max_mistakes > 0;
    } else if (pivot) {
        size_t place = hp_random_below(&blame->random, ++blame->n_mistakes);
        if (blame->drawn->len < blame->settings.max_mistakes) {
            g_array_append_val(blame->drawn, one);
            return;
        }
        if (place < blame->drawn->len) {
            Case displaced = g_array_index(blame->drawn, Case, place);
            g_array_index(blame->drawn, Case, place) = one;
            one = displaced;
        }
    }
    hp_trace_free(one.trace);
}

/* ---- The teacher ---- */

static bool needs_review(const HpBlame *blame, const HpTrace *trace)
{
    return was_lost(trace) && !goes_by_trials(blame) &&
           (!hp_trace_knows_distances(trace) ||
            (blame->settings.checks_teacher && trace->pivots->len > 0));
}

static void adopt_pivots(HpTrace *trace, const HpReview *review)
{
    for (size_t i = 0; i < review->candidates->len; i++) {
        const HpAdvice *candidate = &g_array_index(review->candidates, HpAdvice, i);
        hp_advice_mark(candidate->actions, candidate->turn, false);
    }
    for (size_t i = 0; i < trace->episode->turns->len; i++)
        if (((const HpTurn *)trace->episode->turns->pdata[i])->gold)
            g_ptr_array_add(trace->pivots, trace->episode->turns->pdata[i]);
}

static void add_review(HpBlame *blame, json_t *row, const HpReview *review)
{
    blame->n_failed_reviews += review->failed;
    blame->n_misplaced += review->n_misplaced;
    g_autoptr(GPtrArray) named = g_ptr_array_new();
    for (size_t i = 0; i < review->candidates->len; i++)
        g_ptr_array_add(named, g_array_index(review->candidates, HpAdvice, i).turn);
    json_object_set_new(row, "teacher_turns", review->failed ? json_null() : depths_new(named));
}

/* `verdict` and `review` may each be NULL. */
static void add_row(HpBlame *blame, Case *one, const HpVerdict *verdict, const HpReview *review)
{
    if (review && !hp_trace_knows_distances(one->trace))
        adopt_pivots(one->trace, review);
    HpTurn *divergence = one->trace->divergence.turn;
    if (divergence && goes_by_trials(blame)) {
        divergence->gold = g_strdup(one->trace->divergence.won_action);
        g_ptr_array_add(one->trace->pivots, divergence);
    }
    one->row = row_new(blame, one->trace, one->number);
    json_array_append_new(blame->rows, one->row);
    if (verdict && verdict->answered)
        json_object_set_new(one->row, "score", json_real(verdict->score));
    if (verdict && verdict->reason)
        json_object_set_new(one->row, "reason", hp_json_string_new(verdict->reason));
    if (review)
        add_review(blame, one->row, review);
}

/* ---- Corrections ---- */

/* Why a correction would teach a wrong call, as a new string; NULL if it wouldn't. An episode that
 * has no tools may call any, but must keep to the schemas that the rest of the log gives. */
static char *correction_fault_dup(const HpBlame *blame, const json_t *reply, const json_t *tools)
{
    if (strstr(hp_message_get_content(reply), HP_CALL_OPEN))
        return g_strdup("it has a call that is not well formed");
    bool has_tools = json_array_size(tools) > 0;
    const json_t *calls = json_object_get(reply, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        g_autofree char *why = NULL;
        HpCallFit fit = hp_call_check(json_array_get(calls, i),
                                      has_tools ? tools : blame->settings.known_tools, &why);
        if (fit == HP_CALL_BREAKS_SCHEMA || (fit == HP_CALL_UNDECLARED && has_tools))
            return g_steal_pointer(&why);
    }
    return NULL;
}

/* A trainer can't prompt with nothing, so a conversation that opens with the mistake gives none. */
static bool write_pair(HpBlame *blame, Case one, GError **error)
{
    const HpTurn *pivot = one.trace->pivots->len ? one.trace->pivots->pdata[0] : NULL;
    if (!pivot || !pivot->gold || !was_lost(one.trace) ||
        hp_action_equal(pivot->gold, pivot->action))
        return true;
    g_autoptr(json_t) before = hp_conversation_new(pivot->parent);
    json_t *prompt = json_object_get(before, "messages"), *tools = json_object_get(before, "tools");
    if (json_array_size(prompt) == 0)
        return true;
    /* Where the two trials' conversations differed before this turn, the won one's reply may rest
     * on facts that the lost one never saw. */
    if (goes_by_trials(blame) && !one.trace->divergence.is_exact) {
        blame->n_inexact++;
        return true;
    }
    g_autoptr(json_t) chosen = hp_reply_parse(pivot->gold);
    g_autofree char *fault = correction_fault_dup(blame, chosen, tools);
    if (fault) {
        blame->n_bad_corrections++;
        json_object_set_new(one.row, "bad_correction", hp_json_string_new(fault));
        return true;
    }
    hp_messages_drop_ids(prompt);
    g_autoptr(json_t) pair = json_pack(
        "{s:I, s:O, s:[O], s:[o], s:O*}", "line", (json_int_t)one.number, "prompt", prompt,
        "chosen", chosen, "rejected", hp_reply_parse(pivot->action ? pivot->action : ""), "tools",
        json_array_size(tools) > 0 ? tools : NULL);
    g_autofree char *line = hp_json_spaced_dup(pair);
    blame->n_pairs++;
    return hp_writer_add(blame->settings.pairs, line, strlen(line), error) &&
           hp_writer_add(blame->settings.pairs, "\n", 1, error);
}

/* ---- A batch ---- */

static GPtrArray *list_waiting(const HpBlame *blame, bool to_review)
{
    GPtrArray *episodes = g_ptr_array_new();
    for (size_t i = 0; i < blame->waiting->len; i++) {
        const HpTrace *trace = g_array_index(blame->waiting, Case, i).trace;
        if (to_review ? needs_review(blame, trace) : !trace->has_outcome)
            g_ptr_array_add(episodes, trace->episode);
    }
    return episodes;
}

bool hp_blame_flush(HpBlame *blame, GError **error)
{
    const HpBlameSettings *settings = &blame->settings;
    g_autoptr(GPtrArray) unknown = list_waiting(blame, false);
    g_autoptr(GArray) verdicts =
        settings->judge ? hp_judge_settle(settings->judge, unknown, error) : NULL;
    if (settings->judge && !verdicts)
        return false;
    g_autoptr(GPtrArray) lost = list_waiting(blame, true);
    g_autoptr(GArray) reviews =
        hp_teacher_review(settings->teacher, lost, settings->max_candidates, error);
    if (!reviews)
        return false;
    bool written = true;
    for (size_t i = 0, n_used = 0, n_judged = 0; i < blame->waiting->len; i++) {
        Case one = g_array_index(blame->waiting, Case, i);
        bool is_judged = verdicts && !one.trace->has_outcome;
        add_row(blame, &one, is_judged ? &g_array_index(verdicts, HpVerdict, n_judged++) : NULL,
                needs_review(blame, one.trace) ? &g_array_index(reviews, HpReview, n_used++)
                                               : NULL);
        written = written && (!settings->pairs || write_pair(blame, one, error));
        draw_take(blame, one);
    }
    g_array_set_size(blame->waiting, 0);
    return written;
}

bool hp_blame_add_take(HpBlame *blame, HpTrace *trace, size_t number, GError **error)
{
    if (!trace->tree->env && !trace->has_outcome && !blame->settings.judge)
        trace->episode->unjudged = true;
    Case one = {trace, number, NULL};
    g_array_append_val(blame->waiting, one);
    return blame->waiting->len < REVIEW_BATCH || hp_blame_flush(blame, error);
}

/* ---- The report ---- */

static void replay_drawn(HpBlame *blame, const HpReplayPlan *plan, GError **error)
{
    g_autoptr(GPtrArray) traces = g_ptr_array_new();
    for (size_t i = 0; i < blame->drawn->len; i++)
        g_ptr_array_add(traces, g_array_index(blame->drawn, Case, i).trace);
    g_autoptr(GArray) replayed = hp_replay(traces, plan, error);
    for (size_t i = 0; i < replayed->len; i++) {
        blame->n_broken += g_array_index(replayed, HpReplayed, i).n_broken;
        json_t *shares = json_object();
        for (size_t kind = 0; kind < HP_N_REPLAYS; kind++) {
            double won = g_array_index(replayed, HpReplayed, i).won[kind];
            if (!isnan(won))
                json_object_set_new(shares, hp_replay_names[kind], json_real(won));
        }
        json_object_set_new(g_array_index(blame->drawn, Case, i).row, "replays", shares);
    }
}

json_t *hp_blame_report_new(HpBlame *blame, const HpReplayPlan *plan)
{
    g_autoptr(GError) stop = NULL;
    if (plan)
        replay_drawn(blame, plan, &stop);
    json_t *report =
        hp_blame_totals_new(blame->rows, blame->settings.teacher->student->style->chats);
    json_object_set_new(report, "replayed", json_boolean(blame->settings.teacher->student->env));
    if (blame->settings.pairs)
        json_object_update_new(report,
                               json_pack("{s:I, s:I, s:I}", "pairs", (json_int_t)blame->n_pairs,
                                         "bad_corrections", (json_int_t)blame->n_bad_corrections,
                                         "inexact_partings", (json_int_t)blame->n_inexact));
    json_object_update_new(report, json_pack("{s:I, s:I, s:I, s:I, s:o*}", "late_mistakes",
                                             (json_int_t)blame->n_late, "broken_replays",
                                             (json_int_t)blame->n_broken, "failed_reviews",
                                             (json_int_t)blame->n_failed_reviews, "misplaced_turns",
                                             (json_int_t)blame->n_misplaced, "replays_stopped",
                                             stop ? hp_json_string_new(stop->message) : NULL));
    json_object_set(report, "episodes", blame->rows);
    return report;
}
