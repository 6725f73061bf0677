#include "net/hosted/originals.h"

#include "chat/calls.h"
#include "chat/conversation.h"

struct HpOriginals {
    json_t *by_digest; /* of the conversation up to and with the reply */
};

HpOriginals *hp_originals_new(void)
{
    return g_memdup2(&(HpOriginals){json_object()}, sizeof(HpOriginals));
}

void hp_originals_free(HpOriginals *originals)
{
    if (!originals)
        return;
    json_decref(originals->by_digest);
    g_free(originals);
}

/* The system prompt is left out, since an environment may replace it in mid-conversation. */
static void digest_message(GChecksum *digest, const json_t *message)
{
    if (hp_message_is(message, "system"))
        return;
    g_autofree char *text = hp_reply_text_dup(message);
    g_checksum_update(digest, (const guchar *)text, (gssize)strlen(text) + 1);
}

void hp_originals_add(HpOriginals *originals, const json_t *messages, const char *text,
                      json_t *original)
{
    g_autoptr(json_t) reply = hp_reply_parse(text);
    /* Otherwise its calls were garbled, or stood in its content, and no id has a call to go to. */
    if (json_array_size(json_object_get(reply, "tool_calls")) !=
        json_array_size(json_object_get(original, "tool_calls")))
        return;
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < json_array_size(messages); i++)
        digest_message(digest, json_array_get(messages, i));
    digest_message(digest, reply);
    json_object_set(originals->by_digest, g_checksum_get_string(digest), original);
}

/* Copies the fields that `to` lacks. Servers write nulls and empty lists that they refuse to read.
 */
static void add_own_fields(json_t *to, json_t *from)
{
    for (void *at = json_object_iter(from); at; at = json_object_iter_next(from, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        bool is_void = json_is_null(value) || (json_is_array(value) && !json_array_size(value));
        if (!is_void && !json_object_get(to, key))
            json_object_set_new(to, key, json_deep_copy(value));
    }
}

static void restore_call(json_t *call, json_t *original)
{
    add_own_fields(call, original);
    add_own_fields(json_object_get(call, "function"), json_object_get(original, "function"));
    json_object_del(call, "index"); /* its place in a stream */
    if (json_string_length(json_object_get(call, "id")) == 0)
        json_object_del(call, "id");
}

static void restore_reply(json_t *reply, json_t *original)
{
    add_own_fields(reply, original);
    /* With any reasoning that stands in it. */
    if (json_string_length(json_object_get(original, "content")) > 0)
        json_object_set(reply, "content", json_object_get(original, "content"));
    const json_t *calls = json_object_get(reply, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        restore_call(json_array_get(calls, i),
                     json_array_get(json_object_get(original, "tool_calls"), i));
}

json_t *hp_originals_restore_new(const HpOriginals *originals, const json_t *messages)
{
    json_t *restored = json_deep_copy(messages);
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    for (size_t i = 0; i < json_array_size(restored); i++) {
        json_t *message = json_array_get(restored, i);
        digest_message(digest, message);
        if (!hp_message_is(message, "assistant"))
            continue;
        g_autoptr(GChecksum) so_far = g_checksum_copy(digest); /* reading a digest closes it */
        json_t *original = json_object_get(originals->by_digest, g_checksum_get_string(so_far));
        if (original)
            restore_reply(message, original);
    }
    return restored;
}
