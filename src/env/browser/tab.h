/* One tab, in a browser context of its own, so that it shares no cookies, storage or cache. One
 * thread uses it at a time.
 *
 * A command that the browser refuses, such as one about an element that has gone, is an
 * HP_ERROR_INPUT. After any other error the tab can only be freed. */
#pragma once

#include "env/browser/chromium.h"

typedef struct HpTab HpTab;

HpTab *hp_tab_new(HpChromium *chromium, int width, int height, GError **error);
void hp_tab_free(HpTab *tab);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpTab, hp_tab_free)
bool hp_tab_is_alive(const HpTab *tab);

/* A DevTools command: with its result, with only its success, or without waiting. `params` may be
 * NULL. */
json_t *hp_tab_call_take(HpTab *tab, const char *method, json_t *params, GError **error);
bool hp_tab_do_take(HpTab *tab, const char *method, json_t *params, GError **error);
void hp_tab_post_take(HpTab *tab, const char *method, json_t *params);

/* The value of a script of ours, once any promise has settled. What it throws is an
 * HP_ERROR_INPUT. An agent's text never goes in here. */
json_t *hp_tab_evaluate(HpTab *tab, const char *script, GError **error);

/* Starts to load a URL, which may be relative. One that isn't allowed only leaves a notice. */
bool hp_tab_go(HpTab *tab, const char *url, GError **error);
/* From now on, hp_tab_wait also gives the page's own requests a few seconds to finish. */
void hp_tab_watch_requests(HpTab *tab);
/* Waits at least pause_ms, and until whatever the last input set off has loaded. A pop-up is opened
 * in this tab. A page that can't be reached is an error. */
bool hp_tab_wait(HpTab *tab, unsigned pause_ms, GError **error);

const char *hp_tab_get_url(const HpTab *tab);
/* Goes up whenever the document or its URL changes. */
unsigned hp_tab_count_moves(const HpTab *tab);

/* The notice is a sentence for the agent about something that the page doesn't show. */
void hp_tab_set_notice(HpTab *tab, const char *notice);
/* NULL if there has been none since the last call. */
char *hp_tab_steal_notice(HpTab *tab);

/* What was last typed into an element of this document, or NULL. */
const char *hp_tab_get_typed(const HpTab *tab, int node);
void hp_tab_set_typed(HpTab *tab, int node, const char *text);
