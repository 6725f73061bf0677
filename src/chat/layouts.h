/* The table of the layouts that a log's records may have. To read another, add a row. */
#pragma once

#include "chat/entry.h"

typedef struct {
    const json_t *tools; /* from hp_tools_read, for records that have none; may be NULL */
    bool wants_pairs; /* read a record that is both a conversation and a preference as the latter */
    bool is_replayed; /* in an environment, which knows its tasks by the key "task" */
    /* The replies are actions for an environment of plain text, where a message needs no content
     * and a call no name, and text between tags is no call. */
    bool is_plain_text;
} HpLogOptions;

/* Fills a zeroed entry but for its place, and takes the record apart in doing so. The entry is to
 * be cleared either way. */
bool hp_layouts_read(json_t *record, const HpLogOptions *options, HpLogEntry *entry,
                     GError **error);

/* Tools as a log or a file gives them, in the form of hp_tools_read. */
json_t *hp_layouts_read_tools(json_t *tools, GError **error);
