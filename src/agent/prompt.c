/* The table of contexts, and the prompts that they make. */
#include "agent/prompt.h"

#include "agent/conversation.h"
#include "agent/style.h"
#include "chat/calls.h"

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

/* ---- Environments of plain text ---- */

/* The user's message after `turn`. Where it opens a conversation that leaves out the first
 * observation, it has to give the task. */
static char *user_text_dup(const HpAgent *agent, const HpTurn *turn, bool opens, bool is_current)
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

static json_t *system_new(const HpAgent *agent)
{
    /* A hosted model can't be constrained, and has not been trained on this style. */
    bool needs_telling = !agent->model && !*agent->style->instruction;
    const char *extra = agent->extra_instructions;
    g_autofree char *text = g_strconcat(
        hp_env_get_instruction(agent->env), agent->style->instruction, extra ? "\n\n" : "",
        extra ? extra : "", needs_telling ? " Reply with one action and nothing else." : "", NULL);
    return hp_json_message_new("system", text);
}

static json_t *observation_new(const HpAgent *agent, const HpTurn *turn, bool opens,
                               bool is_current)
{
    g_autofree char *text = user_text_dup(agent, turn, opens, is_current);
    return hp_json_message_new("user", text);
}

/* A reply that another model wrote keeps its text if that fits the agent's style, and is otherwise
 * its action written in that style. */
static json_t *reply_new(const HpAgent *agent, const HpTurn *turn)
{
    if (turn->message && !agent->is_reader)
        return json_incref(turn->message);
    const char *text = turn->message ? hp_message_get_content(turn->message) : turn->text;
    g_autofree char *parsed = hp_style_parse(agent->style, text);
    if (!agent->model || !turn->action ||
        (agent->style->n_lines > 1 && g_strcmp0(parsed, turn->action) == 0))
        return hp_json_message_new("assistant", text);
    g_autofree char *restyled =
        hp_style_write(agent->style, turn->tree->goal, turn->action, turn->depth == 1);
    return hp_json_message_new("assistant", restyled);
}

static json_t *plain_messages_new(const HpAgent *agent, const HpTurn *after)
{
    size_t n_shown = after->depth;
    if (agent->context->windowed)
        n_shown = MIN(n_shown, agent->settings.window);
    json_t *messages = json_pack("[o]", system_new(agent));
    g_autoptr(GPtrArray) path = hp_turn_path_new(after);
    for (size_t first = path->len - n_shown, depth = first; depth < path->len; depth++) {
        const HpTurn *turn = path->pdata[depth];
        if (depth == first || agent->context->observations)
            json_array_append_new(messages,
                                  observation_new(agent, turn->parent, depth == first, false));
        json_array_append_new(messages, reply_new(agent, turn));
    }
    json_array_append_new(messages, observation_new(agent, after, n_shown == 0, true));
    return messages;
}

/* ---- Conversations ---- */

static void add_extra_instructions(const HpAgent *agent, json_t *messages)
{
    if (!agent->extra_instructions)
        return;
    const json_t *first = json_array_get(messages, 0);
    bool has_system = hp_message_is(first, "system");
    g_autofree char *text = g_strconcat(has_system ? hp_message_get_content(first) : "",
                                        has_system ? "\n\n" : "", agent->extra_instructions, NULL);
    (has_system ? json_array_set_new : json_array_insert_new)(messages, 0,
                                                              hp_json_message_new("system", text));
}

/* {"messages", and perhaps "tools"}. The messages may be shared with the turns, so they are
 * replaced and never changed. */
static json_t *conversation_new(const HpAgent *agent, const HpTurn *after)
{
    if (!agent->style->chats)
        return json_pack("{s:o}", "messages", plain_messages_new(agent, after));
    json_t *conversation = hp_conversation_new(after);
    add_extra_instructions(agent, json_object_get(conversation, "messages"));
    return conversation;
}

/* ---- Prompts ---- */

/* An action as the model would write it, which is easiest for it to copy. */
static char *spelt_action_dup(const HpAgent *agent, const char *action)
{
    g_autoptr(json_t) message = agent->style->chats ? hp_reply_parse(action) : NULL;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    if (!json_object_get(message, "tool_calls") ||
        !hp_chat_render_answer(agent->model->chat, message, ids, NULL))
        return g_strdup(action);
    return hp_tokenizer_decode(agent->model->tokenizer, (const HpToken *)ids->data, ids->len - 1);
}

/* `prompt` gives all but the conversation. */
static GArray *prompt_new(const HpAgent *agent, const HpTurn *after, HpChatPrompt prompt,
                          GError **error)
{
    g_autoptr(json_t) conversation = conversation_new(agent, after);
    prompt.messages = json_object_get(conversation, "messages");
    prompt.n_messages = json_array_size(prompt.messages);
    prompt.tools = json_object_get(conversation, "tools");
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(HpToken));
    return hp_chat_render_prompt(agent->model->chat, &prompt, ids, error) ? g_steal_pointer(&ids)
                                                                          : NULL;
}

GArray *hp_prompt_new(const HpAgent *agent, const HpTurn *after, GError **error)
{
    return prompt_new(agent, after, (HpChatPrompt){.thinking = agent->thinks}, error);
}

GArray *hp_prompt_new_hinted(const HpAgent *agent, const HpTurn *after, const char *action)
{
    g_autoptr(GString) hint = g_string_new(agent->style->hint);
    /* A thought has room to mention the hint, even where the answer has none. */
    if (agent->thinks && hint->len == 0)
        g_string_assign(hint, HP_SECRET_HINT);
    g_autofree char *answer = spelt_action_dup(agent, action);
    HpChatPrompt prompt = {.thinking = agent->thinks, .hint = g_string_append(hint, answer)->str};
    return prompt_new(agent, after, prompt, NULL);
}

GArray *hp_prompt_new_with_note(const HpAgent *agent, const HpTurn *after, const char *note)
{
    return prompt_new(agent, after, (HpChatPrompt){.thinking = agent->thinks, .note = note}, NULL);
}

GArray *hp_prompt_new_for_answer(const HpAgent *agent, const HpTurn *after, const char *note)
{
    return prompt_new(agent, after, (HpChatPrompt){.note = note}, NULL);
}

GArray *hp_prompt_new_with_lesson(const HpAgent *agent, const HpTurn *after, const char *lesson)
{
    HpAgent briefed = *agent;
    briefed.extra_instructions = lesson;
    return hp_prompt_new(&briefed, after, NULL);
}

json_t *hp_hosted_prompt_new(const HpAgent *agent, const HpTurn *after, char **barred)
{
    g_autoptr(json_t) conversation = conversation_new(agent, after);
    json_t *messages = json_deep_copy(json_object_get(conversation, "messages"));
    /* Actions keep no ids of calls, so results are matched with those by their order. Many services
     * refuse reasoning that is not their own. */
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_object_del(json_array_get(messages, i), "tool_call_id");
        json_object_del(json_array_get(messages, i), HP_REASONING);
    }
    if (agent->style->chats)
        return messages;
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    g_autoptr(GString) text = g_string_new(hp_message_get_content(last));
    bool lists = agent->settings.constrain && (barred || !agent->settings.list_actions);
    size_t n_listed = 0;
    for (char **action = after->actions; lists && action && *action; action++)
        if (!barred || !g_strv_contains((const char *const *)barred, *action))
            g_string_append_printf(text, "%s%s", n_listed++ ? "; " : "\nChoose from: ", *action);
    json_object_set_new(last, "content", hp_json_string_new(text->str));
    return messages;
}
