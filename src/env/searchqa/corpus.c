#include "env/searchqa/corpus.h"

#include "env/backend.h"
#include "env/data/archive.h"

#include <stdlib.h>
#include <string.h>

#define CORPUS_NAME "corpus.jsonl"

enum { PACK_VERSION = 2 };

/* A passage in the pack is its id and then its contents, each with a NUL. */
typedef struct {
    uint64_t index, n_passages;
    uint64_t in_order, by_id; /* two lists of the passages' offsets */
} Root;

struct HpQaCorpus {
    HpPackFile *pack;
    const Root *root;
    HpBm25 *index;
};

typedef struct {
    HpPackWriter *writer;
    HpBm25Builder *builder;
    GArray *offsets;
    GHashTable *numbers; /* id -> its place in `offsets` */
} Import;

static bool import_passage(void *data, const GString *line, G_GNUC_UNUSED size_t number,
                           GError **error)
{
    Import *import = data;
    g_autoptr(json_t) record = hp_line_parse(line, error);
    if (!record)
        return false;
    const char *contents = hp_json_get_string(record, "contents");
    char *id = contents ? hp_qa_id_dup(json_object_get(record, "id")) : NULL;
    if (!id)
        return hp_fail(error, HP_ERROR_INPUT, "a passage needs an \"id\" and \"contents\"");
    if (!g_hash_table_replace(import->numbers, id, GUINT_TO_POINTER(import->offsets->len)))
        return hp_fail(error, HP_ERROR_INPUT, "another passage has the id \"%s\"", id);
    g_autoptr(GString) stored = g_string_new_len(id, (gssize)strlen(id) + 1);
    g_string_append(stored, contents);
    uint64_t offset = hp_pack_writer_add(import->writer, stored->str, stored->len + 1);
    char key[16];
    g_snprintf(key, sizeof key, "%08x", import->offsets->len);
    hp_bm25_builder_add(import->builder, key, contents);
    g_array_append_val(import->offsets, offset);
    return hp_pack_writer_check(import->writer, error);
}

static uint64_t write_by_id(const Import *import)
{
    unsigned n;
    g_autofree void **ids = g_hash_table_get_keys_as_array(import->numbers, &n);
    qsort(ids, n, sizeof *ids, hp_compare_strings);
    g_autofree uint64_t *offsets = g_new(uint64_t, n);
    for (unsigned i = 0; i < n; i++)
        offsets[i] = g_array_index(import->offsets, uint64_t,
                                   GPOINTER_TO_UINT(g_hash_table_lookup(import->numbers, ids[i])));
    return hp_pack_writer_add(import->writer, offsets, n * sizeof *offsets);
}

static bool import_corpus(const HpQaSource *source, const char *name, const HpBm25Scheme *scheme,
                          const char *pack_path, uint64_t stamp, GError **error)
{
    g_autoptr(HpPackWriter) writer = hp_pack_writer_new(pack_path, error);
    g_autoptr(HpBm25Builder) builder = hp_bm25_builder_new_with(scheme);
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Import import = {writer, builder, offsets, numbers};
    if (!writer || !hp_qa_source_read(source, name, import_passage, &import, error))
        return false;
    if (!offsets->len)
        return hp_fail(error, HP_ERROR_INPUT, "%s: %s has no passages", source->path, name);
    Root root = {.n_passages = offsets->len};
    root.index = hp_bm25_builder_write(builder, writer);
    root.in_order = hp_pack_writer_add(writer, offsets->data, offsets->len * sizeof(uint64_t));
    root.by_id = write_by_id(&import);
    return hp_pack_writer_commit(writer, hp_pack_writer_add(writer, &root, sizeof root), stamp,
                                 error);
}

/* Of several, the shortest name: the one nearest the top, and unpacked if there is one. */
static const char *find_corpus(const HpQaSource *source, GError **error)
{
    const char *best = NULL;
    for (char **name = source->names; *name; name++) {
        g_autofree char *base = g_path_get_basename(*name);
        g_autofree char *unpacked = hp_unpacked_name_dup(base);
        if (g_str_equal(unpacked, CORPUS_NAME) && (!best || strlen(*name) < strlen(best)))
            best = *name;
    }
    if (!best)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    "%s has no " CORPUS_NAME ": add one, or name a server with ,server=URL",
                    source->path);
    return best;
}

HpQaCorpus *hp_qa_corpus_open(const HpQaSource *source, bool is_stemmed, HpBm25Settings ranking,
                              GError **error)
{
    const char *name = find_corpus(source, error);
    uint64_t stamp = PACK_VERSION;
    if (!name || !hp_qa_source_stamp(source, name, &stamp, error))
        return NULL;
    const HpBm25Scheme *scheme = is_stemmed ? &hp_bm25_lucene : &hp_bm25_plain;
    g_autofree char *pack_path =
        hp_cached_pack_path_dup(is_stemmed ? "searchqa-stemmed" : "searchqa", source->path);
    HpPackFile *pack = hp_pack_open(pack_path, stamp, NULL);
    if (!pack && import_corpus(source, name, scheme, pack_path, stamp, error))
        pack = hp_pack_open(pack_path, stamp, error);
    if (!pack)
        return NULL;
    const Root *root = hp_pack_get_root(pack);
    HpQaCorpus corpus = {pack, root, hp_bm25_new_with(scheme, pack, root->index, ranking)};
    return g_memdup2(&corpus, sizeof corpus);
}

void hp_qa_corpus_free(HpQaCorpus *corpus)
{
    if (!corpus)
        return;
    hp_bm25_free(corpus->index);
    hp_pack_free(corpus->pack);
    g_free(corpus);
}

static void add_stored(const char *id, GArray *passages)
{
    hp_qa_passages_add(passages, id, id + strlen(id) + 1);
}

void hp_qa_corpus_search(const HpQaCorpus *corpus, const char *query, size_t max_hits,
                         GArray *passages)
{
    const uint64_t *offsets = hp_pack_get(corpus->pack, corpus->root->in_order);
    g_autofree HpBm25Hit *hits = g_new(HpBm25Hit, max_hits);
    size_t n_hits = hp_bm25_search(corpus->index, query, hits, max_hits);
    for (size_t i = 0; i < n_hits; i++)
        add_stored(hp_pack_get(corpus->pack, offsets[hits[i].document]), passages);
}

typedef struct {
    const HpPackFile *pack;
    const char *id;
} Key;

static int compare_id(const void *data, const void *offset)
{
    const Key *key = data;
    return strcmp(key->id, hp_pack_get(key->pack, *(const uint64_t *)offset));
}

void hp_qa_corpus_find(const HpQaCorpus *corpus, const char *id, GArray *passages)
{
    const uint64_t *offset =
        bsearch(&(Key){corpus->pack, id}, hp_pack_get(corpus->pack, corpus->root->by_id),
                corpus->root->n_passages, sizeof *offset, compare_id);
    if (offset)
        add_stored(hp_pack_get(corpus->pack, *offset), passages);
}
