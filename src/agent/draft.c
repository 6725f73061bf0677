/* Replies, line by line. Under a list of actions, labels are forced, the action follows a trie and
 * the other lines are free. Without one, the model writes the whole answer and it is parsed. A
 * model that thinks writes its thought before either. */
#include "agent/draft.h"

#include "agent/novel_sampler.h"
#include "agent/reply_parts.h"
#include "agent/reply_rules.h"
#include "agent/request_guide.h"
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

/* ---- Planning ---- */

static bool list_choices(HpDraft *draft, const HpLine *line, GError **error)
{
    draft->choices = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    draft->trie = hp_trie_new();
    g_auto(GStrv) barred = g_steal_pointer(&draft->turn->episode->next_barred);
    draft->unbarred = barred ? hp_trie_new() : NULL;
    for (char **action = draft->turn->parent->actions; *action; action++) {
        GArray *ids = hp_line_body_new(draft->agent, line, *action, error);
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
        if (!hp_line_is_in_turn(line, draft->turn))
            continue;
        g_autoptr(GArray) forced = hp_line_label_new(agent, line, draft->turn);
        if (line->is_action && !list_choices(draft, line, error))
            return false;
        if (!line->is_action) {
            hp_line_add_end(agent, line, forced);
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
    g_autoptr(GPtrArray) avoided = g_steal_pointer(&draft->turn->episode->next_avoided);
    if (avoided) {
        draft->generation.sampler = hp_novel_sampler_new(
            draft->agent->vocab, avoided, draft->turn->reply, draft->generation.temperature);
        draft->turn->barred = true;
    }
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
    HpTurn *turn = hp_turn_begin(agent, episode);
    if (!turn)
        return NULL;
    HpDraft *draft = g_new0(HpDraft, 1);
    draft->agent = agent;
    draft->owner = owner;
    draft->turn = turn;
    draft->prompt = hp_turn_shown_prompt_new(agent, turn);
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
    bool constrained = hp_agent_picks_action(agent, turn->parent);
    g_autoptr(GError) error = NULL;
    if (!constrained && agent->style->chats)
        plan_message(draft, &error);
    size_t n_thought = agent->thinks ? plan_thought(draft) : 0;
    size_t n_answer = draft->generation.max_tokens;
    if (constrained)
        plan_lines(draft, &n_answer, &error);
    if (error)
        hp_episode_fail(episode, error);
    if (error || !hp_turn_check_room(agent, turn, draft->prompt->len, n_thought + n_answer))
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
    hp_novel_sampler_free(draft->generation.sampler);
    hp_reply_rules_free(draft->rules);
    g_free(draft);
}

void *hp_draft_get_owner(const HpDraft *draft)
{
    return draft->owner;
}

/* ---- Writing ---- */

static bool ends_line(void *data, const HpReply *reply)
{
    const HpDraft *draft = data;
    HpToken id = g_array_index(reply->ids, HpToken, reply->ids->len - 1);
    g_autofree char *text = hp_tokenizer_decode(draft->agent->model->tokenizer, &id, 1);
    return strchr(text, '\n') != NULL;
}

static void open_line(HpDraft *draft, const HpLine *line)
{
    HpGeneration *generation = &draft->generation;
    g_autoptr(GArray) label = hp_line_label_new(draft->agent, line, draft->turn);
    hp_reply_force(generation->reply, (const HpToken *)label->data, label->len);
    draft->line_start = generation->reply->ids->len;
    const HpTrie *trie = draft->unbarred ? draft->unbarred : draft->trie;
    generation->trie = line->is_action ? trie : NULL;
    generation->max_tokens = line->is_action ? draft->action_tokens : draft->line_tokens;
    generation->should_stop =
        line->is_action || hp_line_is_last(draft->agent, line) ? NULL : ends_line;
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
    if (hp_reply_ends_turn(draft->agent->model, reply)) {
        if (hp_line_is_last(draft->agent, line))
            return;
        hp_reply_shorten(reply,
                         reply->ids->len - 1); /* the turn can't end before its other lines */
    } else if (!hp_line_is_last(draft->agent, line) && ends_line(draft, reply)) {
        return;
    }
    g_autoptr(GArray) end = g_array_new(FALSE, FALSE, sizeof(HpToken));
    hp_line_add_end(draft->agent, line, end);
    hp_reply_force(reply, (const HpToken *)end->data, end->len);
    if (draft->generation.stop == HP_STOP_LENGTH)
        hp_reply_mark_filler(reply, reply->ids->len - end->len);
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
        size_t n_written = reply->ids->len;
        hp_thought_close(draft->agent->model, reply);
        if (draft->thought.stop == HP_STOP_LENGTH)
            hp_reply_mark_filler(reply, n_written);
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
    while (draft->line < style->n_lines &&
           !hp_line_is_in_turn(&style->lines[draft->line], draft->turn))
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
    g_autofree char *answer = hp_reply_decode_from(agent, turn->reply, draft->answer_start);
    json_t *message = agent->style->chats ? hp_reply_rules_parse(draft->rules, answer)
                                          : hp_chat_parse_plain_reply(agent->model->chat, answer);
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
    hp_turn_set_message_take(draft->agent, turn, message);
    turn->stop = draft->generation.stop;
    turn->is_sampled = true;
    hp_draft_free(draft);
    return turn;
}
