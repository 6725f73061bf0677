/* Replies, line by line. Under a list of actions, labels are forced, the action follows a trie and
 * the other lines are free. Without one, the model writes the whole reply and it is parsed. */
#include "agent/draft.h"

#include "agent/conversation.h"
#include "agent/prompt.h"
#include "agent/style.h"
#include "agent/tool_schemas.h"
#include "chat/calls.h"

#include <string.h>

struct HpDraft {
    const HpAgent *agent;
    void *owner;
    HpTurn *turn;
    GArray *prompt; /* with the hint, if there is one */
    HpGeneration generation;
    GPtrArray *choices; /* the ids of each admissible action; NULL if the reply is all free */
    HpTrie *trie;
    HpTrie *unbarred;     /* the trie without the barred actions; NULL if none are */
    size_t action_tokens; /* of the longest choice */
    size_t line_tokens;   /* most tokens in a free line */
    size_t line;          /* the style's line that is being written */
    size_t line_start;    /* where its generation began in the reply */
    bool started;
};

/* ---- The ids of a line ---- */

static GArray *encode(const HpAgent *agent, const char *text)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_tokenizer_encode(agent->model->tokenizer, text, ids);
    return ids;
}

static bool is_last(const HpAgent *agent, const HpLine *line)
{
    return line == &agent->style->lines[agent->style->n_lines - 1];
}

static bool is_in_turn(const HpLine *line, const HpTurn *turn)
{
    return !line->first_turn_only || turn->depth == 1;
}

static void add_line_end(const HpAgent *agent, const HpLine *line, GArray *ids)
{
    HpToken end = hp_chat_end_of_turn(agent->model->chat);
    if (is_last(agent, line)) {
        g_array_append_val(ids, end);
        return;
    }
    /* Encoded apart, since an added token that ends the line might strip it. */
    g_autoptr(GArray) newline = encode(agent, "\n");
    g_array_append_vals(ids, newline->data, newline->len);
}

/* What follows the line's label. It is kept to one line, so that no action starts with another. */
static GArray *line_body_new(const HpAgent *agent, const HpLine *line, const char *subject)
{
    if (agent->style->chats) {
        g_autoptr(json_t) message = hp_reply_parse(subject);
        GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
        hp_chat_render_reply(agent->model->chat, message, ids);
        return ids;
    }
    g_autofree char *text = g_strconcat(line->opening, subject, NULL);
    GArray *ids = encode(agent, g_strdelimit(text, "\n", ' '));
    add_line_end(agent, line, ids);
    return ids;
}

static HpToken last_id(const HpReply *reply)
{
    return g_array_index(reply->ids, HpToken, reply->ids->len - 1);
}

static bool ends_turn(const HpModel *model, const HpReply *reply)
{
    return hp_model_stops_at(model, last_id(reply));
}

/* ---- What both kinds of turn share ---- */

static HpTurn *turn_begin(const HpAgent *agent, HpEpisode *episode)
{
    HpTurn *turn = hp_turn_new(episode);
    turn->prompt = hp_prompt_new(agent, turn->parent);
    turn->hint = g_steal_pointer(&episode->next_hint);
    return turn;
}

static GArray *shown_prompt_new(const HpAgent *agent, const HpTurn *turn)
{
    return turn->hint ? hp_prompt_new_hinted(agent, turn->parent, turn->hint)
                      : g_array_ref(turn->prompt);
}

static bool check_room(const HpAgent *agent, const HpTurn *turn, size_t n_prompt, size_t n_reply)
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

static void set_text(const HpAgent *agent, HpTurn *turn)
{
    const GArray *ids = turn->reply->ids;
    turn->text = hp_tokenizer_decode(agent->model->tokenizer, (const HpToken *)ids->data,
                                     ids->len - ends_turn(agent->model, turn->reply));
}

/* ---- Scripted turns ---- */

HpTurn *hp_script_turn(const HpAgent *agent, HpEpisode *episode, const char *action)
{
    HpTurn *turn = turn_begin(agent, episode);
    const char *subjects[] = {
        [HP_SUBJECT_NONE] = "", [HP_SUBJECT_GOAL] = turn->tree->goal, [HP_SUBJECT_ACTION] = action};
    for (size_t i = 0; i < agent->style->n_lines; i++) {
        const HpLine *line = &agent->style->lines[i];
        if (!is_in_turn(line, turn))
            continue;
        g_autoptr(GArray) ids = encode(agent, line->label);
        g_autoptr(GArray) body = line_body_new(agent, line, subjects[line->subject]);
        g_array_append_vals(ids, body->data, body->len);
        for (size_t j = 0; j < ids->len; j++)
            hp_reply_add(turn->reply, g_array_index(ids, HpToken, j), 0, NULL, 0);
    }
    turn->action = g_strdup(action);
    set_text(agent, turn);

    g_autoptr(GArray) prompt = shown_prompt_new(agent, turn);
    if (!check_room(agent, turn, prompt->len, turn->reply->ids->len))
        g_clear_pointer(&turn, hp_turn_free);
    return turn;
}

HpTurn *hp_script_message(const HpAgent *agent, HpEpisode *episode, json_t *message)
{
    HpTurn *turn = turn_begin(agent, episode);
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_chat_render_reply(agent->model->chat, message, ids);
    for (size_t i = 0; i < ids->len; i++)
        hp_reply_add(turn->reply, g_array_index(ids, HpToken, i), 0, NULL, 0);
    turn->message = json_incref(message);
    turn->action = hp_reply_text_dup(message);
    set_text(agent, turn);
    if (!check_room(agent, turn, turn->prompt->len, ids->len))
        g_clear_pointer(&turn, hp_turn_free);
    return turn;
}

/* ---- Sampled turns ---- */

static void list_choices(HpDraft *draft, const HpLine *line)
{
    draft->choices = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    draft->trie = hp_trie_new();
    g_auto(GStrv) barred = g_steal_pointer(&draft->turn->episode->next_barred);
    draft->unbarred = barred ? hp_trie_new() : NULL;
    for (char **action = draft->turn->parent->actions; *action; action++) {
        GArray *ids = line_body_new(draft->agent, line, *action);
        hp_trie_add(draft->trie, (const HpToken *)ids->data, ids->len);
        if (barred && !g_strv_contains((const char *const *)barred, *action))
            hp_trie_add(draft->unbarred, (const HpToken *)ids->data, ids->len);
        g_ptr_array_add(draft->choices, ids);
        draft->action_tokens = MAX(draft->action_tokens, ids->len);
    }
}

/* Prepares a reply that is written line by line, and returns the most tokens that it can take. */
static size_t plan_lines(HpDraft *draft)
{
    const HpAgent *agent = draft->agent;
    size_t n_fixed = 0, n_free_lines = 0;
    for (size_t i = 0; i < agent->style->n_lines; i++) {
        const HpLine *line = &agent->style->lines[i];
        if (!is_in_turn(line, draft->turn))
            continue;
        g_autoptr(GArray) forced = encode(agent, line->label);
        if (line->is_action) {
            list_choices(draft, line);
        } else {
            add_line_end(agent, line, forced);
            n_free_lines++;
        }
        n_fixed += forced->len;
    }
    draft->line_tokens = MAX(1, agent->settings.max_reply_tokens / MAX(1, n_free_lines));
    return n_fixed + draft->action_tokens + n_free_lines * draft->line_tokens;
}

/* Returns whether the chat format can show the conversation. */
static bool plan_calls(HpDraft *draft, bool is_listed)
{
    const HpAgent *agent = draft->agent;
    g_autoptr(json_t) tools = hp_tree_tools_new(draft->turn->tree);
    g_autoptr(GError) error = NULL;
    if (!hp_chat_check(agent->model->chat, NULL, tools, &error)) {
        hp_episode_fail(draft->turn->episode, error);
        return false;
    }
    if (!agent->vocab || is_listed || json_array_size(tools) == 0)
        return true;
    draft->generation.guide = hp_call_guide_new(agent->vocab, tools, false);
    if (agent->unenforced && draft->turn->depth == 1)
        hp_tools_find_unenforced(tools, agent->unenforced);
    return true;
}

HpDraft *hp_draft_new(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner)
{
    HpDraft *draft = g_new0(HpDraft, 1);
    HpTurn *turn = turn_begin(agent, episode);
    draft->agent = agent;
    draft->owner = owner;
    draft->turn = turn;
    draft->prompt = shown_prompt_new(agent, turn);
    draft->generation = (HpGeneration){
        .prompt = (const HpToken *)draft->prompt->data,
        .n_prompt = draft->prompt->len,
        .max_tokens = agent->settings.max_reply_tokens,
        .temperature = (float)temperature,
        .random = hp_episode_random(episode, turn->depth, "reply"),
        .stop_ids = agent->model->stop_ids,
        .n_stop_ids = agent->model->n_stop_ids,
        .data = draft,
        .reply = turn->reply,
    };
    bool constrained = agent->settings.constrain && turn->parent->actions;
    size_t n_reply = constrained ? plan_lines(draft) : agent->settings.max_reply_tokens;
    if ((agent->style->chats && !plan_calls(draft, constrained)) ||
        !check_room(agent, turn, draft->prompt->len, n_reply))
        g_clear_pointer(&draft, hp_draft_free);
    return draft;
}

void hp_draft_free(HpDraft *draft)
{
    if (!draft)
        return;
    hp_turn_free(draft->turn);
    g_array_unref(draft->prompt);
    g_clear_pointer(&draft->choices, g_ptr_array_unref);
    hp_trie_free(draft->trie);
    hp_trie_free(draft->unbarred);
    hp_call_guide_free(draft->generation.guide);
    g_free(draft);
}

void *hp_draft_get_owner(const HpDraft *draft)
{
    return draft->owner;
}

static bool ends_line(void *data, const HpReply *reply)
{
    const HpDraft *draft = data;
    HpToken id = last_id(reply);
    g_autofree char *text = hp_tokenizer_decode(draft->agent->model->tokenizer, &id, 1);
    return strchr(text, '\n') != NULL;
}

static void open_line(HpDraft *draft, const HpLine *line)
{
    HpGeneration *generation = &draft->generation;
    g_autoptr(GArray) label = encode(draft->agent, line->label);
    hp_reply_force(generation->reply, (const HpToken *)label->data, label->len);
    draft->line_start = generation->reply->ids->len;
    const HpTrie *trie = draft->unbarred ? draft->unbarred : draft->trie;
    generation->trie = line->is_action ? trie : NULL;
    generation->max_tokens = line->is_action ? draft->action_tokens : draft->line_tokens;
    generation->should_stop = line->is_action || is_last(draft->agent, line) ? NULL : ends_line;
}

/* The listed action that the reply took. It is found by its ids, since a tokenizer that normalises
 * may not give the action's bytes back. */
static const char *chosen_action(const HpDraft *draft)
{
    const GArray *reply = draft->turn->reply->ids;
    const HpToken *ids = &g_array_index(reply, HpToken, draft->line_start);
    size_t n_ids = reply->len - draft->line_start;
    for (size_t i = 0; i < draft->choices->len; i++) {
        const GArray *choice = draft->choices->pdata[i];
        if (choice->len == n_ids && memcmp(choice->data, ids, n_ids * sizeof *ids) == 0)
            return draft->turn->parent->actions[i];
    }
    g_assert_not_reached();
}

static void shorten(HpReply *reply, guint n_ids)
{
    g_array_set_size(reply->mask_ids, g_array_index(reply->mask_starts, uint32_t, n_ids));
    g_array_set_size(reply->ids, n_ids);
    g_array_set_size(reply->logp, n_ids);
    g_array_set_size(reply->mask_starts, n_ids + 1);
}

/* Where some actions were barred from sampling, this gives the reply the masks of the whole list,
 * so that training weighs it against every rival. */
static void unbar(HpDraft *draft)
{
    HpReply *reply = draft->turn->reply;
    size_t n_ids = reply->ids->len;
    g_autofree HpToken *ids = g_memdup2(reply->ids->data, n_ids * sizeof *ids);
    shorten(reply, (guint)draft->line_start);
    const HpTrie *trie = draft->trie;
    for (size_t i = draft->line_start; i < n_ids; i++) {
        size_t n_allowed = 0;
        const HpToken *allowed = hp_trie_next(trie, &n_allowed);
        hp_reply_add(reply, ids[i], 0, allowed, n_allowed);
        trie = hp_trie_child(trie, ids[i]);
    }
    draft->turn->barred = true;
}

static void close_line(HpDraft *draft, const HpLine *line)
{
    HpReply *reply = draft->turn->reply;
    if (line->is_action) {
        draft->turn->action = g_strdup(chosen_action(draft));
        if (draft->unbarred)
            unbar(draft);
        return;
    }
    if (ends_turn(draft->agent->model, reply)) {
        if (is_last(draft->agent, line))
            return;
        shorten(reply, reply->ids->len - 1); /* the turn can't end before its other lines */
    } else if (!is_last(draft->agent, line) && ends_line(draft, reply)) {
        return;
    }
    g_autoptr(GArray) end = g_array_new(FALSE, FALSE, sizeof(HpToken));
    add_line_end(draft->agent, line, end);
    hp_reply_force(reply, (const HpToken *)end->data, end->len);
}

HpGeneration *hp_draft_next(HpDraft *draft)
{
    bool started = draft->started;
    draft->started = true;
    draft->turn->is_cut |= started && draft->generation.stop == HP_STOP_LENGTH;
    if (!draft->choices)
        return started ? NULL : &draft->generation;

    const HpStyle *style = draft->agent->style;
    if (started)
        close_line(draft, &style->lines[draft->line++]);
    while (draft->line < style->n_lines && !is_in_turn(&style->lines[draft->line], draft->turn))
        draft->line++;
    if (draft->line == style->n_lines)
        return NULL;
    open_line(draft, &style->lines[draft->line]);
    return &draft->generation;
}

HpTurn *hp_draft_finish(HpDraft *draft)
{
    HpTurn *turn = g_steal_pointer(&draft->turn);
    set_text(draft->agent, turn);
    if (!draft->choices)
        turn->action = hp_style_parse(draft->agent->style, turn->text);
    turn->stop = draft->generation.stop;
    turn->is_sampled = true;
    hp_draft_free(draft);
    return turn;
}
