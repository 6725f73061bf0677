#include "blame/logged_episodes.h"

#include "agent/style.h"
#include "blame/script.h"
#include "chat/call_check.h"
#include "chat/calls.h"

enum { MAX_KNOWN_TOOLS = 256 };

static bool accept_entry(void *data, HpLogEntry *entry, G_GNUC_UNUSED HpLogRow *row,
                         G_GNUC_UNUSED GError **fault)
{
    json_t *known = ((HpLoggedEpisodes *)data)->known_tools;
    for (size_t i = 0;
         i < json_array_size(entry->tools) && json_array_size(known) < MAX_KNOWN_TOOLS; i++) {
        json_t *tool = json_array_get(entry->tools, i);
        if (!hp_tools_find(known, hp_json_get_string(json_object_get(tool, "function"), "name")))
            json_array_append(known, tool);
    }
    if (entry->rejected)
        hp_log_entry_note(entry, "are preferences, of which only the chosen side is read");
    return true;
}

static void keep_fault(void *data, size_t number, const char *fault)
{
    g_autofree char *cause = g_strconcat(
        g_str_has_prefix(fault, "column ") ? "it is not one JSON object: " : "", fault, NULL);
    json_array_append_new(
        ((HpLoggedEpisodes *)data)->faults,
        json_pack("{s:I, s:o}", "line", (json_int_t)number, "error", hp_json_string_new(cause)));
}

HpLoggedEpisodes *hp_logged_episodes_open(const char *path, const char *tools_path,
                                          const char *min_reward, const HpEnv *env, GError **error)
{
    HpLogOptions options = {.is_replayed = env,
                            .is_plain_text = env && !hp_env_has(env, HP_ENV_CHATS)};
    g_autoptr(HpLoggedEpisodes) episodes = g_new(HpLoggedEpisodes, 1);
    *episodes =
        (HpLoggedEpisodes){hp_log_open(path, tools_path, options, error), .uses_outcomes = !env,
                           .known_tools = json_array(), .env = env, .faults = json_array()};
    if (!episodes->log || !hp_log_survey(episodes->log, min_reward,
                                         (HpSurveyVisitor){accept_entry, keep_fault, episodes},
                                         &episodes->survey, error))
        return NULL;
    if (episodes->survey.rows->len == 0 && !env && !hp_log_check_skipped(episodes->log, error))
        return NULL;
    episodes->divergences = hp_divergences_new(episodes->log, episodes->survey.rows, error);
    return episodes->divergences ? g_steal_pointer(&episodes) : NULL;
}

void hp_logged_episodes_free(HpLoggedEpisodes *episodes)
{
    if (!episodes)
        return;
    hp_log_free(episodes->log);
    hp_log_survey_clear(&episodes->survey);
    g_clear_pointer(&episodes->divergences, g_array_unref);
    json_decref(episodes->known_tools);
    json_decref(episodes->faults);
    g_free(episodes);
}

/* The number of the turn, counted from 1, whose reply is the message at that index. */
static size_t turn_at(const json_t *messages, size_t index)
{
    size_t turn = 0;
    for (size_t i = 0; i <= index; i++)
        turn += hp_message_is(json_array_get(messages, i), "assistant");
    return turn;
}

static bool add_divergence(const HpLoggedEpisodes *episodes, const HpDivergence *divergence,
                           const json_t *messages, HpTrace *trace, GError **fault)
{
    HpLogPlace place = g_array_index(episodes->survey.rows, HpLogRow, divergence->won).place;
    g_auto(HpLogEntry) won = {0};
    if (!hp_log_fetch(episodes->log, place, &won, fault))
        return false;
    g_autofree char *text = hp_reply_text_dup(json_array_get(won.messages, divergence->won_at));
    trace->divergence.turn =
        trace->episode->turns->pdata[MAX(turn_at(messages, divergence->lost_at), 1) - 1];
    trace->divergence.won_action = hp_style_parse(hp_style_find("tools"), text);
    trace->divergence.won_number = place.number;
    trace->divergence.won_turn = turn_at(won.messages, divergence->won_at);
    trace->divergence.is_exact = divergence->is_exact;
    return true;
}

/* `divergence` may be NULL. */
static HpTrace *trace_new(const HpLoggedEpisodes *episodes, const HpLogRow *row,
                          const HpDivergence *divergence, uint64_t seed, GError **fault)
{
    g_auto(HpLogEntry) entry = {0};
    if (!hp_log_fetch(episodes->log, row->place, &entry, fault))
        return NULL;
    g_autoptr(json_t) script = hp_script_from_log_new(&entry, episodes->env, fault);
    g_autoptr(HpTrace) trace =
        script ? hp_trace_new(episodes->env, script, seed, row->place.number, fault) : NULL;
    if (!trace || !episodes->uses_outcomes)
        return g_steal_pointer(&trace);
    trace->has_outcome = row->outcome == HP_OUTCOME_WON || row->outcome == HP_OUTCOME_LOST;
    hp_episode_get_last(trace->episode)->success = row->outcome == HP_OUTCOME_WON;
    if (divergence && !add_divergence(episodes, divergence, entry.messages, trace, fault))
        return NULL;
    return g_steal_pointer(&trace);
}

bool hp_logged_episodes_next(HpLoggedEpisodes *episodes, uint64_t seed, HpTrace **trace,
                             size_t *number, GError **fault)
{
    const GArray *rows = episodes->survey.rows, *divergences = episodes->divergences;
    const HpLogRow *row =
        episodes->next_row < rows->len ? &g_array_index(rows, HpLogRow, episodes->next_row) : NULL;
    const json_t *unread = json_array_get(episodes->faults, episodes->next_fault);
    *number = (size_t)hp_json_get_number(unread, "line");
    *trace = NULL;
    if (unread && (!row || *number < row->place.number)) {
        episodes->next_fault++;
        g_set_error_literal(fault, HP_ERROR, HP_ERROR_INPUT, hp_json_get_string(unread, "error"));
        return true;
    }
    if (!row)
        return false;
    const HpDivergence *divergence = NULL;
    if (episodes->next_divergence < divergences->len &&
        g_array_index(divergences, HpDivergence, episodes->next_divergence).lost ==
            episodes->next_row)
        divergence = &g_array_index(divergences, HpDivergence, episodes->next_divergence++);
    episodes->next_row++;
    *number = row->place.number;
    *trace = trace_new(episodes, row, divergence, seed, fault);
    return true;
}

json_t *hp_logged_episodes_report_new(const HpLoggedEpisodes *episodes)
{
    g_autoptr(json_t) totals = hp_log_report_new(episodes->log);
    return json_pack("{s:O, s:b}", "notes", json_object_get(totals, "notes"), "logged_outcomes",
                     episodes->uses_outcomes && episodes->survey.has_outcomes);
}
