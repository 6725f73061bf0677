#include "engine/head.h"

#include "engine/forward.h"
#include "engine/weights.h"

/* Choices that are all masked, or all not. Their logits lie end to end. */
typedef struct {
    HpEngine *engine;
    bool is_masked;
    size_t n, n_logits;
    HpChoice *choices[HP_MAX_HEAD_ROWS];
    HpPick picks[HP_MAX_HEAD_ROWS];
    int32_t rows[HP_MAX_HEAD_ROWS];
} Block;

static int32_t index_of(const HpEngine *engine, const HpChoice *choice)
{
    if (choice->token < 0)
        return choice->token;
    g_assert((size_t)choice->token < engine->options.n_tokens);
    for (size_t i = 0; i < choice->n_allowed; i++)
        if (choice->allowed[i] == choice->token)
            return (int32_t)i;
    g_assert(choice->n_allowed == 0);
    return choice->token;
}

static void block_add(Block *block, HpChoice *choice)
{
    const HpEngine *engine = block->engine;
    size_t vocab = engine->config.vocab, n_tokens = engine->options.n_tokens;
    g_assert(choice->n_allowed <= vocab);
    HpPick pick = {.offset = block->n_logits,
                   .n = block->is_masked ? choice->n_allowed : n_tokens,
                   .n_padding = block->is_masked ? 0 : vocab - n_tokens,
                   .inverse_temperature = choice->temperature > 0 ? 1 / choice->temperature : 1,
                   .index = index_of(engine, choice),
                   .uniform = choice->uniform};
    block->n_logits += pick.n + pick.n_padding;
    block->choices[block->n] = choice;
    block->rows[block->n] = choice->row;
    block->picks[block->n++] = pick;
}

/* Some of a masked block's logits. Logit i pairs token ids[i] with the block's row owners[i]. */
typedef struct {
    int32_t ids[HP_MASK_ROWS], owners[HP_MASK_ROWS];
    size_t n;
} Stretch;

/* Lists the logits from `first` on, and unpacks their rows of the head into mask_weights. */
static void load_stretch(const Block *block, size_t first, Stretch *stretch)
{
    HpEngine *engine = block->engine;
    stretch->n = MIN(HP_MASK_ROWS, block->n_logits - first);
    for (size_t i = 0, owner = 0; i < stretch->n; i++) {
        while (first + i >= block->picks[owner].offset + block->picks[owner].n)
            owner++;
        stretch->owners[i] = (int32_t)owner;
        stretch->ids[i] = block->choices[owner]->allowed[first + i - block->picks[owner].offset];
        g_assert(stretch->ids[i] >= 0 && (size_t)stretch->ids[i] < engine->options.n_tokens);
    }
    engine->kernels->unpack_rows(engine->device, engine->buffers.mask_weights, engine->head->packed,
                                 stretch->ids, stretch->n);
}

static void masked_logits(const Block *block)
{
    HpEngine *engine = block->engine;
    const HpBuffers *b = &engine->buffers;
    Stretch stretch;
    for (size_t first = 0; first < block->n_logits; first += HP_MASK_ROWS) {
        load_stretch(block, first, &stretch);
        engine->kernels->dot_rows(engine->device,
                                  &(HpRows){b->mask_weights, b->picked_normed, NULL, stretch.owners,
                                            stretch.n, engine->config.hidden, b->logits + first});
    }
}

static void masked_logits_backward(const Block *block)
{
    HpEngine *engine = block->engine;
    const HpBuffers *b = &engine->buffers;
    size_t width = engine->config.hidden;
    engine->kernels->zero(engine->device, b->dpicked, block->n * width * sizeof(float));
    Stretch stretch;
    for (size_t first = 0; first < block->n_logits; first += HP_MASK_ROWS) {
        load_stretch(block, first, &stretch);
        engine->kernels->add_rows(engine->device,
                                  &(HpRows){b->dpicked, b->mask_weights, stretch.owners, NULL,
                                            stretch.n, width, b->logits + first});
        if (engine->head->gradient)
            engine->kernels->add_rows(
                engine->device, &(HpRows){engine->head->gradient, b->picked_normed, stretch.ids,
                                          stretch.owners, stretch.n, width, b->logits + first});
    }
}

static void all_logits_backward(const Block *block)
{
    HpEngine *engine = block->engine;
    const HpBuffers *b = &engine->buffers;
    const HpWeight *head = engine->head;
    engine->kernels->linear(engine->device,
                            &(HpLinear){.y = b->dpicked,
                                        .x = b->logits,
                                        .n_rows = block->n,
                                        .weight = hp_weights_transposed(engine, head),
                                        .is_transposed = hp_reads_transposed(engine)});
    if (head->gradient)
        engine->kernels->outer(engine->device,
                               &(HpOuter){head->gradient, b->logits, b->picked_normed, block->n,
                                          head->rows, head->cols},
                               1);
}

/* Lets each choice that has a sampler of its own draw, before the softmax overwrites the logits. */
static void ask_samplers(Block *block)
{
    HpEngine *engine = block->engine;
    for (size_t i = 0; i < block->n; i++) {
        HpChoice *choice = block->choices[i];
        HpPick *pick = &block->picks[i];
        if (!choice->sampler)
            continue;
        g_autofree float *logits = g_new(float, pick->n);
        engine->kernels->download(engine->device, logits, engine->buffers.logits + pick->offset,
                                  pick->n);
        pick->index = (int32_t)choice->sampler->draw(choice->sampler, logits, choice->allowed,
                                                     pick->n, choice->uniform, &choice->logp);
    }
}

static void block_forward(Block *block, const float *x)
{
    HpEngine *engine = block->engine;
    const HpBuffers *b = &engine->buffers;
    engine->kernels->copy_rows(engine->device, &(HpRows){b->picked, x, NULL, block->rows, block->n,
                                                         engine->config.hidden, NULL});
    hp_rms_norm(engine, engine->final_norm, b->picked, block->n, b->picked_normed);
    if (block->is_masked)
        masked_logits(block);
    else
        engine->kernels->linear(engine->device, &(HpLinear){.y = b->logits,
                                                            .x = b->picked_normed,
                                                            .n_rows = block->n,
                                                            .weight = engine->head->packed});
    ask_samplers(block);
    engine->kernels->softmax(engine->device, &(HpSoftmax){b->logits, block->picks, block->n});
    for (size_t i = 0; i < block->n; i++) {
        HpChoice *choice = block->choices[i];
        int32_t index = block->picks[i].index;
        choice->token = block->is_masked ? choice->allowed[index] : index;
        if (!choice->sampler)
            choice->logp = block->picks[i].logp;
    }
}

static void block_backward(Block *block, const HpChoiceGradient *gradient)
{
    HpEngine *engine = block->engine;
    const HpBuffers *b = &engine->buffers;
    for (size_t i = 0; i < block->n; i++)
        block->picks[i].dlogp = gradient->of(gradient->data, block->choices[i]);
    engine->kernels->softmax_backward(engine->device,
                                      &(HpSoftmax){b->logits, block->picks, block->n});
    if (block->is_masked)
        masked_logits_backward(block);
    else
        all_logits_backward(block);
    HpNorm norm = hp_norm_of(engine, engine->final_norm, b->picked, block->n);
    norm.dy = norm.dx = b->dpicked;
    norm.dweight = engine->final_norm->gradient;
    engine->kernels->norm_backward(engine->device, &norm);
    engine->kernels->add_rows(engine->device, &(HpRows){b->dx, b->dpicked, block->rows, NULL,
                                                        block->n, engine->config.hidden, NULL});
}

void hp_head_run(HpEngine *engine, const float *x, HpChoice *choices, size_t n_choices,
                 const HpChoiceGradient *gradient)
{
    for (int is_masked = 0; is_masked <= 1; is_masked++) {
        Block block = {.engine = engine, .is_masked = is_masked};
        for (size_t i = 0; i < n_choices; i++) {
            if ((choices[i].n_allowed > 0) == block.is_masked)
                block_add(&block, &choices[i]);
            if (block.n == engine->plan.head_rows || (block.n > 0 && i + 1 == n_choices)) {
                block_forward(&block, x);
                if (gradient)
                    block_backward(&block, gradient);
                block.n = block.n_logits = 0;
            }
        }
    }
}
