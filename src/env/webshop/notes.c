#include "env/webshop/notes.h"

#include "env/data/json_stream.h"
#include "env/data/terms.h"
#include "env/webshop/text.h"

#include <string.h>

enum { STRING_BLOCK_BYTES = 1 << 20, MAX_NOUN_FILE_BYTES = 1 << 30 };

static const char *const NO_ITEMS[] = {NULL};
static const char *const NO_ATTRIBUTES[] = {"DUMMY_ATTR", NULL};

typedef struct {
    HpShopList attributes, nouns; /* NULL where the files give none */
    HpShopRequest synthetic;
    HpShopRequest *human;
    size_t n_human;
} Note;

struct HpShopNotes {
    GHashTable *by_asin;
    GStringChunk *strings; /* each held once: a million products share few attributes */
    HpShopFields store;
};

static const char *keep_text(HpShopNotes *notes, const char *text)
{
    return g_string_chunk_insert_const(notes->strings, text);
}

static HpShopList keep_list(HpShopNotes *notes, HpShopList list)
{
    const char **kept = hp_shop_fields_add_list(&notes->store, hp_shop_list_length(list));
    for (size_t i = 0; list[i]; i++)
        kept[i] = keep_text(notes, list[i]);
    return kept;
}

static Note *find_or_add(HpShopNotes *notes, const char *asin)
{
    Note *note = g_hash_table_lookup(notes->by_asin, asin);
    if (!note) {
        note = g_new0(Note, 1);
        g_hash_table_insert(notes->by_asin, g_string_chunk_insert(notes->strings, asin), note);
    }
    return note;
}

static HpShopRequest keep_request(HpShopNotes *notes, HpShopFields *fields, const json_t *entry)
{
    HpShopList options = hp_shop_fields_get_list(fields, entry, "instruction_options");
    if (hp_shop_list_length(options) > HP_SHOP_MAX_OPTIONS)
        hp_shop_fields_fail(fields, HP_ERROR_LIMIT, "an instruction wants more than %d options",
                            HP_SHOP_MAX_OPTIONS);
    return (HpShopRequest){
        keep_text(notes, hp_shop_fields_get_text(fields, entry, "instruction")),
        keep_list(notes, hp_shop_fields_get_list(fields, entry, "instruction_attributes")),
        *options ? keep_list(notes, options) : NO_ITEMS,
    };
}

static bool read_attributes(HpJsonStream *json, const char *asin, void *notes, GError **error)
{
    g_autoptr(json_t) entry = hp_json_stream_read(json, error);
    if (!entry)
        return false;
    g_auto(HpShopFields) fields = hp_shop_fields_init();
    if (!json_is_object(entry))
        hp_shop_fields_fail(&fields, HP_ERROR_INPUT, "expected an object");
    Note *note = find_or_add(notes, asin);
    if (json_object_get(entry, "attributes"))
        note->attributes = keep_list(notes, hp_shop_fields_get_list(&fields, entry, "attributes"));
    if (*hp_shop_fields_get_text(&fields, entry, "instruction"))
        note->synthetic = keep_request(notes, &fields, entry);
    return hp_shop_fields_check(&fields, asin, error);
}

static bool read_human(HpJsonStream *json, const char *asin, void *context, GError **error)
{
    HpShopNotes *notes = context;
    g_autoptr(json_t) entries = hp_json_stream_read(json, error);
    if (!entries)
        return false;
    g_auto(HpShopFields) fields = hp_shop_fields_init();
    bool is_list_of_objects = json_is_array(entries);
    Note *note = find_or_add(notes, asin);
    note->human =
        hp_shop_fields_take(&notes->store, g_new(HpShopRequest, json_array_size(entries)));
    note->n_human = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        is_list_of_objects &= json_is_object(json_array_get(entries, i));
        HpShopRequest request = keep_request(notes, &fields, json_array_get(entries, i));
        if (*request.attributes)
            note->human[note->n_human++] = request;
    }
    if (!is_list_of_objects)
        hp_shop_fields_fail(&fields, HP_ERROR_INPUT, "expected an array of objects");
    return hp_shop_fields_check(&fields, asin, error);
}

static bool load_json(HpShopNotes *notes, const HpShopSource *source, HpShopFile file,
                      HpJsonVisit *visit, GError **error)
{
    if (!source->files[file])
        return true;
    g_autoptr(HpStream) stream = hp_shop_source_open(source, file, error);
    return stream && hp_json_stream_walk_file(stream, JSON_OBJECT, visit, notes, error);
}

/* A line has an ASIN and then its nouns, between tabs. */
static bool load_nouns(HpShopNotes *notes, const HpShopSource *source, GError **error)
{
    static const char BOM[] = "\xEF\xBB\xBF";
    if (!source->files[HP_SHOP_FILE_NOUNS])
        return true;
    g_autoptr(HpStream) stream = hp_shop_source_open(source, HP_SHOP_FILE_NOUNS, error);
    g_autoptr(GString) text =
        stream ? hp_stream_read_rest(stream, MAX_NOUN_FILE_BYTES, error) : NULL;
    if (!text)
        return false;
    const char *bad;
    if (!g_utf8_validate_len(text->str, text->len, &bad))
        return hp_fail(error, HP_ERROR_INPUT, "%s: byte %td is not UTF-8 text",
                       hp_stream_get_name(stream), bad - text->str + 1);
    char *rest = text->str + (g_str_has_prefix(text->str, BOM) ? strlen(BOM) : 0);
    for (char *line; (line = strtok_r(rest, "\r\n", &rest));) {
        g_auto(GStrv) columns = g_strsplit(line, "\t", -1);
        const char **nouns = hp_shop_fields_add_list(&notes->store, g_strv_length(columns));
        for (size_t i = 1, n_nouns = 0; columns[i]; i++)
            if (*columns[i])
                nouns[n_nouns++] = keep_text(notes, columns[i]);
        find_or_add(notes, columns[0])->nouns = nouns;
    }
    return true;
}

HpShopNotes *hp_shop_notes_load(const HpShopSource *source, GError **error)
{
    g_autoptr(HpShopNotes) notes = g_new(HpShopNotes, 1);
    *notes = (HpShopNotes){g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
                           g_string_chunk_new(STRING_BLOCK_BYTES), hp_shop_fields_init()};
    if (!load_json(notes, source, HP_SHOP_FILE_ATTRIBUTES, read_attributes, error) ||
        !load_json(notes, source, HP_SHOP_FILE_HUMAN, read_human, error) ||
        !load_nouns(notes, source, error))
        return NULL;
    return g_steal_pointer(&notes);
}

/* Stands in for the original's part-of-speech tagger. */
static HpShopList guess_nouns(const char *title, HpShopFields *fields)
{
    char *rest = hp_shop_fields_take(fields, hp_shop_lower_dup(title));
    g_strcanon(rest, G_CSET_a_2_z G_CSET_DIGITS, ' ');
    const char **nouns = hp_shop_fields_add_list(fields, strlen(rest) / 2);
    size_t n_nouns = 0;
    for (char *word; (word = strtok_r(rest, " ", &rest));)
        if (word[1] && !strpbrk(word, G_CSET_DIGITS) && !hp_is_stop_word(word))
            nouns[n_nouns++] = word;
    return nouns;
}

void hp_shop_notes_apply(const HpShopNotes *notes, HpShopProduct *product, HpShopFields *fields)
{
    const Note *found = g_hash_table_lookup(notes->by_asin, product->asin);
    Note note = found ? *found : (Note){0};
    product->attributes = note.attributes ? note.attributes : NO_ATTRIBUTES;
    product->nouns = note.nouns ? note.nouns : guess_nouns(product->title, fields);
    product->synthetic = note.synthetic;
    product->human = note.human;
    product->n_human = note.n_human;
}

void hp_shop_notes_free(HpShopNotes *notes)
{
    if (!notes)
        return;
    g_hash_table_unref(notes->by_asin);
    g_string_chunk_free(notes->strings);
    hp_shop_fields_clear(&notes->store);
    g_free(notes);
}
