#include "agent/reply_parts.h"

#include "agent/prompt.h"
#include "chat/calls.h"

/* ---- The ids of a line ---- */

static GArray *encode(const HpAgent *agent, const char *text)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode(agent->model->tokenizer, text, ids);
    return ids;
}

bool hp_line_is_last(const HpAgent *agent, const HpLine *line)
{
    return line == &agent->style->lines[agent->style->n_lines - 1];
}

bool hp_line_is_in_turn(const HpLine *line, const HpTurn *turn)
{
    return !line->first_turn_only || turn->depth == 1;
}

void hp_line_add_end(const HpAgent *agent, const HpLine *line, GArray *ids)
{
    HpToken end = hp_chat_end_of_turn(agent->model->chat);
    if (hp_line_is_last(agent, line)) {
        g_array_append_val(ids, end);
        return;
    }
    /* Encoded apart, since an added token that ends the line might strip it. */
    g_autoptr(GArray) newline = encode(agent, "\n");
    g_array_append_vals(ids, newline->data, newline->len);
}

/* Some templates start an answer with a space, which belongs to the first piece of its text. */
static GArray *piece_new(const HpAgent *agent, const char *text, bool starts_answer)
{
    if (!starts_answer)
        return encode(agent, text);
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_chat_begin_answer(agent->model->chat, text, ids);
    return ids;
}

GArray *hp_line_label_new(const HpAgent *agent, const HpLine *line, const HpTurn *turn)
{
    const HpLine *first = agent->style->lines;
    while (!hp_line_is_in_turn(first, turn))
        first++;
    return piece_new(agent, line->label, line == first && *line->label);
}

GArray *hp_line_body_new(const HpAgent *agent, const HpLine *line, const char *subject,
                         GError **error)
{
    if (agent->style->chats) {
        g_autoptr(json_t) message = hp_reply_parse(subject);
        g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
        return hp_chat_render_answer(agent->model->chat, message, ids, error)
                   ? g_steal_pointer(&ids)
                   : NULL;
    }
    g_autofree char *text = g_strconcat(line->opening, subject, NULL);
    GArray *ids = piece_new(agent, g_strdelimit(text, "\n", ' '), !*line->label);
    hp_line_add_end(agent, line, ids);
    return ids;
}

bool hp_reply_ends_turn(const HpModel *model, const HpReply *reply)
{
    return hp_model_stops_at(model, g_array_index(reply->ids, HpToken, reply->ids->len - 1));
}

/* ---- The turn ---- */

HpTurn *hp_turn_give_up(HpTurn *turn, const GError *cause)
{
    hp_episode_fail(turn->episode, cause);
    hp_turn_free(turn);
    return NULL;
}

HpTurn *hp_turn_begin(const HpAgent *agent, HpEpisode *episode)
{
    HpTurn *turn = hp_turn_new(episode);
    turn->hint = g_steal_pointer(&episode->next_hint);
    g_autoptr(GError) error = NULL;
    turn->prompt = hp_prompt_new(agent, turn->parent, &error);
    return turn->prompt ? turn : hp_turn_give_up(turn, error);
}

GArray *hp_turn_shown_prompt_new(const HpAgent *agent, const HpTurn *turn)
{
    return turn->hint ? hp_prompt_new_hinted(agent, turn->parent, turn->hint)
                      : g_array_ref(turn->prompt);
}

bool hp_turn_check_room(const HpAgent *agent, const HpTurn *turn, size_t n_prompt, size_t n_reply)
{
    size_t max_context = hp_engine_info(agent->engine).max_context;
    if (n_prompt + n_reply <= max_context)
        return true;
    turn->episode->end = HP_END_TRUNCATED;
    turn->episode->error = g_strdup_printf(
        "turn %zu has a prompt of %zu tokens and a reply of up to %zu, but the context holds %zu",
        turn->depth, n_prompt, n_reply, max_context);
    return false;
}

char *hp_reply_decode_from(const HpAgent *agent, const HpReply *reply, size_t first)
{
    size_t end =
        reply->ids->len - (reply->ids->len > first && hp_reply_ends_turn(agent->model, reply));
    return hp_tokenizer_decode(agent->model->tokenizer, (const HpToken *)reply->ids->data + first,
                               end - first);
}

void hp_turn_set_message_take(const HpAgent *agent, HpTurn *turn, json_t *message)
{
    turn->message = message;
    turn->text = hp_reply_decode_from(agent, turn->reply, 0);
    if (json_object_get(message, HP_REASONING))
        hp_turn_mark_take(turn, "reasoning", json_incref(json_object_get(message, HP_REASONING)));
}
