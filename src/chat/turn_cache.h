/* Encodes prompts a turn at a time, and remembers each turn's ids. Every prompt of an episode
 * repeats all earlier turns, so without this a long episode would spend much of its time in the
 * tokenizer. Threads may share a cache. */
#pragma once

#include "chat/tokenizer.h"

typedef struct HpTurnCache HpTurnCache;

/* `end_of_turn` spells a control token that is found wherever it stands. The tokenizer is lent. */
HpTurnCache *hp_turn_cache_new(const HpTokenizer *tokenizer, const char *end_of_turn);
void hp_turn_cache_free(HpTurnCache *cache);

/* Appends the ids of a whole text, as hp_tokenizer_encode_whole would give them. */
void hp_turn_cache_encode(HpTurnCache *cache, const HpMixedText *text, GArray *ids);
