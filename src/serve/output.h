/* One reply as it is written: tokens in, and an assistant's message out. What it gives out on the
 * way is the start of what it gives at the end. */
#pragma once

#include "chat/chat.h"
#include "net/api/response.h"

typedef struct HpOutput HpOutput;

/* Both are lent. */
HpOutput *hp_output_new(const HpRequest *request, const HpChat *chat);
void hp_output_free(HpOutput *output);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpOutput, hp_output_free)

/* Takes the bytes of a thought's next token, from after its opening tag up to any closing tag. */
void hp_output_add_thought(HpOutput *output, const GString *token);
/* Takes the bytes of the answer's next token, other than an end of turn, and consumes its
 * hp_logprob_new, which may be NULL. Returns whether the output is now complete: it has met a stop
 * string, or made the one call that is wanted. */
bool hp_output_add(HpOutput *output, const GString *token, json_t *logprob);
/* No more tokens come. `is_cut` says that a limit ended it. */
void hp_output_end(HpOutput *output, bool is_cut);

/* Until it ends. Text is held back while it may yet turn out to be a stop string, a tag or a call.
 * It is lent until the next call. */
HpPartialChoice hp_output_get_partial(HpOutput *output);
/* NULL until it ends. */
const HpResponseChoice *hp_output_get_whole(const HpOutput *output);
