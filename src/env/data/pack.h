/* A pack is a cache file of C structures that is written once and then mapped into memory. Its
 * parts refer to each other by offset, from a root. It is checksummed, so that a reader may trust
 * them, and is in the byte order of the machine that wrote it. */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct HpPackWriter HpPackWriter;
typedef struct HpPackFile HpPackFile;

HpPackWriter *hp_pack_writer_new(const char *path, GError **error);
/* Returns the offset of the data, a multiple of 8. A failed write is reported by the next check or
 * commit. */
uint64_t hp_pack_writer_add(HpPackWriter *writer, const void *data, size_t size_bytes);
bool hp_pack_writer_check(const HpPackWriter *writer, GError **error);
/* Puts the whole file in place. `stamp` stands for the format and what the pack was made from. */
bool hp_pack_writer_commit(HpPackWriter *writer, uint64_t root, uint64_t stamp, GError **error);
void hp_pack_writer_free(HpPackWriter *writer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpPackWriter, hp_pack_writer_free)

/* Fails if the file is missing, is damaged or has another stamp. Any thread may read a pack. */
HpPackFile *hp_pack_open(const char *path, uint64_t stamp, GError **error);
const void *hp_pack_get_root(const HpPackFile *pack);
const void *hp_pack_get(const HpPackFile *pack, uint64_t offset);
void hp_pack_free(HpPackFile *pack);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HpPackFile, hp_pack_free)
