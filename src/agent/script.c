#include "agent/script.h"

#include "agent/reply_parts.h"
#include "agent/thought.h"
#include "chat/calls.h"

static void add_unmasked(HpReply *reply, const GArray *ids)
{
    for (size_t i = 0; i < ids->len; i++)
        hp_reply_add(reply, g_array_index(ids, HpToken, i), 0, NULL, 0);
}

static void script_thought(const HpAgent *agent, HpTurn *turn, const char *reasoning)
{
    if (agent->thinks || reasoning)
        hp_thought_script(agent->model, reasoning, turn->reply);
    turn->n_untrained = reasoning ? 0 : turn->reply->ids->len;
    if (!reasoning)
        hp_reply_mark_filler(turn->reply, 0);
}

HpTurn *hp_script_turn(const HpAgent *agent, HpEpisode *episode, const char *action)
{
    HpTurn *turn = hp_turn_begin(agent, episode);
    if (!turn)
        return NULL;
    script_thought(agent, turn, NULL);
    const char *subjects[] = {
        [HP_SUBJECT_NONE] = "", [HP_SUBJECT_GOAL] = turn->tree->goal, [HP_SUBJECT_ACTION] = action};
    for (size_t i = 0; i < agent->style->n_lines; i++) {
        const HpLine *line = &agent->style->lines[i];
        if (!hp_line_is_in_turn(line, turn))
            continue;
        g_autoptr(GError) error = NULL;
        g_autoptr(GArray) label = hp_line_label_new(agent, line, turn);
        g_autoptr(GArray) body = hp_line_body_new(agent, line, subjects[line->subject], &error);
        if (!body)
            return hp_turn_give_up(turn, error);
        add_unmasked(turn->reply, label);
        add_unmasked(turn->reply, body);
    }
    turn->action = g_strdup(action);
    g_autofree char *answer = hp_reply_decode_from(agent, turn->reply, turn->n_untrained);
    hp_turn_set_message_take(agent, turn,
                             agent->style->chats
                                 ? hp_reply_parse(action)
                                 : hp_chat_parse_plain_reply(agent->model->chat, answer));

    g_autoptr(GArray) prompt = hp_turn_shown_prompt_new(agent, turn);
    if (!hp_turn_check_room(agent, turn, prompt->len, turn->reply->ids->len))
        g_clear_pointer(&turn, hp_turn_free);
    return turn;
}

HpTurn *hp_script_message(const HpAgent *agent, HpEpisode *episode, json_t *message)
{
    HpTurn *turn = hp_turn_begin(agent, episode);
    if (!turn)
        return NULL;
    json_t *kept = json_copy(message);
    if (!hp_agent_learns_reasoning(agent))
        json_object_del(kept, HP_REASONING);
    script_thought(agent, turn, hp_json_get_string(kept, HP_REASONING));
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_chat_render_answer(agent->model->chat, kept, ids, &error);
    add_unmasked(turn->reply, ids);
    hp_turn_set_message_take(agent, turn, kept);
    if (error)
        return hp_turn_give_up(turn, error);
    turn->action = hp_reply_text_dup(kept);
    if (!hp_turn_check_room(agent, turn, turn->prompt->len, turn->reply->ids->len))
        g_clear_pointer(&turn, hp_turn_free);
    return turn;
}
