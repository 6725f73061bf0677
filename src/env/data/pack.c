/* A pack file is whole blocks of data, then a Trailer. */
#include "env/data/pack.h"

#include "base/file.h"
#include "base/random.h"

#include <string.h>
#include <sys/mman.h>

enum { BLOCK_BYTES = 1 << 16, ALIGNMENT = 8, N_LANES = 8, RELEASE_BYTES = 1 << 26 };

typedef struct {
    uint64_t root, stamp, checksum;
} Trailer;

/* Lanes are independent, so that checking gigabytes goes at the speed of memory. Each update is a
 * bijection of its lane, so one changed word always changes the lane. */
typedef struct {
    uint64_t lanes[N_LANES];
} Checksum;

struct HpPackWriter {
    HpWriter *file;
    GError *error;
    uint64_t size_bytes;
    Checksum checksum;
    char block[BLOCK_BYTES];
};

struct HpPackFile {
    GMappedFile *file;
    const char *data;
    uint64_t root;
};

static void checksum_add(Checksum *checksum, const char *block)
{
    Checksum sum = *checksum;
    for (size_t at = 0; at < BLOCK_BYTES; at += sizeof sum) {
#pragma GCC unroll 8
        for (size_t i = 0; i < N_LANES; i++) {
            uint64_t word;
            memcpy(&word, block + at + i * sizeof word, sizeof word);
            uint64_t mixed = (sum.lanes[i] + word + 1) * 0x9e3779b97f4a7c15U;
            sum.lanes[i] = mixed << 29 | mixed >> 35;
        }
    }
    *checksum = sum;
}

static uint64_t checksum_end(const Checksum *checksum, uint64_t root)
{
    return hp_hash_bytes(checksum, sizeof *checksum) ^ root;
}

HpPackWriter *hp_pack_writer_new(const char *path, GError **error)
{
    HpWriter *file = hp_writer_new(path, error);
    if (!file)
        return NULL;
    HpPackWriter *writer = g_new0(HpPackWriter, 1);
    writer->file = file;
    return writer;
}

/* NULL data stands for zeros. */
static void append(HpPackWriter *writer, const char *data, size_t size_bytes)
{
    for (size_t done = 0, n; done < size_bytes && !writer->error; done += n) {
        size_t used = writer->size_bytes % BLOCK_BYTES;
        n = MIN(size_bytes - done, BLOCK_BYTES - used);
        if (data)
            memcpy(writer->block + used, data + done, n);
        else
            memset(writer->block + used, 0, n);
        writer->size_bytes += n;
        if (used + n == BLOCK_BYTES) {
            checksum_add(&writer->checksum, writer->block);
            hp_writer_add(writer->file, writer->block, BLOCK_BYTES, &writer->error);
        }
    }
}

uint64_t hp_pack_writer_add(HpPackWriter *writer, const void *data, size_t size_bytes)
{
    uint64_t offset = writer->size_bytes;
    append(writer, data, size_bytes);
    append(writer, NULL, -writer->size_bytes % ALIGNMENT);
    return offset;
}

bool hp_pack_writer_check(const HpPackWriter *writer, GError **error)
{
    if (writer->error)
        g_propagate_error(error, g_error_copy(writer->error));
    return !writer->error;
}

bool hp_pack_writer_commit(HpPackWriter *writer, uint64_t root, uint64_t stamp, GError **error)
{
    append(writer, NULL, -writer->size_bytes % BLOCK_BYTES);
    Trailer trailer = {root, stamp, checksum_end(&writer->checksum, root)};
    return hp_pack_writer_check(writer, error) &&
           hp_writer_add(writer->file, &trailer, sizeof trailer, error) &&
           hp_writer_commit(writer->file, error);
}

void hp_pack_writer_free(HpPackWriter *writer)
{
    if (!writer)
        return;
    hp_writer_free(writer->file);
    g_clear_error(&writer->error);
    g_free(writer);
}

static bool is_intact(char *data, size_t size_bytes, const Trailer *trailer)
{
    Checksum checksum = {0};
    for (size_t at = 0; at < size_bytes; at += BLOCK_BYTES) {
        checksum_add(&checksum, data + at);
        /* Or the whole file would stay resident, though little of it is ever used. */
        if (at && at % RELEASE_BYTES == 0)
            madvise(data + at - RELEASE_BYTES, RELEASE_BYTES, MADV_DONTNEED);
    }
    return checksum_end(&checksum, trailer->root) == trailer->checksum;
}

HpPackFile *hp_pack_open(const char *path, uint64_t stamp, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, error);
    if (!file)
        return NULL;
    char *data = g_mapped_file_get_contents(file);
    size_t size_bytes = g_mapped_file_get_length(file);
    if (size_bytes % BLOCK_BYTES == sizeof(Trailer)) {
        size_bytes -= sizeof(Trailer);
        Trailer trailer;
        memcpy(&trailer, data + size_bytes, sizeof trailer);
        if (trailer.stamp == stamp && is_intact(data, size_bytes, &trailer)) {
            HpPackFile *pack = g_new(HpPackFile, 1);
            *pack = (HpPackFile){g_steal_pointer(&file), data, trailer.root};
            return pack;
        }
    }
    g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s is damaged or out of date", path);
    return NULL;
}

const void *hp_pack_get(const HpPackFile *pack, uint64_t offset)
{
    return pack->data + offset;
}

const void *hp_pack_get_root(const HpPackFile *pack)
{
    return hp_pack_get(pack, pack->root);
}

void hp_pack_free(HpPackFile *pack)
{
    if (!pack)
        return;
    g_mapped_file_unref(pack->file);
    g_free(pack);
}
