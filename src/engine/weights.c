#include "engine/weights.h"

#include "engine/block/block.h"

#include <math.h>

static void weight_free(void *data)
{
    g_free(((HpWeight *)data)->name);
    g_free(((HpWeight *)data)->constants);
    g_free(data);
}

/* Takes the weight's name. */
static HpWeight *add_weight(HpEngine *engine, HpWeight fields)
{
    HpWeight *weight = g_memdup2(&fields, sizeof fields);
    g_ptr_array_add(engine->weights, weight);
    if (!weight->is_trained)
        return weight;
    HpParam param = {weight->name, weight->stored_rows, weight->cols, weight->is_vector,
                     engine->n_trained};
    if (weight->first_row == 0)
        g_array_append_val(engine->params, param);
    engine->n_trained += weight->rows * weight->cols;
    return weight;
}

static HpModule *module_of(HpEngine *engine, const HpPart *part)
{
    if (part->kind == HP_BLOCK_NONE)
        return &engine->outer[part->role];
    HpLoadedBlock *block = &engine->blocks[part->block];
    if (!hp_part_is_expert(part))
        return &block->modules[part->role];
    if (!block->experts)
        block->experts = g_malloc0_n(engine->config.experts.n, sizeof *block->experts);
    return &block->experts[part->expert][part->role - HP_EXPERT_GATE];
}

/* An error in a router changes which experts run, and one in DeltaNet's gates builds up along the
 * sequence. Both are small. The head has no later layer to average its errors out. */
static size_t least_bits(const HpPart *part)
{
    switch (part->role) {
    case HP_ROUTER:
    case HP_SHARED_ROUTER:
    case HP_ALPHA:
    case HP_BETA:
    case HP_CONV:
        return 0;
    case HP_EMBEDDING:
    case HP_LAYER_EMBEDDING:
    case HP_HEAD:
        return 8;
    default:
        return part->tensor.is_vector ? 0 : 4;
    }
}

static void add_part(HpEngine *engine, const HpPart *part)
{
    const HpTensor *tensor = &part->tensor;
    bool is_constant = hp_part_is_constant(part);
    HpWeight *weight = add_weight(
        engine,
        (HpWeight){.name = g_strdup(tensor->name),
                   .rows = part->n_rows,
                   .cols = tensor->cols,
                   .first_row = part->first_row,
                   .stored_rows = tensor->rows,
                   .is_vector = tensor->is_vector,
                   .is_trained = engine->options.train == HP_TRAIN_FULL && !is_constant,
                   .is_packed = !tensor->is_vector && part->role != HP_CONV,
                   .is_table = part->role == HP_EMBEDDING || part->role == HP_LAYER_EMBEDDING,
                   .least_bits = least_bits(part),
                   .norm_offset = hp_role_takes_offset(part->role) ? engine->config.norm_offset : 0,
                   .constants = is_constant ? g_new(float, tensor->cols) : NULL});
    HpModule *module = module_of(engine, part);
    *(part->is_bias ? &module->bias : &module->weight) = weight;
}

static HpWeight *add_adapter_matrix(HpEngine *engine, const HpPart *part, char letter, size_t rows,
                                    size_t cols)
{
    return add_weight(engine, (HpWeight){.name = hp_adapter_name_dup(part, letter),
                                         .rows = rows,
                                         .cols = cols,
                                         .stored_rows = rows,
                                         .is_trained = true,
                                         .is_adapter = true,
                                         .is_packed = true});
}

static void add_adapter(HpEngine *engine, const HpPart *part)
{
    HpModule *module = module_of(engine, part);
    size_t rank = engine->options.lora_rank;
    module->down = add_adapter_matrix(engine, part, 'A', rank, module->weight->cols);
    module->up = add_adapter_matrix(engine, part, 'B', module->weight->rows, rank);
    module->weight->is_adapted = true;
}

static const HpRopeTable *rope_of(HpEngine *engine, const HpBlock *shape)
{
    const HpModelConfig *config = &engine->config;
    if (!shape->has_rope)
        return NULL;
    bool has_own = shape->window && config->sliding_rope.theta > 0;
    engine->ropes[has_own] =
        (HpRopeTable){has_own ? &config->sliding_rope : &config->rope, shape->head_dim, NULL};
    return &engine->ropes[has_own];
}

/* Gives a block that has its weights its code, and its places in the cache. */
static void place_block(HpEngine *engine, size_t index, HpBlock shape)
{
    enum { STATE_ALIGNMENT = 16 };
    static const HpBlockOps *const ops[HP_N_BLOCK_KINDS] = {
        [HP_BLOCK_ATTENTION] = &hp_attention_block,
        [HP_BLOCK_DELTA_NET] = &hp_delta_net_block,
        [HP_BLOCK_MAMBA] = &hp_mamba_block,
        [HP_BLOCK_CONVOLUTION] = &hp_convolution_block,
        [HP_BLOCK_MLP] = &hp_mlp_block,
        [HP_BLOCK_EXPERTS] = &hp_experts_block,
        [HP_BLOCK_LAYER_INPUT] = &hp_layer_input_block};
    HpLoadedBlock *block = &engine->blocks[index];
    block->shape = shape;
    block->ops = ops[shape.kind];
    block->place = index > 0 && block[-1].shape.layer == shape.layer ? block[-1].place + 1 : 0;
    block->rope = rope_of(engine, &shape);
    block->page_offset_bytes = engine->page_bytes;
    block->state_offset = engine->state_floats;
    HpBlockNeeds needs = block->ops->needs(engine, block);
    engine->page_bytes += needs.page_bytes;
    if (hp_weight_in(block, HP_CONV))
        engine->state_floats += (needs.state_floats / STATE_ALIGNMENT + 1) * STATE_ALIGNMENT;
}

void hp_weights_describe(HpEngine *engine)
{
    enum { LEAST_PAGE_BYTES = 64 }; /* pages name the tokens even of a model without attention */
    g_autoptr(HpLayout) layout = hp_layout_new(&engine->config);
    const HpPart *parts = &g_array_index(layout->parts, HpPart, 0);
    engine->weights = g_ptr_array_new_with_free_func(weight_free);
    engine->params = g_array_new(FALSE, FALSE, sizeof(HpParam));
    engine->n_blocks = layout->blocks->len;
    engine->blocks = g_new0(HpLoadedBlock, engine->n_blocks);
    for (size_t i = 0; i < layout->parts->len; i++)
        add_part(engine, &parts[i]);
    for (size_t i = 0; engine->options.lora_rank && i < layout->parts->len; i++)
        if (parts[i].module)
            add_adapter(engine, &parts[i]);
    if (engine->config.tied)
        engine->outer[HP_HEAD] = engine->outer[HP_EMBEDDING];
    for (size_t i = 0; i < engine->n_blocks; i++)
        place_block(engine, i, g_array_index(layout->blocks, HpBlock, i));
    engine->page_bytes = MAX(engine->page_bytes, LEAST_PAGE_BYTES);
}

void hp_weights_set_bits(HpEngine *engine)
{
    size_t bits = engine->plan.precision == HP_PRECISION_INT4 ? 4 : 8;
    for (size_t i = 0; i < engine->weights->len; i++) {
        HpWeight *weight = engine->weights->pdata[i];
        bool is_quantised = weight->least_bits && engine->plan.precision != HP_PRECISION_BF16;
        weight->bits = is_quantised ? MAX(bits, weight->least_bits) : 0;
    }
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
    if (weight->constants)
        return source.read(source.data, weight->name, 1, weight->cols, 0, 1, weight->constants,
                           error);
    size_t part = HP_STAGED_ROWS;
    g_autofree float *rows = g_new(float, MIN(part, weight->rows) * weight->cols);
    for (size_t first = 0; first < weight->rows; first += part) {
        size_t n = MIN(part, weight->rows - first);
        if (!source.read(source.data, weight->name, weight->stored_rows, weight->cols,
                         weight->first_row + first, n, rows, error))
            return false;
        float *to = weight->values ? weight->values + first * weight->cols : engine->buffers.staged;
        engine->kernels->upload(engine->device, to, rows, n * weight->cols);
        HpPack pack = {weight->packed, to, first, n};
        if (weight->bits)
            engine->kernels->quantised()->pack(engine->device, &pack, weight->bits);
        else if (!weight->values)
            engine->kernels->pack(engine->device, &pack);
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
    hp_engine_clear_cache(engine);
}

void hp_weights_prepare(HpEngine *engine, bool for_backward)
{
    bool transposes = for_backward && engine->transposed_is_stale;
    for (size_t i = 0; (engine->packed_is_stale || transposes) && i < engine->weights->len; i++) {
        const HpWeight *weight = engine->weights->pdata[i];
        if (engine->packed_is_stale && weight->is_trained && weight->is_packed)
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

void hp_weights_unpack_rows(HpEngine *engine, const HpWeight *weight, const int32_t *rows, size_t n,
                            float *to)
{
    const HpKernels *kernels = engine->kernels;
    if (weight->bits)
        kernels->quantised()->unpack_rows(engine->device, to, weight->packed, rows, n,
                                          weight->bits);
    else
        kernels->unpack_rows(engine->device, to, weight->packed, rows, n);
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
