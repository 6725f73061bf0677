#include "learn/selection.h"

#include "chat/call_check.h"
#include "chat/calls.h"

/* What is noted of an example. These are bits of a row's marks. */
enum {
    USELESS = 1 << 0,    /* a side has no reply to train on */
    TOO_LONG = 1 << 1,   /* the context holds no reply of it, or not the whole of a pair */
    CUT = 1 << 2,        /* the context holds only its first turns */
    UNDECLARED = 1 << 3, /* this and the next two are of the replies that it teaches */
    BREAKS_SCHEMA = 1 << 4,
    LOSES_REASONING = 1 << 5,
    UNPROMPTED = 1 << 6, /* the template has no prompt for its first reply */
};

typedef struct {
    HpSelection *selection;
    const HpAgent *agent;
    size_t max_context;
    char *why_too_long;         /* of the first example that outgrew the context */
    GHashTable *prompt_numbers; /* by the hash of a long prompt */
    GHashTable *prompt_of;      /* those numbers, by the hash of an example */
} Selecting;

void hp_selection_clear(HpSelection *selection)
{
    hp_log_free(selection->log);
    g_clear_pointer(&selection->examples, g_array_unref);
    g_clear_pointer(&selection->pairs, g_array_unref);
}

/* ---- One example ---- */

/* No token is shorter than a byte, so most lines are known to fit without being tokenised.
 * `size_bytes` is of the whole conversation's text, which may lack reasoning that a reply has. */
static bool surely_fits(const Selecting *selecting, const json_t *messages, size_t size_bytes)
{
    enum { REPLY_MARKUP_BYTES = 96 };
    for (size_t i = 0; i < json_array_size(messages); i++)
        size_bytes +=
            json_string_length(json_object_get(json_array_get(messages, i), HP_REASONING));
    return size_bytes + json_array_size(messages) + REPLY_MARKUP_BYTES <= selecting->max_context;
}

static unsigned mark_length(Selecting *selecting, const HpExample *example, HpSide side,
                            size_t size_bytes)
{
    if (surely_fits(selecting, example->sides[side], size_bytes))
        return 0;
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(GArray) turns =
        hp_example_script(example, side, selecting->agent, hp_random_seed(0), trees);
    const HpEpisode *episode = ((const HpTree *)trees->pdata[0])->episodes->pdata[0];
    if (!episode->error)
        return 0;
    if (!selecting->why_too_long)
        selecting->why_too_long = g_strdup(episode->error);
    return turns->len > 0 && !example->sides[HP_REJECTED] ? CUT : TOO_LONG;
}

static unsigned mark_reply(const Selecting *selecting, const json_t *reply, const json_t *tools)
{
    bool loses =
        json_object_get(reply, HP_REASONING) && !hp_agent_learns_reasoning(selecting->agent);
    unsigned marks = loses ? LOSES_REASONING : 0;
    const json_t *calls = json_object_get(reply, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        HpCallFit fit = hp_call_check(json_array_get(calls, i), tools, NULL);
        marks |= fit == HP_CALL_UNDECLARED ? UNDECLARED : fit == HP_CALL_FITS ? 0 : BREAKS_SCHEMA;
    }
    return marks;
}

static bool has_prompt(const HpChat *chat, const HpExample *example, size_t index)
{
    const json_t *messages = example->sides[HP_CHOSEN];
    for (size_t i = 0; i < index; i++)
        if (hp_message_is(json_array_get(messages, i), "user"))
            return true;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    return hp_chat_render_prompt(chat, &(HpChatPrompt){messages, index, .tools = example->tools},
                                 ids, NULL);
}

/* Fails if the model's chat template refuses the example. */
static bool mark_example(Selecting *selecting, const HpExample *example, unsigned *marks,
                         GError **fault)
{
    *marks = hp_example_is_useful(example) ? 0 : USELESS;
    const HpChat *chat = selecting->agent->model->chat;
    for (HpSide side = 0; side < HP_N_SIDES && example->sides[side]; side++) {
        if (*marks & (USELESS | TOO_LONG))
            return true;
        size_t size_bytes = 0;
        if (!hp_chat_measure(chat, example->sides[side], example->tools, &size_bytes, fault))
            return false;
        *marks |= mark_length(selecting, example, side, size_bytes);
    }
    const json_t *messages = example->sides[HP_CHOSEN];
    bool has_any = false;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        if (hp_example_get_weight(example, HP_CHOSEN, i) == 0)
            continue;
        has_any = has_any || has_prompt(chat, example, i);
        *marks |= has_any ? mark_reply(selecting, json_array_get(messages, i), example->tools)
                          : UNPROMPTED;
    }
    if (!has_any || (*marks & UNPROMPTED && example->sides[HP_REJECTED]))
        *marks = USELESS;
    return true;
}

static void note_prompt(const Selecting *selecting, const HpExample *example, uint64_t hash)
{
    void *prompt = GSIZE_TO_POINTER(hp_example_hash_long_prompt(example));
    if (!prompt)
        return;
    if (!g_hash_table_contains(selecting->prompt_numbers, prompt))
        g_hash_table_insert(selecting->prompt_numbers, prompt,
                            GSIZE_TO_POINTER(++selecting->selection->n_prompts));
    g_hash_table_insert(selecting->prompt_of, GSIZE_TO_POINTER(hash),
                        g_hash_table_lookup(selecting->prompt_numbers, prompt));
}

static void make_example(HpDataKind kind, const HpLogEntry *entry, HpExample *example)
{
    if (kind == HP_DATA_PREFERENCES)
        hp_example_of_preference(entry, example);
    else
        hp_example_of_conversation(entry, example);
}

static bool accept_entry(void *data, HpLogEntry *entry, HpLogRow *row, GError **fault)
{
    Selecting *selecting = data;
    HpDataKind kind = selecting->selection->kind;
    if (kind == HP_DATA_PREFERENCES && !entry->rejected)
        return row->outcome != HP_OUTCOME_NONE ||
               hp_fail(fault, HP_ERROR_INPUT,
                       "expected \"chosen\" and \"rejected\", or a \"reward\" or \"success\" by "
                       "which to pair trials");
    if (kind == HP_DATA_CONVERSATIONS && entry->rejected)
        hp_log_entry_note(entry, "are preferences, of which only the chosen side is read");
    g_auto(HpExample) example = {0};
    make_example(kind, entry, &example);
    row->hash = hp_example_hash(&example);
    note_prompt(selecting, &example, row->hash);
    unsigned marks = 0;
    bool ok = mark_example(selecting, &example, &marks, fault);
    row->marks = (uint8_t)marks;
    return ok;
}

/* ---- All of them ---- */

/* `noun` is as for hp_log_totals_count_as. */
static void add_example(const Selecting *selecting, HpSelected selected, unsigned marks,
                        const char *noun)
{
    static const struct {
        unsigned mark;
        const char *phrase;
    } phrases[] = {
        {USELESS, "have no reply to train on, and are left out"},
        {TOO_LONG, "outgrow the context of %zu tokens, and are left out"},
        {CUT, "outgrow the context of %zu tokens, and their later turns are left out"},
        {UNDECLARED, "call a tool that they don't declare; the key tools can name a file of tools"},
        {BREAKS_SCHEMA, "have a call that breaks its tool's schema, and is trained as it is"},
        {UNPROMPTED, "start with a reply for which the chat template has no prompt, so that reply "
                     "is not trained"},
        {LOSES_REASONING, "have reasoning, which is left out; set thinking=true to train on it"},
    };
    marks = marks & TOO_LONG ? TOO_LONG : marks;
    for (size_t i = 0; marks && i < G_N_ELEMENTS(phrases); i++) {
        g_autofree char *phrase = g_strdup_printf(phrases[i].phrase, selecting->max_context);
        hp_log_totals_count_as(hp_log_get_totals(selecting->selection->log), noun, phrase,
                               (marks & phrases[i].mark) != 0);
    }
    selected.prompt = GPOINTER_TO_UINT(
        g_hash_table_lookup(selecting->prompt_of, GSIZE_TO_POINTER(selected.hash)));
    selected.fits = !(marks & TOO_LONG);
    if (!(marks & USELESS))
        g_array_append_val(selecting->selection->examples, selected);
}

static void select_conversations(const Selecting *selecting, const HpLogSurvey *survey)
{
    static const char *const phrases[] = {
        [HP_OUTCOME_NONE] = "have no reward or success, and are taken as won",
        [HP_OUTCOME_UNSCORED] = "have null for their reward or success, and are left out",
        [HP_OUTCOME_LOST] = "were lost, and are left out",
    };
    for (size_t i = 0; i < survey->rows->len; i++) {
        const HpLogRow *row = &g_array_index(survey->rows, HpLogRow, i);
        if (survey->has_outcomes && row->outcome != HP_OUTCOME_WON)
            hp_log_totals_count(hp_log_get_totals(selecting->selection->log), phrases[row->outcome],
                                1);
        if (survey->has_outcomes && row->outcome != HP_OUTCOME_WON &&
            row->outcome != HP_OUTCOME_NONE)
            continue;
        uint64_t group = row->outcome == HP_OUTCOME_WON ? row->task : row->hash;
        add_example(selecting, (HpSelected){row->hash, group, .place = row->place}, row->marks,
                    NULL);
    }
}

static bool fetch(const HpSelection *selection, const HpSelected *selected, HpExample *example,
                  GError **error)
{
    g_auto(HpLogEntry) entry = {0}, lost = {0};
    if (!hp_log_fetch(selection->log, selected->place, &entry, error))
        return false;
    if (!selected->trials) {
        make_example(selection->kind, &entry, example);
        return true;
    }
    const HpTrialPair *pair = &g_array_index(selection->pairs, HpTrialPair, selected->trials - 1);
    if (!hp_log_fetch(selection->log, pair->lost, &lost, error))
        return false;
    hp_example_of_trials(&entry, &lost, &pair->divergence, example);
    return true;
}

static bool add_trial_pair(Selecting *selecting, const HpLogRow *rows, HpDivergence divergence,
                           GError **error)
{
    HpSelection *selection = selecting->selection;
    HpTrialPair pair = {rows[divergence.lost].place, divergence};
    g_array_append_val(selection->pairs, pair);
    HpSelected selected = {.group = rows[divergence.won].task,
                           .place = rows[divergence.won].place,
                           .trials = selection->pairs->len};
    g_auto(HpExample) example = {0};
    if (!fetch(selection, &selected, &example, error))
        return false;
    selected.hash = hp_example_hash(&example);
    note_prompt(selecting, &example, selected.hash);
    unsigned marks = 0;
    if (!mark_example(selecting, &example, &marks, error))
        return false;
    add_example(selecting, selected, marks, "pair(s) of trials");
    return true;
}

static bool select_preferences(Selecting *selecting, const HpLogSurvey *survey, GError **error)
{
    HpLogTotals *totals = hp_log_get_totals(selecting->selection->log);
    const HpLogRow *rows = (const HpLogRow *)survey->rows->data;
    size_t n_lost = 0;
    for (size_t i = 0; i < survey->rows->len; i++) {
        if (rows[i].is_preference)
            add_example(selecting, (HpSelected){rows[i].hash, rows[i].hash, .place = rows[i].place},
                        rows[i].marks, NULL);
        else if (rows[i].outcome == HP_OUTCOME_UNSCORED)
            hp_log_totals_count(totals, "have null for their reward or success, and are left out",
                                1);
        else
            n_lost += rows[i].outcome == HP_OUTCOME_LOST;
    }
    g_autoptr(GArray) divergences =
        hp_divergences_new(selecting->selection->log, survey->rows, error);
    if (!divergences)
        return false;
    hp_log_totals_count_as(totals, "lost trial(s)",
                           "are each paired with a won trial of their task", divergences->len);
    hp_log_totals_count_as(totals, "lost trial(s)",
                           "part from no won trial of their task, and are left out",
                           n_lost - divergences->len);
    for (size_t i = 0; i < divergences->len; i++)
        if (!add_trial_pair(selecting, rows, g_array_index(divergences, HpDivergence, i), error))
            return false;
    return true;
}

static bool check_some_fit(const Selecting *selecting, const HpLogSurvey *survey, GError **error)
{
    const HpSelection *selection = selecting->selection;
    for (size_t i = 0; i < selection->examples->len; i++)
        if (g_array_index(selection->examples, HpSelected, i).fits)
            return true;
    const char *name = hp_log_get_name(selection->log);
    if (selection->examples->len > 0)
        return hp_fail(error, HP_ERROR_LIMIT,
                       "%s: all of it outgrows the context; in the first, %s", name,
                       selecting->why_too_long);
    const char *lack = !survey->has_outcomes ? "has an assistant's message to train on"
                       : selection->kind == HP_DATA_CONVERSATIONS
                           ? "is a won episode with a reply to train on"
                           : "is a lost trial that parts from a won trial of its task";
    return hp_fail(error, HP_ERROR_INPUT, "%s: none of its %u %s(s) %s", name, survey->rows->len,
                   hp_log_get_unit(selection->log), lack);
}

bool hp_selection_open(HpSelection *selection, const HpDataSettings *data, HpDataKind kind,
                       const HpAgent *agent, GError **error)
{
    HpLogOptions options = {.wants_pairs = kind == HP_DATA_PREFERENCES};
    *selection = (HpSelection){hp_log_open(data->path, data->tools, options, error), kind,
                               g_array_new(FALSE, FALSE, sizeof(HpSelected)),
                               .pairs = g_array_new(FALSE, FALSE, sizeof(HpTrialPair))};
    if (!selection->log)
        return false;
    g_autoptr(GHashTable) prompt_numbers = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) prompt_of = g_hash_table_new(NULL, NULL);
    Selecting selecting = {selection, agent,          hp_engine_info(agent->engine).max_context,
                           NULL,      prompt_numbers, prompt_of};
    g_auto(HpLogSurvey) survey = {0};
    bool ok = hp_log_survey(selection->log, data->min_reward,
                            (HpSurveyVisitor){accept_entry, .data = &selecting}, &survey, error) &&
              hp_log_check_skipped(selection->log, error);
    if (ok && survey.unknown_scale)
        ok = hp_fail(error, HP_ERROR_INPUT,
                     "%s: %s, and nothing says which are wins: set the stage's min_reward to the "
                     "least reward of a win",
                     data->path, survey.unknown_scale);
    if (ok && kind == HP_DATA_CONVERSATIONS)
        select_conversations(&selecting, &survey);
    else if (ok)
        ok = select_preferences(&selecting, &survey, error);
    ok = ok && check_some_fit(&selecting, &survey, error);
    g_free(selecting.why_too_long);
    return ok;
}

bool hp_selection_fetch(const HpSelection *selection, const HpSelected *selected,
                        HpExample *example, GError **error)
{
    return fetch(selection, selected, example, error) &&
           (hp_example_hash(example) == selected->hash ||
            hp_fail(error, HP_ERROR_INPUT, "%s, %s %u: changed during training",
                    hp_log_get_name(selection->log), hp_log_get_unit(selection->log),
                    (unsigned)selected->place.number));
}
