#include "engine/token_tree.h"

#include <string.h>

typedef struct {
    HpText text;
    size_t length, sequence;
} Entry;

static size_t n_allowed(const HpSequence *sequence, size_t index)
{
    const uint32_t *starts = sequence->masks.starts;
    return starts ? starts[index + 1] - starts[index] : 0;
}

static size_t common_length(const Entry *a, const Entry *b)
{
    size_t n = 0, most = MIN(a->length, b->length);
    while (n < most && hp_text_at(a->text, n) == hp_text_at(b->text, n))
        n++;
    return n;
}

static int compare_entries(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    size_t n = common_length(a, b);
    if (n < a->length && n < b->length)
        return hp_text_at(a->text, n) < hp_text_at(b->text, n) ? -1 : 1;
    return (a->length > b->length) - (a->length < b->length);
}

static int compare_targets(const void *left, const void *right)
{
    const HpTargetToken *a = left, *b = right;
    return (a->node > b->node) - (a->node < b->node);
}

static GArray *sorted_entries_new(HpEngine *engine, const HpSequence *sequences, size_t n)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    for (size_t i = 0; i < n; i++) {
        const HpSequence *sequence = &sequences[i];
        size_t n_needed = sequence->n_response;
        g_assert(sequence->n_prompt > 0);
        g_assert(sequence->n_prompt + n_needed <= engine->plan.max_context);
        if (sequence->logp)
            memset(sequence->logp, 0, n_needed * sizeof *sequence->logp);
        while (n_needed > 0 && n_allowed(sequence, n_needed - 1) == 1)
            n_needed--;
        if (n_needed == 0)
            continue;
        Entry entry = {{sequence->prompt, sequence->response, sequence->n_prompt},
                       sequence->n_prompt + n_needed - 1,
                       i};
        g_array_append_val(entries, entry);
        engine->requested_tokens += entry.length;
    }
    g_array_sort(entries, compare_entries);
    return entries;
}

static HpTokenTree *tree_new(const HpEngine *engine, const HpSequence *sequences,
                             const Entry *entries, size_t n_entries)
{
    g_assert(engine->running.length == 0);
    HpTokenTree *tree = g_new(HpTokenTree, 1);
    *tree = (HpTokenTree){sequences, g_array_new(FALSE, FALSE, sizeof(HpBranch)),
                          g_array_new(FALSE, FALSE, sizeof(HpTargetToken)), 0};
    g_autofree size_t *node_at = g_new0(size_t, engine->plan.max_context);
    for (size_t i = 0; i < n_entries; i++) {
        const Entry *entry = &entries[i];
        HpBranch branch = {entry->text, i ? common_length(entry - 1, entry) : 0, entry->length,
                           tree->n_nodes};
        if (branch.start < branch.end)
            g_array_append_val(tree->branches, branch);
        for (size_t position = branch.start; position < branch.end; position++)
            node_at[position] = tree->n_nodes++;
        const HpSequence *sequence = &sequences[entry->sequence];
        for (size_t index = 0; sequence->n_prompt + index <= entry->length; index++) {
            HpTargetToken target = {node_at[sequence->n_prompt + index - 1], entry->sequence,
                                    index};
            if (n_allowed(sequence, index) != 1)
                g_array_append_val(tree->targets, target);
        }
    }
    g_array_sort(tree->targets, compare_targets);
    return tree;
}

HpTokenTree *hp_token_tree_new(HpEngine *engine, const HpSequence *sequences, size_t n)
{
    g_autoptr(GArray) entries = sorted_entries_new(engine, sequences, n);
    return tree_new(engine, sequences, (const Entry *)entries->data, entries->len);
}

/* Going from the last entry to the first, `forks` has those of the current entry's path, and
 * n_added counts the nodes that the entries so far add to the one before them. */
GPtrArray *hp_token_trees_new(HpEngine *engine, const HpSequence *sequences, size_t n,
                              size_t most_forks, size_t most_nodes)
{
    GPtrArray *trees = g_ptr_array_new_with_free_func((GDestroyNotify)hp_token_tree_free);
    g_autoptr(GArray) sorted = sorted_entries_new(engine, sequences, n);
    const Entry *entries = (const Entry *)sorted->data;
    g_autofree size_t *forks = g_new(size_t, sorted->len);
    for (size_t i = sorted->len, end = i, n_forks = 0, n_added = 0; i-- > 0;) {
        size_t start = i ? common_length(&entries[i - 1], &entries[i]) : 0;
        while (n_forks > 0 && forks[n_forks - 1] >= start)
            n_forks--;
        if (start > 0)
            forks[n_forks++] = start;
        n_added += entries[i].length - start;
        if (i > 0 && n_forks <= most_forks && entries[i - 1].length + n_added <= most_nodes)
            continue;
        g_ptr_array_add(trees, tree_new(engine, sequences, entries + i, end - i));
        end = i;
        n_forks = n_added = 0;
    }
    return trees;
}

void hp_token_tree_free(HpTokenTree *tree)
{
    g_array_unref(tree->branches);
    g_array_unref(tree->targets);
    g_free(tree);
}

const HpBranch *hp_token_tree_branch(const HpTokenTree *tree, size_t node)
{
    const HpBranch *branches = (const HpBranch *)tree->branches->data;
    size_t low = 0, high = tree->branches->len;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (branches[middle].first_node <= node)
            low = middle;
        else
            high = middle;
    }
    return &branches[low];
}

size_t hp_token_tree_depth(const HpTokenTree *tree, size_t node)
{
    if (node >= tree->n_nodes)
        return 0;
    const HpBranch *branch = hp_token_tree_branch(tree, node);
    return branch->start + node - branch->first_node;
}

static size_t first_target_from(const HpTokenTree *tree, size_t node)
{
    size_t low = 0, high = tree->targets->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(tree->targets, HpTargetToken, middle).node < node)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t hp_token_tree_next_target(const HpTokenTree *tree, size_t node)
{
    size_t i = first_target_from(tree, node);
    return i < tree->targets->len ? g_array_index(tree->targets, HpTargetToken, i).node
                                  : tree->n_nodes;
}

GArray *hp_token_tree_list_sequences(const HpTokenTree *tree, size_t first, size_t end)
{
    GArray *sequences = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (size_t i = first_target_from(tree, first), n = first_target_from(tree, end); i < n; i++)
        g_array_append_val(sequences, g_array_index(tree->targets, HpTargetToken, i).sequence);
    return sequences;
}

void hp_token_tree_add_choices(const HpTokenTree *tree, size_t first_node, size_t n,
                               size_t first_row, GArray *choices)
{
    size_t end = first_target_from(tree, first_node + n);
    for (size_t i = first_target_from(tree, first_node); i < end; i++) {
        HpTargetToken *target = &g_array_index(tree->targets, HpTargetToken, i);
        const HpSequence *sequence = &tree->sequences[target->sequence];
        HpChoice choice = {.row = (int32_t)(first_row + target->node - first_node),
                           .n_allowed = n_allowed(sequence, target->index),
                           .temperature = sequence->temperature,
                           .token = sequence->response[target->index],
                           .owner = target};
        g_assert(choice.token >= 0);
        if (choice.n_allowed > 0)
            choice.allowed = sequence->masks.ids + sequence->masks.starts[target->index];
        g_array_append_val(choices, choice);
    }
}

void hp_token_tree_report(const HpTokenTree *tree, const GArray *choices)
{
    for (size_t i = 0; i < choices->len; i++) {
        const HpChoice *choice = &g_array_index(choices, HpChoice, i);
        const HpTargetToken *target = choice->owner;
        if (tree->sequences[target->sequence].logp)
            tree->sequences[target->sequence].logp[target->index] = choice->logp;
    }
}
