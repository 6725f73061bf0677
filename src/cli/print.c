#include "cli/print.h"

#include "base/invisible.h"
#include "base/secrets.h"
#include "chat/calls.h"
#include "env/dialogue.h"
#include "run/evaluation.h"
#include "run/messages.h"
#include "run/records.h"

#include <math.h>

void hp_printf(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *spelt = hp_invisible_spell_dup(text);
    fputs(spelt, stdout);
}

void hp_print_reply(const char *prefix, const char *reply)
{
    g_autoptr(json_t) message = hp_reply_parse(reply);
    g_autoptr(GString) text = g_string_new(hp_json_get_string(message, "content"));
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        g_autofree char *arguments = hp_json_spaced_dup(json_object_get(function, "arguments"));
        g_string_append_printf(text, "%scalls %s %s", text->len ? "\n" : "",
                               hp_json_get_string(function, "name"), arguments);
    }
    hp_print_text(stdout, prefix, text->str);
}

void hp_print_message(const char *indent, const json_t *message)
{
    g_autofree char *prefix = g_strconcat(indent, hp_json_get_string(message, "role"), ": ", NULL);
    g_autofree char *content = hp_json_content_dup(json_object_get(message, "content"));
    g_autofree char *calls =
        json_object_get(message, "tool_calls") ? hp_reply_text_dup(message) : NULL;
    if (calls)
        hp_print_reply(prefix, calls);
    else
        hp_print_text(stdout, prefix, content);
}

void hp_print_judge(const char *judge)
{
    if (judge && !g_str_equal(judge, "none"))
        hp_print_text(stdout, "Success and reward are the word of the judge, ", judge);
}

void hp_print_success(const char *label, const json_t *totals, const json_t *gain)
{
    double n_unjudged = hp_json_get_number(totals, "unjudged");
    if (json_is_null(json_object_get(totals, "success")))
        hp_printf("%-15s no task was scored", label);
    else
        hp_printf("%-15s success %5.1f%% [%.1f, %.1f] of %.0f tasks", label,
                  100 * hp_json_get_number(totals, "success"), hp_interval_percent(totals, 0),
                  hp_interval_percent(totals, 1), hp_json_get_number(totals, "tasks") - n_unjudged);
    if (hp_json_get_number(totals, "truncated") > 0)
        printf(", %.0f truncated", hp_json_get_number(totals, "truncated"));
    if (hp_json_get_number(totals, "errors") > n_unjudged)
        printf(", %.0f with errors", hp_json_get_number(totals, "errors") - n_unjudged);
    if (n_unjudged > 0)
        printf(", leaving out %.0f with no answer from the judge", n_unjudged);
    if (json_is_object(gain))
        printf(", gain %+.1f [%+.1f, %+.1f]", 100 * hp_json_get_number(gain, "gain"),
               hp_interval_percent(gain, 0), hp_interval_percent(gain, 1));
    printf("\n");
}

void hp_print_first_cause(const json_t *summary)
{
    const json_t *outcomes = json_object_get(summary, "outcomes");
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        const json_t *outcome = json_array_get(outcomes, i);
        const char *cause = hp_json_get_string(outcome, "error");
        if (cause) {
            g_autofree char *text =
                g_strjoin(": ", hp_json_get_string(outcome, "task"), cause, NULL);
            hp_print_text(stdout, "  the first that was cut short, ", text);
            return;
        }
    }
}

static void print_held_out(const json_t *stage)
{
    const json_t *history = json_object_get(stage, "history");
    HpStepRecord first = hp_history_step(history, 0);
    HpStepRecord last = hp_history_step(history, json_array_size(history) - 1);
    const json_t *validation = hp_validation_find(json_object_get(stage, "validations"), last.step);
    const json_t *validated = json_object_get(json_object_get(validation, "decision"), "loss");
    double loss = hp_step_record_get(&last, HP_METRIC_HELD_OUT_LOSS);
    if (isnan(loss) && validated)
        loss = json_number_value(validated);
    if (isnan(loss))
        return;
    hp_printf("after %-9s held-out loss %.4f", hp_json_get_string(stage, "method"), loss);
    double before = hp_step_record_get(&first, HP_METRIC_HELD_OUT_LOSS_BEFORE);
    if (!isnan(before))
        printf(", from %.4f", before);
    printf("\n");
}

void hp_print_stage(const json_t *summary, int stage)
{
    const json_t *before = json_object_get(summary, "before");
    const json_t *settings = json_object_get(summary, "settings");
    if (stage == HP_STAGE_START && json_is_object(before)) {
        hp_printf("The %s split, with %s decoding and 95%% intervals:\n",
                  hp_json_get_string(settings, "eval_split"),
                  hp_json_get_string(before, "decoding"));
        hp_print_judge(hp_json_get_string(settings, "judge"));
        hp_print_success("before", before, NULL);
        hp_print_first_cause(before);
    }
    const json_t *row = json_array_get(json_object_get(summary, "stages"), (size_t)stage);
    print_held_out(row);
    if (json_is_object(json_object_get(row, "evaluation"))) {
        g_autofree char *label = g_strconcat("after ", hp_json_get_string(row, "method"), NULL);
        hp_print_success(label, json_object_get(row, "evaluation"), json_object_get(row, "gain"));
        hp_print_first_cause(json_object_get(row, "evaluation"));
    }
}

void hp_print_warnings(const json_t *summary)
{
    const json_t *warnings = json_object_get(summary, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        hp_print_text(stdout, "Warning: ", json_string_value(json_array_get(warnings, i)));
}

void hp_print_verdict(const json_t *summary)
{
    const json_t *sentences = json_object_get(summary, "verdict");
    printf("\n");
    hp_print_warnings(summary);
    for (size_t i = 0; i < json_array_size(sentences); i++)
        hp_print_text(stdout, "", json_string_value(json_array_get(sentences, i)));
}

static void print_field(const char *prefix, const json_t *object, const char *key, bool is_reply)
{
    const char *text = hp_json_get_string(object, key);
    if (text && is_reply)
        hp_print_reply(prefix, text);
    else if (text)
        hp_print_text(stdout, prefix, text);
}

static void print_chat_observation(const char *text)
{
    g_autoptr(json_t) observation = text ? json_loads(text, 0, NULL) : NULL;
    const json_t *tools = json_object_get(observation, "tools"),
                 *messages = json_object_get(observation, "messages");
    g_autofree char *change = hp_observation_describe_dup(observation);
    if (change)
        hp_print_text(stdout, "  next prompt: ", change);
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(tools); i++)
        g_string_append_printf(
            names, "%s%s", i ? ", " : "",
            hp_json_get_string(json_object_get(json_array_get(tools, i), "function"), "name"));
    if (names->len > 0)
        hp_print_text(stdout, "  tools: ", names->str);
    for (size_t i = 0; i < json_array_size(messages); i++)
        hp_print_message("  ", json_array_get(messages, i));
}

void hp_print_episode(const json_t *episode)
{
    const json_t *turns = json_object_get(episode, "turns");
    g_autofree char *heading =
        g_strdup_printf("%s (%s): %s after %zu turns, reward %g, ending %s",
                        hp_json_get_string(episode, "task"), hp_json_get_string(episode, "kind"),
                        json_is_true(json_object_get(episode, "success")) ? "won" : "not won",
                        json_array_size(turns) - 1, hp_json_get_number(episode, "reward"),
                        hp_json_get_string(episode, "ending"));
    hp_print_text(stdout, "\nTask ", heading);
    bool chats = hp_stored_turns_chat(turns);
    for (size_t i = 0; i < json_array_size(turns); i++) {
        const json_t *turn = json_array_get(turns, i);
        print_field("  hint: ", turn, "hint", chats);
        /* An action has its calls in one syntax, whatever the model's, and has no reasoning. */
        bool has_action = chats && hp_json_get_string(turn, "action");
        if (has_action)
            print_field("  thinks: ", turn, "reasoning", false);
        print_field("> ", turn, has_action ? "action" : "text", chats);
        print_field("  the teacher wanted: ", turn, "gold", chats);
        if (chats)
            print_chat_observation(hp_json_get_string(turn, "observation"));
        else
            print_field("  ", turn, "observation", false);
    }
    print_field("lesson: ", episode, "lesson", false);
    print_field("cause: ", episode, "error", false);
}
