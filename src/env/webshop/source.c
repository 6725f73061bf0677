#include "env/webshop/source.h"

#include "env/data/archive.h"

#include <string.h>

enum { FULL, SMALL, N_SIZES };

static const char *const NAMES[N_SIZES][HP_SHOP_N_FILES] = {
    {"items_shuffle.json", "items_ins_v2.json", "items_human_ins.json", "title-nouns.tsv"},
    {"items_shuffle_1000.json", "items_ins_v2_1000.json", "items_human_ins.json",
     "title-nouns.tsv"},
};

/* Whether the path ends in this name, or in that of a compressed copy. */
static bool is_named(const char *path, const char *name)
{
    g_autofree char *base = g_path_get_basename(path);
    g_autofree char *unpacked = hp_unpacked_name_dup(base);
    return g_str_equal(unpacked, name);
}

/* N_SIZES if `path` is not a catalogue file. */
static int catalogue_size(const char *path)
{
    int size = FULL;
    while (size < N_SIZES && !is_named(path, NAMES[size][HP_SHOP_FILE_PRODUCTS]))
        size++;
    return size;
}

static bool is_archive(const char *path)
{
    return !g_file_test(path, G_FILE_TEST_IS_DIR) && catalogue_size(path) == N_SIZES;
}

/* Of several copies, the shortest name: the one nearest the top, and unpacked if there is one. */
static const char *find_name(char **names, const char *wanted)
{
    const char *best = NULL;
    for (; *names; names++) {
        const char *name = *names;
        if (!is_named(name, wanted))
            continue;
        if (!best || strlen(name) < strlen(best))
            best = name;
    }
    return best;
}

HpShopSource *hp_shop_source_new(const char *path, GError **error)
{
    int size = catalogue_size(path);
    g_autofree char *place = size < N_SIZES ? g_path_get_dirname(path) : g_strdup(path);
    g_auto(GStrv) names = hp_archive_list_new(place, error);
    if (!names)
        return NULL;
    g_autoptr(HpShopSource) source = g_new0(HpShopSource, 1);
    source->archive = is_archive(path) ? g_strdup(path) : NULL;
    if (size < N_SIZES)
        source->files[HP_SHOP_FILE_PRODUCTS] = g_strdup(path);
    else
        size = find_name(names, NAMES[FULL][HP_SHOP_FILE_PRODUCTS]) ? FULL : SMALL;
    for (HpShopFile file = 0; file < HP_SHOP_N_FILES; file++) {
        const char *name = find_name(names, NAMES[size][file]);
        if (name && !source->files[file])
            source->files[file] =
                source->archive ? g_path_get_basename(name) : g_build_filename(place, name, NULL);
        if (!source->files[file] && file < HP_SHOP_FILE_HUMAN) {
            g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "%s has no %s, which WebShop needs", place,
                        NAMES[size][file]);
            return NULL;
        }
    }
    return g_steal_pointer(&source);
}

HpStream *hp_shop_source_open(const HpShopSource *source, HpShopFile file, GError **error)
{
    if (source->archive)
        return hp_stream_open(source->archive, source->files[file], error);
    return hp_stream_open(source->files[file], NULL, error);
}

void hp_shop_source_free(HpShopSource *source)
{
    if (!source)
        return;
    g_free(source->archive);
    for (HpShopFile file = 0; file < HP_SHOP_N_FILES; file++)
        g_free(source->files[file]);
    g_free(source);
}

bool hp_shop_source_stamp(const char *path, uint64_t *stamp, GError **error)
{
    *stamp = 0;
    if (is_archive(path)) /* listing it could mean decompressing gigabytes */
        return hp_stamp_file(path, stamp, error);
    g_autoptr(HpShopSource) source = hp_shop_source_new(path, error);
    if (!source)
        return false;
    for (HpShopFile file = 0; file < HP_SHOP_N_FILES; file++)
        if (source->files[file] && !hp_stamp_file(source->files[file], stamp, error))
            return false;
    return true;
}
