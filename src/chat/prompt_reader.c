/* A prompt is cut where the template's markup stands between two messages. Sample conversations
 * show that markup. In both, control tokens are spelt in a way that no text is. */
#include "chat/prompt_reader.h"

#include "chat/chat_state.h"
#include "chat/sample.h"

#include <string.h>

/* No valid UTF-8 has this byte. */
#define CONTROL "\xff"

typedef enum { START, SYSTEM, USER, ASSISTANT, N_PLACES } Place;

static const char *const roles[] = {
    [SYSTEM] = "system", [USER] = "user", [ASSISTANT] = "assistant"};

/* Markup, as the text between two words of a sample. */
static const struct {
    Place from, to;
    const char *script, *after, *before;
} joints[] = {
    {START, SYSTEM, "sq>", NULL, HP_SAMPLE_SYSTEM},
    {START, USER, "q>", NULL, HP_SAMPLE_QUESTION},
    {SYSTEM, USER, "sq>", HP_SAMPLE_SYSTEM, HP_SAMPLE_QUESTION},
    /* Earlier prompts may stand whole before their replies, with an empty thought at their ends. */
    {USER, ASSISTANT, "q>", HP_SAMPLE_QUESTION, NULL},
    {USER, ASSISTANT, "qaf>", HP_SAMPLE_QUESTION, HP_SAMPLE_ANSWER},
    {ASSISTANT, USER, "qaf>", HP_SAMPLE_ANSWER, HP_SAMPLE_FOLLOW_UP},
    {ASSISTANT, ASSISTANT, "qaaf>", HP_SAMPLE_ANSWER, HP_SAMPLE_ANSWER},
};

static char *spelt_dup(const HpTokenizer *tokenizer, const GArray *ids)
{
    GString *text = g_string_new(NULL);
    const int32_t *id = (const int32_t *)ids->data;
    for (guint i = 0; i < ids->len; i++) {
        if (hp_tokenizer_is_control(tokenizer, id[i]))
            g_string_append(text, CONTROL);
        hp_tokenizer_decode_at(tokenizer, id, i, text);
    }
    return g_string_free(text, FALSE);
}

static char *markup_dup(const HpChat *chat, const char *script, const char *after,
                        const char *before)
{
    g_autofree char *text = hp_sample_render_dup(chat->template, script, NULL);
    if (!text)
        return NULL;
    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    hp_tokenizer_encode_trusted(chat->tokenizer, text, ids);
    g_autofree char *spelt = spelt_dup(chat->tokenizer, ids);
    return hp_text_between_dup(spelt, after, before);
}

static json_t *message_new(Place place, const char *start, const char *end)
{
    g_autoptr(GString) content = g_string_new_len(start, end - start);
    g_string_replace(content, CONTROL, "", 0);
    return hp_json_message_new(roles[place], content->str);
}

/* Takes the markup that ends a prompt off the text. Returns whether it was there. */
static bool cut_prompt_end(const HpChat *chat, char *text)
{
    static const char *const scripts[] = {"q>", "+q>"};
    for (size_t i = 0; i < G_N_ELEMENTS(scripts); i++) {
        g_autofree char *end = markup_dup(chat, scripts[i], HP_SAMPLE_QUESTION, NULL);
        if (end && g_str_has_suffix(text, end)) {
            text[strlen(text) - strlen(end)] = '\0';
            return true;
        }
    }
    return false;
}

/* The index of the joint that comes first after a message's start, and where it stands. */
static size_t find_joint(const GPtrArray *markups, Place place, const char *start, const char **at)
{
    size_t first = 0;
    *at = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(joints); i++) {
        const char *markup = joints[i].from == place ? markups->pdata[i] : NULL;
        bool is_usable = markup && (*markup || place == START);
        const char *found = is_usable ? strstr(start, markup) : NULL;
        if (found && (!*at || found < *at)) {
            *at = found;
            first = i;
        }
    }
    return first;
}

json_t *hp_prompt_read(const HpChat *chat, const GArray *ids)
{
    g_autofree char *text = spelt_dup(chat->tokenizer, ids);
    if (!cut_prompt_end(chat, text))
        return NULL;
    g_autoptr(GPtrArray) markups = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(joints); i++)
        g_ptr_array_add(markups,
                        markup_dup(chat, joints[i].script, joints[i].after, joints[i].before));
    g_autoptr(json_t) messages = json_array();
    Place place = START;
    for (const char *start = text, *end = NULL;;) {
        size_t joint = find_joint(markups, place, start, &end);
        if (place == START ? end != text : !end && place != USER)
            return NULL;
        if (place != START)
            json_array_append_new(messages,
                                  message_new(place, start, end ? end : start + strlen(start)));
        if (!end)
            return g_steal_pointer(&messages);
        start = end + strlen(markups->pdata[joint]);
        place = joints[joint].to;
    }
}
