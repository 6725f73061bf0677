/* Replies, line by line. Under a list of actions, labels are forced, the action follows a trie and
 * the other lines are free. Without one, the model writes the whole answer and it is parsed. A
 * model that thinks writes its thought before either. */
#include "agent/draft.h"

#include "agent/prompt.h"
#include "agent/reply_rules.h"
#include "agent/request_guide.h"
#include "agent/style.h"
#include "agent/thought.h"
#include "chat/calls.h"

#include <string.h>

typedef enum { NOT_BEGUN, THINKING, ANSWERING } Phase;

struct HpDraft {
    const HpAgent *agent;
    void *owner;
    HpTurn *turn;
    GArray *prompt;                   /* with the hint, if there is one */
    HpGeneration thought, generation; /* the second is the answer's */
    size_t answer_start;              /* in the reply */
    GPtrArray *choices;  /* the ids of each admissible action; NULL if the reply is all free */
    HpReplyRules *rules; /* of a free answer in a conversation; else NULL */
    HpTrie *trie;
    HpTrie *unbarred;     /* the trie without the barred actions; NULL if none are */
    size_t action_tokens; /* of the longest choice */
    size_t line_tokens;   /* most tokens in a free line */
    size_t line;          /* the style's line that is being written */
    size_t line_start;    /* where its generation began in the reply */
    Phase phase;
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

/* Some templates start an answer with a space, which belongs to the first piece of its text. */
static GArray *piece_new(const HpAgent *agent, const char *text, bool starts_answer)
{
    if (!starts_answer)
        return encode(agent, text);
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_chat_begin_answer(agent->model->chat, text, ids);
    return ids;
}

static GArray *label_new(const HpAgent *agent, const HpLine *line, const HpTurn *turn)
{
    const HpLine *first = agent->style->lines;
    while (!is_in_turn(first, turn))
        first++;
    return piece_new(agent, line->label, line == first && *line->label);
}

/* What follows the line's label. It is kept to one line, so that no action starts with another.
 * NULL if the chat template refuses it. */
static GArray *line_body_new(const HpAgent *agent, const HpLine *line, const char *subject,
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

/* Frees the turn, fails its episode and returns NULL. */
static HpTurn *give_up(HpTurn *turn, const GError *cause)
{
    hp_episode_fail(turn->episode, cause);
    hp_turn_free(turn);
    return NULL;
}

static HpTurn *turn_begin(const HpAgent *agent, HpEpisode *episode)
{
    HpTurn *turn = hp_turn_new(episode);
    turn->hint = g_steal_pointer(&episode->next_hint);
    g_autoptr(GError) error = NULL;
    turn->prompt = hp_prompt_new(agent, turn->parent, &error);
    return turn->prompt ? turn : give_up(turn, error);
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

/* The text of a whole reply from one of its tokens on, without the token that ends it. */
static char *reply_text_dup(const HpAgent *agent, const HpReply *reply, size_t first)
{
    size_t end = reply->ids->len - (reply->ids->len > first && ends_turn(agent->model, reply));
    return hp_tokenizer_decode(agent->model->tokenizer, (const HpToken *)reply->ids->data + first,
                               end - first);
}

/* The message of an answer in lines, which is all content. The model may have reasoned unasked. */
static json_t *lines_message_new(const HpAgent *agent, const char *answer)
{
    g_autofree char *reasoning = NULL;
    const char *content = hp_chat_split_reply(agent->model->chat, answer, &reasoning);
    return json_pack("{s:s, s:s, s:s*}", "role", "assistant", "content", content, HP_REASONING,
                     reasoning);
}

/* Stored turns keep their reasoning among their marks. */
static void set_message_take(const HpAgent *agent, HpTurn *turn, json_t *message)
{
    turn->message = message;
    turn->text = reply_text_dup(agent, turn->reply, 0);
    if (json_object_get(message, HP_REASONING))
        hp_turn_mark_take(turn, "reasoning", json_incref(json_object_get(message, HP_REASONING)));
}

/* ---- Scripted turns ---- */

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
}

HpTurn *hp_script_turn(const HpAgent *agent, HpEpisode *episode, const char *action)
{
    HpTurn *turn = turn_begin(agent, episode);
    if (!turn)
        return NULL;
    script_thought(agent, turn, NULL);
    const char *subjects[] = {
        [HP_SUBJECT_NONE] = "", [HP_SUBJECT_GOAL] = turn->tree->goal, [HP_SUBJECT_ACTION] = action};
    for (size_t i = 0; i < agent->style->n_lines; i++) {
        const HpLine *line = &agent->style->lines[i];
        if (!is_in_turn(line, turn))
            continue;
        g_autoptr(GError) error = NULL;
        g_autoptr(GArray) label = label_new(agent, line, turn);
        g_autoptr(GArray) body = line_body_new(agent, line, subjects[line->subject], &error);
        if (!body)
            return give_up(turn, error);
        add_unmasked(turn->reply, label);
        add_unmasked(turn->reply, body);
    }
    turn->action = g_strdup(action);
    g_autofree char *answer = reply_text_dup(agent, turn->reply, turn->n_untrained);
    set_message_take(agent, turn,
                     agent->style->chats ? hp_reply_parse(action)
                                         : lines_message_new(agent, answer));

    g_autoptr(GArray) prompt = shown_prompt_new(agent, turn);
    if (!check_room(agent, turn, prompt->len, turn->reply->ids->len))
        g_clear_pointer(&turn, hp_turn_free);
    return turn;
}

HpTurn *hp_script_message(const HpAgent *agent, HpEpisode *episode, json_t *message)
{
    HpTurn *turn = turn_begin(agent, episode);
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
    set_message_take(agent, turn, kept);
    if (error)
        return give_up(turn, error);
    turn->action = hp_reply_text_dup(kept);
    if (!check_room(agent, turn, turn->prompt->len, turn->reply->ids->len))
        g_clear_pointer(&turn, hp_turn_free);
    return turn;
}

/* ---- Sampled turns ---- */

static bool list_choices(HpDraft *draft, const HpLine *line, GError **error)
{
    draft->choices = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    draft->trie = hp_trie_new();
    g_auto(GStrv) barred = g_steal_pointer(&draft->turn->episode->next_barred);
    draft->unbarred = barred ? hp_trie_new() : NULL;
    for (char **action = draft->turn->parent->actions; *action; action++) {
        GArray *ids = line_body_new(draft->agent, line, *action, error);
        if (!ids)
            return false;
        hp_trie_add(draft->trie, (const HpToken *)ids->data, ids->len);
        if (barred && !g_strv_contains((const char *const *)barred, *action))
            hp_trie_add(draft->unbarred, (const HpToken *)ids->data, ids->len);
        g_ptr_array_add(draft->choices, ids);
        draft->action_tokens = MAX(draft->action_tokens, ids->len);
    }
    return true;
}

/* Prepares an answer that is written line by line, and finds the most tokens that it can take. */
static bool plan_lines(HpDraft *draft, size_t *n_tokens, GError **error)
{
    const HpAgent *agent = draft->agent;
    size_t n_fixed = 0, n_free_lines = 0;
    for (size_t i = 0; i < agent->style->n_lines; i++) {
        const HpLine *line = &agent->style->lines[i];
        if (!is_in_turn(line, draft->turn))
            continue;
        g_autoptr(GArray) forced = label_new(agent, line, draft->turn);
        if (line->is_action && !list_choices(draft, line, error))
            return false;
        if (!line->is_action) {
            add_line_end(agent, line, forced);
            n_free_lines++;
        }
        n_fixed += forced->len;
    }
    draft->line_tokens = MAX(1, agent->settings.max_reply_tokens / MAX(1, n_free_lines));
    *n_tokens = n_fixed + draft->action_tokens + n_free_lines * draft->line_tokens;
    return true;
}

static bool ends_answer(void *data, const HpReply *reply)
{
    const HpDraft *draft = data;
    return hp_reply_rules_end_answer(draft->rules,
                                     &g_array_index(reply->ids, HpToken, draft->answer_start),
                                     reply->ids->len - draft->answer_start);
}

/* Prepares an answer in a conversation that lists no actions. */
static bool plan_message(HpDraft *draft, GError **error)
{
    draft->rules = hp_reply_rules_new(draft->agent, draft->turn->parent, error);
    if (!draft->rules)
        return false;
    draft->generation.guide = hp_reply_rules_guide_new(draft->rules);
    draft->generation.should_stop = ends_answer;
    draft->generation.max_tokens =
        MIN(draft->generation.max_tokens, hp_reply_rules_get_max_tokens(draft->rules));
    return true;
}

static bool ends_thought(void *data, const HpReply *reply)
{
    return hp_thought_has_ended(((const HpDraft *)data)->agent->model, reply);
}

/* Prepares the thought, and returns the most tokens that it can take. */
static size_t plan_thought(HpDraft *draft)
{
    const HpAgent *agent = draft->agent;
    draft->thought = draft->generation;
    draft->thought.guide = NULL;
    /* A request's limit is on both, so it leaves the answer at least half. */
    size_t half = draft->rules ? hp_reply_rules_get_max_tokens(draft->rules) / 2 : SIZE_MAX;
    draft->thought.max_tokens = MIN(agent->settings.thinking_tokens, MAX(half, 1));
    draft->thought.should_stop = ends_thought;
    return draft->thought.max_tokens + hp_thought_count_markup(agent->model);
}

HpDraft *hp_draft_new(const HpAgent *agent, HpEpisode *episode, double temperature, void *owner)
{
    HpTurn *turn = turn_begin(agent, episode);
    if (!turn)
        return NULL;
    HpDraft *draft = g_new0(HpDraft, 1);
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
    g_autoptr(GError) error = NULL;
    if (!constrained && agent->style->chats)
        plan_message(draft, &error);
    size_t n_thought = agent->thinks ? plan_thought(draft) : 0;
    size_t n_answer = draft->generation.max_tokens;
    if (constrained)
        plan_lines(draft, &n_answer, &error);
    if (error)
        hp_episode_fail(episode, error);
    if (error || !check_room(agent, turn, draft->prompt->len, n_thought + n_answer))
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
    hp_request_guide_free(draft->generation.guide);
    hp_reply_rules_free(draft->rules);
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
    g_autoptr(GArray) label = label_new(draft->agent, line, draft->turn);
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

/* Where some actions were barred from sampling, this gives the reply the masks of the whole list,
 * so that training weighs it against every rival. */
static void unbar(HpDraft *draft)
{
    HpReply *reply = draft->turn->reply;
    size_t n_ids = reply->ids->len;
    g_autofree HpToken *ids = g_memdup2(reply->ids->data, n_ids * sizeof *ids);
    hp_reply_shorten(reply, draft->line_start);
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
        hp_reply_shorten(reply,
                         reply->ids->len - 1); /* the turn can't end before its other lines */
    } else if (!is_last(draft->agent, line) && ends_line(draft, reply)) {
        return;
    }
    g_autoptr(GArray) end = g_array_new(FALSE, FALSE, sizeof(HpToken));
    add_line_end(draft->agent, line, end);
    hp_reply_force(reply, (const HpToken *)end->data, end->len);
}

HpGeneration *hp_draft_next(HpDraft *draft)
{
    HpReply *reply = draft->turn->reply;
    if (draft->phase == NOT_BEGUN && draft->agent->thinks) {
        draft->phase = THINKING;
        hp_thought_open(draft->agent->model, reply);
        return &draft->thought;
    }
    if (draft->phase == THINKING) {
        hp_thought_close(draft->agent->model, reply);
        draft->answer_start = reply->ids->len;
        size_t limit = draft->rules ? hp_reply_rules_get_max_tokens(draft->rules) : SIZE_MAX;
        size_t left = limit - MIN(draft->answer_start, limit - 1);
        draft->generation.max_tokens = MIN(draft->generation.max_tokens, left);
    }
    bool started = draft->phase == ANSWERING;
    draft->phase = ANSWERING;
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

/* A message's action is its text in chat/calls.h. A model with another syntax makes no call by
 * spelling that one, so the tag is escaped. NULL if the message is empty. */
static char *action_dup(const HpChat *chat, json_t *message)
{
    if (hp_chat_get_syntax(chat) != hp_call_syntax_at(0)) {
        g_autoptr(GString) content = g_string_new(hp_message_get_content(message));
        g_string_replace(content, HP_CALL_OPEN, "&lt;tool_call>", 0);
        json_object_set_new(message, "content", json_string(content->str));
    }
    g_autofree char *action = hp_reply_text_dup(message);
    return *action ? g_steal_pointer(&action) : NULL;
}

/* Also sets the turn's action, unless that was chosen from a list. */
static json_t *read_answer(const HpDraft *draft)
{
    const HpAgent *agent = draft->agent;
    HpTurn *turn = draft->turn;
    if (agent->style->chats && draft->choices)
        return hp_reply_parse(turn->action);
    g_autofree char *answer = reply_text_dup(agent, turn->reply, draft->answer_start);
    json_t *message = agent->style->chats ? hp_reply_rules_parse(draft->rules, answer)
                                          : lines_message_new(agent, answer);
    if (agent->style->chats)
        turn->action = action_dup(agent->model->chat, message);
    else if (!draft->choices)
        turn->action = hp_style_parse(agent->style, hp_message_get_content(message));
    return message;
}

HpTurn *hp_draft_finish(HpDraft *draft)
{
    json_t *message = read_answer(draft);
    HpTurn *turn = g_steal_pointer(&draft->turn);
    g_autofree char *reasoning =
        draft->agent->thinks
            ? hp_thought_text_dup(draft->agent->model, turn->reply, draft->answer_start)
            : NULL;
    if (reasoning)
        json_object_set_new(message, HP_REASONING, json_string(reasoning));
    set_message_take(draft->agent, turn, message);
    turn->stop = draft->generation.stop;
    turn->is_sampled = true;
    hp_draft_free(draft);
    return turn;
}
