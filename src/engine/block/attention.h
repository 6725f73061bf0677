/* What the activation cache must know of an attention block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the attention kernel itself writes that entry of the tape's `saved`. */
bool hp_attention_writes(size_t saved);
