/* Tells a flip of the routing from an error.
 *
 * Where two experts nearly tie, rounding decides which one takes a token, and the token's result
 * then differs by far more than rounding. So a run in fp32 records its routers' logits, and a run
 * of the same calls in bf16 follows it: a token that would flip is given the recorded logits. All
 * other tokens keep their own. */
#pragma once

#include "engine/engine.h"

typedef struct Routes Routes;

/* It records until routes_follow is called. Only one may exist at a time. */
Routes *routes_new(void);
void routes_follow(Routes *routes);
void routes_free(Routes *routes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Routes, routes_free)

/* Makes the engine record or follow, if Routes exist. */
void routes_attach(HpEngine *engine);

/* Where an engine has followed, fails unless it made every call that was recorded, and the logits
 * of each token that flipped were off by at most `allowed`. */
void routes_check_flips(double allowed);
