/* How a model speaks: conversations become ids through its chat template, and the text of a reply
 * becomes a message. Functions append to a GArray of int32_t. Messages and tools are in the form of
 * chat/conversation.h, and `tools` may be NULL.
 *
 * The text of a message is always plain text, so only the template emits control ids. Threads may
 * share a chat. */
#pragma once

#include "chat/conversation.h"
#include "chat/syntax/syntax.h"
#include "chat/template.h"
#include "chat/tokenizer.h"

typedef struct HpChat HpChat;

/* The arguments are as for hp_template_load. The tokenizer must outlive the result. */
HpChat *hp_chat_load(const char *folder, const char *format_name, const HpTokenizer *tokenizer,
                     GError **error);
void hp_chat_free(HpChat *chat);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpChat, hp_chat_free)

const HpTemplate *hp_chat_get_template(const HpChat *chat);
const HpThoughtTags *hp_chat_get_thought_tags(const HpChat *chat);
/* How the model writes calls. NULL if no row of chat/syntax fits, so that they can't be
 * constrained.
 */
const HpCallSyntax *hp_chat_get_syntax(const HpChat *chat);

/* The id with which the model ends its turn. */
int32_t hp_chat_end_of_turn(const HpChat *chat);
/* The id with which it ends a turn that has calls; mostly the same. */
int32_t hp_chat_end_of_calls(const HpChat *chat);

/* Fails if there are tools, and the model's calls can't be read. */
bool hp_chat_check_tools(const HpChat *chat, const json_t *tools, GError **error);

/* ---- Conversations. A template may refuse one, and then nothing is appended. ---- */

typedef struct {
    const json_t *messages;
    size_t n_messages; /* the first so many of them */
    const json_t *tools;
    bool thinking;    /* the reply is to start with reasoning */
    const char *note; /* ends the last message; or NULL */
    /* A last turn, with the role "hint"; or NULL. No message has that role, and no text encodes to
     * the control token before it, so nothing else gives these ids. */
    const char *hint;
} HpChatPrompt;

/* What transformers' apply_chat_template gives with a generation prompt. */
bool hp_chat_render_prompt(const HpChat *chat, const HpChatPrompt *prompt, GArray *ids,
                           GError **error);
/* What it gives without one. Where the template shows no reasoning, that stands in the content. */
bool hp_chat_render(const HpChat *chat, const json_t *messages, const json_t *tools, GArray *ids,
                    GError **error);
/* Sets *size_bytes to the length of that text, which is quicker than encoding it. */
bool hp_chat_measure(const HpChat *chat, const json_t *messages, const json_t *tools,
                     size_t *size_bytes, GError **error);

/* ---- Replies. An answer is the part after any reasoning: content and calls. ---- */

/* What the model is to write as the answer of an assistant's message, with the id that ends it. */
bool hp_chat_render_answer(const HpChat *chat, const json_t *message, GArray *ids, GError **error);
/* The ids of an answer that starts with this plain text. Some templates put a space before it. */
void hp_chat_begin_answer(const HpChat *chat, const char *text, GArray *ids);
/* Where the answer starts in the text of a reply, after that space. Sets *reasoning as
 * hp_reasoning_split does. */
const char *hp_chat_split_reply(const HpChat *chat, const char *text, char **reasoning);

/* A new assistant's message from the text of a reply in which no calls are looked for. It has any
 * reasoning that the text starts with, and the whole answer as its content. */
json_t *hp_chat_parse_plain_reply(const HpChat *chat, const char *text);
/* A new assistant's message from the text of a reply, without its last id. It has any reasoning
 * that the text starts with, and calls in the model's own syntax, as hp_call_syntax_parse reads
 * them. */
json_t *hp_chat_parse_reply(const HpChat *chat, const char *text, const json_t *tools);
/* For streaming an answer: how many of its first `size` bytes are surely no part of a call. */
size_t hp_chat_count_content(const HpChat *chat, const char *text, size_t size);
