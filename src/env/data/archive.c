/* Folders and archives, both read through libarchive. */
#include "env/data/archive.h"

#include "base/random.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct archive Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, archive_read_free)

enum { BLOCK_BYTES = 1 << 16 };

static const char *get_cause(Reader *reader)
{
    const char *cause = archive_error_string(reader);
    return cause ? cause : "no cause given";
}

static bool fail_reading(Reader *reader, GError **error)
{
    return hp_fail(error, HP_ERROR_INPUT, "damaged, cut short or unreadable (%s)",
                   get_cause(reader));
}

/* libarchive's own message for a file that it can't open leaves out the cause. */
static bool check_readable(const char *path, GError **error)
{
    return access(path, R_OK) == 0 || hp_fail(error, HP_ERROR_IO, "%s", g_strerror(errno));
}

/* Sets *entry to the next entry, or to NULL at the end. */
static bool next_entry(Reader *reader, struct archive_entry **entry, GError **error)
{
    int status = archive_read_next_header(reader, entry);
    if (status == ARCHIVE_EOF)
        *entry = NULL;
    return status == ARCHIVE_EOF || status == ARCHIVE_OK || status == ARCHIVE_WARN ||
           fail_reading(reader, error);
}

static bool read_entry(Reader *reader, size_t max_bytes, GString *data, GError **error)
{
    for (size_t size = 0;; size = data->len) {
        g_string_set_size(data, size + BLOCK_BYTES);
        la_ssize_t n = archive_read_data(reader, data->str + size, BLOCK_BYTES);
        if (n < 0)
            return fail_reading(reader, error);
        g_string_truncate(data, size + (size_t)n);
        if (data->len > max_bytes)
            return hp_fail(error, HP_ERROR_LIMIT, "larger than the limit of %zu bytes", max_bytes);
        if (n == 0)
            return true;
    }
}

/* `folder` is what the names of a folder's entries start with, and NULL for an archive. */
static bool visit_entries(Reader *reader, const char *folder, size_t max_bytes, HpArchiveWant *want,
                          HpArchiveVisit *visit, void *context, GError **error)
{
    g_autoptr(GString) data = g_string_new(NULL);
    struct archive_entry *entry;
    while (next_entry(reader, &entry, error)) {
        if (!entry)
            return true;
        if (folder)
            archive_read_disk_descend(reader);
        const char *name = archive_entry_pathname(entry);
        if (!name || archive_entry_filetype(entry) != AE_IFREG)
            continue;
        if (folder)
            name += strlen(folder) + strspn(name + strlen(folder), "/");
        if (!want(name, context))
            continue;
        if (!read_entry(reader, max_bytes, data, error) ||
            !visit(name, data->str, data->len, context, error)) {
            g_prefix_error(error, "%s: ", name);
            return false;
        }
    }
    return false;
}

static bool walk(const char *path, size_t max_bytes, HpArchiveWant *want, HpArchiveVisit *visit,
                 void *context, GError **error)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_autofree char *folder = g_canonicalize_filename(path, NULL);
        g_autoptr(Reader) reader = archive_read_disk_new();
        archive_read_disk_set_symlink_logical(reader);
        if (archive_read_disk_open(reader, folder) != ARCHIVE_OK)
            return fail_reading(reader, error);
        return visit_entries(reader, folder, max_bytes, want, visit, context, error);
    }
    g_autoptr(Reader) reader = archive_read_new();
    archive_read_support_format_tar(reader);
    archive_read_support_format_zip(reader);
    archive_read_support_filter_all(reader);
    if (archive_read_open_filename(reader, path, BLOCK_BYTES) != ARCHIVE_OK)
        return hp_fail(error, HP_ERROR_INPUT, "expected a folder, or a tar or zip archive (%s)",
                       get_cause(reader));
    return visit_entries(reader, NULL, max_bytes, want, visit, context, error);
}

bool hp_archive_walk(const char *path, size_t max_bytes, HpArchiveWant *want, HpArchiveVisit *visit,
                     void *context, GError **error)
{
    if (check_readable(path, error) && walk(path, max_bytes, want, visit, context, error))
        return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}

static bool note_name(const char *name, void *names)
{
    g_ptr_array_add(names, g_strdup(name));
    return false;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

char **hp_archive_list_new(const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    if (!hp_archive_walk(path, 0, note_name, NULL, names, error))
        return NULL;
    g_ptr_array_sort(names, compare_names);
    return (char **)g_ptr_array_free(g_steal_pointer(&names), FALSE);
}

char *hp_unpacked_name_dup(const char *name)
{
    static const char *const ENDINGS[] = {".xz", ".gz", ".bz2", ".zst", NULL};
    const char *dot = strrchr(name, '.');
    return g_strndup(name,
                     dot && g_strv_contains(ENDINGS, dot) ? (size_t)(dot - name) : strlen(name));
}

bool hp_stamp_file(const char *path, uint64_t *stamp, GError **error)
{
    struct stat status;
    if (stat(path, &status))
        return hp_fail(error, HP_ERROR_IO, "%s: %s", path, g_strerror(errno));
    uint64_t facts[] = {*stamp, status.st_ino, (uint64_t)status.st_size,
                        (uint64_t)status.st_mtim.tv_sec, (uint64_t)status.st_mtim.tv_nsec};
    *stamp = hp_hash_bytes(facts, sizeof facts);
    return true;
}

char *hp_cached_pack_path_dup(const char *reader, const char *path)
{
    g_autofree char *place = g_canonicalize_filename(path, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, place, -1);
    return g_strdup_printf("%s/hairpin/%s-%.16s.pack", g_get_user_cache_dir(), reader, digest);
}
