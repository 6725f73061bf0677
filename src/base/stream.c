#include "base/stream.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16 };

struct HpStream {
    char *name;
    struct archive *container; /* NULL for a file on its own */
    struct archive *file;
    bool is_empty;
    char buffer[BUFFER_BYTES]; /* from the container to the file */
};

static bool fail(const HpStream *stream, struct archive *archive, GError **error)
{
    const char *cause = archive_error_string(archive);
    return hp_fail(error, HP_ERROR_INPUT, "%s: damaged, cut short or unreadable (%s)", stream->name,
                   cause ? cause : "no cause given");
}

static la_ssize_t read_member(struct archive *file, void *context, const void **data)
{
    HpStream *stream = context;
    *data = stream->buffer;
    la_ssize_t n = archive_read_data(stream->container, stream->buffer, BUFFER_BYTES);
    if (n < 0)
        archive_copy_error(file, stream->container);
    return n;
}

static bool find_member(HpStream *stream, const char *path, const char *member, GError **error)
{
    struct archive *container = stream->container = archive_read_new();
    archive_read_support_filter_all(container);
    archive_read_support_format_tar(container);
    archive_read_support_format_zip(container);
    int status = archive_read_open_filename(container, path, BUFFER_BYTES);
    struct archive_entry *entry;
    while (status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(container, &entry)) != ARCHIVE_EOF) {
        if (status < ARCHIVE_WARN || !archive_entry_pathname(entry))
            continue;
        g_autofree char *base = g_path_get_basename(archive_entry_pathname(entry));
        if (!strcmp(base, member) || !strcmp(archive_entry_pathname(entry), member))
            return true;
    }
    if (status == ARCHIVE_EOF)
        return hp_fail(error, HP_ERROR_INPUT, "%s: no such file", stream->name);
    return fail(stream, container, error);
}

static bool open_file(HpStream *stream, const char *path, GError **error)
{
    struct archive *file = stream->file = archive_read_new();
    archive_read_support_filter_all(file);
    archive_read_support_format_raw(file);
    archive_read_support_format_empty(file);
    int status = stream->container ? archive_read_open(file, stream, NULL, read_member, NULL)
                                   : archive_read_open_filename(file, path, BUFFER_BYTES);
    struct archive_entry *entry;
    if (status >= ARCHIVE_WARN)
        status = archive_read_next_header(file, &entry);
    stream->is_empty = status == ARCHIVE_EOF;
    return status >= ARCHIVE_WARN || fail(stream, file, error);
}

HpStream *hp_stream_open(const char *path, const char *member, GError **error)
{
    g_autoptr(HpStream) stream = g_new0(HpStream, 1);
    stream->name = g_strjoin(": ", path ? path : "standard input", member, NULL);
    if ((member && !find_member(stream, path, member, error)) || !open_file(stream, path, error))
        return NULL;
    return g_steal_pointer(&stream);
}

const char *hp_stream_get_name(const HpStream *stream)
{
    return stream->name;
}

bool hp_stream_is_compressed(const HpStream *stream)
{
    return archive_filter_count(stream->file) > 1;
}

gssize hp_stream_read(HpStream *stream, char *buffer, size_t size_bytes, GError **error)
{
    la_ssize_t n = stream->is_empty ? 0 : archive_read_data(stream->file, buffer, size_bytes);
    if (n >= 0)
        return n;
    fail(stream, stream->file, error);
    return -1;
}

GString *hp_stream_read_rest(HpStream *stream, size_t max_bytes, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    while (text->len <= max_bytes) {
        char piece[1 << 14];
        gssize n = hp_stream_read(stream, piece, sizeof piece, error);
        if (n <= 0)
            return n < 0 ? NULL : g_steal_pointer(&text);
        g_string_append_len(text, piece, n);
    }
    g_set_error(error, HP_ERROR, HP_ERROR_LIMIT, "%s: larger than the limit of %zu bytes",
                stream->name, max_bytes);
    return NULL;
}

void hp_stream_free(HpStream *stream)
{
    if (!stream)
        return;
    archive_read_free(stream->file);
    archive_read_free(stream->container);
    g_free(stream->name);
    g_free(stream);
}
