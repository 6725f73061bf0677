/* Usage: render MODEL
 * For each line of input, {"messages", "tools"}, prints the ids of the prompt before the last
 * message, and of that message as the reply. `hairpin score` shows only whole conversations. */
#include "chat/chat.h"

#include <stdio.h>

/* Empties `ids`. */
static json_t *take_ids(GArray *ids)
{
    json_t *list = json_array();
    for (guint i = 0; i < ids->len; i++)
        json_array_append_new(list, json_integer(g_array_index(ids, int32_t, i)));
    g_array_set_size(ids, 0);
    return list;
}

static void print_ids(const HpChat *chat, const json_t *line)
{
    g_autoptr(json_t) messages = hp_messages_read(json_object_get(line, "messages"), NULL);
    g_autoptr(json_t) tools = hp_tools_read(json_object_get(line, "tools"), NULL);
    g_assert_true(messages && tools);
    size_t last = json_array_size(messages) - 1;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    hp_chat_render_prompt(chat, messages, last, tools, NULL, ids);
    g_autoptr(json_t) result = json_pack("{so}", "prompt", take_ids(ids));
    hp_chat_render_reply(chat, json_array_get(messages, last), ids);
    json_object_set_new(result, "reply", take_ids(ids));
    json_dumpf(result, stdout, 0);
    putchar('\n');
}

int main(int argc, char **argv)
{
    g_assert_cmpint(argc, ==, 2);
    g_autoptr(GError) error = NULL;
    g_autofree char *path = g_build_filename(argv[1], "tokenizer.json", NULL);
    g_autoptr(HpTokenizer) tokenizer = hp_tokenizer_load(path, &error);
    g_autoptr(HpChat) chat = tokenizer ? hp_chat_load(argv[1], NULL, tokenizer, &error) : NULL;
    g_assert_no_error(error);
    for (;;) {
        g_autoptr(json_t) line = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
        if (!line)
            return !feof(stdin);
        print_ids(chat, line);
    }
}
