/* The table of contexts, and the prompts that they make. */
#include "agent/prompt.h"

#include "agent/conversation.h"
#include "agent/style.h"

struct HpContext {
    const char *name;
    bool windowed;     /* only the latest turns are shown */
    bool observations; /* earlier observations are shown between the replies */
};

static const HpContext contexts[] = {
    {"transcript", .observations = true},
    {"window", .windowed = true, .observations = true},
    {"responses", .observations = false},
};

const char *hp_context_name(size_t index)
{
    return index < G_N_ELEMENTS(contexts) ? contexts[index].name : NULL;
}

const HpContext *hp_context_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(contexts); i++)
        if (g_str_equal(contexts[i].name, name))
            return &contexts[i];
    return NULL;
}

/* ---- Ids that are kept ---- */

/* Each prompt of an episode repeats all earlier turns. Were they tokenised anew each time, a long
 * episode would spend far longer on that than in the model. */

static uint64_t ids_key(const HpAgent *agent, bool variant)
{
    const uint64_t traits[] = {(uintptr_t)agent->model->chat,
                               (uintptr_t)agent->style,
                               (uintptr_t)agent->context,
                               (uintptr_t)agent->extra_instructions,
                               agent->settings.list_actions,
                               agent->is_reader,
                               variant};
    HpRandom key = hp_random_seed(0);
    for (size_t i = 0; i < G_N_ELEMENTS(traits); i++)
        key = hp_random_fork(key, traits[i]);
    return key.key;
}

static HpTurnIds *find_ids(const HpTurn *turn, uint64_t key)
{
    HpTurnIds *kept = turn->tokenised;
    while (kept && kept->key != key)
        kept = kept->next;
    return kept;
}

/* Gives the turn an empty array under that key. Nothing else of it changes. */
static HpTurnIds *add_ids(const HpTurn *turn, uint64_t key)
{
    HpTurnIds *kept = g_new(HpTurnIds, 1);
    *kept = (HpTurnIds){key, g_array_new(FALSE, FALSE, sizeof(HpToken)), .next = turn->tokenised};
    ((HpTurn *)turn)->tokenised = kept;
    return kept;
}

/* ---- Environments of plain text ---- */

/* The user's message after `turn`. Where it opens a conversation that leaves out the first
 * observation, it has to give the task. */
static char *message_new(const HpAgent *agent, const HpTurn *turn, bool opens, bool is_current)
{
    bool observed = is_current || agent->context->observations;
    GString *text = g_string_new(NULL);
    if (opens && (turn->parent || !observed))
        g_string_append_printf(text, "Task: %s%s", turn->tree->goal, observed ? "\n" : "");
    if (observed)
        g_string_append(text, turn->observation);

    /* A transcript keeps the lists of actions of earlier turns. Otherwise a prompt would not start
     * with the one before it, and could not reuse its cache. */
    bool append_only = observed && !agent->context->windowed;
    if (agent->settings.list_actions && turn->actions && (is_current || append_only)) {
        g_autofree char *list = g_strjoinv("; ", turn->actions);
        g_string_append_printf(text, "\nActions: %s", list);
    }
    return g_string_free(text, FALSE);
}

/* Where a conversation is written: as ids, or else as messages for a hosted model. */
typedef struct {
    const HpAgent *agent;
    GArray *ids;
    json_t *messages;
} Page;

static void add_text(const Page *page, const char *role, const char *text, const char *more)
{
    g_autofree char *content = g_strconcat(text, more, NULL);
    json_array_append_new(page->messages, hp_json_message_new(role, content));
}

static void add_system(const Page *page)
{
    const HpAgent *agent = page->agent;
    g_autofree char *system =
        g_strconcat(hp_env_get_instruction(agent->env), agent->style->instruction,
                    agent->extra_instructions ? "\n\n" : NULL, agent->extra_instructions, NULL);
    if (page->ids)
        hp_chat_begin(agent->model->chat, system, page->ids);
    else
        add_text(page, "system", system,
                 *agent->style->instruction ? NULL : " Reply with one action and nothing else.");
}

static void add_user(const Page *page, const char *message, const char *note)
{
    const char *parts[] = {message, note};
    if (page->ids)
        hp_chat_add_user(page->agent->model->chat, parts, note ? 2 : 1, page->ids);
    else
        add_text(page, "user", message, note);
}

/* The text of a reply that another model wrote: its own if that fits the agent's style, and else
 * its action written in that style. */
static char *restyled_dup(const HpAgent *agent, const HpTurn *turn)
{
    g_autofree char *parsed = hp_style_parse(agent->style, turn->text);
    if (!turn->action || (agent->style->n_lines > 1 && g_strcmp0(parsed, turn->action) == 0))
        return g_strdup(turn->text);
    return hp_style_write(agent->style, turn->tree->goal, turn->action, turn->depth == 1);
}

static void add_reply(const Page *page, const HpTurn *turn)
{
    const HpAgent *agent = page->agent;
    if (!page->ids) {
        add_text(page, "assistant", turn->text, NULL);
        return;
    }
    bool is_own = turn->reply->ids->len > 0 && !agent->is_reader;
    g_autoptr(GArray) reply =
        is_own ? g_array_ref(turn->reply->ids) : g_array_new(FALSE, FALSE, sizeof(HpToken));
    if (!is_own) {
        g_autofree char *text = restyled_dup(agent, turn);
        hp_tokenizer_encode(agent->model->tokenizer, text, reply);
    }
    hp_chat_open_assistant(agent->model->chat, false, page->ids);
    hp_chat_close_assistant(agent->model->chat, (const HpToken *)reply->data, reply->len,
                            page->ids);
}

/* A turn's reply, after the observation that it answered. */
static void add_exchange(const Page *page, const HpTurn *turn, bool opens)
{
    if (opens || page->agent->context->observations) {
        g_autofree char *message = message_new(page->agent, turn->parent, opens, false);
        add_user(page, message, NULL);
    }
    add_reply(page, turn);
}

/* The n_turns turns that end with `last`. */
static void add_history(const Page *page, const HpTurn *last, size_t n_turns)
{
    g_autofree const HpTurn **turns = g_new(const HpTurn *, n_turns);
    for (size_t i = n_turns; i-- > 0; last = last->parent)
        turns[i] = last;

    uint64_t key = page->ids ? ids_key(page->agent, false) : 0;
    for (size_t i = 0; i < n_turns; i++) {
        if (i == 0 || !page->ids) {
            add_exchange(page, turns[i], i == 0);
            continue;
        }
        const HpTurnIds *kept = find_ids(turns[i], key);
        if (!kept) {
            kept = add_ids(turns[i], key);
            add_exchange(&(Page){page->agent, .ids = kept->ids}, turns[i], false);
        }
        g_array_append_vals(page->ids, kept->ids->data, kept->ids->len);
    }
}

static void add_conversation(const Page *page, const HpTurn *after, const char *note)
{
    const HpAgent *agent = page->agent;
    add_system(page);
    size_t n_shown = after->depth;
    if (agent->context->windowed)
        n_shown = MIN(n_shown, agent->settings.window);
    add_history(page, after, n_shown);
    g_autofree char *message = message_new(agent, after, n_shown == 0, true);
    add_user(page, message, note);
}

/* ---- Conversations ---- */

static void add_extra_instructions(const HpAgent *agent, json_t *messages)
{
    json_t *first = json_array_get(messages, 0);
    if (agent->extra_instructions && hp_message_is(first, "system"))
        json_object_set_new(
            first, "content",
            json_sprintf("%s\n\n%s", hp_message_get_content(first), agent->extra_instructions));
    else if (agent->extra_instructions)
        json_array_insert_new(messages, 0,
                              hp_json_message_new("system", agent->extra_instructions));
}

/* Appends the ids of the turn's own messages, and returns whether those have a question. */
static bool render_turn(const HpAgent *agent, const HpTurn *turn, HpChatPart part, GArray *ids)
{
    g_autoptr(json_t) added = hp_turn_messages_new(turn);
    json_t *messages = json_object_get(added, "messages");
    part.is_first = !turn->parent;
    part.tools = json_object_get(added, "tools");
    if (part.is_first)
        add_extra_instructions(agent, messages);
    hp_chat_render_part(agent->model->chat, messages, part, ids);
    return hp_chat_has_question(messages);
}

/* What came before a turn never changes, so of `part` only precedes_question bears on the key. */
static const HpTurnIds *get_turn_ids(const HpAgent *agent, const HpTurn *turn, uint64_t key,
                                     HpChatPart part)
{
    HpTurnIds *kept = find_ids(turn, key);
    if (!kept) {
        kept = add_ids(turn, key);
        kept->has_question = render_turn(agent, turn, part, kept->ids);
    }
    return kept;
}

static bool has_question(const HpTurn *turn)
{
    if (turn->tokenised)
        return turn->tokenised->has_question;
    g_autoptr(json_t) added = hp_turn_messages_new(turn);
    return hp_chat_has_question(json_object_get(added, "messages"));
}

/* Earlier replies are tokenised from their text, as a server would, so this is the deployed prompt.
 */
static void add_chat(const HpAgent *agent, const HpTurn *after, const char *note, GArray *ids)
{
    g_autoptr(GPtrArray) path = hp_turn_path_new(after);
    size_t last_asked = after->depth;
    while (last_asked > 0 && !has_question(path->pdata[last_asked]))
        last_asked--;
    const uint64_t keys[] = {ids_key(agent, false), ids_key(agent, true)};
    bool follows_question = false;
    for (size_t depth = 0; depth < after->depth; depth++) {
        HpChatPart part = {.follows_question = follows_question,
                           .precedes_question = depth < last_asked};
        const HpTurnIds *kept =
            get_turn_ids(agent, path->pdata[depth], keys[part.precedes_question], part);
        g_array_append_vals(ids, kept->ids->data, kept->ids->len);
        follows_question |= kept->has_question;
    }
    HpChatPart last = {.is_last = true, .follows_question = follows_question, .note = note};
    render_turn(agent, after, last, ids);
}

/* ---- Prompts ---- */

/* `note` and `hint` may be NULL. */
static GArray *prompt_new(const HpAgent *agent, const HpTurn *after, const char *note,
                          const char *hint)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    if (agent->style->chats)
        add_chat(agent, after, note, ids);
    else
        add_conversation(&(Page){agent, .ids = ids}, after, note);
    if (hint)
        hp_chat_add_hint(agent->model->chat, hint, ids);
    hp_chat_open_assistant(agent->model->chat, false, ids);
    return ids;
}

GArray *hp_prompt_new_with_note(const HpAgent *agent, const HpTurn *after, const char *note)
{
    return prompt_new(agent, after, note, NULL);
}

json_t *hp_hosted_prompt_new(const HpAgent *agent, const HpTurn *after, char **barred)
{
    if (agent->style->chats) {
        /* Actions keep no ids of calls, so results are matched with those by their order. */
        g_autoptr(json_t) conversation = hp_conversation_new(after);
        json_t *messages = json_object_get(conversation, "messages");
        add_extra_instructions(agent, messages);
        for (size_t i = 0; i < json_array_size(messages); i++)
            json_object_del(json_array_get(messages, i), "tool_call_id");
        return json_incref(messages);
    }
    g_autoptr(GString) note = g_string_new(NULL);
    bool lists = agent->settings.constrain && (barred || !agent->settings.list_actions);
    for (char **action = after->actions; lists && action && *action; action++)
        if (!barred || !g_strv_contains((const char *const *)barred, *action))
            g_string_append_printf(note, "%s%s", note->len ? "; " : "\nChoose from: ", *action);
    Page page = {agent, .messages = json_array()};
    add_conversation(&page, after, note->str);
    return page.messages;
}

GArray *hp_prompt_new(const HpAgent *agent, const HpTurn *after)
{
    return hp_prompt_new_with_note(agent, after, NULL);
}

GArray *hp_prompt_new_hinted(const HpAgent *agent, const HpTurn *after, const char *action)
{
    g_autofree char *hint = g_strconcat(agent->style->hint, action, NULL);
    return prompt_new(agent, after, NULL, hint);
}

GArray *hp_prompt_new_with_lesson(const HpAgent *agent, const HpTurn *after, const char *lesson)
{
    HpAgent briefed = *agent;
    briefed.extra_instructions = lesson;
    return hp_prompt_new(&briefed, after);
}
