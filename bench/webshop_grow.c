/* Grows WebShop's small catalogue to the size of the full one. Each product is a copy of a real one
 * under a new ASIN, so common terms stay as common as they really are. Its title gains invented
 * words with a long-tailed distribution, so the vocabulary grows to millions of terms. */
#include "base/file.h"
#include "base/random.h"
#include "env/data/json_stream.h"
#include "env/webshop/source.h"
#include "measure.h"

#include <math.h>

enum { N_PRODUCTS = 1180000, N_INVENTED_WORDS = 12, VOCABULARY = 10000000 };

/* A real product, as JSON text. */
typedef struct {
    char *title; /* without its opening quote */
    char *other_members, *note;
} Original;

typedef struct {
    json_t *notes;
    GArray *originals;
} Small;

typedef void WriteMember(GString *out, const Original *original, unsigned number);

static void clear_original(void *data)
{
    Original *original = data;
    g_free(original->title);
    g_free(original->other_members);
    g_free(original->note);
}

static bool read_note(HpJsonStream *json, const char *asin, void *notes, GError **error)
{
    json_t *note = hp_json_stream_read(json, error);
    return note && json_object_set_new(notes, asin, note) == 0;
}

static bool read_product(HpJsonStream *json, G_GNUC_UNUSED const char *key, void *context,
                         GError **error)
{
    Small *small = context;
    g_autoptr(json_t) product = hp_json_stream_read(json, error);
    if (!product)
        return false;
    const json_t *note = json_object_get(small->notes, hp_json_get_string(product, "asin"));
    if (!note || !hp_json_get_string(product, "name"))
        return hp_fail(error, HP_ERROR_INPUT, "the product lacks a name or attributes");
    g_autofree char *title = json_dumps(json_object_get(product, "name"), JSON_ENCODE_ANY);
    json_object_del(product, "asin");
    json_object_del(product, "name");
    Original original = {g_strdup(title + 1), json_dumps(product, JSON_EMBED), json_dumps(note, 0)};
    g_array_append_val(small->originals, original);
    return true;
}

static bool read_small(Small *small, const char *path, GError **error)
{
    g_autoptr(HpShopSource) source = hp_shop_source_new(path, error);
    g_autoptr(HpStream) notes =
        source ? hp_shop_source_open(source, HP_SHOP_FILE_ATTRIBUTES, error) : NULL;
    g_autoptr(HpStream) products =
        notes ? hp_shop_source_open(source, HP_SHOP_FILE_PRODUCTS, error) : NULL;
    return products &&
           hp_json_stream_walk_file(notes, JSON_OBJECT, read_note, small->notes, error) &&
           hp_json_stream_walk_file(products, JSON_ARRAY, read_product, small, error) &&
           (small->originals->len || hp_fail(error, HP_ERROR_INPUT, "%s has no products", path));
}

static void write_product(GString *out, const Original *original, unsigned number)
{
    HpRandom random = hp_random_seed(number);
    g_string_append_printf(out, "{\"asin\": \"G%09u\", \"name\": \"", number);
    for (int i = 0; i < N_INVENTED_WORDS; i++)
        g_string_append_printf(out, "x%u ", (unsigned)pow(VOCABULARY, hp_random_uniform(&random)));
    g_string_append_printf(out, "%s, %s}", original->title, original->other_members);
}

static void write_note(GString *out, const Original *original, unsigned number)
{
    g_string_append_printf(out, "\"G%09u\": %s", number, original->note);
}

static bool write_file(const char *folder, const char *name, const char brackets[2],
                       WriteMember *write_member, const GArray *originals, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(HpWriter) writer = hp_writer_new(path, error);
    g_autoptr(GString) text = g_string_new(NULL);
    bool ok = writer && hp_writer_add(writer, &brackets[0], 1, error);
    for (unsigned i = 0; ok && i < N_PRODUCTS; i++) {
        g_string_assign(text, i ? ",\n" : "");
        write_member(text, &g_array_index(originals, Original, i % originals->len), i);
        ok = hp_writer_add(writer, text->str, text->len, error);
    }
    return ok && hp_writer_add(writer, &brackets[1], 1, error) && hp_writer_commit(writer, error);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s SMALL_CATALOGUE NEW_FOLDER\n", argv[0]);
        return 2;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) notes = json_object();
    g_autoptr(GArray) originals = g_array_new(false, false, sizeof(Original));
    g_array_set_clear_func(originals, clear_original);
    if (!read_small(&(Small){notes, originals}, argv[1], &error) ||
        !write_file(argv[2], "items_shuffle.json", "[]", write_product, originals, &error) ||
        !write_file(argv[2], "items_ins_v2.json", "{}", write_note, originals, &error))
        return report_error(error);
    return 0;
}
