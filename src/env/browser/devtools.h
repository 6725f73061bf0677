/* One browser process and its DevTools pipe, which threads share through a channel each. */
#pragma once

#include "base/json.h"

#include <stdint.h>

typedef struct HpDevTools HpDevTools;
typedef struct HpChannel HpChannel;

/* The program must read commands from descriptor 3 and answer on 4. */
HpDevTools *hp_devtools_start(const char *const *argv, const char *const *environment,
                              double timeout_seconds, GError **error);
/* The process is killed once this is called and its channels are freed. */
void hp_devtools_release(HpDevTools *devtools);
bool hp_devtools_is_alive(HpDevTools *devtools);

/* One thread uses a channel at a time. */
HpChannel *hp_channel_new(HpDevTools *devtools);
void hp_channel_free(HpChannel *channel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpChannel, hp_channel_free)
/* From now on it gets all that the session says. */
void hp_channel_attach(HpChannel *channel, const char *session);
/* False once the browser or the session's page has crashed. */
bool hp_channel_is_alive(HpChannel *channel);

/* Sends a command to the session or to the browser itself, and returns its id. `params` may be
 * NULL. A failure shows when the channel next receives. */
json_int_t hp_channel_send_take(HpChannel *channel, bool to_browser, const char *method,
                                json_t *params);
/* The next reply or event. At the deadline, that is an HP_ERROR_LIMIT. */
json_t *hp_channel_receive(HpChannel *channel, int64_t deadline, GError **error);
/* Asks the browser itself, and drops the events that come first. A browser that doesn't answer in
 * time is given up. */
json_t *hp_channel_ask_take(HpChannel *channel, const char *method, json_t *params, GError **error);

/* A reply's "result". A refusal is an HP_ERROR_INPUT. */
json_t *hp_devtools_result_dup(const json_t *reply, GError **error);
