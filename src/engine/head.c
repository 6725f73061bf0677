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
} Group;

static const HpWeight *head_of(const HpEngine *engine)
{
    return engine->outer[HP_HEAD].weight;
}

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

static void group_add(Group *group, HpChoice *choice)
{
    const HpEngine *engine = group->engine;
    size_t vocab = engine->config.vocab, n_tokens = engine->options.n_tokens;
    g_assert(choice->n_allowed <= vocab);
    HpPick pick = {.offset = group->n_logits,
                   .n = group->is_masked ? choice->n_allowed : n_tokens,
                   .n_padding = group->is_masked ? 0 : vocab - n_tokens,
                   .inverse_temperature = choice->temperature > 0 ? 1 / choice->temperature : 1,
                   .index = index_of(engine, choice),
                   .uniform = choice->uniform};
    group->n_logits += pick.n + pick.n_padding;
    group->choices[group->n] = choice;
    group->rows[group->n] = choice->row;
    group->picks[group->n++] = pick;
}

/* Some of a masked group's logits. Logit i pairs token ids[i] with the group's row owners[i]. */
typedef struct {
    int32_t ids[HP_MASK_ROWS], owners[HP_MASK_ROWS];
    size_t n;
} Stretch;

/* Lists the logits from `first` on, and unpacks their rows of the head into mask_weights. */
static void load_stretch(const Group *group, size_t first, Stretch *stretch)
{
    HpEngine *engine = group->engine;
    stretch->n = MIN(HP_MASK_ROWS, group->n_logits - first);
    for (size_t i = 0, owner = 0; i < stretch->n; i++) {
        while (first + i >= group->picks[owner].offset + group->picks[owner].n)
            owner++;
        stretch->owners[i] = (int32_t)owner;
        stretch->ids[i] = group->choices[owner]->allowed[first + i - group->picks[owner].offset];
        g_assert(stretch->ids[i] >= 0 && (size_t)stretch->ids[i] < engine->options.n_tokens);
    }
    hp_weights_unpack_rows(engine, head_of(engine), stretch->ids, stretch->n,
                           engine->buffers.mask_weights);
}

static void masked_logits(const Group *group)
{
    HpEngine *engine = group->engine;
    const HpBuffers *b = &engine->buffers;
    Stretch stretch;
    for (size_t first = 0; first < group->n_logits; first += HP_MASK_ROWS) {
        load_stretch(group, first, &stretch);
        engine->kernels->dot_rows(engine->device,
                                  &(HpRows){b->mask_weights, b->picked_normed, NULL, stretch.owners,
                                            stretch.n, engine->config.hidden, b->logits + first});
    }
}

static void masked_logits_backward(const Group *group)
{
    HpEngine *engine = group->engine;
    const HpBuffers *b = &engine->buffers;
    size_t width = engine->config.hidden;
    engine->kernels->zero(engine->device, b->dpicked, group->n * width * sizeof(float));
    Stretch stretch;
    for (size_t first = 0; first < group->n_logits; first += HP_MASK_ROWS) {
        load_stretch(group, first, &stretch);
        engine->kernels->add_rows(engine->device,
                                  &(HpRows){b->dpicked, b->mask_weights, stretch.owners, NULL,
                                            stretch.n, width, b->logits + first});
        if (head_of(engine)->gradient)
            engine->kernels->add_rows(
                engine->device, &(HpRows){head_of(engine)->gradient, b->picked_normed, stretch.ids,
                                          stretch.owners, stretch.n, width, b->logits + first});
    }
}

/* logits = cap tanh(logits / cap). The two factors cancel in the gradient. */
static void cap_logits(const Group *group)
{
    HpEngine *engine = group->engine;
    const HpBuffers *b = &engine->buffers;
    size_t n_rows = group->is_masked ? 1 : group->n, width = group->n_logits / n_rows;
    hp_scale(engine, n_rows, width, 1 / engine->config.logit_cap, b->logits, NULL, b->uncapped);
    hp_glu(engine, HP_TANH, group->n_logits, b->uncapped, NULL, b->logits);
    hp_scale(engine, n_rows, width, engine->config.logit_cap, b->logits, NULL, b->logits);
}

static void cap_logits_backward(const Group *group)
{
    HpEngine *engine = group->engine;
    const HpBuffers *b = &engine->buffers;
    size_t n_rows = group->is_masked ? 1 : group->n;
    hp_glu_backward(engine, HP_TANH, group->n_logits, b->uncapped, NULL, b->logits);
    hp_scale(engine, n_rows, group->n_logits / n_rows, 1, b->uncapped, NULL, b->logits);
}

static HpNorm final_norm(const Group *group)
{
    const HpEngine *engine = group->engine;
    return hp_norm_of(engine, engine->outer[HP_NORM].weight, engine->buffers.picked, group->n);
}

/* Lets each choice that has a sampler of its own draw, before the softmax overwrites the logits. */
static void ask_samplers(Group *group)
{
    HpEngine *engine = group->engine;
    for (size_t i = 0; i < group->n; i++) {
        HpChoice *choice = group->choices[i];
        HpPick *pick = &group->picks[i];
        if (!choice->sampler)
            continue;
        g_autofree float *logits = g_new(float, pick->n);
        engine->kernels->download(engine->device, logits, engine->buffers.logits + pick->offset,
                                  pick->n);
        pick->index = (int32_t)choice->sampler->draw(choice->sampler, logits, choice->allowed,
                                                     pick->n, choice->uniform, &choice->logp);
    }
}

static void group_forward(Group *group, const float *x)
{
    HpEngine *engine = group->engine;
    const HpBuffers *b = &engine->buffers;
    engine->kernels->copy_rows(engine->device, &(HpRows){b->picked, x, NULL, group->rows, group->n,
                                                         engine->config.hidden, NULL});
    hp_norm(engine, final_norm(group), b->picked_normed);
    if (group->is_masked)
        masked_logits(group);
    else
        hp_linear(engine, &engine->outer[HP_HEAD], group->n, b->picked_normed, NULL, NULL,
                  b->logits);
    if (engine->config.logit_cap > 0)
        cap_logits(group);
    ask_samplers(group);
    engine->kernels->softmax(engine->device, &(HpSoftmax){b->logits, group->picks, group->n});
    for (size_t i = 0; i < group->n; i++) {
        HpChoice *choice = group->choices[i];
        int32_t index = group->picks[i].index;
        choice->token = group->is_masked ? choice->allowed[index] : index;
        if (!choice->sampler || choice->sampler->leaves_logp)
            choice->logp = group->picks[i].logp;
    }
}

static void group_backward(Group *group, const HpChoiceGradient *gradient)
{
    HpEngine *engine = group->engine;
    const HpBuffers *b = &engine->buffers;
    for (size_t i = 0; i < group->n; i++)
        group->picks[i].dlogp = gradient->of(gradient->data, group->choices[i]);
    engine->kernels->softmax_backward(engine->device,
                                      &(HpSoftmax){b->logits, group->picks, group->n});
    if (engine->config.logit_cap > 0)
        cap_logits_backward(group);
    if (group->is_masked)
        masked_logits_backward(group);
    else
        hp_linear_backward(engine, &engine->outer[HP_HEAD], group->n, b->picked_normed, NULL,
                           b->logits, NULL, b->dpicked);
    hp_norm_backward(engine, final_norm(group), b->dpicked, NULL, b->dpicked);
    engine->kernels->add_rows(engine->device, &(HpRows){b->dx, b->dpicked, group->rows, NULL,
                                                        group->n, engine->config.hidden, NULL});
}

void hp_head_run(HpEngine *engine, const float *x, HpChoice *choices, size_t n_choices,
                 const HpChoiceGradient *gradient)
{
    for (int is_masked = 0; is_masked <= 1; is_masked++) {
        Group group = {.engine = engine, .is_masked = is_masked};
        for (size_t i = 0; i < n_choices; i++) {
            if ((choices[i].n_allowed > 0) == group.is_masked)
                group_add(&group, &choices[i]);
            if (group.n == engine->plan.head_rows || (group.n > 0 && i + 1 == n_choices)) {
                group_forward(&group, x);
                if (gradient)
                    group_backward(&group, gradient);
                group.n = group.n_logits = 0;
            }
        }
    }
}
