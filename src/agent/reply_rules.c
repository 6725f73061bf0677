#include "agent/reply_rules.h"

#include "agent/conversation.h"
#include "agent/request_guide.h"
#include "agent/tool_schemas.h"

#include <string.h>

struct HpReplyRules {
    const HpAgent *agent;
    json_t *callable, *options;
    size_t longest_stop_bytes;
};

static const json_t *get_option(const HpReplyRules *rules, const char *name)
{
    return json_object_get(rules->options, name);
}

HpReplyRules *hp_reply_rules_new(const HpAgent *agent, const HpTurn *after, GError **error)
{
    g_autoptr(json_t) callable = hp_turn_callable_new(after);
    if (!hp_chat_check_tools(agent->model->chat, callable, error))
        return NULL;
    HpReplyRules *rules = g_new(HpReplyRules, 1);
    *rules =
        (HpReplyRules){agent, g_steal_pointer(&callable), .options = hp_turn_options_new(after)};
    const json_t *stops = get_option(rules, "stop");
    for (size_t i = 0; i < json_array_size(stops); i++)
        rules->longest_stop_bytes =
            MAX(rules->longest_stop_bytes, json_string_length(json_array_get(stops, i)));
    if (agent->unenforced && (!after->parent || hp_env_has(agent->env, HP_ENV_OWNS_LOOP)))
        hp_tools_find_unenforced(rules->callable, agent->unenforced);
    return rules;
}

void hp_reply_rules_free(HpReplyRules *rules)
{
    if (!rules)
        return;
    json_decref(rules->callable);
    json_decref(rules->options);
    g_free(rules);
}

HpGuide *hp_reply_rules_guide_new(const HpReplyRules *rules)
{
    const HpAgent *agent = rules->agent;
    HpRequest request = {.callable = rules->callable,
                         .must_call = get_option(rules, "must_call"),
                         .schema = json_object_get(rules->options, "schema")};
    return agent->vocab ? hp_request_guide_new(agent->model, agent->vocab, &request, true) : NULL;
}

size_t hp_reply_rules_get_max_tokens(const HpReplyRules *rules)
{
    json_int_t limit = json_integer_value(get_option(rules, "max_tokens"));
    return limit > 0 ? (size_t)limit : SIZE_MAX;
}

/* Returns whether there was one. */
static bool cut_at_stop(const HpReplyRules *rules, char *text)
{
    const json_t *stops = get_option(rules, "stop");
    char *first = NULL;
    for (size_t i = 0; i < json_array_size(stops); i++) {
        char *found = strstr(text, json_string_value(json_array_get(stops, i)));
        first = found && (!first || found < first) ? found : first;
    }
    if (first)
        *first = '\0';
    return first;
}

json_t *hp_reply_rules_parse(const HpReplyRules *rules, const char *answer)
{
    g_autofree char *text = g_strdup(answer);
    cut_at_stop(rules, text);
    return hp_chat_parse_reply(rules->agent->model->chat, text, rules->callable);
}

bool hp_reply_rules_end_answer(const HpReplyRules *rules, const HpToken *ids, size_t n_ids)
{
    const HpTokenizer *tokenizer = rules->agent->model->tokenizer;
    /* A token has at least one byte, and the first may lose a space in decoding. */
    size_t n_tail = MIN(n_ids, rules->longest_stop_bytes + 1);
    bool calls_once = get_option(rules, "one_call");
    if (rules->longest_stop_bytes == 0 && !calls_once)
        return false;
    g_autofree char *tail = hp_tokenizer_decode(tokenizer, ids + n_ids - n_tail, n_tail);
    if (cut_at_stop(rules, tail))
        return true;
    /* In every syntax, a call ends with a bracket. */
    if (!calls_once || !strpbrk(tail, ">}])"))
        return false;
    g_autofree char *answer = hp_tokenizer_decode(tokenizer, ids, n_ids);
    g_autoptr(json_t) message = hp_reply_rules_parse(rules, answer);
    return json_object_get(message, "tool_calls");
}
