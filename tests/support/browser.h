/* The optional programs that the browser's tests need. */
#pragma once

#include <stdbool.h>

/* Without Chromium, marks the test as skipped and returns false. */
bool hp_test_has_chromium(void);
/* The wheel of the miniwob package. Without it or Chromium, skips the test and returns NULL. */
char *hp_test_miniwob_path(void);
