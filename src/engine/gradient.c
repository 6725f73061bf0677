/* The backward pass over a token tree of any size. The tree is cut into chunks, which run from the
 * last to the first. So when a chunk runs, its descendants have already sent it the gradients of
 * its keys and values. The cuts depend only on the tree and chunk_tokens, so the sums have one
 * order. */
#include "base/halt.h"
#include "engine/backward.h"
#include "engine/forward.h"
#include "engine/head.h"
#include "engine/token_tree.h"

typedef struct {
    const HpTokenTree *tree;
    HpLossGradient gradient;
    void *data;
    HpPass *pass;
    GArray *choices;
    HpPath path;
    int32_t *key_rows; /* for each position of the path, its row of dk and dv */
} Training;

/* The ancestors of a chunk's first node may have to be computed twice, so it ends before a shallow
 * node if one is near. */
static size_t chunk_end(const HpTokenTree *tree, const HpPlan *plan, size_t first)
{
    const HpBranch *branch = hp_token_tree_branch(tree, first);
    size_t n_later = tree->branches->len - 1 - (branch - (const HpBranch *)tree->branches->data);
    size_t most = MIN(first + plan->chunk_tokens, tree->n_nodes);
    if (n_later >= hp_max_spans(plan))
        most = MIN(most, branch[hp_max_spans(plan)].first_node);
    size_t end = most;
    for (size_t i = 1; i <= n_later && branch[i].first_node < most; i++)
        if (branch[i].first_node > first + plan->chunk_tokens / 2 &&
            branch[i].start < hp_token_tree_depth(tree, end))
            end = branch[i].first_node;
    return end;
}

/* Makes sure that the node's ancestors are in the cache, and moves the path to the last of them. */
static void reach(Training *training, size_t node)
{
    HpPass *pass = training->pass;
    HpText text = hp_token_tree_branch(training->tree, node)->text;
    size_t depth = hp_token_tree_depth(training->tree, node);
    hp_pass_skip(pass, &training->path, text, depth);
    while (training->path.length < depth) {
        hp_pass_add(pass, &training->path, text,
                    MIN(depth, training->path.length + hp_pass_room(pass)));
        hp_forward(pass, NULL, 0);
        hp_pass_clear(pass);
    }
    for (size_t position = 0; position < depth; position++)
        training->key_rows[position] = (int32_t)(pass->engine->plan.chunk_tokens + position);
}

/* Makes room in dk and dv for a chunk, and for the gradients of `depth` ancestors. */
static void grow_key_gradients(HpEngine *engine, size_t depth)
{
    size_t size_bytes = (engine->plan.chunk_tokens + depth) * hp_key_width(engine) * sizeof(float);
    for (size_t i = 0; i < engine->config.n_layers; i++) {
        hp_grow(engine, engine->buffers.dk[i], size_bytes);
        hp_grow(engine, engine->buffers.dv[i], size_bytes);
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

static void train_chunk(Training *training, size_t first, size_t end)
{
    const HpTokenTree *tree = training->tree;
    HpPass *pass = training->pass;
    HpEngine *engine = pass->engine;
    reach(training, first);
    grow_key_gradients(engine, hp_token_tree_depth(tree, first));
    size_t next_depth = hp_token_tree_depth(tree, end), least_depth = next_depth;
    for (size_t node = first, n = 0; node < end; node += n) {
        size_t depth = hp_token_tree_depth(tree, node);
        least_depth = MIN(least_depth, depth);
        n = MIN(end - node, hp_token_tree_branch(tree, node)->end - depth);
        add_span(training, node, n);
    }
    const float *x = hp_forward_taped(pass);
    engine->kernels->zero(engine->device, engine->buffers.dx,
                          pass->n_rows * engine->config.hidden * sizeof(float));
    hp_head_run(engine, x, (HpChoice *)training->choices->data, training->choices->len,
                &(HpChoiceGradient){choice_gradient, training});
    hp_token_tree_report(tree, training->choices);
    hp_backward(pass, (HpPendingGradients){training->key_rows + least_depth, least_depth,
                                           next_depth - least_depth});
    g_array_set_size(training->choices, 0);
    hp_pass_clear(pass);
    hp_path_cut(engine->cache, &training->path, 0);
}

void hp_engine_backward(HpEngine *engine, const HpSequence *sequences, size_t n,
                        HpLossGradient gradient, void *data)
{
    g_assert(engine->n_trained > 0);
    gint64 start_us = g_get_monotonic_time();
    g_autoptr(HpTokenTree) tree = hp_token_tree_new(engine, sequences, n);
    g_autoptr(GArray) cuts = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t node = 0; node < tree->n_nodes; node = chunk_end(tree, &engine->plan, node))
        g_array_append_val(cuts, node);
    g_array_append_val(cuts, tree->n_nodes);

    g_autoptr(HpPass) pass = hp_pass_new(engine);
    g_autoptr(GArray) choices = g_array_new(FALSE, FALSE, sizeof(HpChoice));
    g_autofree int32_t *key_rows = g_new(int32_t, engine->plan.max_context);
    Training training = {tree, gradient, data, pass, choices, {0}, key_rows};
    for (size_t i = cuts->len - 1; i > 0 && !hp_halt_cuts(); i--)
        train_chunk(&training, g_array_index(cuts, size_t, i - 1), g_array_index(cuts, size_t, i));
    hp_phase_end(engine, HP_PHASE_BACKWARD, start_us);
}
