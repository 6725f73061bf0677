/* Cuts a log file into the texts of its records, without parsing them. The file may hold JSON
 * lines, a JSON list, or indented objects one after another, and may be compressed. A broken line
 * comes out as one record, and the next line starts a new one. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct {
    const GString *text; /* lent until the next record */
    uint64_t offset;     /* of its first byte, in the file once that is decompressed */
    size_t number;       /* of the line that it starts on, or of the item in a list */
    const char *fault;   /* why the text is of no use, such as its size; else NULL */
} HpRecord;

typedef struct HpRecords HpRecords;

/* A NULL path is standard input. */
HpRecords *hp_records_open(const char *path, GError **error);
void hp_records_free(HpRecords *records);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpRecords, hp_records_free)

/* False at the end, where *error is set if the file is damaged or is no JSON at all. */
bool hp_records_next(HpRecords *records, HpRecord *record, GError **error);

/* How to name the file in a message. */
const char *hp_records_get_name(const HpRecords *records);
/* What the numbers so far count: "line" or "item". */
const char *hp_records_get_unit(const HpRecords *records);
/* Whether a record can be read again from its offset in the file. */
bool hp_records_can_seek(const HpRecords *records);
