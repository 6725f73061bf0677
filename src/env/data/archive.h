/* Reading data as its makers publish it: in a folder or in an archive. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Whether a file is worth reading. `name` is its path inside the folder or archive. */
typedef bool HpArchiveWant(const char *name, void *context);

/* `data` has a NUL after its size_bytes, may be changed, and is lent for the call.
 * Returning false, with *error set, ends the walk. */
typedef bool HpArchiveVisit(const char *name, char *data, size_t size_bytes, void *context,
                            GError **error);

/* Visits each wanted regular file under a folder or in an archive (tar, compressed or not, or zip),
 * in no set order, holding one in memory at a time. A wanted file of more than max_bytes is an
 * HP_ERROR_LIMIT. Errors name `path` and the file, and that includes those that `visit` sets. */
bool hp_archive_walk(const char *path, size_t max_bytes, HpArchiveWant *want, HpArchiveVisit *visit,
                     void *context, GError **error);

/* The names that a walk would meet, sorted bytewise. */
char **hp_archive_list_new(const char *path, GError **error);

/* A file's name without the ending of a compressed copy, such as ".xz". */
char *hp_unpacked_name_dup(const char *name);

/* Folds into *stamp a number that changes when the file does, without reading it. */
bool hp_stamp_file(const char *path, uint64_t *stamp, GError **error);

/* Where the user's cache keeps what a `reader`, such as "searchqa", made of the data at `path`. It
 * is named for the place alone, so that the pack of changed files replaces the old one. */
char *hp_cached_pack_path_dup(const char *reader, const char *path);
