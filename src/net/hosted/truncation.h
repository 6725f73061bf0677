/* Noticing that a server has cut a prompt. Ollama does so without a word where the prompt outgrows
 * its context, and the only trace is the count of the prompt's tokens in its reply. */
#pragma once

#include "base/json.h"

/* The fewest tokens that any tokenizer in use makes of the messages' contents. */
size_t hp_count_least_tokens(const json_t *messages);

/* Whether a server that says it has read n_read tokens of the messages must have left some out. */
bool hp_prompt_was_cut(const json_t *messages, size_t n_read);
