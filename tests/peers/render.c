/* Usage: render MODEL
 * For each line of input, {"messages", "tools", "thinking"}, prints the ids of the prompt before
 * the last message and of that message's answer, what those ids parse to, and the template that an
 * export would get. `hairpin score` shows only whole conversations. */
#include "chat/chat.h"

#include <stdio.h>

static json_t *list_new(const GArray *ids)
{
    json_t *list = json_array();
    for (guint i = 0; i < ids->len; i++)
        json_array_append_new(list, json_integer(g_array_index(ids, int32_t, i)));
    return list;
}

static json_t *result_new(const HpChat *chat, const HpTokenizer *tokenizer, const json_t *line,
                          GError **error)
{
    g_autoptr(json_t) messages = hp_messages_read(json_object_get(line, "messages"), NULL);
    g_autoptr(json_t) tools = hp_tools_read(json_object_get(line, "tools"), NULL);
    g_assert_true(messages && tools);
    const json_t *thinking = json_object_get(line, "thinking");
    HpChatPrompt asked = {messages, json_array_size(messages) - 1, tools,
                          .thinking = thinking ? json_is_true(thinking)
                                               : hp_chat_get_template(chat)->always_thinks};
    g_autoptr(GArray) prompt = g_array_new(FALSE, FALSE, sizeof(int32_t));
    g_autoptr(GArray) reply = g_array_new(FALSE, FALSE, sizeof(int32_t));
    if (!hp_chat_check_tools(chat, tools, error) ||
        !hp_chat_render_prompt(chat, &asked, prompt, error) ||
        !hp_chat_render_answer(chat, json_array_get(messages, asked.n_messages), reply, error))
        return NULL;
    g_autofree char *text = hp_tokenizer_decode(tokenizer, (int32_t *)reply->data, reply->len - 1);
    const HpTemplate *template = hp_chat_get_template(chat);
    g_autofree char *exported = hp_template_export_dup(template, asked.thinking);
    return json_pack("{so so so ss? s[ss]}", "prompt", list_new(prompt), "reply", list_new(reply),
                     "parsed", hp_chat_parse_reply(chat, text, tools), "template", exported,
                     "thought", template->thought.open, template->thought.close);
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 2);
    g_autoptr(GError) error = NULL;
    g_autofree char *path = g_build_filename(argv[1], "tokenizer.json", NULL);
    g_autoptr(HpTokenizer) tokenizer = hp_tokenizer_load(path, &error);
    g_autoptr(HpChat) chat = tokenizer ? hp_chat_load(argv[1], NULL, tokenizer, &error) : NULL;
    if (!chat) {
        fprintf(stderr, "%s\n", error->message);
        return 1;
    }
    for (;;) {
        g_autoptr(json_t) line = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
        if (!line)
            return !feof(stdin);
        g_autoptr(json_t) result = result_new(chat, tokenizer, line, &error);
        result = result ? result : json_pack("{ss}", "error", error->message);
        g_clear_error(&error);
        json_dumpf(result, stdout, 0);
        putchar('\n');
    }
}
