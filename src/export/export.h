/* The work of `hairpin export`: a run in a format that other programs read. */
#pragma once

#include "base/json.h"

#define HP_EXPORT_FORMATS "hf|peft|gguf|sft|dpo|swebench"

typedef struct {
    const char *run;                  /* RUN or RUN@STAGE */
    GStrv overrides;                  /* they may only say where its model has moved to */
    const char *format, *out, *dtype; /* as the user gave them; NULL if left out */
} HpExportRequest;

/* Writes the export, and returns its "format", "out", and any figures that the format has. */
json_t *hp_export(const HpExportRequest *request, GError **error);
