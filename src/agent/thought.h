/* The reasoning at the start of a reply, as ids. A thought is a generation of its own, so that it
 * has its own budget, and so that the answer after it can be constrained. */
#pragma once

#include "engine/tokens.h"
#include "model/model.h"

/* The values of the key `thinking`, by index; NULL past the last. */
const char *hp_thinking_name(size_t index);
/* Whether the model's replies are to start with a thought under that value. NULL is "auto": only
 * if the model's template has no way to do without. */
bool hp_thinking_is_on(const HpModel *model, const char *thinking);

/* Starts an empty reply with the opening tag, unless the prompt has that. */
void hp_thought_open(const HpModel *model, HpReply *reply);
/* For the generation's should_stop: whether the last token has completed the closing tag. */
bool hp_thought_has_ended(const HpModel *model, const HpReply *reply);
/* Adds whatever is missing of the thought's end, however its generation stopped. A token that would
 * have ended the turn is taken back first. The answer comes next. */
void hp_thought_close(const HpModel *model, HpReply *reply);
/* The most tokens that opening and closing add. */
size_t hp_thought_count_markup(const HpModel *model);

/* Starts an empty reply with a whole thought, to be trained. With NULL `reasoning` the thought is
 * empty and its tokens are forced, since training on it would teach the model not to think. */
void hp_thought_script(const HpModel *model, const char *reasoning, HpReply *reply);

/* The reasoning in the first n_ids of a reply, which are a whole thought; NULL if it is empty. */
char *hp_thought_text_dup(const HpModel *model, const HpReply *reply, size_t n_ids);
