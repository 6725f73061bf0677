/* TensorBoard's event files: Event protocol buffers, each framed as a TFRecord. */
#pragma once

#include "base/json.h"

/* What a file starts with. It tells a TensorBoard that has read an earlier file to forget that. */
void hp_events_add_header(GString *file, double unix_seconds);
/* One event with each number of the object `scalars`, whose keys are the tags. */
void hp_events_add_scalars(GString *file, double unix_seconds, size_t step, const json_t *scalars);
