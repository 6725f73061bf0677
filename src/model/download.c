/* Downloads one file of known size and hash, going on from where an earlier try stopped. */
#include "model/download.h"

#include "base/file.h"
#include "model/retry.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

enum { HTTP_OK = 200, HTTP_PARTIAL = 206, READ_BYTES = 1 << 16 };

typedef struct {
    const HpDownload *download;
    const char *path;
    FILE *stream;
    GChecksum *digest; /* of the bytes so far */
    uint64_t size;
    bool resuming;   /* the rest was asked for, and none of the answer has come yet */
    bool is_refused; /* a piece of the body was, so the connection is not to blame */
} Partial;

static bool fail_to_write(const Partial *partial, GError **error)
{
    return hp_fail(error, HP_ERROR_IO, "cannot write %s: %s", partial->path, g_strerror(errno));
}

static void count(Partial *partial, const void *bytes, size_t size)
{
    g_checksum_update(partial->digest, bytes, (gssize)size);
    partial->size += size;
}

static void report(const Partial *partial, uint64_t total_bytes)
{
    const HpProgress *progress = &partial->download->progress;
    if (progress->report)
        progress->report(progress->data, partial->download->title, partial->size, total_bytes);
}

static bool start_over(Partial *partial, GError **error)
{
    g_checksum_reset(partial->digest);
    partial->size = 0;
    return (fflush(partial->stream) == 0 && ftruncate(fileno(partial->stream), 0) == 0) ||
           fail_to_write(partial, error);
}

static bool append(Partial *partial, long status, const void *bytes, size_t size, GError **error)
{
    uint64_t total = partial->download->size_bytes;
    /* A server may ignore the range and send everything. */
    if (partial->resuming && status != HTTP_PARTIAL && !start_over(partial, error))
        return false;
    partial->resuming = false;
    if (total && partial->size + size > total)
        return hp_fail(error, HP_ERROR_INPUT, "more bytes came than were announced");
    if (fwrite(bytes, 1, size, partial->stream) != size)
        return fail_to_write(partial, error);
    count(partial, bytes, size);
    if (partial->size != total)
        report(partial, total);
    return true;
}

static bool receive(void *data, long status, const void *bytes, size_t size, GError **error)
{
    Partial *partial = data;
    partial->is_refused = !append(partial, status, bytes, size, error);
    return !partial->is_refused;
}

static bool read_earlier_bytes(Partial *partial, GError **error)
{
    uint64_t total = partial->download->size_bytes;
    char bytes[READ_BYTES];
    while (partial->size < total && !feof(partial->stream) && !ferror(partial->stream))
        count(partial, bytes,
              fread(bytes, 1, MIN(sizeof bytes, total - partial->size), partial->stream));
    /* What lies past the announced size, or was kept when no size is known, can't be trusted. */
    if (ftruncate(fileno(partial->stream), (off_t)partial->size) != 0 ||
        fseek(partial->stream, 0, SEEK_END) != 0)
        return fail_to_write(partial, error);
    return true;
}

/* A connection that breaks is made again, as long as each one gets further than the last. */
static HpHttpResponse *send_and_resume(Partial *partial, GError **error)
{
    const HpDownload *download = partial->download;
    for (;;) {
        uint64_t before = partial->size;
        partial->resuming = before > 0;
        HpHttpRequest request = {download->url, download->token, before, receive, .data = partial};
        g_autoptr(GError) fault = NULL;
        HpHttpResponse *response = hp_hub_send(&request, &fault);
        if (response)
            return response;
        if (partial->is_refused || partial->size <= before) {
            g_propagate_error(error, g_steal_pointer(&fault));
            return NULL;
        }
    }
}

static bool get_the_rest(Partial *partial, GError **error)
{
    const HpDownload *download = partial->download;
    if (download->size_bytes && partial->size == download->size_bytes)
        return true;
    g_autoptr(HpHttpResponse) response = send_and_resume(partial, error);
    if (!response)
        return false;
    if (response->status != HTTP_OK && response->status != HTTP_PARTIAL)
        return hp_fail(error, HP_ERROR_IO, "HTTP status %ld", response->status);
    if (partial->size < download->size_bytes)
        return hp_fail(error, HP_ERROR_IO, "fewer bytes came than were announced");
    return true;
}

static bool complete(Partial *partial, GError **error)
{
    if (!read_earlier_bytes(partial, error) || !get_the_rest(partial, error))
        return false;
    const char *expected = partial->download->sha256;
    if (expected && strcmp(expected, g_checksum_get_string(partial->digest)) != 0) {
        g_unlink(partial->path);
        return hp_fail(error, HP_ERROR_INPUT,
                       "the bytes don't have the announced SHA-256, and were discarded");
    }
    if (fflush(partial->stream) != 0 || fsync(fileno(partial->stream)) != 0)
        return fail_to_write(partial, error);
    report(partial, partial->size);
    return true;
}

bool hp_download(const HpDownload *download, const char *path, GError **error)
{
    g_autofree char *aside = g_strconcat(path, ".incomplete", NULL);
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    Partial partial = {download, aside, fopen(aside, "a+be"), .digest = digest};
    if (!partial.stream)
        return fail_to_write(&partial, error);
    bool ok = complete(&partial, error);
    (void)fclose(partial.stream);
    return ok && hp_rename(aside, path, error);
}
