#include "run/verdict.h"

#include "run/evaluation.h"
#include "run/plateau.h"
#include "run/records.h"

#include <math.h>

static const json_t *stage_at(const json_t *summary, int stage)
{
    return json_array_get(json_object_get(summary, "stages"), (size_t)stage);
}

static int last_stage(const json_t *summary)
{
    return (int)json_array_size(json_object_get(summary, "stages")) - 1;
}

static size_t count_steps(const json_t *stage)
{
    return json_array_size(json_object_get(stage, "history"));
}

static int stage_of(const json_t *place)
{
    return (int)hp_json_get_number(place, "stage");
}

/* ---- Which weights ---- */

static void append_place(GString *text, const json_t *summary, const json_t *place)
{
    const json_t *stage = stage_at(summary, stage_of(place));
    if (!stage)
        g_string_append(text, "the starting weights");
    else
        g_string_append_printf(text, "the weights after step %.0f of stage %d (%s)",
                               hp_json_get_number(place, "step"), stage_of(place),
                               hp_json_get_string(stage, "method"));
}

/* The run's last validation that had a rival; NULL if there is none. */
static const json_t *last_comparison(const json_t *summary)
{
    for (int stage = last_stage(summary); stage >= 0; stage--) {
        const json_t *all = json_object_get(stage_at(summary, stage), "validations");
        const json_t *last = json_array_get(all, json_array_size(all) - 1);
        if (json_object_get(json_object_get(last, "decision"), "rival"))
            return last;
    }
    return NULL;
}

static bool is_same_place(const json_t *a, const json_t *b)
{
    return stage_of(a) == stage_of(b) &&
           hp_json_get_number(a, "step") == hp_json_get_number(b, "step");
}

/* The figures of the winner, and then those of the loser. */
static void append_scores(GString *text, const json_t *decision)
{
    bool is_accepted = json_is_true(json_object_get(decision, "accepted"));
    const char *won[] = {"rival_won", "won"}, *loss[] = {"rival_loss", "loss"};
    if (json_object_get(decision, "loss"))
        g_string_append_printf(text, "a held-out loss of %.4f against %.4f",
                               hp_json_get_number(decision, loss[is_accepted]),
                               hp_json_get_number(decision, loss[!is_accepted]));
    if (json_object_get(decision, "tasks"))
        g_string_append_printf(text, "%s%.0f wins against %.0f on %.0f tasks",
                               json_object_get(decision, "loss") ? ", and " : "",
                               hp_json_get_number(decision, won[is_accepted]),
                               hp_json_get_number(decision, won[!is_accepted]),
                               hp_json_get_number(decision, "tasks"));
}

char *hp_weights_choice_dup(const json_t *summary)
{
    const json_t *weights = json_object_get(summary, "weights"),
                 *comparison = last_comparison(summary);
    const json_t *decision = json_object_get(comparison, "decision");
    const json_t *rival = json_object_get(decision, "rival");
    GString *text = g_string_new("The run stands for ");
    append_place(text, summary, weights);
    bool won_it = comparison && is_same_place(weights, comparison);
    if (!won_it && !(comparison && is_same_place(weights, rival))) {
        bool is_over = json_is_true(json_object_get(summary, "finished"));
        g_string_append(text, stage_of(weights) == HP_STAGE_START && !is_over
                                  ? ", since no later ones have been validated yet."
                                  : ", its latest, which no validation has compared with others.");
        return g_string_free(text, FALSE);
    }
    g_string_append(text, won_it ? ", which did at least as well in validation as "
                                 : ", which validation preferred to ");
    append_place(text, summary, won_it ? rival : comparison);
    g_string_append(text, ": ");
    append_scores(text, decision);
    return g_string_free(g_string_append_c(text, '.'), FALSE);
}

/* ---- Gain and cost ---- */

static char *gain_dup(const json_t *summary)
{
    const json_t *weights = json_object_get(summary, "weights");
    const json_t *gain = json_object_get(weights, "gain");
    g_autofree char *choice = hp_weights_choice_dup(summary);
    if (!json_is_object(gain) || stage_of(weights) == HP_STAGE_START)
        return g_steal_pointer(&choice);
    return g_strdup_printf(
        "Success on the %s split went from %.1f%% to %.1f%%, a change of %+.1f points "
        "[%+.1f, %+.1f]. %s",
        hp_json_get_string(json_object_get(summary, "settings"), "eval_split"),
        100 * hp_json_get_number(json_object_get(summary, "before"), "success"),
        100 * hp_json_get_number(json_object_get(weights, "evaluation"), "success"),
        100 * hp_json_get_number(gain, "gain"), hp_interval_percent(gain, 0),
        hp_interval_percent(gain, 1), choice);
}

static double count_metric(const json_t *summary, HpMetricId metric)
{
    double sum = 0;
    for (int stage = 0; stage <= last_stage(summary); stage++)
        sum += hp_history_count(json_object_get(stage_at(summary, stage), "history"), metric);
    return sum;
}

static double count_tokens(const json_t *stage)
{
    double sum = 0;
    for (size_t i = 0; i < count_steps(stage); i++)
        sum += (double)hp_history_step(json_object_get(stage, "history"), i).forward_tokens;
    return sum;
}

/* Of training and validation. */
static double count_seconds(const json_t *summary)
{
    double sum = hp_json_get_number(json_object_get(summary, "start_validation"), "seconds");
    for (int index = 0; index <= last_stage(summary); index++) {
        const json_t *stage = stage_at(summary, index);
        const json_t *validations = json_object_get(stage, "validations");
        for (size_t i = 0; i < count_steps(stage); i++)
            sum += hp_history_step(json_object_get(stage, "history"), i).seconds;
        for (size_t i = 0; i < json_array_size(validations); i++)
            sum += hp_json_get_number(json_array_get(validations, i), "seconds");
    }
    return sum;
}

char *hp_duration_dup(double seconds)
{
    if (seconds < 120)
        return g_strdup_printf("%.0f s", seconds);
    return seconds < 7200 ? g_strdup_printf("%.0f min", seconds / 60)
                          : g_strdup_printf("%.0f h", seconds / 3600);
}

static char *cost_dup(const json_t *summary)
{
    g_autofree char *time = hp_duration_dup(count_seconds(summary));
    double n_tokens = 0;
    for (int stage = 0; stage <= last_stage(summary); stage++)
        n_tokens += count_tokens(stage_at(summary, stage));
    double n_hosted = count_metric(summary, HP_METRIC_HOSTED_TOKENS);
    g_autofree char *hosted = g_strdup_printf(", for %.0f hosted tokens", n_hosted);
    return g_strdup_printf("Training and validation took %s, and training %.0f computed tokens and "
                           "%.0f teacher calls%s.",
                           time, n_tokens, count_metric(summary, HP_METRIC_TEACHER_CALLS),
                           n_hosted > 0 ? hosted : "");
}

/* ---- What to do next ---- */

/* The last stage, which is the one to change. */
typedef struct {
    const json_t *summary, *stage, *history, *validations;
    int index;
    double n_episodes;
} Case;

static double setting(const Case *c, const char *key, bool of_stage)
{
    g_autofree char *name =
        of_stage ? g_strdup_printf("stages.%d.%s", c->index, key) : g_strdup(key);
    const char *text = hp_json_get_string(json_object_get(c->summary, "settings"), name);
    return g_strcmp0(text, "true") == 0 ? 1 : text ? g_ascii_strtod(text, NULL) : 0;
}

/* Over the later half of the steps that have it; NAN if none has. */
static double recent_mean(const Case *c, HpMetricId metric)
{
    double sum = 0, n = 0;
    for (size_t i = json_array_size(c->history) / 2; i < json_array_size(c->history); i++) {
        HpStepRecord step = hp_history_step(c->history, i);
        sum += hp_step_record_count(&step, metric);
        n += !isnan(hp_step_record_get(&step, metric));
    }
    return n > 0 ? sum / n : NAN;
}

/* Causes that keep any method from learning. */
static char *obstacle_dup(const Case *c)
{
    double cut = hp_history_count(c->history, HP_METRIC_TRUNCATED) / c->n_episodes;
    double broken = hp_history_count(c->history, HP_METRIC_ERRORS) / c->n_episodes;
    bool is_sft = g_strcmp0(hp_json_get_string(c->stage, "method"), "sft") == 0;
    if (broken > 0.25)
        return g_strdup_printf("%.0f%% of the episodes broke: `hairpin check` tries the env.",
                               100 * broken);
    if (cut > 0.25)
        return g_strdup_printf("%.0f%% of the episodes outgrew the context: raise max_context, or "
                               "set context=window.",
                               100 * cut);
    if (recent_mean(c, HP_METRIC_HOSTED_FAILED) > recent_mean(c, HP_METRIC_HOSTED_QUESTIONS) / 4)
        return g_strdup("A hosted model gave no usable answer to many questions: raise "
                        "hosted.max_tokens, or set another teacher.");
    if (recent_mean(c, HP_METRIC_RESOLVED) < 0.5)
        return g_strdup("Most of the teacher's actions were not allowed ones: set instructions, or "
                        "another teacher.");
    if (recent_mean(c, HP_METRIC_SUCCESS) < 0.02 && !(recent_mean(c, HP_METRIC_SOLVED) >= 0.05))
        return g_strdup(is_sft ? "The teacher won almost none of its episodes: raise max_turns, or "
                                 "set another teacher."
                               : "Almost no episode was won, which leaves little to learn from: "
                                 "start with sft from a teacher or logs, or raise max_turns.");
    return NULL;
}

static char *stall_dup(const Case *c, const json_t *last)
{
    enum { DIP_STEPS = 32 };
    const json_t *decision = json_object_get(last, "decision");
    double n_tasks = hp_json_get_number(decision, "tasks");
    double won = hp_json_get_number(decision, "won") / n_tasks;
    double rival = hp_json_get_number(decision, "rival_won") / n_tasks;
    if (rival >= 0.97)
        return g_strdup("The agent already won nearly every task: it needs harder ones in env.");
    if (json_object_get(c->stage, "data"))
        return g_strdup_printf("The data of stage %d did not help: check that it shows good "
                               "episodes of this task, or lower stages.%d.lr.",
                               c->index, c->index);
    if (recent_mean(c, HP_METRIC_CONFIRMED) < 0.1)
        return g_strdup("The teacher's advice seldom led to a win: set a stronger teacher, or "
                        "instructions.");
    if (count_steps(c->stage) < DIP_STEPS)
        return g_strdup_printf("Stage %d is short, and methods often dip before they gain: leave "
                               "out stages.%d.steps, or raise its limits.",
                               c->index, c->index);
    if (recent_mean(c, HP_METRIC_SUCCESS) > won + 0.2)
        return g_strdup("Training tasks are won far more often than held-out ones: the train split "
                        "of env needs more tasks.");
    if (won < rival - 0.1)
        return g_strdup_printf("Stage %d made the agent worse: try stages.%d.lr=%.2g.", c->index,
                               c->index, setting(c, "lr", true) / 3);
    return g_strdup_printf("Stage %d brought no gain: try another stages.%d.method, or a larger "
                           "model.",
                           c->index, c->index);
}

/* A policy that is sure of a wrong action never tries the right one, and so can't learn it. A group
 * of one is equal whatever the policy does. */
static bool has_stopped_exploring(const Case *c, const json_t *last)
{
    return setting(c, "group", true) > 1 && recent_mean(c, HP_METRIC_EQUAL_GROUPS) > 0.9 &&
           recent_mean(c, HP_METRIC_SUCCESS) < 0.9 && hp_json_get_number(last, "success") < 0.9;
}

/* The key that ended the stage. */
static char *limit_dup(const Case *c)
{
    double n_calls = setting(c, "max_teacher_calls", false),
           minutes = setting(c, "max_minutes", false);
    double budget = setting(c, "budget_tokens", true);
    if (minutes > 0 && count_seconds(c->summary) >= 60 * minutes)
        return g_strdup("max_minutes");
    if (n_calls > 0 && count_metric(c->summary, HP_METRIC_TEACHER_CALLS) >= n_calls)
        return g_strdup("max_teacher_calls");
    bool is_spent = budget > 0 && count_tokens(c->stage) >= budget;
    bool is_sft = g_strcmp0(hp_json_get_string(c->stage, "method"), "sft") == 0;
    return g_strdup_printf("stages.%d.%s", c->index,
                           is_spent                            ? "budget_tokens"
                           : json_object_get(c->stage, "data") ? "epochs"
                           : is_sft                            ? "episodes"
                                                               : "steps");
}

static bool any_gained(const json_t *validations)
{
    for (size_t i = 0; i < json_array_size(validations); i++)
        if (hp_decision_is_gain(json_object_get(json_array_get(validations, i), "decision")))
            return true;
    return false;
}

/* NULL where there is nothing to advise. */
static char *advice_dup(const json_t *summary)
{
    const json_t *stage = stage_at(summary, last_stage(summary));
    Case c = {summary,
              stage,
              json_object_get(stage, "history"),
              json_object_get(stage, "validations"),
              last_stage(summary),
              fmax(hp_history_count(json_object_get(stage, "history"), HP_METRIC_EPISODES), 1)};
    const json_t *last = json_array_get(c.validations, json_array_size(c.validations) - 1);
    const json_t *decision = json_object_get(last, "decision");
    if (!json_is_true(json_object_get(summary, "finished")))
        return g_strdup("The run is unfinished: `hairpin resume` goes on with it.");
    char *obstacle = obstacle_dup(&c);
    if (obstacle || !json_object_get(decision, "rival"))
        return obstacle;
    if (has_stopped_exploring(&c, last))
        return g_strdup_printf("The attempts at a task now end alike, even where they lose, which "
                               "teaches nothing: train again with a larger stages.%d.group.",
                               c.index);
    if (!any_gained(c.validations))
        return stall_dup(&c, last);
    bool is_cut_short = hp_decision_is_gain(decision) &&
                        !hp_plateau_find(c.validations, c.history) &&
                        !(hp_json_get_number(last, "success") >= 0.97);
    g_autofree char *key = limit_dup(&c);
    return is_cut_short ? g_strdup_printf("It was still gaining at its end: raise %s.", key) : NULL;
}

json_t *hp_verdict_new(const json_t *summary)
{
    g_autofree char *gain = gain_dup(summary), *cost = cost_dup(summary);
    g_autofree char *advice = advice_dup(summary);
    return json_pack("[o, s, s*]", hp_json_string_new(gain), cost, advice);
}
