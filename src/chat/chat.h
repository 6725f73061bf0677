/* Chat formats: how a conversation becomes ids. Each function appends to a GArray of int32_t. The
 * text of a message is always plain text, so only the format emits control ids, and the tags of a
 * tool's result are escaped in what users and tools say. A chat format never changes once loaded,
 * so threads may share it. */
#pragma once

#include "chat/conversation.h"
#include "chat/template.h"
#include "chat/tokenizer.h"

typedef struct HpChat HpChat;

/* Recognises the template of a model folder: chat_template.jinja, or else the one in
 * tokenizer_config.json. An unknown template is refused, unless `format_name` says which format it
 * means. The tokenizer must outlive the result. */
HpChat *hp_chat_load(const char *folder, const char *format_name, const HpTokenizer *tokenizer,
                     GError **error);
void hp_chat_free(HpChat *chat);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpChat, hp_chat_free)

/* "chatml", "qwen2.5", "qwen3", "llama3" and so on. */
const char *hp_chat_name(const HpChat *chat);

/* A Jinja template that gives this chat's ids, as a new string, where the folder's own can't be
 * relied on to and hairpin has one: for ChatML, and Qwen2.5's format by name. Else NULL. */
char *hp_chat_jinja_dup(const HpChat *chat);
/* Whether the folder's template was recognised as this format, rather than named so. */
bool hp_chat_is_recognised(const HpChat *chat);
const HpTemplate *hp_chat_get_template(const HpChat *chat);

/* The id with which the model ends its turn. */
int32_t hp_chat_end_of_turn(const HpChat *chat);

/* ---- Turn by turn, keeping the ids that were sampled ---- */

/* Starts a conversation. With a NULL `system`, the template's default applies, if it has one. */
void hp_chat_begin(const HpChat *chat, const char *system, GArray *ids);

/* A user message: the parts, one after another with nothing between them. Each is encoded apart,
 * so messages that differ only in their last parts share the ids of the others. n_parts >= 1. */
void hp_chat_add_user(const HpChat *chat, const char *const *parts, size_t n_parts, GArray *ids);

/* A turn with the role "hint". No message has that role, and no text encodes to the control token
 * that opens a turn, so nothing else gives these ids. */
void hp_chat_add_hint(const HpChat *chat, const char *hint, GArray *ids);

/* Opens the assistant's turn: the model's reply comes next. `thinking` is Qwen3's enable_thinking,
 * and means nothing to formats that have no such switch. */
void hp_chat_open_assistant(const HpChat *chat, bool thinking, GArray *ids);

/* Appends the reply's ids as they are and closes the turn, adding the end of turn unless the reply
 * already ends with it. */
void hp_chat_close_assistant(const HpChat *chat, const int32_t *reply, size_t n_reply, GArray *ids);

/* ---- A whole conversation ---- */

/* Messages and tools are in the form of chat/conversation.h, and `tools` may be NULL. Tools, calls
 * and their results follow Qwen's convention, also in ChatML, which has none of its own. */

/* Fails if the conversation has any of those three and the format can't show them. */
bool hp_chat_check(const HpChat *chat, const json_t *messages, const json_t *tools, GError **error);

/* What apply_chat_template gives when it is asked for no generation prompt. */
void hp_chat_render(const HpChat *chat, const json_t *messages, const json_t *tools, GArray *ids);

/* What it gives for the first n_messages with a generation prompt and no thinking. `note` may be
 * NULL, and else ends the last of them, encoded apart. */
void hp_chat_render_prompt(const HpChat *chat, const json_t *messages, size_t n_messages,
                           const json_t *tools, const char *note, GArray *ids);

/* What the model is to write after such a prompt for an assistant's message, with the end of turn.
 */
void hp_chat_render_reply(const HpChat *chat, const json_t *message, GArray *ids);
/* Whether that leaves out a <think> block of the message. */
bool hp_chat_drops_reasoning(const HpChat *chat, const json_t *message);

/* ---- A conversation in parts ---- */

/* The ids of a conversation are those of its parts, one after another, if each part but the first
 * starts with an assistant's message. This is all that a part needs to know of the others. */
typedef struct {
    bool is_first, is_last;
    /* Whether an earlier part has a question, and whether a later one has. Qwen3 shows reasoning
     * only after the last. */
    bool follows_question, precedes_question;
    const json_t *tools; /* of the first */
    const char *note;    /* of the last, as for hp_chat_render_prompt */
} HpChatPart;

void hp_chat_render_part(const HpChat *chat, const json_t *messages, HpChatPart part, GArray *ids);
/* Whether the user says anything among them. */
bool hp_chat_has_question(const json_t *messages);
