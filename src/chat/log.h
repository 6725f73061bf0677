/* The one reader of logs, for sft, dpo, blame and score. It goes through the file once, and can
 * then fetch any record again by its place, so no caller has to hold the log in memory. */
#pragma once

#include "chat/layouts.h"
#include "chat/totals.h"

typedef struct HpLog HpLog;

/* A NULL path is standard input, from which nothing can be fetched again. `tools_path` may be NULL,
 * and else names a JSON file with the tools for records that have none. */
HpLog *hp_log_open(const char *path, const char *tools_path, HpLogOptions options, GError **error);
void hp_log_free(HpLog *log);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpLog, hp_log_free)

typedef struct {
    /* Is given each record that could be read, and may add remarks. Returning false, with *fault
     * set, skips the record. */
    bool (*accept)(void *data, HpLogEntry *entry, GError **fault);
    /* Is told of each record that is skipped, for whatever cause. May be NULL. */
    void (*skipped)(void *data, size_t number, const char *fault);
    void *data;
    const bool *done; /* ends the reading early once it is true; may be NULL */
} HpLogVisitor;

/* May be called once. It fails only if the file as a whole can't be read, however many records are
 * skipped: see hp_log_check_skipped. */
bool hp_log_read(HpLog *log, HpLogVisitor visitor, GError **error);
/* Fails if too many were, and names the first. */
bool hp_log_check_skipped(const HpLog *log, GError **error);

/* Fills a zeroed entry, which is to be cleared either way. */
bool hp_log_fetch(const HpLog *log, HpLogPlace place, HpLogEntry *entry, GError **error);

const char *hp_log_get_name(const HpLog *log);
/* What its numbers count: "line" or "item". */
const char *hp_log_get_unit(const HpLog *log);
/* For callers to add what they leave out. */
HpLogTotals *hp_log_get_totals(const HpLog *log);
/* As hp_log_totals_report_new. */
json_t *hp_log_report_new(const HpLog *log);
