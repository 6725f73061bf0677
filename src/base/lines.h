/* Text a line at a time, as people save it: with or without a byte order mark, CRLF or blanks. */
#pragma once

#include "base/json.h"
#include "base/stream.h"

#include <stdio.h>

enum { HP_MAX_LINE_BYTES = 8 * 1024 * 1024 };

/* The line has no line ending or byte order mark, and may hold NUL. */
typedef bool (*HpLineHandler)(void *data, const GString *line, size_t number, GError **error);

/* Hands over each line that is not blank, until the input ends or *done, if that is given. An error
 * names the line. */
bool hp_lines_read(FILE *file, const char *name, HpLineHandler handler, void *data,
                   const bool *done, GError **error);
/* The same for a whole file, which may be compressed. */
bool hp_lines_read_file(const char *path, HpLineHandler handler, void *data, GError **error);
bool hp_lines_read_stream(HpStream *stream, HpLineHandler handler, void *data, GError **error);

/* The JSON object that a line holds. NaN and Infinity read as null, and an escaped NUL as U+FFFD.
 */
json_t *hp_line_parse(const GString *line, GError **error);
