/* Scoring: walks the token tree once, and computes the nodes that predict a target or are not
 * cached. */
#include "base/halt.h"
#include "engine/forward.h"
#include "engine/head.h"
#include "engine/token_tree.h"

typedef struct {
    const HpTokenTree *tree;
    HpPass *pass;
    GArray *choices;
    HpPath path;
} Scoring;

static void flush(Scoring *scoring)
{
    if (scoring->pass->n_rows == 0)
        return;
    HpChoice *choices = (HpChoice *)scoring->choices->data;
    size_t n = scoring->choices->len;
    hp_head_run(scoring->pass->engine, hp_forward(scoring->pass, choices, n), choices, n, NULL);
    hp_token_tree_report(scoring->tree, scoring->choices);
    g_array_set_size(scoring->choices, 0);
    hp_pass_clear(scoring->pass);
}

/* The end of the stretch from the path's end that has to be computed: up to the next cached node
 * that predicts nothing. A recurrent model has to compute all that follows. */
static size_t needed_end(Scoring *scoring, const HpBranch *branch)
{
    HpCache *cache = scoring->pass->engine->cache;
    if (hp_is_recurrent(scoring->pass->engine))
        return branch->end;
    HpPath probe = hp_path_copy(cache, scoring->path);
    size_t end = probe.length;
    for (; end < branch->end; end++) {
        size_t node = branch->first_node + end - branch->start;
        if (!hp_path_follow(cache, &probe, hp_text_at(branch->text, end)))
            end = branch->end - 1;
        else if (hp_token_tree_next_target(scoring->tree, node) != node)
            break;
    }
    hp_path_cut(cache, &probe, 0);
    return end;
}

static void score_branch(Scoring *scoring, const HpBranch *branch)
{
    HpPass *pass = scoring->pass;
    HpCache *cache = pass->engine->cache;
    HpPath *path = &scoring->path;
    hp_path_cut(cache, path, branch->start);
    /* Skipping may rewind the path to before `done`, up to which the branch has been scored. */
    for (size_t done = branch->start; done < branch->end && !hp_halt_cuts();
         done = MAX(done, path->length)) {
        size_t node = branch->first_node + done - branch->start;
        size_t n_idle = hp_token_tree_next_target(scoring->tree, node) - node;
        hp_pass_skip(pass, path, branch->text, MIN(done + n_idle, branch->end));
        size_t n = needed_end(scoring, branch) - path->length;
        if (n == 0)
            continue;
        if (hp_pass_room(pass) == 0 || hp_cache_n_unpinned(cache) < hp_cache_pages_for(n))
            flush(scoring);
        size_t first = MAX(done, path->length), end = path->length + MIN(n, hp_pass_room(pass));
        if (first < end)
            hp_token_tree_add_choices(scoring->tree, branch->first_node + first - branch->start,
                                      end - first, pass->n_rows + first - path->length,
                                      scoring->choices);
        hp_pass_add(pass, path, branch->text, end);
    }
}

HpSequence hp_reply_sequence(const HpReply *reply, const GArray *prompt, double temperature,
                             float *logp)
{
    return (HpSequence){
        .prompt = (const HpToken *)prompt->data,
        .n_prompt = prompt->len,
        .response = (const HpToken *)reply->ids->data,
        .n_response = reply->ids->len,
        .masks = hp_reply_masks(reply),
        .temperature = (float)temperature,
        .logp = logp,
    };
}

void hp_engine_score(HpEngine *engine, const HpSequence *sequences, size_t n)
{
    gint64 start_us = g_get_monotonic_time();
    g_autoptr(HpTokenTree) tree = hp_token_tree_new(engine, sequences, n);
    g_autoptr(HpPass) pass = hp_pass_new(engine);
    g_autoptr(GArray) choices = g_array_new(FALSE, FALSE, sizeof(HpChoice));
    Scoring scoring = {tree, pass, choices, {0}};
    for (size_t i = 0; i < tree->branches->len && !hp_halt_cuts(); i++)
        score_branch(&scoring, &g_array_index(tree->branches, HpBranch, i));
    flush(&scoring);
    hp_path_cut(engine->cache, &scoring.path, 0);
    for (size_t i = 0; i < n && hp_halt_has_cut(); i++)
        for (size_t j = 0; sequences[i].logp && j < sequences[i].n_response; j++)
            sequences[i].logp[j] = 0;
    hp_phase_end(engine, HP_PHASE_SCORE, start_us);
}
