/* The allowed tokens' probability is any one's over the whole vocabulary, divided by that one's
 * under the mask. So each reply gets a twin without masks, which costs the engine only the head. */
#include "learn/allowed.h"

#include <math.h>

typedef struct {
    HpEngine *engine;
    HpMaskedPass pass;
    double weight;
    const HpSequence *sequences; /* the pass's, and then their twins in the same order */
    bool *is_scored;             /* for each of the pass's */
} Twinned;

static bool is_constrained(const HpReply *reply, size_t index)
{
    const uint32_t *starts = hp_reply_masks(reply).starts;
    return starts[index + 1] > starts[index] && !hp_reply_is_filler(reply, index);
}

static bool is_unconstrained(const HpReply *reply, size_t index)
{
    return !is_constrained(reply, index);
}

static HpReply *twin_new(const HpReply *reply)
{
    return hp_reply_unmask_new(reply, is_unconstrained);
}

static double allowed_mass(const Twinned *twinned, size_t reply, size_t index)
{
    const HpSequence *masked = &twinned->sequences[reply], *twin = masked + twinned->pass.n;
    return exp((double)twin->logp[index] - masked->logp[index]);
}

/* The gradient of a reply needs its twin's log-probs, and the other way round. */
static void score_with_twins(void *data, const size_t *sequences, size_t n)
{
    const Twinned *twinned = data;
    const HpMaskedPass *pass = &twinned->pass;
    g_autofree size_t *replies = g_new(size_t, n);
    g_autoptr(GArray) unscored = g_array_new(FALSE, FALSE, sizeof(HpSequence));
    for (size_t i = 0; i < n; i++) {
        size_t reply = replies[i] = sequences[i] % pass->n;
        if (twinned->is_scored[reply])
            continue;
        twinned->is_scored[reply] = true;
        g_array_append_val(unscored, twinned->sequences[reply]);
        g_array_append_val(unscored, twinned->sequences[pass->n + reply]);
    }
    if (pass->prepare)
        pass->prepare(pass->data, replies, n);
    if (unscored->len > 0)
        hp_engine_score(twinned->engine, (const HpSequence *)unscored->data, unscored->len);
}

static float gradient(void *data, size_t sequence, size_t index, float logp)
{
    const Twinned *twinned = data;
    const HpMaskedPass *pass = &twinned->pass;
    size_t reply = sequence % pass->n;
    double pull = is_constrained(pass->replies[reply], index)
                      ? twinned->weight * allowed_mass(twinned, reply, index)
                      : 0;
    return (float)(sequence == reply ? pass->gradient(pass->data, reply, index, logp) + pull
                                     : -pull);
}

static bool has_constraint(HpMaskedPass pass)
{
    for (size_t i = 0; i < pass.n; i++)
        for (size_t j = 0; j < pass.replies[i]->ids->len; j++)
            if (is_constrained(pass.replies[i], j))
                return true;
    return false;
}

double hp_backward_allowed(HpEngine *engine, HpMaskedPass pass, double weight)
{
    if (weight == 0 || !has_constraint(pass)) {
        hp_engine_backward_coupled(engine, pass.sequences, pass.n, pass.prepare, pass.gradient,
                                   pass.data);
        return 0;
    }
    g_autoptr(GPtrArray) twins = g_ptr_array_new_with_free_func((GDestroyNotify)hp_reply_free);
    g_autofree HpSequence *sequences = g_new(HpSequence, 2 * pass.n);
    for (size_t i = 0; i < pass.n; i++) {
        HpReply *twin = twin_new(pass.replies[i]);
        g_ptr_array_add(twins, twin);
        sequences[i] = sequences[pass.n + i] = pass.sequences[i];
        sequences[pass.n + i].masks = hp_reply_masks(twin);
        sequences[pass.n + i].logp = (float *)twin->logp->data;
    }
    g_autofree bool *is_scored = g_new0(bool, pass.n);
    Twinned twinned = {engine, pass, weight, sequences, is_scored};
    hp_engine_backward_coupled(engine, sequences, 2 * pass.n, score_with_twins, gradient, &twinned);

    double loss = 0;
    for (size_t i = 0; i < pass.n; i++)
        for (size_t j = 0; j < sequences[i].n_response; j++)
            if (is_constrained(pass.replies[i], j))
                loss += 1 - allowed_mass(&twinned, i, j);
    return weight * loss;
}

double hp_turn_measure_allowed(HpEngine *engine, const HpTurn *turn)
{
    g_autoptr(HpReply) masked = hp_reply_dup(turn->reply), twin = twin_new(turn->reply);
    const HpSequence sequences[] = {
        hp_reply_sequence(masked, turn->prompt, 1, (float *)masked->logp->data),
        hp_reply_sequence(twin, turn->prompt, 1, (float *)twin->logp->data),
    };
    hp_engine_score(engine, sequences, G_N_ELEMENTS(sequences));
    double log_mass = 0;
    for (size_t i = 0; i < masked->ids->len; i++)
        if (is_constrained(masked, i))
            log_mass += (double)sequences[1].logp[i] - sequences[0].logp[i];
    return exp(log_mass);
}
