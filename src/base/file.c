#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib/gstdio.h>
#include <unistd.h>

struct HpWriter {
    char *path;
    char *aside; /* NULL once committed */
    FILE *stream;
};

static unsigned calls_until_fault;
static bool fault_happened;

bool hp_file_fail_nth(unsigned n)
{
    bool happened = fault_happened;
    calls_until_fault = n;
    fault_happened = false;
    return happened;
}

static bool fault(void)
{
    if (!calls_until_fault || --calls_until_fault)
        return false;
    fault_happened = true;
    errno = ENOSPC;
    return true;
}

static bool fail(const char *verb, const char *path, GError **error)
{
    return hp_fail(error, HP_ERROR_IO, "cannot %s %s: %s", verb, path, g_strerror(errno));
}

HpWriter *hp_writer_new(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *aside = g_strconcat(path, ".partial-XXXXXX", NULL);
    int fd = -1;
    if (!fault() && g_mkdir_with_parents(folder, 0777) == 0)
        fd = g_mkstemp_full(aside, O_WRONLY | O_CLOEXEC, 0666);
    if (fd < 0) {
        fail("write", path, error);
        return NULL;
    }
    HpWriter *writer = g_new(HpWriter, 1);
    *writer = (HpWriter){g_strdup(path), g_steal_pointer(&aside), fdopen(fd, "wb")};
    g_assert(writer->stream);
    return writer;
}

bool hp_writer_add(HpWriter *writer, const void *data, size_t size_bytes, GError **error)
{
    if (size_bytes && (fault() || fwrite(data, 1, size_bytes, writer->stream) != size_bytes))
        return fail("write", writer->path, error);
    return true;
}

bool hp_writer_commit(HpWriter *writer, GError **error)
{
    if (fault() || fflush(writer->stream) != 0 || fsync(fileno(writer->stream)) != 0)
        return fail("write", writer->path, error);
    if (!hp_rename(writer->aside, writer->path, error))
        return false;
    g_clear_pointer(&writer->aside, g_free);
    return true;
}

void hp_writer_free(HpWriter *writer)
{
    if (!writer)
        return;
    (void)fclose(writer->stream);
    if (writer->aside)
        g_unlink(writer->aside);
    g_free(writer->aside);
    g_free(writer->path);
    g_free(writer);
}

bool hp_write_file(const char *path, const void *data, size_t size_bytes, GError **error)
{
    g_autoptr(HpWriter) writer = hp_writer_new(path, error);
    return writer && hp_writer_add(writer, data, size_bytes, error) &&
           hp_writer_commit(writer, error);
}

void hp_remove_partial(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *prefix = g_strconcat(name, ".partial", NULL);
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    for (const char *entry = NULL; dir && (entry = g_dir_read_name(dir));) {
        g_autofree char *aside = g_build_filename(folder, entry, NULL);
        if (g_str_has_prefix(entry, prefix))
            g_unlink(aside);
    }
}

bool hp_append_file(const char *path, const void *data, size_t size_bytes, GError **error)
{
    FILE *stream = fault() ? NULL : fopen(path, "abe");
    if (!stream)
        return fail("write", path, error);
    bool written = fwrite(data, 1, size_bytes, stream) == size_bytes;
    return (fclose(stream) == 0 && written) || fail("write", path, error);
}

bool hp_rename(const char *from, const char *to, GError **error)
{
    if (fault() || g_rename(from, to) != 0)
        return fail("write", to, error);
    g_autofree char *folder = g_path_get_dirname(to);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL: this file system has no way to sync a folder. */
    bool synced = (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) || fail("sync", folder, error);
    if (fd >= 0)
        close(fd);
    return synced;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place)
{
    return remove(path);
}

bool hp_remove_tree(const char *path, GError **error)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        return fail("remove", path, error);
    return true;
}
