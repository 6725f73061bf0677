/* Walks a JSON file that is too large to hold. jansson parses only the values that are asked for.
 * The others are just delimited, so they may hold what Python writes and jansson refuses: NaN. */
#pragma once

#include "base/json.h"
#include "base/stream.h"

typedef struct HpJsonStream HpJsonStream;

/* Is called with the stream at a value, and must read, skip or walk it. `key` is NULL in an array.
 * Returning false, with *error set, ends the walk. */
typedef bool HpJsonVisit(HpJsonStream *json, const char *key, void *context, GError **error);

/* Visits the members of the file's one value, whose type must be JSON_ARRAY or JSON_OBJECT as
 * given. Errors name the file, line and column, and that includes those that `visit` sets. */
bool hp_json_stream_walk_file(HpStream *stream, json_type type, HpJsonVisit *visit, void *context,
                              GError **error);

/* These three are for a visitor. A value that is read may have at most 64 MiB. */
bool hp_json_stream_walk(HpJsonStream *json, json_type type, HpJsonVisit *visit, void *context,
                         GError **error);
json_t *hp_json_stream_read(HpJsonStream *json, GError **error);
bool hp_json_stream_skip(HpJsonStream *json, GError **error);
