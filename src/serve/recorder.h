/* Writes what the server is asked, and what it answers, as a log that chat/log.h reads: a line of
 * {"messages", "tools", "response"} for each reply. */
#pragma once

#include "net/api/response.h"

typedef struct HpRecorder HpRecorder;

/* Adds to the end of the file. A new one can be read only by its owner. */
HpRecorder *hp_recorder_open(const char *path, GError **error);
void hp_recorder_free(HpRecorder *recorder);

/* Any thread may call this. Secrets are masked. A failure leaves the earlier lines as they were. */
bool hp_recorder_add(HpRecorder *recorder, const HpRequest *request, const HpResponseChoice *choice,
                     GError **error);
