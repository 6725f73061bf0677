#include "chat/entry.h"

#include "base/random.h"
#include "chat/calls.h"

void hp_log_entry_clear(HpLogEntry *entry)
{
    json_decref(entry->messages);
    json_decref(entry->rejected);
    json_decref(entry->tools);
    g_free(entry->task);
    json_decref(entry->seed);
    json_decref(entry->remarks);
    json_decref(entry->unread);
    *entry = (HpLogEntry){0};
}

void hp_log_entry_note(HpLogEntry *entry, const char *phrase)
{
    json_object_set(entry->remarks, phrase, json_true());
}

uint64_t hp_message_hash(const json_t *message)
{
    g_autofree char *text = hp_reply_text_dup(message);
    HpRandom role = hp_random_fork_text(hp_random_seed(0), hp_json_get_string(message, "role"));
    return hp_random_fork_text(role, text).key;
}

uint64_t hp_messages_hash(const json_t *messages, size_t n_messages)
{
    HpRandom hash = hp_random_seed(0);
    for (size_t i = 0; i < n_messages; i++)
        hash = hp_random_fork(hash, hp_message_hash(json_array_get(messages, i)));
    return hash.key;
}
