#include "export/export.h"

#include "agent/thought.h"
#include "export/data.h"
#include "export/merge_gap.h"
#include "export/model_card.h"
#include "export/swebench.h"
#include "export/weights.h"
#include "recipe/target.h"
#include "run/checkpoint.h"
#include "run/summary.h"

typedef struct {
    const char *dtype;
    const HpTarget *target;
    const char *out;
    json_t *result; /* a format may add numbers to it */
} Export;

/* Of the base model that the run was trained on. */
static HpPrecision precision_of(const HpTarget *target)
{
    return hp_precision_named(target->recipe.policy.precision, HP_PRECISION_BF16);
}

static HpModel *open_base(const HpTarget *target, GError **error)
{
    if (!target->checkpoint) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s has no trained weights to export there",
                    hp_store_get_folder(target->store));
        return NULL;
    }
    if (!hp_target_note_weights(target, error))
        return NULL;
    hp_target_note_warnings(target);
    if (precision_of(target) != HP_PRECISION_BF16)
        hp_progress_note("the run's base model was quantised to %s, but the export goes with the "
                         "original weights, so its log-probs differ: evaluate it again",
                         hp_precision_name(precision_of(target)));
    g_autoptr(HpModel) base = hp_policy_model_open(
        &target->recipe.policy, hp_target_get_origin(target), hp_progress_download(), error);
    if (!base || !hp_checkpoint_verify(target->checkpoint, false, error))
        return NULL;
    return g_steal_pointer(&base);
}

static char *card_dup(const HpTarget *target, bool is_adapter, GError **error)
{
    g_autoptr(json_t) summary = hp_run_summary_new(target->store, error);
    return summary ? hp_model_card_dup(summary, target->position, is_adapter) : NULL;
}

static HpTrainedWeights trained_weights(const HpTarget *target, const char *path, const char *card)
{
    const HpPolicySettings *settings = &target->recipe.policy;
    bool is_lora = hp_train_mode(settings) == HP_TRAIN_LORA;
    return (HpTrainedWeights){path, is_lora ? settings->lora_rank : 0, (float)settings->lora_alpha,
                              card, target->recipe.agent.thinking};
}

static bool export_peft(const Export *export, GError **error)
{
    g_autoptr(HpModel) base = open_base(export->target, error);
    g_autofree char *card = base ? card_dup(export->target, true, error) : NULL;
    if (!card)
        return false;
    g_autofree char *path = hp_checkpoint_weights_path_dup(export->target->checkpoint);
    HpTrainedWeights trained = trained_weights(export->target, path, card);
    return hp_export_peft(base, &trained, export->out, error);
}

static bool export_hf(const Export *export, GError **error)
{
    const char *dtype = export->dtype ? export->dtype : "bf16";
    bool is_bf16 = g_str_equal(dtype, "bf16");
    if (!is_bf16 && !g_str_equal(dtype, "fp32"))
        return hp_fail(error, HP_ERROR_USAGE,
                       "with --format hf, --dtype must be bf16 or fp32, not \"%s\"", dtype);
    g_autoptr(HpModel) base = open_base(export->target, error);
    g_autofree char *card = base ? card_dup(export->target, false, error) : NULL;
    if (!card)
        return false;
    g_autofree char *path = hp_checkpoint_weights_path_dup(export->target->checkpoint);
    HpTrainedWeights trained = trained_weights(export->target, path, card);
    if (!hp_export_hf(base, &trained, is_bf16 ? HP_DTYPE_BF16 : HP_DTYPE_F32, export->out, error))
        return false;
    bool is_exact = !is_bf16 && precision_of(export->target) == HP_PRECISION_BF16;
    if (is_exact || !trained.lora_rank)
        return true;
    return hp_measure_merge_gap(export->target, export->out, export->result, error);
}

static bool find_ggml_type(const char *dtype, HpGgmlType *type, GError **error)
{
    static const struct {
        const char *name;
        HpGgmlType type;
    } types[] = {{"bf16", HP_GGML_BF16}, {"fp32", HP_GGML_F32}, {"q8_0", HP_GGML_Q8_0}};
    /* llama.cpp spells it both q8_0 and Q8_0. */
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (g_ascii_strcasecmp(dtype, types[i].name) == 0) {
            *type = types[i].type;
            return true;
        }
    }
    return hp_fail(error, HP_ERROR_USAGE, "--dtype must be bf16, fp32 or q8_0, not \"%s\"", dtype);
}

static bool export_gguf(const Export *export, GError **error)
{
    const HpTarget *target = export->target;
    HpGgufOptions options = {.temperature = target->recipe.agent.eval_temperature,
                             .max_context = target->recipe.policy.max_context};
    if (!find_ggml_type(export->dtype ? export->dtype : "bf16", &options.type, error))
        return false;
    g_autoptr(HpModel) base = open_base(target, error);
    g_autoptr(json_t) summary = base ? hp_run_summary_new(target->store, error) : NULL;
    if (!summary)
        return false;
    options.thinks = hp_thinking_is_on(base, target->recipe.agent.thinking);
    g_autofree char *card = hp_gguf_card_dup(summary, target->position, base, &options);
    g_autofree char *path = hp_checkpoint_weights_path_dup(target->checkpoint);
    HpTrainedWeights trained = trained_weights(target, path, card);
    return hp_export_gguf(base, &trained, &options, export->out, error);
}

typedef bool (*LineWriter)(HpStore *store, const HpModel *model, const char *out, size_t *n_lines,
                           GError **error);

static bool export_lines(const Export *export, LineWriter write, GError **error)
{
    const HpTarget *target = export->target;
    if (target->names_stage)
        return hp_fail(error, HP_ERROR_USAGE,
                       "this format covers the whole run, so leave out @STAGE");
    bool is_text = write == hp_export_dpo && hp_is_hosted(target->recipe.policy.model);
    g_autoptr(HpModel) model =
        is_text ? NULL
                : hp_policy_model_open(&target->recipe.policy, hp_target_get_origin(target),
                                       hp_progress_download(), error);
    size_t n_lines = 0;
    if ((!model && !is_text) || !write(target->store, model, export->out, &n_lines, error))
        return false;
    json_object_set_new(export->result, "lines", json_integer((json_int_t)n_lines));
    return true;
}

static bool export_sft(const Export *export, GError **error)
{
    return export_lines(export, hp_export_sft, error);
}

static bool export_dpo(const Export *export, GError **error)
{
    return export_lines(export, hp_export_dpo, error);
}

static bool export_swebench(const Export *export, GError **error)
{
    HpPredictionCounts counts;
    if (!hp_export_swebench(export->target->store, hp_target_evaluation_stage(export->target),
                            export->out, &counts, error))
        return false;
    json_object_update_new(export->result,
                           json_pack("{s:I, s:I, s:I}", "lines", (json_int_t)counts.n_lines,
                                     "empty", (json_int_t)counts.n_empty, "left_out",
                                     (json_int_t)counts.n_left_out));
    return true;
}

static const struct {
    const char *name;
    bool (*write)(const Export *export, GError **error);
    bool takes_dtype;
} formats[] = {
    {"hf", export_hf, true},    {"peft", export_peft, false}, {"gguf", export_gguf, true},
    {"sft", export_sft, false}, {"dpo", export_dpo, false},   {"swebench", export_swebench, false},
};

json_t *hp_export(const HpExportRequest *request, GError **error)
{
    size_t chosen = 0;
    while (chosen < G_N_ELEMENTS(formats) && g_strcmp0(request->format, formats[chosen].name) != 0)
        chosen++;
    if (chosen == G_N_ELEMENTS(formats) || !request->out) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "export needs --format " HP_EXPORT_FORMATS " and --out PATH");
        return NULL;
    }
    if (!formats[chosen].takes_dtype && request->dtype) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE, "--dtype is for --format hf and gguf alone");
        return NULL;
    }

    g_autoptr(HpTarget) target =
        hp_target_open_run_with(request->run, request->overrides, HP_KEYS_BASE_MODEL, error);
    if (!target)
        return NULL;
    g_autoptr(json_t) result =
        json_pack("{s:s, s:o}", "format", request->format, "out", hp_json_string_new(request->out));
    Export export = {request->dtype, target, request->out, result};
    return formats[chosen].write(&export, error) ? g_steal_pointer(&result) : NULL;
}
