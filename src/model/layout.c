/* Lists the blocks and tensors that a config calls for. Stored runs depend on the tensors' order.
 */
#include "model/layout.h"

#include "model/arch/family.h"

#include <string.h>

typedef struct {
    const HpModelConfig *config;
    HpLayout *layout;
    HpBlock block; /* the one being listed */
} Builder;

/* ---- Names ---- */

const char *hp_layout_prefix(const HpModelConfig *config)
{
    if (config->prefix)
        return config->prefix;
    return config->is_multimodal ? "model.language_model." : "model.";
}

char *hp_layout_embedding_dup(const HpModelConfig *config)
{
    return g_strconcat(hp_layout_prefix(config),
                       hp_name_find(config, HP_BLOCK_NONE, HP_EMBEDDING).name, "weight", NULL);
}

char *hp_layout_head_dup(const HpModelConfig *config)
{
    bool is_nested = g_str_has_prefix(hp_layout_prefix(config), "language_model.");
    return g_strdup(is_nested ? "language_model.lm_head.weight" : "lm_head.weight");
}

char *hp_adapter_name_dup(const HpPart *part, char matrix)
{
    return g_strdup_printf("base_model.model.%s.lora_%c.weight", part->module, matrix);
}

/* `layers` is what the list of layers is called. The layout owns the result. */
static char *spell(const Builder *builder, const char *prefix, const char *layers, const char *name,
                   const HpPart *part)
{
    g_autoptr(GString) whole = g_string_new(prefix);
    if (builder->block.kind != HP_BLOCK_NONE)
        g_string_append_printf(whole, "%s.%zu.", layers, builder->block.layer);
    for (const char *at = name; *at; at++) {
        if (*at == '#')
            g_string_append_printf(whole, "%zu", part->expert);
        else
            g_string_append_c(whole, *at);
    }
    if (g_str_has_suffix(name, "."))
        g_string_append(whole, part->is_bias ? "bias" : "weight");
    return g_string_chunk_insert(builder->layout->names, whole->str);
}

/* ---- Parts ---- */

/* `part` has its role and shape. `name` is NULL for the role's own. The result is lent until the
 * next part is added. */
static HpPart *add_part(Builder *builder, HpPart part, const char *name)
{
    HpName names = hp_name_find(builder->config, builder->block.kind, part.role);
    part.kind = builder->block.kind;
    part.block = builder->layout->blocks->len;
    part.n_rows = part.n_rows ? part.n_rows : part.tensor.rows;
    part.tensor.name = spell(builder, hp_layout_prefix(builder->config), "layers",
                             name ? name : names.name, &part);
    part.gguf_name = spell(builder, "", "blk", names.gguf_name, &part);
    GArray *parts = g_array_append_val(builder->layout->parts, part);
    return &g_array_index(parts, HpPart, parts->len - 1);
}

static void add_vector(Builder *builder, HpRole role, size_t size)
{
    add_part(builder, (HpPart){.tensor = {NULL, 1, size, true}, .role = role}, NULL);
}

static HpPart *add_matrix(Builder *builder, HpRole role, size_t rows, size_t cols)
{
    return add_part(builder, (HpPart){.tensor = {NULL, rows, cols, false}, .role = role}, NULL);
}

static void add_bias(Builder *builder, HpRole role, size_t size, bool has_bias)
{
    if (has_bias)
        add_part(builder, (HpPart){.tensor = {NULL, 1, size, true}, .role = role, .is_bias = true},
                 NULL);
}

/* A projection that LoRA adapts. transformers may call its module otherwise than the checkpoint. */
static void add_linear(Builder *builder, HpRole role, size_t rows, size_t cols, bool has_bias)
{
    HpPart *part = add_matrix(builder, role, rows, cols);
    char *module =
        spell(builder, builder->config->is_multimodal ? "model.language_model." : "model.",
              "layers", hp_name_find(builder->config, part->kind, role).name, part);
    *strrchr(module, '.') = '\0';
    part->module = module;
    add_bias(builder, role, rows, has_bias);
}

/* ---- Blocks that mix tokens ---- */

static bool shares_keys(const Builder *builder)
{
    return builder->block.layer + builder->config->n_shared_kv_layers >= builder->config->n_layers;
}

/* The last block of its kind that has keys of its own. */
static size_t find_kv_block(const Builder *builder)
{
    const GArray *blocks = builder->layout->blocks;
    for (size_t i = blocks->len; shares_keys(builder) && i-- > 0;) {
        const HpBlock *block = &g_array_index(blocks, HpBlock, i);
        if (block->kind == HP_BLOCK_ATTENTION && block->window == builder->block.window)
            return block->kv_block;
    }
    return blocks->len;
}

static void add_attention(Builder *builder)
{
    const HpModelConfig *c = builder->config;
    HpBlock *block = &builder->block;
    bool is_full = c->layers[block->layer].mixer == HP_MIXER_ATTENTION;
    block->head_dim = is_full && c->full_head_dim ? c->full_head_dim : c->head_dim;
    block->n_kv_heads = is_full && c->full_kv_heads ? c->full_kv_heads : c->n_kv_heads;
    block->window = is_full ? 0 : c->window;
    block->has_rope = !c->layers[block->layer].lacks_rope;
    block->kv_block = find_kv_block(builder);
    bool has_keys = block->kv_block == builder->layout->blocks->len;
    size_t queries = c->n_heads * block->head_dim, keys = block->n_kv_heads * block->head_dim;
    add_linear(builder, HP_Q, c->gates_attention ? 2 * queries : queries, c->hidden, c->qkv_bias);
    if (has_keys)
        add_linear(builder, HP_K, keys, c->hidden, c->qkv_bias);
    if (has_keys && !(is_full && c->full_keys_are_values))
        add_linear(builder, HP_V, keys, c->hidden, c->qkv_bias);
    add_linear(builder, HP_OUT, c->hidden, queries, c->out_bias);
    if (c->qk_norm)
        add_vector(builder, HP_Q_NORM, block->head_dim);
    if (c->qk_norm && has_keys)
        add_vector(builder, HP_K_NORM, block->head_dim);
}

static void add_convolution_weights(Builder *builder, size_t width)
{
    add_matrix(builder, HP_CONV, width, builder->config->n_taps);
    add_bias(builder, HP_CONV, width, builder->config->conv_bias);
}

static void add_delta_net(Builder *builder)
{
    const HpModelConfig *c = builder->config;
    size_t keys = c->scan.n_key_heads * c->scan.key_dim;
    size_t values = c->scan.n_heads * c->scan.value_dim;
    add_linear(builder, HP_IN, 2 * keys + values, c->hidden, false);
    add_linear(builder, HP_GATE, values, c->hidden, false);
    add_linear(builder, HP_BETA, c->scan.n_heads, c->hidden, false);
    add_linear(builder, HP_ALPHA, c->scan.n_heads, c->hidden, false);
    add_convolution_weights(builder, 2 * keys + values);
    add_vector(builder, HP_A_LOG, c->scan.n_heads);
    add_vector(builder, HP_DT_BIAS, c->scan.n_heads);
    add_vector(builder, HP_INNER_NORM, c->scan.value_dim);
    add_linear(builder, HP_OUT, c->hidden, values, false);
}

static void add_mamba(Builder *builder)
{
    const HpModelConfig *c = builder->config;
    size_t keys = c->scan.n_key_heads * c->scan.key_dim;
    size_t values = c->scan.n_heads * c->scan.value_dim;
    add_linear(builder, HP_IN, 2 * (keys + values) + c->scan.n_heads, c->hidden, c->recurrent_bias);
    add_convolution_weights(builder, 2 * keys + values);
    add_vector(builder, HP_A_LOG, c->scan.n_heads);
    add_vector(builder, HP_DT_BIAS, c->scan.n_heads);
    add_vector(builder, HP_SKIP, c->scan.n_heads);
    add_vector(builder, HP_INNER_NORM, values);
    /* PEFT refuses to adapt this one, since fused kernels read its weight directly. */
    add_matrix(builder, HP_OUT, c->hidden, values);
    add_bias(builder, HP_OUT, c->hidden, c->recurrent_bias);
}

static void add_convolution(Builder *builder)
{
    const HpModelConfig *c = builder->config;
    add_linear(builder, HP_IN, 3 * c->hidden, c->hidden, c->recurrent_bias);
    add_convolution_weights(builder, c->hidden);
    add_linear(builder, HP_OUT, c->hidden, c->hidden, c->recurrent_bias);
}

/* ---- Blocks that work on each token alone ---- */

/* `gate` is the first of the three roles. */
static void add_mlp_matrices(Builder *builder, HpRole gate, size_t width)
{
    const HpModelConfig *c = builder->config;
    if (c->mlp_type != HP_MLP_SQUARED_RELU)
        add_linear(builder, gate, width, c->hidden, c->mlp_bias);
    add_linear(builder, gate + 1, width, c->hidden, c->mlp_bias);
    add_linear(builder, gate + 2, c->hidden, width, c->mlp_bias);
}

static void add_mlp(Builder *builder)
{
    const HpModelConfig *c = builder->config;
    bool is_wide = c->widens_shared_mlp && shares_keys(builder);
    add_mlp_matrices(builder, HP_GATE, is_wide ? 2 * c->intermediate : c->intermediate);
}

/* Stacked, each expert's gate is followed by its up in one tensor, and the downs lie in another. */
static void add_expert(Builder *builder, HpRole role, size_t expert)
{
    const HpModelConfig *c = builder->config;
    bool is_down = role == HP_EXPERT_DOWN;
    size_t rows = is_down ? c->hidden : c->experts.width;
    HpPart part = {.tensor = {NULL, rows, is_down ? c->experts.width : c->hidden, false},
                   .n_rows = rows,
                   .expert = expert,
                   .role = role};
    if (!c->experts.are_stacked) {
        add_part(builder, part, NULL);
        return;
    }
    part.tensor.rows *= is_down ? c->experts.n : 2 * c->experts.n;
    part.first_row = rows * (is_down ? expert : 2 * expert + (role == HP_EXPERT_UP));
    add_part(builder, part, is_down ? "mlp.experts.down_proj" : "mlp.experts.gate_up_proj");
}

/* LoRA leaves the routers and the routed experts alone, as PEFT's target_modules does. */
static void add_experts(Builder *builder)
{
    const HpModelConfig *c = builder->config;
    add_matrix(builder, HP_ROUTER, c->experts.n, c->hidden);
    if (c->experts.sigmoid_scale > 0)
        add_vector(builder, HP_ROUTER_BIAS, c->experts.n);
    for (size_t i = 0; i < c->experts.n; i++) {
        if (c->mlp_type != HP_MLP_SQUARED_RELU)
            add_expert(builder, HP_EXPERT_GATE, i);
        add_expert(builder, HP_EXPERT_UP, i);
    }
    for (size_t i = 0; i < c->experts.n; i++)
        add_expert(builder, HP_EXPERT_DOWN, i);
    if (c->experts.shared_width)
        add_mlp_matrices(builder, HP_SHARED_GATE, c->experts.shared_width);
    if (c->experts.gates_shared)
        add_matrix(builder, HP_SHARED_ROUTER, 1, c->hidden);
}

static void add_layer_input(Builder *builder)
{
    const HpModelConfig *c = builder->config;
    add_linear(builder, HP_GATE, c->layer_input_dim, c->hidden, false);
    add_linear(builder, HP_OUT, c->hidden, c->layer_input_dim, false);
}

/* ---- The model ---- */

static void add_block(Builder *builder, HpBlockKind kind, size_t layer, bool ends_layer)
{
    static void (*const add_own_parts[HP_N_BLOCK_KINDS])(Builder *) = {
        [HP_BLOCK_ATTENTION] = add_attention,
        [HP_BLOCK_DELTA_NET] = add_delta_net,
        [HP_BLOCK_MAMBA] = add_mamba,
        [HP_BLOCK_CONVOLUTION] = add_convolution,
        [HP_BLOCK_MLP] = add_mlp,
        [HP_BLOCK_EXPERTS] = add_experts,
        [HP_BLOCK_LAYER_INPUT] = add_layer_input};
    const HpModelConfig *c = builder->config;
    if (kind == HP_BLOCK_NONE)
        return;
    builder->block = (HpBlock){.kind = kind, .layer = layer};
    if (kind != HP_BLOCK_LAYER_INPUT)
        add_vector(builder, HP_NORM, c->hidden);
    add_own_parts[kind](builder);
    if (c->post_norms)
        add_vector(builder, HP_POST_NORM, c->hidden);
    if (c->scales_layers && ends_layer)
        add_vector(builder, HP_LAYER_SCALE, 1);
    g_array_append_val(builder->layout->blocks, builder->block);
    builder->block = (HpBlock){0};
}

static void add_layer(Builder *builder, size_t layer)
{
    static const HpBlockKind mixers[HP_MIXER_NONE + 1] = {[HP_MIXER_ATTENTION] = HP_BLOCK_ATTENTION,
                                                          [HP_MIXER_SLIDING] = HP_BLOCK_ATTENTION,
                                                          [HP_MIXER_DELTA_NET] = HP_BLOCK_DELTA_NET,
                                                          [HP_MIXER_MAMBA] = HP_BLOCK_MAMBA,
                                                          [HP_MIXER_CONVOLUTION] =
                                                              HP_BLOCK_CONVOLUTION};
    static const HpBlockKind feeds[HP_FEED_NONE + 1] = {
        [HP_FEED_MLP] = HP_BLOCK_MLP, [HP_FEED_EXPERTS] = HP_BLOCK_EXPERTS};
    const HpModelConfig *c = builder->config;
    add_block(builder, mixers[c->layers[layer].mixer], layer, false);
    add_block(builder, feeds[c->layers[layer].feed_forward], layer, !c->layer_input_dim);
    if (c->layer_input_dim)
        add_block(builder, HP_BLOCK_LAYER_INPUT, layer, true);
}

HpLayout *hp_layout_new(const HpModelConfig *config)
{
    HpLayout *layout = g_new(HpLayout, 1);
    *layout = (HpLayout){g_array_new(FALSE, FALSE, sizeof(HpBlock)),
                         g_array_new(FALSE, FALSE, sizeof(HpPart)), g_string_chunk_new(1 << 14)};
    Builder builder = {.config = config, .layout = layout};
    add_matrix(&builder, HP_EMBEDDING, config->vocab, config->hidden);
    if (config->layer_input_dim) {
        size_t width = config->n_layers * config->layer_input_dim;
        add_matrix(&builder, HP_LAYER_EMBEDDING, config->vocab, width);
        add_matrix(&builder, HP_LAYER_PROJECTION, width, config->hidden);
        add_vector(&builder, HP_INNER_NORM, config->layer_input_dim);
    }
    for (size_t i = 0; i < config->n_layers; i++)
        add_layer(&builder, i);
    add_vector(&builder, HP_NORM, config->hidden);
    g_autofree char *head = hp_layout_head_dup(config);
    if (!config->tied)
        add_matrix(&builder, HP_HEAD, config->vocab, config->hidden)->tensor.name =
            g_string_chunk_insert(layout->names, head);
    return layout;
}

void hp_layout_free(HpLayout *layout)
{
    if (!layout)
        return;
    g_array_unref(layout->blocks);
    g_array_unref(layout->parts);
    g_string_chunk_free(layout->names);
    g_free(layout);
}

static void tensor_clear(void *data)
{
    g_free((char *)((HpTensor *)data)->name);
}

GArray *hp_model_layout_new(const HpModelConfig *config)
{
    g_autoptr(HpLayout) layout = hp_layout_new(config);
    GArray *tensors = g_array_new(FALSE, FALSE, sizeof(HpTensor));
    g_array_set_clear_func(tensors, tensor_clear);
    for (guint i = 0; i < layout->parts->len; i++) {
        HpPart part = g_array_index(layout->parts, HpPart, i);
        if (part.first_row > 0)
            continue;
        part.tensor.name = g_strdup(part.tensor.name);
        g_array_append_val(tensors, part.tensor);
    }
    return tensors;
}
