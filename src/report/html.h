/* The file around a report's data. Its markup, style and script are those of report/page/. */
#pragma once

#include "base/json.h"

/* The page up to its data, and after it. The data is one JSON value. */
GString *hp_report_head_new(void);
char *hp_report_tail_dup(void);

/* Appends JSON that cannot end the element that holds it, whatever its strings say. */
void hp_report_append_json(GString *text, const json_t *value);

/* Fails unless `path` is free, an empty file or a report. */
bool hp_report_check_path(const char *path, GError **error);
