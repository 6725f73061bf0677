/* What was skipped, changed or left out of a log, counted by cause and put into words. */
#pragma once

#include "chat/entry.h"

typedef struct HpLogTotals HpLogTotals;

HpLogTotals *hp_log_totals_new(void);
void hp_log_totals_free(HpLogTotals *totals);

/* Counts a record that was read, with its remarks and unread keys. */
void hp_log_totals_add_entry(HpLogTotals *totals, const HpLogEntry *entry);
/* Counts one that could not be. */
void hp_log_totals_add_fault(HpLogTotals *totals, size_t number, const char *fault);
/* Counts n under a phrase, which reads on from "3 lines". */
void hp_log_totals_count(HpLogTotals *totals, const char *phrase, size_t n);
/* The same for things other than records, such as "pair(s)". */
void hp_log_totals_count_as(HpLogTotals *totals, const char *noun, const char *phrase, size_t n);

/* Fails if too many were faulty to go on without them: half, or more than both three and a tenth.
 * `name` is the file's, and `unit` is "line" or "item". */
bool hp_log_totals_check(const HpLogTotals *totals, const char *name, const char *unit,
                         GError **error);

/* {"read", "skipped", "notes"}: all the records, the faulty among them, and a list of sentences.
 * Those hold neither a path nor the text of a message. */
json_t *hp_log_totals_report_new(const HpLogTotals *totals, const char *unit);
