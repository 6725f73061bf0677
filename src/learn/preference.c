/* The loss couples all the tokens of a pair, so an update scores each pair as the backward pass
 * comes to it, and then hands the engine one constant for each reply. */
#include "learn/preference.h"

#include "base/cluster.h"
#include "learn/allowed.h"
#include "learn/optimise.h"
#include "learn/reference.h"

#include <math.h>

typedef struct {
    const HpStepContext *context;
    HpDpoSettings dpo;
    const GPtrArray *pairs, *wins;
    size_t n_groups;
    /* Sums over the pairs, each as its update found it. */
    double logp[HP_N_SIDES], margin, n_ordered;
    double wins_logp;
} Training;

HpLoss hp_loss_dpo(double margin, double beta)
{
    double x = beta * margin;
    return (HpLoss){fmax(-x, 0) + log1p(exp(-fabs(x))), -beta / (1 + exp(x))};
}

static void sequence_clear(void *data)
{
    g_free(((HpSequence *)data)->logp);
}

/* A new array that lends every move of the pairs, in order. */
static GPtrArray *list_moves(const GPtrArray *pairs)
{
    GPtrArray *moves = g_ptr_array_new();
    for (size_t i = 0; i < pairs->len; i++) {
        const HpPair *pair = pairs->pdata[i];
        for (HpSide side = 0; side < HP_N_SIDES; side++)
            for (size_t j = 0; j < pair->sides[side]->len; j++)
                g_ptr_array_add(moves, &g_array_index(pair->sides[side], HpMove, j));
    }
    return moves;
}

/* One for each of those moves. Its log-probs go to new room, or else replace its own. */
static GArray *sequences_new(const GPtrArray *pairs, double temperature, bool in_place)
{
    g_autoptr(GPtrArray) moves = list_moves(pairs);
    GArray *sequences = g_array_new(FALSE, FALSE, sizeof(HpSequence));
    g_array_set_clear_func(sequences, in_place ? NULL : sequence_clear);
    for (size_t i = 0; i < moves->len; i++) {
        const HpMove *move = moves->pdata[i];
        float *logp =
            in_place ? (float *)move->reply->logp->data : g_new(float, move->reply->ids->len);
        HpSequence sequence = hp_reply_sequence(move->reply, move->prompt, temperature, logp);
        g_array_append_val(sequences, sequence);
    }
    return sequences;
}

typedef struct {
    double logp, reference;
    size_t n_chosen; /* tokens at which the policy had a choice */
} Sums;

static Sums sum_side(const GArray *moves, const HpSequence *scored)
{
    Sums sums = {0};
    for (size_t i = 0; i < moves->len; i++) {
        const HpReply *reply = g_array_index(moves, HpMove, i).reply;
        for (size_t j = 0; j < reply->ids->len; j++) {
            sums.logp += scored[i].logp[j];
            sums.reference += g_array_index(reply->logp, float, j);
            sums.n_chosen += hp_reply_chose(reply, j);
        }
    }
    return sums;
}

/* Returns the pair's loss, and sets its derivative by the log-probs of each of its moves. */
static double weigh_pair(Training *training, const HpPair *pair, const HpSequence *scored,
                         double *dlogp, size_t *n_tokens)
{
    size_t n_won = pair->sides[HP_CHOSEN]->len, n_lost = pair->sides[HP_REJECTED]->len;
    Sums won = sum_side(pair->sides[HP_CHOSEN], scored);
    Sums lost = sum_side(pair->sides[HP_REJECTED], scored + n_won);
    double margin = (won.logp - won.reference) - (lost.logp - lost.reference);
    HpLoss loss = hp_loss_dpo(margin, training->dpo.beta);
    double per_token = training->dpo.w_likelihood / (double)MAX(won.n_chosen, 1);
    for (size_t i = 0; i < n_won + n_lost; i++)
        dlogp[i] = i < n_won ? loss.dlogp - per_token : -loss.dlogp;

    *n_tokens += won.n_chosen + lost.n_chosen;
    training->logp[HP_CHOSEN] += won.logp;
    training->logp[HP_REJECTED] += lost.logp;
    training->margin += margin;
    training->n_ordered += won.logp > lost.logp;
    return loss.value - per_token * won.logp;
}

static size_t count_moves(const HpPair *pair)
{
    return pair->sides[HP_CHOSEN]->len + pair->sides[HP_REJECTED]->len;
}

/* A pair's place among an update's moves. */
typedef struct {
    const HpPair *pair;
    size_t first_move;
    bool is_scored;
} Member;

/* An update's moves are those of its pairs, and then those of its wins. */
typedef struct {
    Training *training;
    const HpSequence *moves;
    double *dlogp; /* of each move, before it is divided by n_terms */
    double n_terms;
    Member **member_of; /* for each move of a pair */
    size_t n_of_pairs;
} Update;

/* Sets the derivatives of the pairs that those moves belong to. */
static void score_pairs(void *data, const size_t *moves, size_t n)
{
    const Update *update = data;
    g_autoptr(GPtrArray) members = g_ptr_array_new();
    g_autoptr(GArray) sequences = g_array_new(FALSE, FALSE, sizeof(HpSequence));
    for (size_t i = 0; i < n; i++) {
        Member *member = moves[i] < update->n_of_pairs ? update->member_of[moves[i]] : NULL;
        if (!member || member->is_scored)
            continue;
        member->is_scored = true;
        g_ptr_array_add(members, member);
        g_array_append_vals(sequences, update->moves + member->first_move,
                            (guint)count_moves(member->pair));
    }
    if (members->len == 0)
        return;
    hp_engine_score(update->training->context->agent->engine, (const HpSequence *)sequences->data,
                    sequences->len);
    /* The metrics are summed afterwards, in an order that doesn't depend on the engine's. */
    Training unsummed = {.dpo = update->training->dpo};
    for (size_t i = 0, n_tokens = 0; i < members->len; i++) {
        const Member *member = members->pdata[i];
        weigh_pair(&unsummed, member->pair, update->moves + member->first_move,
                   update->dlogp + member->first_move, &n_tokens);
    }
}

static float constant_gradient(void *data, size_t sequence, G_GNUC_UNUSED size_t index, float logp)
{
    const Update *update = data;
    if (sequence >= update->n_of_pairs)
        update->training->wins_logp += logp;
    return (float)(update->dlogp[sequence] / update->n_terms);
}

static void select_for_update(const Training *training, const GPtrArray *all, size_t index,
                              GPtrArray *selected)
{
    for (size_t i = 0; all && i < all->len; i++) {
        HpPair *pair = all->pdata[i];
        if (pair->group % training->context->settings->updates == index)
            g_ptr_array_add(selected, pair);
    }
}

/* A win's derivative is a constant, so it needs no scoring. Returns its trained tokens. */
static size_t weigh_win(const HpPair *win, double *dlogp)
{
    size_t n_tokens = 0;
    for (size_t i = 0; i < win->sides[HP_CHOSEN]->len; i++) {
        const HpReply *reply = g_array_index(win->sides[HP_CHOSEN], HpMove, i).reply;
        dlogp[i] = -win->weight;
        for (size_t j = 0; j < reply->ids->len; j++)
            n_tokens += hp_reply_chose(reply, j);
    }
    return n_tokens;
}

/* A new array that lends them, in the order of list_moves. */
static GPtrArray *list_replies(const GPtrArray *pairs)
{
    GPtrArray *replies = list_moves(pairs);
    for (size_t i = 0; i < replies->len; i++)
        replies->pdata[i] = ((const HpMove *)replies->pdata[i])->reply;
    return replies;
}

static size_t backward(void *data, size_t index, double *loss)
{
    Training *training = data;
    const HpAgent *agent = training->context->agent;
    g_autoptr(GPtrArray) pairs = g_ptr_array_new();
    select_for_update(training, training->pairs, index, pairs);
    size_t n_pairs = pairs->len, n_of_all = hp_cluster_count(n_pairs, NULL);
    select_for_update(training, training->wins, index, pairs);
    size_t n_updates = training->context->settings->updates;
    size_t n_groups = (training->n_groups - index + n_updates - 1) / n_updates;

    g_autoptr(GArray) moves = sequences_new(pairs, agent->settings.temperature, false);
    g_autofree double *dlogp = g_new0(double, moves->len);
    g_autofree Member *members = g_new(Member, n_pairs);
    g_autofree Member **member_of = g_new(Member *, moves->len);
    Update update = {training,  (const HpSequence *)moves->data,
                     dlogp,     (double)(training->wins ? n_groups : n_of_all),
                     member_of, 0};
    for (size_t i = 0; i < n_pairs; i++) {
        members[i] = (Member){pairs->pdata[i], update.n_of_pairs, false};
        for (size_t j = 0; j < count_moves(members[i].pair); j++)
            member_of[update.n_of_pairs++] = &members[i];
    }
    size_t n_tokens = 0;
    for (size_t i = n_pairs, first = update.n_of_pairs; i < pairs->len;
         first += count_moves(pairs->pdata[i++]))
        n_tokens += weigh_win(pairs->pdata[i], dlogp + first);
    g_autoptr(GPtrArray) replies = list_replies(pairs);
    HpMaskedPass pass = {update.moves,      (const HpReply *const *)replies->pdata,
                         moves->len,        score_pairs,
                         constant_gradient, &update};
    /* DPO pulls on each token in proportion to beta. */
    hp_backward_allowed(agent->engine, pass,
                        training->dpo.w_allowed * training->dpo.beta / fmax(update.n_terms, 1));

    for (size_t i = 0; i < n_pairs; i++)
        *loss += weigh_pair(training, members[i].pair, update.moves + members[i].first_move,
                            dlogp + members[i].first_move, &n_tokens);
    *loss /= (double)MAX(n_of_all, 1);
    return n_tokens;
}

/* Trains on this rank's pairs and wins, which belong to n_groups groups on all ranks. */
static bool train(const HpStepContext *context, HpDpoSettings dpo, const GPtrArray *pairs,
                  size_t n_groups, const GPtrArray *wins, HpStepResult *result, GError **error)
{
    Training training = {context, dpo, pairs, wins, .n_groups = n_groups};
    size_t n_updates = MIN(context->settings->updates, n_groups);
    if (!hp_optimise(context, n_updates, backward, &training, result, error))
        return false;

    hp_metric_add_mean(result, "chosen_logp", training.logp[HP_CHOSEN], pairs->len);
    hp_metric_add_mean(result, "rejected_logp", training.logp[HP_REJECTED], pairs->len);
    hp_metric_add_mean(result, "margin", training.margin, pairs->len);
    hp_metric_add_mean(result, "pairs_in_order", training.n_ordered, pairs->len);
    if (wins && n_updates > 0)
        hp_metric_add_mean(result, "wins_logp", training.wins_logp, wins->len);
    return true;
}

bool hp_preferences_train(const HpStepContext *context, HpDpoSettings dpo, const GPtrArray *pairs,
                          HpStepResult *result, GError **error)
{
    size_t n_before = 0, n_groups = hp_cluster_count(pairs->len, &n_before);
    for (size_t i = 0; i < pairs->len; i++)
        ((HpPair *)pairs->pdata[i])->group = n_before + i;
    return train(context, dpo, pairs, n_groups, NULL, result, error);
}

static size_t number_task(GHashTable *numbers, const char *task)
{
    if (!g_hash_table_contains(numbers, task))
        g_hash_table_insert(numbers, g_strdup(task), GSIZE_TO_POINTER(g_hash_table_size(numbers)));
    return GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, task));
}

/* Collective. Each task is a group, since its pairs and its win share most of their tokens. `pairs`
 * are those of all ranks, and `wins` this one's. Returns how many groups there are. */
static size_t group_by_task(const GPtrArray *pairs, const GPtrArray *wins)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < pairs->len; i++) {
        HpPair *pair = pairs->pdata[i];
        pair->group = number_task(numbers, pair->task);
    }
    /* This step's wins come first, and then those that are replayed, however many ranks there are.
     */
    for (int is_replayed = 0; wins && is_replayed <= 1; is_replayed++) {
        json_t *own = json_array();
        for (size_t i = 0; i < wins->len; i++)
            if (((const HpPair *)wins->pdata[i])->is_stored == is_replayed)
                json_array_append_new(own, json_string(((const HpPair *)wins->pdata[i])->task));
        g_autoptr(json_t) tasks = hp_cluster_merge_take(own);
        for (size_t i = 0; i < json_array_size(tasks); i++)
            number_task(numbers, json_string_value(json_array_get(tasks, i)));
    }
    for (size_t i = 0; wins && i < wins->len; i++) {
        HpPair *win = wins->pdata[i];
        win->group = number_task(numbers, win->task);
    }
    return g_hash_table_size(numbers);
}

bool hp_preferences_learn(const HpStepContext *context, HpDpoSettings dpo, const GPtrArray *fresh,
                          const GPtrArray *wins, HpStepResult *result, GError **error)
{
    if (!hp_pairs_save(context->store, context->stage, context->step, fresh, error))
        return false;
    size_t first_step = context->step - MIN(context->step, dpo.buffer - 1);
    g_autoptr(GPtrArray) pairs =
        hp_pairs_load(context->store, context->stage, first_step, context->step, error);
    if (!pairs)
        return false;
    hp_metric_add(result, "pairs", fresh->len);
    hp_metric_add_shared(result, "buffer_pairs", pairs->len);
    size_t n_groups = group_by_task(pairs, wins);
    g_autoptr(GPtrArray) own = g_ptr_array_new();
    for (size_t i = 0; i < pairs->len; i++) {
        HpPair *pair = pairs->pdata[i];
        if (pair->group / context->settings->updates % hp_cluster()->n_ranks == hp_cluster()->rank)
            g_ptr_array_add(own, pair);
    }
    return train(context, dpo, own, n_groups, wins, result, error);
}

void hp_preferences_score_reference(const HpStepContext *context, const GPtrArray *pairs)
{
    g_autoptr(GArray) moves = sequences_new(pairs, context->agent->settings.temperature, true);
    hp_score_as_reference(context, (const HpSequence *)moves->data, moves->len);
}

void hp_preferences_score_now(const HpStepContext *context, const GPtrArray *pairs)
{
    g_autoptr(GArray) moves = sequences_new(pairs, context->agent->settings.temperature, true);
    hp_engine_score(context->agent->engine, (const HpSequence *)moves->data, moves->len);
}

double hp_preferences_sum_loss(const HpStepContext *context, HpDpoSettings dpo,
                               const GPtrArray *pairs)
{
    g_autoptr(GArray) moves = sequences_new(pairs, context->agent->settings.temperature, false);
    const HpSequence *sequences = (const HpSequence *)moves->data;
    hp_engine_score(context->agent->engine, sequences, moves->len);
    g_autofree double *dlogp = g_new(double, moves->len);
    Training training = {context, .dpo = dpo};
    double loss = 0;
    for (size_t i = 0, n_tokens = 0; i < pairs->len; i++) {
        const HpPair *pair = pairs->pdata[i];
        loss += weigh_pair(&training, pair, sequences, dlogp, &n_tokens);
        sequences += pair->sides[HP_CHOSEN]->len + pair->sides[HP_REJECTED]->len;
    }
    return loss;
}
