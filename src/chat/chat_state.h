/* The inside of an HpChat, for the three files that implement chat/chat.h: chat.c loads one,
 * prompts.c renders conversations, and replies.c writes and reads replies. */
#pragma once

#include "chat/chat.h"
#include "chat/syntax/response_template.h"
#include "chat/turn_cache.h"

struct HpChat {
    const HpTokenizer *tokenizer;
    HpTemplate *template;
    HpTurnCache *cache;
    bool escapes_results; /* the template puts results between <tool_response> tags */

    int32_t end_of_turn, end_of_calls;
    char *end_of_turn_text;

    /* The template's markup, as sample conversations show it. */
    char *answer_header; /* of the conversation "qa": all that the model doesn't write itself */
    char *answer_open;   /* what it writes between that and the content */
    char *prompt_end[2]; /* follows a last question, with thinking off and on */
    char *hint_open;     /* opens a hint's turn, after the control token that ends another */

    const HpCallSyntax *syntax;
    HpResponseTemplate *response_template; /* NULL if there is a syntax, or nothing reads calls */
};

/* Where the first control token in some markup ends; 0 if it has none. Sets *id to that token. */
size_t hp_markup_find_control(const HpTokenizer *tokenizer, const char *markup, int32_t *id);

/* Appends the text of an answer, without the token that ends it, and returns that token. -1 if the
 * template refuses the message. */
int32_t hp_chat_write_answer(const HpChat *chat, const json_t *message, HpMixedText *text,
                             GError **error);
