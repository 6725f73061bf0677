#include "engine/weights.h"

#include "model/layout.h"

#include <math.h>

static const char *const projection_names[HP_N_PROJECTIONS] = {
    [HP_Q] = "self_attn.q_proj", [HP_K] = "self_attn.k_proj", [HP_V] = "self_attn.v_proj",
    [HP_O] = "self_attn.o_proj", [HP_GATE] = "mlp.gate_proj", [HP_UP] = "mlp.up_proj",
    [HP_DOWN] = "mlp.down_proj"};

static void weight_free(void *data)
{
    g_free(((HpWeight *)data)->name);
    g_free(data);
}

/* Takes the weight's name. */
static HpWeight *add_weight(HpEngine *engine, HpWeight fields)
{
    HpWeight *weight = g_memdup2(&fields, sizeof fields);
    g_ptr_array_add(engine->weights, weight);
    if (weight->is_trained) {
        HpParam param = {weight->name, weight->rows, weight->cols, weight->is_vector,
                         engine->n_trained};
        g_array_append_val(engine->params, param);
        engine->n_trained += weight->rows * weight->cols;
    }
    return weight;
}

static HpWeight *add_adapter(HpEngine *engine, const char *module, char letter, size_t rows,
                             size_t cols)
{
    char *name = g_strdup_printf("base_model.model.%s.lora_%c.weight", module, letter);
    return add_weight(
        engine,
        (HpWeight){
            .name = name, .rows = rows, .cols = cols, .is_trained = true, .is_adapter = true});
}

static HpWeight *find(GHashTable *by_name, const char *prefix, const char *rest)
{
    g_autofree char *name = g_strconcat(prefix, rest, NULL);
    return g_hash_table_lookup(by_name, name);
}

static HpLayer describe_layer(HpEngine *engine, GHashTable *by_name, size_t index)
{
    g_autofree char *prefix = g_strdup_printf("model.layers.%zu.", index);
    HpLayer layer = {.input_norm = find(by_name, prefix, "input_layernorm.weight"),
                     .mlp_norm = find(by_name, prefix, "post_attention_layernorm.weight"),
                     .q_norm = find(by_name, prefix, "self_attn.q_norm.weight"),
                     .k_norm = find(by_name, prefix, "self_attn.k_norm.weight")};
    for (size_t i = 0; i < HP_N_PROJECTIONS; i++) {
        g_autofree char *module = g_strconcat(prefix, projection_names[i], NULL);
        HpProjection *projection = &layer.projections[i];
        projection->weight = find(by_name, module, ".weight");
        projection->bias = find(by_name, module, ".bias");
        size_t rank = engine->options.lora_rank;
        if (rank) {
            projection->down = add_adapter(engine, module, 'A', rank, projection->weight->cols);
            projection->up = add_adapter(engine, module, 'B', projection->weight->rows, rank);
            projection->weight->is_adapted = true;
        }
    }
    return layer;
}

void hp_weights_describe(HpEngine *engine)
{
    engine->weights = g_ptr_array_new_with_free_func(weight_free);
    engine->params = g_array_new(FALSE, FALSE, sizeof(HpParam));
    g_autoptr(GArray) layout = hp_model_layout_new(&engine->config);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < layout->len; i++) {
        const HpTensor *tensor = &g_array_index(layout, HpTensor, i);
        HpWeight *weight =
            add_weight(engine, (HpWeight){.name = g_strdup(tensor->name),
                                          .rows = tensor->rows,
                                          .cols = tensor->cols,
                                          .is_vector = tensor->is_vector,
                                          .is_trained = engine->options.train == HP_TRAIN_FULL});
        g_hash_table_insert(by_name, weight->name, weight);
    }
    engine->embedding = find(by_name, "model.embed_tokens", ".weight");
    engine->head = engine->config.tied ? engine->embedding : find(by_name, "lm_head", ".weight");
    engine->final_norm = find(by_name, "model.norm", ".weight");
    engine->layers = g_new(HpLayer, engine->config.n_layers);
    for (size_t i = 0; i < engine->config.n_layers; i++)
        engine->layers[i] = describe_layer(engine, by_name, i);
}

/* As PEFT does: A is uniform within 1 / sqrt(inputs), and B stays 0. */
static void start_adapter(HpEngine *engine, const HpWeight *weight)
{
    if (!g_str_has_suffix(weight->name, "lora_A.weight"))
        return;
    size_t n = weight->rows * weight->cols;
    g_autofree float *values = g_new(float, n);
    HpRandom random = hp_random_fork_text(hp_random_seed(engine->options.seed), weight->name);
    for (size_t i = 0; i < n; i++)
        values[i] = (float)((2 * hp_random_uniform(&random) - 1) / sqrt((double)weight->cols));
    engine->kernels->upload(engine->device, weight->values, values, n);
}

/* A frozen matrix is packed a few rows at a time, so it is never whole in fp32. */
static bool load_weight(HpEngine *engine, const HpWeight *weight, HpWeightSource source,
                        GError **error)
{
    size_t part = HP_STAGED_ROWS;
    g_autofree float *rows = g_new(float, MIN(part, weight->rows) * weight->cols);
    for (size_t first = 0; first < weight->rows; first += part) {
        size_t n = MIN(part, weight->rows - first);
        if (!source.read(source.data, weight->name, weight->rows, weight->cols, first, n, rows,
                         error))
            return false;
        float *to = weight->values ? weight->values + first * weight->cols : engine->buffers.staged;
        engine->kernels->upload(engine->device, to, rows, n * weight->cols);
        if (!weight->values)
            engine->kernels->pack(engine->device, &(HpPack){weight->packed, to, first, n});
    }
    return true;
}

bool hp_weights_load(HpEngine *engine, HpWeightSource source, GError **error)
{
    size_t offset = 0;
    for (size_t i = 0; i < engine->weights->len; i++) {
        HpWeight *weight = engine->weights->pdata[i];
        if (weight->is_trained) {
            weight->values = engine->states[HP_STATE_WEIGHTS] + offset;
            weight->gradient = engine->states[HP_STATE_GRADIENT] + offset;
            offset += weight->rows * weight->cols;
        }
        if (weight->is_adapter)
            start_adapter(engine, weight);
        else if (!load_weight(engine, weight, source, error))
            return false;
    }
    hp_weights_changed(engine);
    return true;
}

void hp_weights_changed(HpEngine *engine)
{
    engine->packed_is_stale = engine->transposed_is_stale = true;
    g_assert(engine->running.length == 0);
    hp_cache_clear(engine->cache);
}

void hp_weights_prepare(HpEngine *engine, bool for_backward)
{
    bool transposes = for_backward && engine->transposed_is_stale;
    for (size_t i = 0; (engine->packed_is_stale || transposes) && i < engine->weights->len; i++) {
        const HpWeight *weight = engine->weights->pdata[i];
        if (engine->packed_is_stale && weight->is_trained && !weight->is_vector)
            engine->kernels->pack(engine->device,
                                  &(HpPack){weight->packed, weight->values, 0, weight->rows});
        if (transposes && weight->transposed.data &&
            (weight->is_trained || !engine->frozen_are_transposed))
            engine->kernels->transpose(engine->device, weight->transposed, weight->packed);
    }
    engine->packed_is_stale = false;
    if (transposes) {
        engine->transposed_is_stale = false;
        engine->frozen_are_transposed = true;
    }
}

HpMatrix hp_weights_transposed(HpEngine *engine, const HpWeight *weight)
{
    if (weight->transposed.data)
        return weight->transposed;
    if (hp_reads_transposed(engine))
        return (HpMatrix){weight->packed.data, weight->cols, weight->rows, weight->packed.pitch};
    HpMatrix transposed = {engine->buffers.transposed, weight->cols, weight->rows, 0};
    engine->kernels->transpose(engine->device, transposed, weight->packed);
    return transposed;
}
