/* Unicode normalisation form C, as the tokenizers library computes it. */
#pragma once

#include <stddef.h>

/* A new string. `text` must be valid UTF-8. */
char *hp_nfc_dup(const char *text, size_t size_bytes);
