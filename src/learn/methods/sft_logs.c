/* Each reply is trained under the prompt that a server would have made for it. */
#include "learn/methods/sft_logs.h"

#include "learn/dataset.h"
#include "learn/methods/sft.h"
#include "learn/obedience.h"

/* Adds the mean cross-entropy of the replies that were set aside, if there are any. */
static bool measure(const HpStepContext *context, const char *name, HpStepResult *result,
                    GError **error)
{
    g_autoptr(GArray) examples = hp_dataset_read_held_out(context->settings->dataset, error);
    double loss = 0;
    size_t n_tokens = 0;
    for (size_t i = 0; examples && i < examples->len; i++) {
        g_autoptr(GPtrArray) trees = hp_trees_new();
        g_autoptr(GArray) turns =
            hp_example_script(&g_array_index(examples, HpExample, i), HP_CHOSEN, context->agent,
                              hp_random_seed(0), trees);
        g_autofree HpSequence *sequences = g_new(HpSequence, turns->len);
        for (size_t j = 0; j < turns->len; j++) {
            const HpTurn *turn = g_array_index(turns, HpLoggedTurn, j).turn;
            sequences[j] =
                hp_reply_sequence(turn->reply, turn->prompt, 1, (float *)turn->reply->logp->data);
        }
        hp_engine_score(context->agent->engine, sequences, turns->len);
        for (size_t j = 0; j < turns->len; j++)
            for (size_t k = 0; k < sequences[j].n_response; k++, n_tokens++)
                loss -= sequences[j].logp[k];
    }
    hp_step_result_add_mean(result, name, loss, (double)n_tokens);
    return examples;
}

static bool measure_held_out(const HpStepContext *context, HpStepResult *result, GError **error)
{
    return measure(context, "held_out_loss", result, error);
}

static bool step(const HpStepContext *context, HpStepResult *result, GError **error)
{
    g_autoptr(GArray) examples = hp_dataset_draw(context, result, error);
    if (!examples ||
        (context->step == 0 && !measure(context, "held_out_loss_before", result, error)))
        return false;
    /* The run's store gets none of these, since the user's file has them. */
    g_autoptr(GPtrArray) trees = hp_trees_new();
    g_autoptr(HpBatch) batch = hp_batch_new(context, HP_OBJECTIVE_IMITATE);
    size_t n_trained = 0;
    for (size_t i = 0; i < examples->len; i++) {
        g_autoptr(GArray) turns =
            hp_example_script(&g_array_index(examples, HpExample, i), HP_CHOSEN, context->agent,
                              hp_dataset_random(context, i), trees);
        for (size_t j = 0; j < turns->len; j++) {
            HpLoggedTurn logged = g_array_index(turns, HpLoggedTurn, j);
            hp_batch_add(batch, logged.turn, logged.weight);
        }
        n_trained += turns->len;
    }
    hp_obedience_add_for_chats(context->agent, context->settings->hinted, batch);
    if (!hp_dataset_account(context, trees, n_trained == 0, result, error) ||
        !hp_batch_update(batch, result, error))
        return false;
    hp_obedience_account(trees, batch, result);
    return context->step + 1 < hp_dataset_n_steps(context->settings) ||
           measure_held_out(context, result, error);
}

const HpMethod hp_sft_logs = {
    .name = "sft",
    .read_example = HP_DATA_CONVERSATIONS,
    .lr = hp_sft_lr,
    .n_steps = hp_dataset_n_steps,
    .measure_held_out = measure_held_out,
    .step = step,
};
