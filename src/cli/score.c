/* hairpin score: conversations in, their ids and log-probs out, a JSON line for each. */
#include "base/progress.h"
#include "chat/log.h"
#include "cli/command.h"
#include "recipe/target.h"

#include <math.h>

typedef struct {
    const HpPolicy *policy;
    GError *failure; /* of the model or of standard output, which ends the reading */
    bool has_failed;
} Scoring;

static bool print_scores(HpEngine *engine, const HpToken *ids, size_t n_ids, GError **error)
{
    g_autofree float *logp = g_new(float, n_ids);
    HpSequence sequence = {ids, ids + 1, 1, n_ids - 1, .logp = logp};
    hp_engine_score(engine, &sequence, 1);

    g_autoptr(json_t) tokens = json_array();
    g_autoptr(json_t) logprobs = json_array();
    for (size_t i = 0; i < n_ids; i++)
        json_array_append_new(tokens, json_integer(ids[i]));
    for (size_t i = 0; i + 1 < n_ids; i++) {
        if (!isfinite(logp[i]))
            return hp_fail(error, HP_ERROR_NUMERIC, "the log-prob of token %zu is not finite",
                           i + 2);
        json_array_append_new(logprobs, json_real(logp[i]));
    }
    hp_print_json_take(json_pack("{s:O, s:O}", "tokens", tokens, "logprobs", logprobs));
    return true;
}

static void flush(Scoring *scoring)
{
    scoring->has_failed = scoring->failure || !hp_flush_results(&scoring->failure);
}

static bool score_entry(void *data, HpLogEntry *entry, GError **fault)
{
    Scoring *scoring = data;
    const HpChat *chat = scoring->policy->model->chat;
    if (entry->rejected)
        hp_log_entry_note(entry, "are preferences, of which only the chosen side is read");
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    if (!hp_chat_render(chat, entry->messages, entry->tools, ids, fault))
        return false;
    size_t max_context = hp_engine_info(scoring->policy->engine).max_context;
    if (ids->len > max_context)
        return hp_fail(fault, HP_ERROR_LIMIT, "%u tokens don't fit the context of %zu", ids->len,
                       max_context);
    if (!print_scores(scoring->policy->engine, (const HpToken *)ids->data, ids->len,
                      &scoring->failure))
        g_prefix_error(&scoring->failure,
                       "standard input, line %u: ", (unsigned)entry->place.number);
    flush(scoring);
    return true;
}

/* A line of its own keeps the results in step with the input. */
static void print_skipped(void *data, size_t number, const char *fault)
{
    hp_print_json_take(
        json_pack("{s:I, s:o}", "line", (json_int_t)number, "error", hp_json_string_new(fault)));
    flush(data);
}

static bool score_log(HpLog *log, const HpPolicy *policy, GError **error)
{
    Scoring scoring = {.policy = policy};
    if (!hp_log_read(log, (HpLogVisitor){score_entry, print_skipped, &scoring, &scoring.has_failed},
                     error))
        return false;
    if (scoring.failure) {
        g_propagate_error(error, scoring.failure);
        return false;
    }
    if (!hp_log_check_skipped(log, error))
        return false;
    g_autoptr(json_t) report = hp_log_report_new(log);
    const json_t *notes = json_object_get(report, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        hp_progress_note("%s", json_string_value(json_array_get(notes, i)));
    return true;
}

static bool run_score(const HpArguments *arguments, GError **error)
{
    g_autoptr(HpTarget) target =
        hp_target_open(arguments->operand, arguments->overrides, hp_command_score.keys, error);
    if (!target)
        return false;
    target->recipe.policy.max_context = 0; /* a run's limit was for its episodes */
    g_autoptr(HpPolicy) policy = hp_target_open_policy(target, error);
    g_autoptr(HpLog) log =
        policy ? hp_log_open(NULL, hp_flag_text(arguments, "tools", NULL), (HpLogOptions){0}, error)
               : NULL;
    return log && score_log(log, policy, error);
}

const HpCommand hp_command_score = {
    .name = "score",
    .operand = "MODEL|RUN",
    .keys = HP_KEYS_BASE_MODEL | HP_KEYS_OWN_MODEL | HP_KEYS_MACHINE,
    .summary =
        "Read a log on standard input, and print each conversation's token ids and log-probs.",
    .flags =
        (const HpFlag[]){{"tools", "FILE", "a JSON list of tools, for lines that have none"}, {0}},
    .run = run_score,
};
