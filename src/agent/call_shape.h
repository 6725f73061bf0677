/* The calls that a syntax can write to some tools, as a shape. */
#pragma once

#include "agent/schema.h"
#include "chat/syntax/syntax.h"

/* What follows the marker that opens a block of calls, up to the block's end. */
const HpShape *hp_shape_add_calls(GPtrArray *shapes, const HpCallSyntax *syntax,
                                  const json_t *tools);
