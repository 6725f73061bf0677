#include "env/miniwob/files.h"

#include "env/data/archive.h"

#include <civetweb.h>
#include <string.h>

#define MARKER_FILE "core/core.js"

enum { MAX_FILE_BYTES = 16 << 20 };

typedef struct {
    char *root; /* "" or ending in a slash */
    GHashTable *files;
} Loader;

static bool find_root(const char *name, void *data)
{
    Loader *loader = data;
    if (g_str_equal(name, MARKER_FILE) || g_str_has_suffix(name, "html/" MARKER_FILE)) {
        g_autofree char *root = g_strndup(name, strlen(name) - strlen(MARKER_FILE));
        /* Of several copies, the same one whatever the order of the walk. */
        if (!loader->root || strcmp(root, loader->root) < 0) {
            g_free(loader->root);
            loader->root = g_steal_pointer(&root);
        }
    }
    return false;
}

static bool is_under_root(const char *name, void *data)
{
    return g_str_has_prefix(name, ((Loader *)data)->root);
}

static bool keep(const char *name, char *bytes, size_t size_bytes, void *data,
                 G_GNUC_UNUSED GError **error)
{
    Loader *loader = data;
    g_hash_table_insert(loader->files, g_strconcat("/", name + strlen(loader->root), NULL),
                        g_bytes_new(bytes, size_bytes));
    return true;
}

GHashTable *hp_wob_files_load(const char *path, GError **error)
{
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    Loader loader = {NULL, files};
    bool ok =
        hp_archive_walk(path, MAX_FILE_BYTES, find_root, keep, &loader, error) &&
        (loader.root || hp_fail(error, HP_ERROR_INPUT,
                                "%s has no html/" MARKER_FILE ", so it is not MiniWoB++", path)) &&
        hp_archive_walk(path, MAX_FILE_BYTES, is_under_root, keep, &loader, error);
    g_free(loader.root);
    return ok ? g_steal_pointer(&files) : NULL;
}

void hp_wob_files_serve(void *files, const HpWebRequest *request, HpWebResponse *response)
{
    GBytes *file = g_hash_table_lookup(files, request->path);
    if (!file) {
        response->status = 404;
        g_string_append(response->body, "There is no such page.");
        return;
    }
    if (!g_str_has_suffix(request->path, ".html"))
        response->type = mg_get_builtin_mime_type(request->path);
    g_string_append_len(response->body, g_bytes_get_data(file, NULL),
                        (gssize)g_bytes_get_size(file));
}
