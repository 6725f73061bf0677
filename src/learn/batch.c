/* From weighted samples to optimiser updates. */
#include "learn/batch.h"

#include "agent/prompt.h"
#include "base/cluster.h"
#include "learn/allowed.h"
#include "learn/loss.h"
#include "learn/reference.h"

#include <math.h>
#include <string.h>

struct HpBatch {
    const HpStepContext *context;
    HpObjective objective;
    HpPpoSettings ppo; /* zeroed for imitation */
    GPtrArray *entries;
    GHashTable *by_turn;
    size_t n_earlier_trees;   /* of the ranks before this one */
    GHashTable *tree_numbers; /* HpTree -> its place among the batch's trees */
};

typedef struct {
    HpSample sample;
    HpObjective objective;
    size_t tree_number;
    float *reference_logp;
} Entry;

/* The entries that one optimiser update learns from. */
typedef struct {
    const HpBatch *batch;
    GPtrArray *entries;
    size_t n_counted, n_trained; /* tokens: of all its samples, and of those with weight */
} Update;

static void entry_free(void *data)
{
    Entry *entry = data;
    g_array_unref(entry->sample.prompt);
    g_free(entry->sample.old_logp);
    g_free(entry->sample.weight);
    g_free(entry->sample.logp);
    g_free(entry->reference_logp);
    g_free(entry);
}

static HpBatch *batch_new(const HpStepContext *context, HpObjective objective, HpPpoSettings ppo)
{
    HpBatch *batch = g_new(HpBatch, 1);
    *batch = (HpBatch){context,
                       objective,
                       ppo,
                       g_ptr_array_new_with_free_func(entry_free),
                       g_hash_table_new(NULL, NULL),
                       .tree_numbers = g_hash_table_new(NULL, NULL)};
    return batch;
}

HpBatch *hp_batch_new_imitation(const HpStepContext *context)
{
    return batch_new(context, HP_OBJECTIVE_IMITATE, (HpPpoSettings){0});
}

HpBatch *hp_batch_new_policy(const HpStepContext *context, HpPpoSettings ppo)
{
    return batch_new(context, HP_OBJECTIVE_POLICY, ppo);
}

void hp_batch_free(HpBatch *batch)
{
    if (!batch)
        return;
    g_ptr_array_unref(batch->entries);
    g_hash_table_unref(batch->by_turn);
    g_hash_table_unref(batch->tree_numbers);
    g_free(batch);
}

static size_t number_tree(HpBatch *batch, HpTree *tree)
{
    GHashTable *numbers = batch->tree_numbers;
    if (!g_hash_table_contains(numbers, tree))
        g_hash_table_insert(numbers, tree, GSIZE_TO_POINTER(g_hash_table_size(numbers)));
    return GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, tree));
}

static HpSample *add_take(HpBatch *batch, const HpTurn *turn, GArray *prompt, double weight,
                          HpObjective objective)
{
    size_t n = turn->reply->ids->len;
    Entry *entry = g_new(Entry, 1);
    *entry = (Entry){
        {turn, prompt, g_memdup2(turn->reply->logp->data, n * sizeof(float)), g_new(float, n),
         g_new0(float, n)},
        objective,
        number_tree(batch, turn->tree),
        g_new0(float, n),
    };
    for (size_t i = 0; i < n; i++)
        entry->sample.weight[i] = hp_reply_is_filler(turn->reply, i) ? 0 : (float)weight;
    g_ptr_array_add(batch->entries, entry);
    if (!g_hash_table_contains(batch->by_turn, turn))
        g_hash_table_insert(batch->by_turn, (void *)turn, &entry->sample);
    return &entry->sample;
}

HpObjective hp_batch_get_objective(const HpBatch *batch)
{
    return batch->objective;
}

HpSample *hp_batch_add(HpBatch *batch, const HpTurn *turn, double weight)
{
    /* This guards against training under a hinted prompt, which would teach the model to rely on
     * hints that it never gets in use. */
    g_autoptr(GArray) plain = hp_prompt_new(batch->context->agent, turn->parent, NULL);
    if (plain->len != turn->prompt->len ||
        memcmp(plain->data, turn->prompt->data, plain->len * sizeof(HpToken)) != 0)
        g_error("a training prompt is not the unhinted one");
    return add_take(batch, turn, g_array_ref(turn->prompt), weight, batch->objective);
}

void hp_batch_add_episode(HpBatch *batch, const HpEpisode *episode, double weight)
{
    for (size_t i = 0; i < episode->turns->len; i++)
        hp_batch_add(batch, episode->turns->pdata[i], weight);
}

void hp_batch_add_hinted_example(HpBatch *batch, const HpTurn *turn)
{
    g_assert(turn->episode->kind == HP_EPISODE_HINTED);
    add_take(batch, turn, hp_prompt_new_hinted(batch->context->agent, turn->parent, turn->hint), 1,
             HP_OBJECTIVE_IMITATE);
}

void hp_batch_add_decoy(HpBatch *batch, const HpTurn *turn, const char *text)
{
    const HpAgent *agent = batch->context->agent;
    g_autoptr(GArray) prompt = hp_prompt_new_with_note(agent, turn->parent, text);
    if (prompt && prompt->len + turn->reply->ids->len <= hp_engine_info(agent->engine).max_context)
        add_take(batch, turn, g_steal_pointer(&prompt), 1, HP_OBJECTIVE_IMITATE);
}

HpSample *hp_batch_get(const HpBatch *batch, const HpTurn *turn)
{
    HpSample *sample = g_hash_table_lookup(batch->by_turn, turn);
    g_assert(sample);
    return sample;
}

GPtrArray *hp_batch_list_turns(const HpBatch *batch)
{
    GPtrArray *turns = g_ptr_array_new();
    for (size_t i = 0; i < batch->entries->len; i++)
        g_ptr_array_add(turns, (void *)((const Entry *)batch->entries->pdata[i])->sample.turn);
    return turns;
}

/* ---- One update ---- */

static bool counts(const Entry *entry, size_t index)
{
    if (entry->objective == HP_OBJECTIVE_IMITATE)
        return !hp_reply_is_filler(entry->sample.turn->reply, index);
    return hp_reply_chose(entry->sample.turn->reply, index);
}

/* The denominator is fixed here, before weightless samples are left out, so that leaving them out
 * saves time and changes nothing else. */
static void choose_entries(Update *update, size_t index)
{
    const HpBatch *batch = update->batch;
    for (size_t i = 0; i < batch->entries->len; i++) {
        Entry *entry = batch->entries->pdata[i];
        if ((batch->n_earlier_trees + entry->tree_number) % batch->context->settings->updates !=
            index)
            continue;
        const HpReply *reply = entry->sample.turn->reply;
        size_t n_tokens = 0;
        bool has_weight = false;
        for (size_t j = 0; j < reply->ids->len; j++) {
            if (!counts(entry, j))
                continue;
            n_tokens++;
            has_weight |= entry->sample.weight[j] != 0 || batch->ppo.kl_weight > 0;
        }
        update->n_counted += n_tokens;
        if (has_weight) {
            update->n_trained += n_tokens;
            g_ptr_array_add(update->entries, entry);
        }
    }
}

static HpSequence entry_sequence(const HpBatch *batch, const Entry *entry, float *logp)
{
    HpSequence sequence = hp_reply_sequence(entry->sample.turn->reply, entry->sample.prompt,
                                            batch->context->agent->settings.temperature, logp);
    if (entry->objective == HP_OBJECTIVE_IMITATE) {
        sequence.masks = (HpMasks){0};
        sequence.temperature = 1;
    }
    return sequence;
}

static HpLoss token_loss(const Update *update, const Entry *entry, size_t index, float logp)
{
    const HpBatch *batch = update->batch;
    double weight = entry->sample.weight[index], scale = 1 / (double)update->n_counted;
    if (entry->objective == HP_OBJECTIVE_IMITATE) {
        HpLoss loss = hp_loss_cross_entropy(logp);
        return (HpLoss){scale * weight * loss.value, scale * weight * loss.dlogp};
    }
    HpLoss loss = hp_loss_clipped(logp, entry->sample.old_logp[index], weight, batch->ppo.clip);
    if (batch->ppo.kl_weight > 0) {
        HpLoss kl = hp_loss_kl(logp, entry->reference_logp[index]);
        loss.value += batch->ppo.kl_weight * kl.value;
        loss.dlogp += batch->ppo.kl_weight * kl.dlogp;
    }
    return (HpLoss){scale * loss.value, scale * loss.dlogp};
}

static float token_gradient(void *data, size_t sequence, size_t index, float logp)
{
    const Update *update = data;
    return (float)token_loss(update, update->entries->pdata[sequence], index, logp).dlogp;
}

/* Adds the update's gradient to the engine's, and returns its loss. */
static double backward(Update *update)
{
    const HpBatch *batch = update->batch;
    size_t n = update->entries->len;
    g_autofree HpSequence *sequences = g_new(HpSequence, n);
    g_autofree const HpReply **replies = g_new(const HpReply *, n);
    for (size_t i = 0; i < n; i++) {
        const Entry *entry = update->entries->pdata[i];
        sequences[i] = entry_sequence(batch, entry, entry->sample.logp);
        replies[i] = entry->sample.turn->reply;
    }
    HpMaskedPass pass = {sequences, replies, n, NULL, token_gradient, update};
    double loss = hp_backward_allowed(batch->context->agent->engine, pass,
                                      batch->ppo.w_allowed / (double)update->n_counted);

    /* Summed afterwards, as the engine visits tokens in an order that depends on its chunks. */
    for (size_t i = 0; i < n; i++) {
        const Entry *entry = update->entries->pdata[i];
        for (size_t j = 0; j < sequences[i].n_response; j++)
            if (counts(entry, j))
                loss += token_loss(update, entry, j, entry->sample.logp[j]).value;
    }
    return loss;
}

/* ---- The whole batch ---- */

static void score_reference(const HpBatch *batch)
{
    size_t n = 0;
    g_autofree HpSequence *sequences = g_new(HpSequence, batch->entries->len);
    for (size_t i = 0; i < batch->entries->len; i++) {
        const Entry *entry = batch->entries->pdata[i];
        if (entry->objective == HP_OBJECTIVE_POLICY)
            sequences[n++] = entry_sequence(batch, entry, entry->reference_logp);
    }
    hp_score_as_reference(batch->context, sequences, n);
}

static size_t backward_update(void *data, size_t index, double *loss)
{
    const HpBatch *batch = data;
    if (index == 0 && batch->ppo.kl_weight > 0)
        score_reference(batch);
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    Update update = {batch, .entries = entries};
    choose_entries(&update, index);
    update.n_counted = hp_cluster_count(update.n_counted, NULL);
    if (update.n_trained > 0)
        *loss = backward(&update);
    return update.n_trained;
}

/* Under a penalty every chosen token was scored, by the reference and by its update. */
static void log_kl(const HpBatch *batch, HpStepResult *result)
{
    double sum = 0, n_tokens = 0;
    for (size_t i = 0; i < batch->entries->len; i++) {
        const Entry *entry = batch->entries->pdata[i];
        for (size_t j = 0; j < entry->sample.turn->reply->ids->len; j++) {
            if (entry->objective != HP_OBJECTIVE_POLICY || !counts(entry, j))
                continue;
            sum += hp_loss_kl(entry->sample.logp[j], entry->reference_logp[j]).value;
            n_tokens++;
        }
    }
    hp_metric_add_mean(result, "kl", sum, n_tokens);
}

/* A character that several tokens spell goes to the last of them. */
static json_t *token_texts_new(const HpTokenizer *tokenizer, const GArray *ids)
{
    json_t *texts = json_array();
    g_autoptr(GString) bytes = g_string_new(NULL);
    for (size_t i = 0; i < ids->len; i++) {
        hp_tokenizer_decode_at(tokenizer, &g_array_index(ids, HpToken, 0), i, bytes);
        const char *last = g_utf8_find_prev_char(bytes->str, bytes->str + bytes->len);
        bool is_cut =
            last && i + 1 < ids->len && g_utf8_get_char_validated(last, -1) == (gunichar)-2;
        gssize n_whole = is_cut ? last - bytes->str : (gssize)bytes->len;
        g_autofree char *text = g_utf8_make_valid(bytes->str, n_whole);
        json_array_append_new(texts, json_string(text));
        g_string_erase(bytes, 0, n_whole);
    }
    return texts;
}

/* Whole thousandths take a few bytes in the store, where a real takes twenty. */
static void mark_weights(const HpBatch *batch, const Entry *entry)
{
    const HpTurn *turn = entry->sample.turn;
    json_t *weights = json_array();
    for (size_t i = 0; i < turn->reply->ids->len; i++)
        json_array_append_new(weights, counts(entry, i)
                                           ? json_integer(llround(1e3 * entry->sample.weight[i]))
                                           : json_null());
    hp_turn_mark_take(turn, "weights", weights);
    hp_turn_mark_take(turn, "tokens",
                      token_texts_new(batch->context->agent->model->tokenizer, turn->reply->ids));
}

bool hp_batch_update(HpBatch *batch, HpStepResult *result, GError **error)
{
    const HpStepContext *context = batch->context;
    for (size_t i = 0; i < batch->entries->len; i++) {
        const Entry *entry = batch->entries->pdata[i];
        if (hp_batch_get(batch, entry->sample.turn) == &entry->sample)
            mark_weights(batch, entry);
    }
    size_t n_trees =
        hp_cluster_count(g_hash_table_size(batch->tree_numbers), &batch->n_earlier_trees);
    size_t n_updates = MIN(context->settings->updates, n_trees);
    if (!hp_optimise(context, n_updates, backward_update, batch, result, error))
        return false;
    if (batch->ppo.kl_weight > 0)
        log_kl(batch, result);
    return true;
}
