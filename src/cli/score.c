/* hairpin score: conversations in, their ids and log-probs out, a JSON line for each. */
#include "cli/command.h"
#include "cli/lines.h"
#include "cli/target.h"

#include <math.h>

static bool render(const HpChat *chat, const json_t *conversation, GArray *ids, GError **error)
{
    g_autoptr(json_t) messages = hp_messages_read(json_object_get(conversation, "messages"), error);
    g_autoptr(json_t) tools =
        messages ? hp_tools_read(json_object_get(conversation, "tools"), error) : NULL;
    if (!tools || !hp_chat_check(chat, messages, tools, error))
        return false;
    hp_chat_render(chat, messages, tools, ids);
    return true;
}

static bool print_scores(HpEngine *engine, const HpToken *ids, size_t n_ids, GError **error)
{
    size_t max_context = hp_engine_info(engine).max_context;
    if (n_ids > max_context)
        return hp_fail(error, HP_ERROR_LIMIT, "%zu tokens don't fit the context of %zu", n_ids,
                       max_context);
    g_autofree float *logp = g_new(float, n_ids);
    HpSequence sequence = {ids, ids + 1, 1, n_ids - 1, .logp = logp};
    hp_engine_score(engine, &sequence, 1);

    g_autoptr(json_t) tokens = json_array();
    g_autoptr(json_t) logprobs = json_array();
    for (size_t i = 0; i < n_ids; i++)
        json_array_append_new(tokens, json_integer(ids[i]));
    for (size_t i = 0; i + 1 < n_ids; i++) {
        if (!isfinite(logp[i]))
            return hp_fail(error, HP_ERROR_NUMERIC, "the log-prob of token %zu is not finite",
                           i + 2);
        json_array_append_new(logprobs, json_real(logp[i]));
    }
    hp_print_json_take(json_pack("{s:O, s:O}", "tokens", tokens, "logprobs", logprobs));
    return true;
}

static bool score_line(void *data, const GString *line, G_GNUC_UNUSED size_t number, GError **error)
{
    const HpPolicy *policy = data;
    g_autoptr(json_t) conversation = hp_line_parse(line, error);
    if (!conversation)
        return false;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    return render(policy->model->chat, conversation, ids, error) &&
           print_scores(policy->engine, &g_array_index(ids, HpToken, 0), ids->len, error);
}

static bool run_score(const HpArguments *arguments, GError **error)
{
    g_autoptr(HpTarget) target =
        hp_target_open(arguments->operand, arguments->overrides, hp_command_score.keys, error);
    if (!target)
        return false;
    target->recipe.policy.max_context = 0; /* a run's limit was for its episodes */
    g_autoptr(HpPolicy) policy = hp_target_open_policy(target, error);
    return policy && hp_read_lines(score_line, policy, NULL, error);
}

const HpCommand hp_command_score = {
    .name = "score",
    .operand = "MODEL|RUN",
    .keys = HP_KEYS_OWN_MODEL | HP_KEYS_MACHINE,
    .summary = "Read lines of {\"messages\":[...]}, and print each one's token ids and log-probs.",
    .run = run_score,
};
