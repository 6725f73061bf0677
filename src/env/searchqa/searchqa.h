/* Question answering with a search engine, in Search-R1's protocol. See docs/environments.md. */
#pragma once

#include "env/backend.h"

extern const HpEnvOps hp_searchqa_ops;
