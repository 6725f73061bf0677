/* From a pass's tokens to the first block's input, and to Gemma 4's inputs for each layer. */
#pragma once

#include "engine/pass.h"

void hp_embed(const HpPass *pass, float *x);
/* x is as hp_embed left it. Spoils the gradients in buffers.dx and buffers.layer_inputs. */
void hp_embed_backward(const HpPass *pass, const float *x);
