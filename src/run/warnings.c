#include "run/warnings.h"

#include "agent/tool_schemas.h"
#include "base/cluster.h"
#include "run/step_record.h"

#define RAISE_REPLY_LIMIT "raise max_reply_tokens, or for a hosted agent hosted.max_tokens"

void hp_warnings_add_take(json_t *warnings, char *sentence)
{
    g_autofree char *owned = sentence;
    g_autoptr(json_t) text = owned ? hp_json_string_new(owned) : NULL;
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_equal(json_array_get(warnings, i), text))
            return;
    json_array_append(warnings, text);
}

void hp_warnings_add_plan(json_t *warnings, const json_t *plan)
{
    json_array_extend(warnings, json_object_get(plan, "warnings"));
    const json_t *stages = json_object_get(plan, "stages");
    for (size_t i = 0; i < json_array_size(stages); i++) {
        const json_t *stage = json_array_get(stages, i);
        const json_t *notes = json_object_get(json_object_get(stage, "data"), "notes");
        for (size_t j = 0; j < json_array_size(notes); j++)
            hp_warnings_add_take(warnings,
                                 g_strdup_printf("In the data of stage %zu, %s.", i,
                                                 json_string_value(json_array_get(notes, j))));
    }
}

/* ---- Training ---- */

/* A metric that counts losses, and the one that counts all of their kind. */
static const struct {
    HpMetricId lost, all;
    const char *phrase;
} losses[] = {
    {HP_METRIC_CUT_REPLIES, HP_METRIC_REPLIES,
     "replies were cut off at their token limit: " RAISE_REPLY_LIMIT},
    {HP_METRIC_TRUNCATED, HP_METRIC_EPISODES,
     "episodes outgrew the context: raise max_context, or set context=window"},
    {HP_METRIC_ERRORS, HP_METRIC_EPISODES,
     "episodes broke or got no verdict, and were not trained on"},
    {HP_METRIC_HOSTED_FAILED, HP_METRIC_HOSTED_QUESTIONS,
     "questions to hosted models got no usable reply"},
};

/* Each metric's sum over the stage's steps. */
static json_t *sums_new(const json_t *stage)
{
    json_t *sums = json_object();
    const json_t *history = json_object_get(stage, "history");
    for (size_t i = 0; i < json_array_size(history); i++) {
        json_t *metrics = hp_history_step(history, i).metrics;
        for (void *at = json_object_iter(metrics); at; at = json_object_iter_next(metrics, at)) {
            const char *name = json_object_iter_key(at);
            json_object_set_new(sums, name,
                                json_real(hp_json_get_number(sums, name) +
                                          json_number_value(json_object_iter_value(at))));
        }
    }
    return sums;
}

/* Methods count the recoveries and branches that they give up under names that start alike. */
static char *dropped_dup(json_t *sums, size_t stage)
{
    g_autoptr(GString) causes = g_string_new(NULL);
    for (void *at = json_object_iter(sums); at; at = json_object_iter_next(sums, at)) {
        double n = json_number_value(json_object_iter_value(at));
        if (n > 0 && g_str_has_prefix(json_object_iter_key(at), "dropped_"))
            g_string_append_printf(causes, "%s%.0f under %s", causes->len ? ", " : "", n,
                                   json_object_iter_key(at));
    }
    if (causes->len == 0)
        return NULL;
    return g_strdup_printf("In stage %zu, recoveries or branches were given up: %s.", stage,
                           causes->str);
}

static void add_stage(json_t *warnings, const json_t *stage, size_t index)
{
    const json_t *history = json_object_get(stage, "history");
    for (size_t i = 0; i < G_N_ELEMENTS(losses); i++) {
        double n_lost = hp_history_count(history, losses[i].lost);
        /* A log's lines are counted where it is read. */
        if (n_lost > 0 && !json_object_get(stage, "data"))
            hp_warnings_add_take(warnings,
                                 g_strdup_printf("In stage %zu, %.0f of %.0f %s.", index, n_lost,
                                                 hp_history_count(history, losses[i].all),
                                                 losses[i].phrase));
    }
    g_autoptr(json_t) sums = sums_new(stage);
    hp_warnings_add_take(warnings, dropped_dup(sums, index));
}

/* ---- Evaluation ---- */

/* An evaluation's own line counts the episodes that were truncated or broke. */
static void add_outcomes(json_t *warnings, const json_t *outcomes)
{
    double n_cut = 0, n_replies = 0;
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        n_cut += hp_json_get_number(json_array_get(outcomes, i), "cut_replies");
        n_replies += hp_json_get_number(json_array_get(outcomes, i), "turns");
    }
    if (n_cut > 0)
        hp_warnings_add_take(
            warnings, g_strdup_printf("In evaluation, %.0f of %.0f replies were cut off at their "
                                      "token limit: " RAISE_REPLY_LIMIT ".",
                                      n_cut, n_replies));
}

void hp_warnings_add_evaluation(json_t *warnings, const json_t *evaluation)
{
    add_outcomes(warnings, json_object_get(evaluation, "outcomes"));
}

void hp_warnings_add_results(json_t *warnings, const json_t *summary)
{
    g_autoptr(json_t) outcomes = json_array();
    json_array_extend(outcomes, json_object_get(json_object_get(summary, "before"), "outcomes"));
    const json_t *stages = json_object_get(summary, "stages");
    for (size_t i = 0; i < json_array_size(stages); i++) {
        const json_t *stage = json_array_get(stages, i);
        add_stage(warnings, stage, i);
        json_array_extend(outcomes,
                          json_object_get(json_object_get(stage, "evaluation"), "outcomes"));
    }
    add_outcomes(warnings, outcomes);
}

/* ---- Play ---- */

void hp_warnings_add_unenforced(json_t *warnings, json_t *found)
{
    g_autofree char *keywords = hp_unenforced_text_dup(found);
    if (keywords)
        hp_warnings_add_take(warnings,
                             g_strdup_printf("Decoding doesn't enforce these keywords of the "
                                             "tools' schemas, so calls may break them: %s.",
                                             keywords));
}

void hp_warnings_add_play(json_t *warnings, const HpAgent *agent)
{
    if (!agent)
        return;
    g_autofree char *divergence = hp_env_divergence_dup(agent->env);
    g_autoptr(json_t) all = hp_cluster_merge_take(
        json_pack("{s:o*, s:o*}", "unenforced", json_deep_copy(agent->unenforced), "divergence",
                  divergence ? hp_json_string_new(divergence) : NULL));
    hp_warnings_add_unenforced(warnings, json_object_get(all, "unenforced"));
    hp_warnings_add_take(warnings, g_strdup(hp_json_get_string(all, "divergence")));
}
