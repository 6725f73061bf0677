/* The requests of one episode, kept so that each can be told as what it adds to an earlier one. */
#pragma once

#include "base/json.h"

typedef struct HpRequestLog HpRequestLog;

HpRequestLog *hp_request_log_new(void);
void hp_request_log_free(HpRequestLog *log);

/* `request` has "messages", "tools" and perhaps "options". Returns the shortest observation from
 * which env/dialogue.h reads it back. The observation shares the request's values. */
json_t *hp_request_log_add(HpRequestLog *log, const json_t *request);
/* The reply to the last request, which must come before the next. */
void hp_request_log_add_reply(HpRequestLog *log, const json_t *message);
