/* OpenTelemetry's traces, in which only some spans are calls to a model. */
#pragma once

#include "base/json.h"

/* If the record is a span, or a batch of them in OTLP's JSON, a new list with a record for each
 * span that has messages, and in *n_others the number of those that have none. Else NULL. */
json_t *hp_spans_new(json_t *record, size_t *n_others);
