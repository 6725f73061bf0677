/* A demonstration is stored as a win (pair.h) whose replies hold only the tokens to train on. */
#include "learn/imitation_replay.h"

#include "base/cluster.h"
#include "learn/loss.h"
#include "learn/optimise.h"
#include "learn/pair.h"

static void add_move(HpPair *demonstration, const HpTurn *turn)
{
    const GArray *ids = turn->reply->ids;
    HpMove move = {g_array_copy(turn->prompt), hp_reply_new()};
    g_array_append_vals(move.prompt, ids->data, (guint)turn->n_untrained);
    for (size_t i = turn->n_untrained; i < ids->len; i++)
        hp_reply_add(move.reply, g_array_index(ids, HpToken, i), 0, NULL, 0);
    g_array_append_val(demonstration->sides[HP_CHOSEN], move);
}

bool hp_imitation_save(const HpStepContext *context, const GPtrArray *turns, GError **error)
{
    g_autoptr(GPtrArray) demonstrations = hp_pairs_new();
    HpPair *demonstration = NULL;
    const HpTree *tree = NULL;
    for (size_t i = 0; i < turns->len; i++) {
        const HpTurn *turn = turns->pdata[i];
        if (!demonstration || turn->tree != tree) {
            tree = turn->tree;
            demonstration = hp_pairs_add(demonstrations, tree->task);
            demonstration->weight = 1;
        }
        add_move(demonstration, turn);
    }
    return hp_wins_save(context->store, context->stage, context->step, demonstrations, error);
}

typedef struct {
    const HpStepContext *context;
    const GPtrArray *demonstrations; /* of all ranks */
    size_t n_tokens;                 /* in the update under way, on all ranks */
} Replay;

static float token_gradient(void *data, G_GNUC_UNUSED size_t sequence, G_GNUC_UNUSED size_t index,
                            float logp)
{
    return (float)(hp_loss_cross_entropy(logp).dlogp / (double)((const Replay *)data)->n_tokens);
}

static size_t backward(void *data, size_t index, double *loss)
{
    Replay *replay = data;
    const GPtrArray *all = replay->demonstrations;
    HpShare own = hp_own_share(all->len);
    g_autoptr(GArray) sequences = g_array_new(FALSE, FALSE, sizeof(HpSequence));
    size_t n_own = 0;
    for (size_t i = own.first; i < own.end; i++) {
        const GArray *moves = ((const HpPair *)all->pdata[i])->sides[HP_CHOSEN];
        for (size_t j = 0; i % replay->context->settings->updates == index && j < moves->len; j++) {
            const HpMove *move = &g_array_index(moves, HpMove, j);
            HpSequence sequence =
                hp_reply_sequence(move->reply, move->prompt, 1, (float *)move->reply->logp->data);
            g_array_append_val(sequences, sequence);
            n_own += sequence.n_response;
        }
    }
    replay->n_tokens = hp_cluster_count(n_own, NULL);
    if (n_own == 0)
        return 0;

    const HpSequence *scored = (const HpSequence *)sequences->data;
    hp_engine_backward(replay->context->agent->engine, scored, sequences->len, token_gradient,
                       replay);
    *loss = 0;
    for (size_t i = 0; i < sequences->len; i++)
        for (size_t j = 0; j < scored[i].n_response; j++)
            *loss += hp_loss_cross_entropy(scored[i].logp[j]).value / (double)replay->n_tokens;
    return n_own;
}

bool hp_imitation_replay(const HpStepContext *context, size_t saved_step, HpStepResult *result,
                         GError **error)
{
    g_autoptr(GPtrArray) demonstrations =
        hp_wins_load(context->store, context->stage, saved_step, error);
    if (!demonstrations)
        return false;
    hp_metric_add_shared(result, "repeated", demonstrations->len);
    if (demonstrations->len == 0)
        hp_step_result_set_idle(result, "the step that it repeats kept no demonstration");
    Replay replay = {context, demonstrations, 0};
    return hp_optimise(context, MIN(context->settings->updates, demonstrations->len), backward,
                       &replay, result, error);
}
