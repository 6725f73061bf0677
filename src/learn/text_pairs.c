#include "learn/text_pairs.h"

#include "agent/conversation.h"
#include "agent/prompt.h"
#include "agent/style.h"
#include "chat/calls.h"
#include "learn/siblings.h"

static json_t *reply_new(const HpAgent *agent, const HpTurn *turn)
{
    if (turn->message)
        return json_pack("[O]", turn->message);
    return json_pack("[o]", agent->style->chats ? hp_reply_parse(turn->text)
                                                : hp_json_message_new("assistant", turn->text));
}

/* The messages; or where there are tools, {"prompt": the messages, "tools"}. */
static json_t *prompt_new(const HpAgent *agent, const HpTurn *after)
{
    json_t *messages = hp_hosted_prompt_new(agent, after, NULL);
    g_autoptr(json_t) tools = agent->style->chats ? hp_turn_tools_new(after) : NULL;
    return json_array_size(tools) > 0 ? json_pack("{s:o, s:O}", "prompt", messages, "tools", tools)
                                      : messages;
}

bool hp_text_pairs_save(const HpStepContext *context, const GArray *preferred, HpStepResult *result,
                        GError **error)
{
    for (size_t i = 0; i < preferred->len; i++) {
        HpSiblings two = g_array_index(preferred, HpSiblings, i);
        const HpTurn *winner = two.winner->turn;
        hp_turns_mark_pair(winner, two.loser->turn);
        json_t *row = json_pack(
            "[I, I, s, o, o, o]", (json_int_t)context->stage, (json_int_t)context->step,
            winner->tree->task, prompt_new(context->agent, winner->parent),
            reply_new(context->agent, winner), reply_new(context->agent, two.loser->turn));
        if (!hp_database_run_take(hp_store_get_database(context->store),
                                  "INSERT INTO text_pairs VALUES (NULL,?,?,?,?,?,?)", row, error))
            return false;
    }
    hp_metric_add(result, "pairs", preferred->len);
    return true;
}
