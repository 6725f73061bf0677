/* The recurrent states of a pass: those that its spans start from, and those that it leaves. For
 * pass.c alone. */
#pragma once

#include "engine/pass.h"

/* Finds the state at the path's end, or has the pass leave it, and pins it until the pass is
 * cleared. Returns its slot; -1 if it can't be had, and at position 0. */
int32_t hp_pass_secure_state(HpPass *pass, HpPath path);

/* Notes the last span, which starts from the state `from` and whose first n_cached tokens were
 * cached, and chooses which of its states to keep. */
void hp_pass_note_span(HpPass *pass, int32_t from, size_t n_cached);
