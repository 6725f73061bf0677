/* The backward pass over a token tree of any size. The tree is cut into chunks, which run from the
 * last to the first. So when a chunk runs, its descendants have already sent it the gradients of
 * its keys, values and recurrent states. The cuts depend only on the tree and chunk_tokens, so the
 * sums have one order. */
#include "base/halt.h"
#include "engine/backward.h"
#include "engine/forward.h"
#include "engine/head.h"
#include "engine/state_gradients.h"
#include "engine/token_tree.h"

typedef struct {
    const HpTokenTree *tree;
    HpLossPreparation prepare; /* optional */
    HpLossGradient gradient;
    void *data;
    HpPass *pass;
    HpPass *holder; /* has no rows, and only holds the states that a chunk starts from */
    GArray *choices;
    HpPath path;
    int32_t *key_rows; /* for each position of the path, its row of dk and dv */
    HpStateGradients *state_gradients;
    HpBand band;
} Training;

/* The ancestors of a chunk's first node are computed before it, and again in their own chunk unless
 * the activation cache has kept them. So a chunk ends before a shallow node if one is near. */
static size_t chunk_end(const HpTokenTree *tree, const HpEngine *engine, size_t first)
{
    const HpPlan *plan = &engine->plan;
    const HpBranch *branch = hp_token_tree_branch(tree, first);
    size_t n_later = tree->branches->len - 1 - (branch - (const HpBranch *)tree->branches->data);
    size_t most = MIN(first + plan->chunk_tokens, tree->n_nodes);
    if (n_later >= hp_max_spans(engine))
        most = MIN(most, branch[hp_max_spans(engine)].first_node);
    size_t end = most;
    for (size_t i = 1; i <= n_later && branch[i].first_node < most; i++)
        if (branch[i].first_node > first + plan->chunk_tokens / 2 &&
            branch[i].start < hp_token_tree_depth(tree, end))
            end = branch[i].first_node;
    return end;
}

/* Makes sure that the text's first tokens are in the cache, and moves the path on to their end. */
static void reach(Training *training, HpText text, size_t depth)
{
    HpPass *pass = training->pass;
    hp_pass_skip(pass, &training->path, text, depth);
    while (training->path.length < depth) {
        hp_pass_add(pass, &training->path, text,
                    MIN(depth, training->path.length + hp_pass_room(pass)));
        hp_forward(pass, NULL, 0);
        hp_pass_clear(pass);
    }
    hp_pass_hold_state(training->holder, training->path);
    hp_pass_clear(pass);
}

/* The nodes from this one on that lie in its branch and before `end`. */
static size_t span_length(const HpTokenTree *tree, size_t node, size_t end)
{
    return MIN(end - node, hp_token_tree_branch(tree, node)->end - hp_token_tree_depth(tree, node));
}

/* Moves the path to the last ancestor of the chunk's first node. A recurrent model stops on the way
 * wherever a span of the chunk starts from an ancestor, for its state. */
static void reach_chunk(Training *training, size_t first, size_t end)
{
    const HpTokenTree *tree = training->tree;
    const HpEngine *engine = training->pass->engine;
    g_autofree size_t *depths = g_new(size_t, hp_max_spans(engine));
    size_t n_depths = 1;
    depths[0] = hp_token_tree_depth(tree, first);
    for (size_t node = first; hp_is_recurrent(engine) && node < end;
         node += span_length(tree, node, end))
        if (hp_token_tree_depth(tree, node) < depths[n_depths - 1])
            depths[n_depths++] = hp_token_tree_depth(tree, node);
    while (n_depths > 0)
        reach(training, hp_token_tree_branch(tree, first)->text, depths[--n_depths]);
    for (size_t position = 0; position < depths[0]; position++)
        training->key_rows[position] = (int32_t)(engine->plan.chunk_tokens + position);
}

/* Makes room in dk and dv for a chunk, and for the gradients of `depth` ancestors. */
static void grow_key_gradients(HpEngine *engine, size_t depth)
{
    for (size_t i = 0; i < engine->n_blocks; i++) {
        const HpLoadedBlock *block = &engine->blocks[i];
        size_t size_bytes =
            (engine->plan.chunk_tokens + depth) * hp_key_width(block) * sizeof(float);
        if (size_bytes == 0)
            continue;
        hp_grow(engine, block->dk, size_bytes);
        hp_grow(engine, block->dv, size_bytes);
    }
}

/* Adds n nodes of one branch. */
static void add_span(Training *training, size_t node, size_t n)
{
    HpPass *pass = training->pass;
    size_t depth = hp_token_tree_depth(training->tree, node);
    for (size_t i = 0; i < n; i++)
        training->key_rows[depth + i] = (int32_t)(pass->n_rows + i);
    hp_token_tree_add_choices(training->tree, node, n, pass->n_rows, training->choices);
    hp_path_cut(pass->engine->cache, &training->path, depth);
    hp_pass_add(pass, &training->path, hp_token_tree_branch(training->tree, node)->text, depth + n);
    g_array_index(pass->spans, HpSpan, pass->spans->len - 1).key_rows =
        g_memdup2(training->key_rows, (depth + n) * sizeof *training->key_rows);
}

static float choice_gradient(void *data, const HpChoice *choice)
{
    const Training *training = data;
    const HpTargetToken *target = choice->owner;
    return training->gradient(training->data, target->sequence, target->index, choice->logp);
}

/* Names the sequences that have a target among those nodes. */
static void prepare_nodes(const Training *training, size_t first, size_t end)
{
    g_autoptr(GArray) sequences = hp_token_tree_list_sequences(training->tree, first, end);
    if (sequences->len == 0)
        return;
    /* Its time counts as scoring. */
    gint64 *phase_us = training->pass->engine->phase_us, before_us = phase_us[HP_PHASE_SCORE];
    training->prepare(training->data, (const size_t *)sequences->data, sequences->len);
    phase_us[HP_PHASE_BACKWARD] -= phase_us[HP_PHASE_SCORE] - before_us;
}

/* Runs the chunk forward, and leaves the gradient of the band's output in buffers.dx. */
static void forward_chunk(Training *training, size_t first)
{
    HpPass *pass = training->pass;
    HpEngine *engine = pass->engine;
    const HpBuffers *b = &engine->buffers;
    size_t hidden = engine->config.hidden;
    if (training->band.end < engine->n_blocks) {
        hp_forward_until(pass, training->band.end);
        hp_split(engine, pass->n_rows, hidden, b->between_bands + first * hidden, hidden, b->dx);
        return;
    }
    const float *x = hp_forward_taped(pass, training->choices->len);
    engine->kernels->zero(engine->device, b->dx, pass->n_rows * hidden * sizeof(float));
    hp_head_run(engine, x, (HpChoice *)training->choices->data, training->choices->len,
                &(HpChoiceGradient){choice_gradient, training});
    hp_token_tree_report(training->tree, training->choices);
}

static void train_chunk(Training *training, size_t first, size_t end)
{
    const HpTokenTree *tree = training->tree;
    HpPass *pass = training->pass;
    HpEngine *engine = pass->engine;
    reach_chunk(training, first, end);
    pass->is_for_backward = true;
    grow_key_gradients(engine, hp_token_tree_depth(tree, first));
    size_t next_depth = hp_token_tree_depth(tree, end), least_depth = next_depth;
    for (size_t node = first, n = 0; node < end; node += n) {
        least_depth = MIN(least_depth, hp_token_tree_depth(tree, node));
        n = span_length(tree, node, end);
        add_span(training, node, n);
    }
    HpPendingGradients pending = {training->key_rows + least_depth, least_depth,
                                  next_depth - least_depth};
    hp_state_gradients_assign(training->state_gradients, pass, pending);
    forward_chunk(training, first);
    hp_backward(pass, training->band, pending, training->choices->len);
    size_t hidden = engine->config.hidden;
    if (training->band.first > 0)
        hp_split(engine, pass->n_rows, hidden, engine->buffers.dx, hidden,
                 engine->buffers.between_bands + first * hidden);
    hp_state_gradients_release(training->state_gradients, pass);
    g_array_set_size(training->choices, 0);
    hp_pass_clear(pass);
    hp_pass_clear(training->holder);
    hp_path_cut(engine->cache, &training->path, 0);
}

static void train_tree(Training *training)
{
    const HpTokenTree *tree = training->tree;
    const HpEngine *engine = training->pass->engine;
    g_autoptr(GArray) cuts = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t node = 0; node < tree->n_nodes; node = chunk_end(tree, engine, node))
        g_array_append_val(cuts, node);
    g_array_append_val(cuts, tree->n_nodes);
    /* Scoring is quickest all at once, unless its activations can be used. */
    bool prepares_chunks = training->prepare && engine->plan.activation_floats > 0;
    if (training->prepare && !prepares_chunks)
        prepare_nodes(training, 0, tree->n_nodes);
    for (size_t band = engine->plan.n_bands; band-- > 0;) {
        training->band = hp_band(engine, band);
        for (size_t i = cuts->len - 1; i > 0 && !hp_halt_cuts(); i--) {
            size_t first = g_array_index(cuts, size_t, i - 1), end = g_array_index(cuts, size_t, i);
            if (prepares_chunks)
                prepare_nodes(training, first, end);
            train_chunk(training, first, end);
        }
    }
}

void hp_engine_backward_coupled(HpEngine *engine, const HpSequence *sequences, size_t n,
                                HpLossPreparation prepare, HpLossGradient gradient, void *data)
{
    g_assert(engine->n_trained > 0);
    gint64 start_us = g_get_monotonic_time();
    /* The gradient of each fork's recurrent state waits in a slot, and those are few. */
    size_t most_forks = hp_is_recurrent(engine) ? hp_max_spans(engine) : SIZE_MAX;
    g_autoptr(GPtrArray) trees =
        hp_token_trees_new(engine, sequences, n, most_forks, hp_band_nodes(engine));
    g_autoptr(HpPass) pass = hp_pass_new(engine);
    g_autoptr(HpPass) holder = hp_pass_new(engine);
    g_autoptr(GArray) choices = g_array_new(FALSE, FALSE, sizeof(HpChoice));
    g_autofree int32_t *key_rows = g_new(int32_t, engine->plan.max_context);
    g_auto(HpStateGradients) state_gradients = hp_state_gradients_begin(engine);
    Training training = {.prepare = prepare,
                         .gradient = gradient,
                         .data = data,
                         .pass = pass,
                         .holder = holder,
                         .choices = choices,
                         .key_rows = key_rows,
                         .state_gradients = &state_gradients};
    engine->is_in_backward = true;
    for (size_t i = 0; i < trees->len; i++) {
        training.tree = trees->pdata[i];
        train_tree(&training);
    }
    engine->is_in_backward = false;
    hp_phase_end(engine, HP_PHASE_BACKWARD, start_us);
}

void hp_engine_backward(HpEngine *engine, const HpSequence *sequences, size_t n,
                        HpLossGradient gradient, void *data)
{
    hp_engine_backward_coupled(engine, sequences, n, NULL, gradient, data);
}

void hp_engine_expect_backward(HpEngine *engine, bool expects)
{
    engine->expects_backward = expects;
}
