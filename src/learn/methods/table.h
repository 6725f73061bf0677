/* The table of learning methods. */
#pragma once

#include "learn/method.h"

/* Both go by index, and give NULL past the last. */
const HpMethod *hp_method_at(size_t index);
const char *hp_method_name(size_t index);
/* NULL if there is no such method. */
const HpMethod *hp_method_find(const char *name);
