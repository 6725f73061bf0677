/* Durable writes. A file appears whole under its name or not at all. */
#pragma once

#include "base/error.h"

typedef struct HpWriter HpWriter;

/* Starts a file beside `path`, creating missing folders. */
HpWriter *hp_writer_new(const char *path, GError **error);
bool hp_writer_add(HpWriter *writer, const void *data, size_t size_bytes, GError **error);
/* Syncs the file, renames it to its path and syncs the folder. */
bool hp_writer_commit(HpWriter *writer, GError **error);
/* Without a commit, removes what was written and leaves any older file as it was. */
void hp_writer_free(HpWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpWriter, hp_writer_free)

bool hp_write_file(const char *path, const void *data, size_t size_bytes, GError **error);

/* Removes what writers of `path` left beside it when they were killed. */
void hp_remove_partial(const char *path);

/* Adds to the end of a file, creating it if need be. This is for files that can be made again: it
 * doesn't sync, and a failure may leave a part. */
bool hp_append_file(const char *path, const void *data, size_t size_bytes, GError **error);

/* Renames a file or folder and syncs the folder that now holds it. */
bool hp_rename(const char *from, const char *to, GError **error);

/* Removes a file, or a folder and its contents, following no link. A missing path is fine. */
bool hp_remove_tree(const char *path, GError **error);

/* For fault tests: the nth creation, write, sync or rename from now finds the disk full, counting
 * from 1. 0 turns this off. Returns whether the failure that was set before has happened. */
bool hp_file_fail_nth(unsigned n);
