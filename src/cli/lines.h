/* Standard input, a line at a time. */
#pragma once

#include "base/lines.h"

/* As hp_lines_read, and flushes standard output after each line. */
bool hp_read_lines(HpLineHandler handler, void *data, const bool *done, GError **error);
