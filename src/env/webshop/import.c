#include "env/webshop/import.h"

#include "base/spaces.h"
#include "env/data/bm25.h"
#include "env/data/json_stream.h"
#include "env/webshop/notes.h"
#include "env/webshop/splits.h"
#include "env/webshop/text.h"

#include <math.h>
#include <string.h>

enum { MAX_ASIN_CHARS = 10, DEFAULT_PRICE = 100, MAX_COMBINATIONS = 10000000 };

static const char *const USED_KEYS[] = {
    "asin",    "name",  "full_description", "small_description",
    "pricing", "query", "product_category", "customization_options",
    NULL,
};

typedef struct {
    const HpShopNotes *notes;
    HpPackWriter *writer;
    HpBm25Builder *index;
    HpShopSplitter *splitter;
    GHashTable *asins;
    GArray *offsets;
} Import;

static const char *normalise(HpShopFields *fields, const char *text)
{
    g_autofree char *stripped = hp_python_stripped_dup(text);
    return hp_shop_fields_take(fields, hp_shop_lower_dup(stripped));
}

/* From text such as "$1,299.00" or "$10.52 - $40.50". */
static void read_amounts(HpShopFields *fields, const char *pricing, HpShopProduct *product)
{
    if (!*pricing) {
        product->amounts[product->n_amounts++] = DEFAULT_PRICE;
        return;
    }
    bool readable = strchr(pricing, '$');
    const char *at = pricing;
    while (product->n_amounts < G_N_ELEMENTS(product->amounts) && (at = strchr(at, '$'))) {
        g_autoptr(GString) digits = g_string_new(NULL);
        for (at++; *at && *at != '$'; at++)
            if (g_ascii_isdigit(*at) || *at == '.')
                g_string_append_c(digits, *at);
        char *end;
        double amount = g_ascii_strtod(digits->str, &end);
        readable &= digits->len && !*end && isfinite(amount);
        product->amounts[product->n_amounts++] = amount;
    }
    if (!readable)
        hp_shop_fields_fail(fields, HP_ERROR_INPUT, "\"pricing\" is not a price such as $1,299.00");
}

static HpShopList read_categories(HpShopFields *fields, const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "›", -1);
    const char **categories = hp_shop_fields_add_list(fields, g_strv_length(parts));
    for (size_t i = 0; parts[i]; i++)
        categories[i] = hp_shop_fields_take(fields, hp_python_stripped_dup(parts[i]));
    return categories;
}

static HpShopList read_values(HpShopFields *fields, const json_t *choices)
{
    const char **values = hp_shop_fields_add_list(fields, json_array_size(choices));
    bool readable = json_is_array(choices);
    for (size_t i = 0; readable && i < json_array_size(choices); i++) {
        const char *text = hp_json_get_string(json_array_get(choices, i), "value");
        readable = text;
        GString *value = g_string_new(normalise(fields, text ? text : ""));
        g_string_replace(value, "/", " | ", 0);
        values[i] = hp_shop_fields_take(fields, g_string_free(value, false));
    }
    if (!readable)
        hp_shop_fields_fail(fields, HP_ERROR_INPUT,
                            "an option group is not an array of objects with a \"value\"");
    return values;
}

static void read_groups(HpShopFields *fields, json_t *groups, HpShopProduct *product)
{
    if (json_string_length(groups) || json_array_size(groups) || json_is_number(groups))
        hp_shop_fields_fail(fields, HP_ERROR_INPUT, "\"customization_options\" is not an object");
    const char *key;
    json_t *choices;
    json_object_foreach(groups, key, choices)
    {
        if (json_is_null(choices))
            continue;
        const char *name = hp_shop_fields_take(fields, hp_shop_lower_dup(key));
        size_t i = 0; /* "Size" and "size" are one group, and the later values hold */
        while (i < product->n_groups && strcmp(product->groups[i].name, name))
            i++;
        if (i == HP_SHOP_MAX_OPTIONS) {
            hp_shop_fields_fail(fields, HP_ERROR_LIMIT, "more than %d option groups",
                                HP_SHOP_MAX_OPTIONS);
            return;
        }
        product->groups[i] = (HpShopGroup){name, read_values(fields, choices)};
        product->n_groups = MAX(product->n_groups, i + 1);
    }
}

static HpShopProduct read_product(HpShopFields *fields, const json_t *object, const char *asin)
{
    HpShopProduct product = {.asin = asin};
    product.title = hp_shop_fields_get_text(fields, object, "name");
    product.description = hp_shop_fields_get_text(fields, object, "full_description");
    product.query = normalise(fields, hp_shop_fields_get_text(fields, object, "query"));
    product.bullets = hp_shop_fields_get_list(fields, object, "small_description");
    product.categories =
        read_categories(fields, hp_shop_fields_get_text(fields, object, "product_category"));
    read_amounts(fields, hp_shop_fields_get_text(fields, object, "pricing"), &product);
    read_groups(fields, json_object_get(object, "customization_options"), &product);
    return product;
}

char *hp_shop_document_dup(const HpShopProduct *product)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%s %s %s ", product->title, product->description,
                    *product->bullets ? *product->bullets : "");
    for (size_t i = 0; i < product->n_groups; i++) {
        g_autofree char *values = g_strjoinv(", ", (char **)product->groups[i].values);
        g_string_append_printf(text, "%s%s: %s", i ? ", and " : "", product->groups[i].name,
                               values);
    }
    return hp_shop_lower_dup(text->str);
}

static void store_product(Import *import, const HpShopProduct *product)
{
    g_autoptr(GBytes) record = hp_shop_product_encode(product);
    const void *data = g_bytes_get_data(record, NULL);
    g_autoptr(HpShopProduct) stored = hp_shop_product_decode(data);
    hp_shop_splitter_add(import->splitter, stored, import->offsets->len);
    g_autofree char *document = hp_shop_document_dup(product);
    hp_bm25_builder_add(import->index, product->asin, document);
    uint64_t offset = hp_pack_writer_add(import->writer, data, g_bytes_get_size(record));
    g_array_append_val(import->offsets, offset);
}

static bool read_used_key(HpJsonStream *json, const char *key, void *object, GError **error)
{
    if (!g_strv_contains(USED_KEYS, key))
        return hp_json_stream_skip(json, error);
    json_t *value = hp_json_stream_read(json, error);
    return value && json_object_set_new(object, key, value) == 0;
}

static bool import_product(HpJsonStream *json, G_GNUC_UNUSED const char *key, void *context,
                           GError **error)
{
    Import *import = context;
    g_autoptr(json_t) object = json_object();
    if (!hp_json_stream_walk(json, JSON_OBJECT, read_used_key, object, error))
        return false;
    const char *asin = hp_json_get_string(object, "asin");
    if (!asin || !*asin)
        return hp_fail(error, HP_ERROR_INPUT, "the product that ends here has no \"asin\"");
    if (!strcmp(asin, "nan") || g_utf8_strlen(asin, -1) > MAX_ASIN_CHARS ||
        !g_hash_table_add(import->asins, g_strdup(asin)))
        return true;

    g_auto(HpShopFields) fields = hp_shop_fields_init();
    HpShopProduct product = read_product(&fields, object, asin);
    hp_shop_notes_apply(import->notes, &product, &fields);
    if (hp_shop_count_goals(&product, HP_SHOP_SYNTHETIC) > MAX_COMBINATIONS)
        hp_shop_fields_fail(&fields, HP_ERROR_LIMIT, "its options combine in more than %d ways",
                            MAX_COMBINATIONS);
    if (!hp_shop_fields_check(&fields, asin, error))
        return false;
    store_product(import, &product);
    return hp_pack_writer_check(import->writer, error);
}

static uint64_t write_contents(Import *import, const GArray *tasks)
{
    HpPackWriter *writer = import->writer;
    const GArray *offsets = import->offsets;
    HpShopContents contents = {.n_products = offsets->len, .n_tasks = tasks->len};
    contents.products = hp_pack_writer_add(writer, offsets->data, offsets->len * sizeof(uint64_t));
    contents.tasks = hp_pack_writer_add(writer, tasks->data, tasks->len * sizeof(HpShopTask));
    contents.index = hp_bm25_builder_write(import->index, writer);
    return hp_pack_writer_add(writer, &contents, sizeof contents);
}

bool hp_shop_import(const char *path, const char *pack_path, uint64_t stamp, GError **error)
{
    g_autoptr(HpShopSource) source = hp_shop_source_new(path, error);
    g_autoptr(HpShopNotes) notes = source ? hp_shop_notes_load(source, error) : NULL;
    g_autoptr(HpStream) stream =
        notes ? hp_shop_source_open(source, HP_SHOP_FILE_PRODUCTS, error) : NULL;
    if (!stream)
        return false;
    g_autoptr(HpPackWriter) writer = hp_pack_writer_new(pack_path, error);
    if (!writer) {
        g_prefix_error(error, "can't keep WebShop's index (XDG_CACHE_HOME sets its place): ");
        return false;
    }
    g_autoptr(HpBm25Builder) index = hp_bm25_builder_new();
    g_autoptr(HpShopSplitter) splitter = hp_shop_splitter_new();
    g_autoptr(GHashTable) asins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(uint64_t));
    Import import = {notes, writer, index, splitter, asins, offsets};
    if (!hp_json_stream_walk_file(stream, JSON_ARRAY, import_product, &import, error))
        return false;
    g_autoptr(GArray) tasks = hp_shop_splitter_tasks_new(splitter);
    if (!tasks->len)
        return hp_fail(error, HP_ERROR_INPUT, "%s: none of its %u products has an instruction",
                       hp_stream_get_name(stream), offsets->len);
    return hp_pack_writer_commit(writer, write_contents(&import, tasks), stamp, error);
}
