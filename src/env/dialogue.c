#include "env/dialogue.h"

#include <stdint.h>

typedef struct {
    json_t *observation;
    size_t source, n_kept;
} Link;

size_t hp_observation_get_source(const json_t *observation, size_t turn, size_t *n_kept)
{
    const json_t *keeps = json_object_get(observation, "keeps");
    size_t source = (size_t)json_integer_value(json_object_get(keeps, "turn"));
    const json_t *count = json_object_get(keeps, "messages");
    *n_kept = count ? (size_t)json_integer_value(count) : SIZE_MAX;
    return source >= 1 && source <= turn ? source : turn;
}

char *hp_observation_describe_dup(const json_t *observation)
{
    if (!json_object_get(observation, "keeps"))
        return NULL;
    size_t n_kept = 0, source = hp_observation_get_source(observation, SIZE_MAX, &n_kept);
    if (n_kept == 0)
        return g_strdup("a new conversation");
    if (n_kept == SIZE_MAX)
        return g_strdup_printf("goes on from turn %zu", source);
    return g_strdup_printf("goes on from message %zu of turn %zu", n_kept, source);
}

/* The observations that the conversation is made of, from the last back to the first. */
static GArray *links_new(HpDialogue dialogue, size_t turn)
{
    GArray *links = g_array_new(FALSE, FALSE, sizeof(Link));
    for (;;) {
        Link link = {.observation = dialogue.observation_new(dialogue.data, turn)};
        link.source = hp_observation_get_source(link.observation, turn, &link.n_kept);
        g_array_append_val(links, link);
        if (turn == 0)
            return links;
        turn = link.source - 1;
    }
}

json_t *hp_dialogue_read(HpDialogue dialogue, size_t turn)
{
    g_autoptr(GArray) links = links_new(dialogue, turn);
    json_t *messages = json_array(), *conversation = json_pack("{s:o}", "messages", messages);
    for (size_t i = links->len; i-- > 0;) {
        Link link = g_array_index(links, Link, i);
        g_autoptr(json_t) observation = link.observation;
        if (link.source > 0 && link.n_kept > json_array_size(messages))
            json_array_append_new(messages, dialogue.reply_new(dialogue.data, link.source));
        while (json_array_size(messages) > link.n_kept)
            json_array_remove(messages, json_array_size(messages) - 1);
        json_array_extend(messages, json_object_get(observation, "messages"));
        json_object_set(conversation, "tools", json_object_get(observation, "tools"));
        if (i == 0)
            json_object_set(conversation, "options", json_object_get(observation, "options"));
    }
    return conversation;
}
