/* A headless Chromium that reaches only some origins, and is started again if it crashes. Any
 * thread may use it. */
#pragma once

#include "env/browser/devtools.h"

typedef struct HpChromium HpChromium;

/* $HAIRPIN_CHROMIUM, or else chromium-headless-shell on the PATH. NULL if it isn't there. */
char *hp_chromium_find(void);

/* `origins` are in the form of origin.h, and NULL-terminated. */
HpChromium *hp_chromium_start(const char *const *origins, double timeout_seconds, GError **error);
void hp_chromium_free(HpChromium *chromium);

bool hp_chromium_allows(const HpChromium *chromium, const char *url);
/* When a wait for a page that starts now must end. */
int64_t hp_chromium_deadline(const HpChromium *chromium);
HpChannel *hp_chromium_connect(HpChromium *chromium, GError **error);
