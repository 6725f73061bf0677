/* Experts for some pages of MiniWoB++. They read only the instruction and the page. */
#pragma once

#include "env/browser/episode.h"

typedef void HpWobExpert(const HpWebExpertView *situation, GPtrArray *advice);

/* The pages that have one, by index; NULL past the last. */
const char *hp_wob_expert_page(size_t index);
/* NULL if the page has none. */
HpWobExpert *hp_wob_expert_find(const char *page);
