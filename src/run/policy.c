#include "run/policy.h"

#include "engine/preview.h"
#include "model/adapter.h"
#include "model/identity.h"
#include "net/hosted/address.h"
#include "run/checkpoint.h"

static const struct {
    const char *name;
    HpTrainMode mode;
} train_modes[] = {{"lora", HP_TRAIN_LORA}, {"full", HP_TRAIN_FULL}};

const char *hp_train_mode_name(size_t index)
{
    return index < G_N_ELEMENTS(train_modes) ? train_modes[index].name : NULL;
}

HpTrainMode hp_train_mode(const HpPolicySettings *settings)
{
    for (size_t i = 0; i < G_N_ELEMENTS(train_modes); i++)
        if (g_strcmp0(settings->train, train_modes[i].name) == 0)
            return train_modes[i].mode;
    return HP_TRAIN_NONE;
}

HpPrecision hp_precision_named(const char *name, HpPrecision fallback)
{
    for (size_t i = 0; hp_precision_name(i); i++)
        if (g_strcmp0(name, hp_precision_name(i)) == 0)
            return (HpPrecision)i;
    return fallback;
}

HpModel *hp_policy_model_open(const HpPolicySettings *settings, HpOrigin origin,
                              HpProgress download, GError **error)
{
    if (hp_is_hosted(settings->model)) {
        g_set_error(error, HP_ERROR, HP_ERROR_USAGE,
                    "this needs a model's weights and tokens, which a hosted model doesn't give");
        return NULL;
    }
    if (origin.model_identity && g_path_is_absolute(settings->model) &&
        !g_file_test(settings->model, G_FILE_TEST_EXISTS)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "the run's base model is not in %s; if it has moved, add model=FOLDER",
                    settings->model);
        return NULL;
    }
    g_autoptr(HpModel) model =
        hp_model_open_as(settings->model, settings->chat_format, download, error);
    if (!model ||
        (origin.model_identity && !hp_model_match_identity(model, origin.model_identity, error)))
        return NULL;
    return g_steal_pointer(&model);
}

/* Whoever names a chat format has settled which template counts. */
static HpAdapter *open_adapter(const HpPolicySettings *settings, const HpModel *model,
                               HpProgress download, GError **error)
{
    g_autoptr(HpAdapter) adapter = hp_adapter_open(settings->adapter, download, error);
    bool fits = adapter && hp_adapter_check_weights(adapter, model, error) &&
                (settings->chat_format || hp_adapter_check_template(adapter, model, error));
    return fits ? g_steal_pointer(&adapter) : NULL;
}

/* Projections that the adapter leaves out stay as the engine made them. */
static bool load_adapter(HpEngine *engine, const HpAdapter *adapter, GError **error)
{
    size_t n_params = 0;
    const HpParam *params = hp_engine_params(engine, &n_params);
    for (const HpParam *param = params; param < params + n_params; param++) {
        if (!hp_tensors_find(adapter->weights, param->name))
            continue;
        size_t n_values = param->rows * param->cols;
        g_autofree float *values = g_new(float, n_values);
        if (!hp_adapter_read(adapter, param->name, param->rows, param->cols, values, error))
            return false;
        hp_engine_write(engine, HP_STATE_WEIGHTS, param->offset, n_values, values);
    }
    return true;
}

static HpAgent *agent_new(const HpPolicy *policy, const HpEnv *env, const HpAgentSettings *settings,
                          GError **error)
{
    return hp_agent_new(policy->engine, policy->model, env, settings, error);
}

static char *identity_dup(const HpPolicy *policy, GError **error)
{
    return hp_model_identity_dup(policy->model, error);
}

static HpEngineInfo info(const HpPolicy *policy)
{
    return hp_engine_info(policy->engine);
}

static void clear_cache(HpPolicy *policy)
{
    hp_engine_clear_cache(policy->engine);
}

static void reset_optimiser(HpPolicy *policy)
{
    size_t n = hp_engine_n_trained(policy->engine);
    hp_engine_write(policy->engine, HP_STATE_MOMENT1, 0, n, NULL);
    hp_engine_write(policy->engine, HP_STATE_MOMENT2, 0, n, NULL);
}

static bool save(const HpPolicy *policy, const char *folder, bool with_moments, GError **error)
{
    if (folder)
        return hp_checkpoint_save(policy->engine, folder, with_moments, error);
    hp_checkpoint_help_save(policy->engine, with_moments);
    return true;
}

static bool load(HpPolicy *policy, const char *folder, bool with_moments, GError **error)
{
    return hp_checkpoint_load(policy->engine, folder, with_moments, error);
}

const HpPolicyOps hp_local_policy_ops = {
    .has_weights = true, agent_new, identity_dup, info, clear_cache, reset_optimiser, save, load};

static void note_quantising(const HpPolicy *policy, HpPrecision asked)
{
    HpPrecision chosen = hp_engine_info(policy->engine).precision;
    if (asked == HP_PRECISION_AUTO && chosen != HP_PRECISION_BF16)
        hp_progress_note("%s doesn't fit the memory budget in bf16, so its weights are quantised "
                         "to %s, which changes its log-probs",
                         policy->model->name, hp_precision_name(chosen));
}

HpPolicy *hp_policy_open(const HpPolicySettings *settings, HpOrigin origin, uint64_t seed,
                         HpProgress download, GError **error)
{
    g_autoptr(HpPolicy) policy = g_new0(HpPolicy, 1);
    policy->ops = &hp_local_policy_ops;
    HpPrecision usual = origin.model_identity ? HP_PRECISION_BF16 : HP_PRECISION_AUTO;
    HpEngineOptions options = {.device = settings->device,
                               .kernels = settings->kernels,
                               .n_threads = settings->threads,
                               .memory_bytes = settings->memory_mb << 20,
                               .max_context = settings->max_context,
                               .chunk_tokens = settings->chunk_tokens,
                               .train = hp_train_mode(settings),
                               .precision = hp_precision_named(settings->precision, usual),
                               .lora_rank = settings->lora_rank,
                               .lora_alpha = (float)settings->lora_alpha,
                               .seed = seed};
    if (!hp_is_hosted(settings->model) &&
        !hp_engine_preview(settings->model, &options, download, error))
        return NULL;
    policy->model = hp_policy_model_open(settings, origin, download, error);
    if (!policy->model)
        return NULL;
    options.n_tokens = policy->model->n_tokens;
    g_autoptr(HpAdapter) adapter = NULL;
    if (settings->adapter && !origin.checkpoint) {
        adapter = open_adapter(settings, policy->model, download, error);
        if (!adapter)
            return NULL;
        options.train = HP_TRAIN_LORA;
        options.lora_rank = adapter->rank;
        options.lora_alpha = (float)adapter->alpha;
    }
    HpWeightSource source = {hp_model_read_rows, policy->model};
    policy->engine = hp_engine_new(&policy->model->config, source, &options, error);
    if (!policy->engine || (adapter && !load_adapter(policy->engine, adapter, error)) ||
        (origin.checkpoint && !hp_checkpoint_load(policy->engine, origin.checkpoint, false, error)))
        return NULL;
    note_quantising(policy, options.precision);
    return g_steal_pointer(&policy);
}

char *hp_policy_context_warning_dup(const HpPolicy *policy, const HpPolicySettings *settings)
{
    if (!policy->ops->has_weights || settings->max_context <= policy->model->config.max_context)
        return NULL;
    return g_strdup_printf(
        "max_context is %zu, but the model holds %zu tokens, so that is the limit.",
        settings->max_context, policy->model->config.max_context);
}

void hp_policy_free(HpPolicy *policy)
{
    if (!policy)
        return;
    g_clear_pointer(&policy->engine, hp_engine_free);
    g_clear_pointer(&policy->model, hp_model_free);
    g_free(policy);
}
