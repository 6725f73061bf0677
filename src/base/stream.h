/* Reads a file that is too large to hold, a piece at a time, decompressing it if need be. */
#pragma once

#include "base/error.h"

typedef struct HpStream HpStream;

/* Opens the file at `path` or, if `member` isn't NULL, the first file with that path or base name
 * in the archive at `path`. A member may itself be compressed. A NULL path is standard input. */
HpStream *hp_stream_open(const char *path, const char *member, GError **error);

/* How to name the file in a message. Errors of the functions here already do. */
const char *hp_stream_get_name(const HpStream *stream);

bool hp_stream_is_compressed(const HpStream *stream);

/* Fills as much of the buffer as the file has left, and returns that size, or -1 on an error. */
gssize hp_stream_read(HpStream *stream, char *buffer, size_t size_bytes, GError **error);

/* All that the file has left. More than max_bytes is an HP_ERROR_LIMIT. */
GString *hp_stream_read_rest(HpStream *stream, size_t max_bytes, GError **error);

void hp_stream_free(HpStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpStream, hp_stream_free)
