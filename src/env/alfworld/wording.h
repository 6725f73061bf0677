/* The text of ALFWorld's official engine, byte for byte. */
#pragma once

#include "env/home/wording.h"

extern const HpHomeWording hp_alfworld_wording;

/* That of game files from before ALFWorld 0.4.0. */
extern const HpHomeWording hp_alfworld_old_wording;

/* Ours: the current commands, with replies that say the same in fewer tokens. */
extern const HpHomeWording hp_alfworld_short_wording;

/* Parts of that, from short_text.c. */
HpHomeWrite hp_alfworld_introduce_briefly, hp_alfworld_describe_briefly;
