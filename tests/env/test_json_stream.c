/* Walking a JSON file in pieces, against jansson reading it whole. */
#include "env/data/json_stream.h"
#include "support/files.h"
#include "support/support.h"

static bool read_unless_skipped(HpJsonStream *json, const char *key, void *object, GError **error)
{
    if (g_str_has_prefix(key, "skip"))
        return hp_json_stream_skip(json, error);
    json_t *value = hp_json_stream_read(json, error);
    return value && json_object_set_new(object, key, value) == 0;
}

static json_t *walk(const char *folder, const char *text, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "a.json", NULL);
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
    g_autoptr(HpStream) stream = hp_stream_open(path, NULL, NULL);
    g_autoptr(json_t) object = json_object();
    if (!hp_json_stream_walk_file(stream, JSON_OBJECT, read_unless_skipped, object, error))
        return NULL;
    return g_steal_pointer(&object);
}

#define VALUE "[\"\\\\\\\"]}\\ud83d\\ude00é\", -12.5e1, {\"a\" : [true, null]}]"

/* Padding moves the end of the first 64 KiB piece across every byte of the members. */
static void test_pieces_end_anywhere(void)
{
    static const char members[] = "\"skip\":" VALUE ",\r\n\"read\":" VALUE ",\"number\":1234.5}";
    g_autofree char *folder = hp_test_scratch_dir();
    for (int cut = 0; cut <= (int)sizeof members; cut++) {
        g_autofree char *text = g_strdup_printf("%*s%s", 65536 - cut, "{", members);
        g_autoptr(json_t) expected = json_loads(text, 0, NULL);
        json_object_del(expected, "skip");
        g_autoptr(json_t) walked = walk(folder, text, NULL);
        g_assert_true(json_equal(walked, expected));
    }
}

static void test_errors_name_the_place(void)
{
    g_autofree char *far = g_strdup_printf("{\n%*s", 200000, "?");
    const char *const cases[][2] = {
        {"", "a.json: line 1, column 1: expected an object, but the file ends"},
        {"{\"a\":1,\n}", "line 2, column 1: expected a key"},
        {"{\"a\":[1 2]}", "line 1, column 11: in the value that ends here"},
        {"{\"skip\":[[]", "expected a closing bracket, but the file ends"},
        {far, "line 2, column 200000: expected a key"},
    };
    g_autofree char *folder = hp_test_scratch_dir();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(walk(folder, cases[i][0], &error));
        hp_test_assert_says(error, cases[i][1]);
    }
}

static void test_limits(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *opened = g_strnfill(100000, '['), *closed = g_strnfill(100000, ']');
    g_autofree char *deep =
        g_strconcat("{\"skip\":", opened, closed, ",\"a\":", opened, closed, "}", NULL);
    g_autoptr(GError) too_deep = NULL, too_long = NULL;
    g_assert_null(walk(folder, deep, &too_deep));
    hp_test_assert_says(too_deep,
                        "column 400014: in the value that ends here, maximum parsing depth");

    /* It has no end, which a reader that went on would find. */
    g_autofree char *spaces = g_strnfill(65 << 20, ' '),
                    *huge = g_strconcat("{\"a\":\"", spaces, NULL);
    g_assert_null(walk(folder, huge, &too_long));
    hp_test_assert_says(too_long, "more than 64 MiB");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/json-stream/pieces-end-anywhere", test_pieces_end_anywhere);
    g_test_add_func("/json-stream/errors-name-the-place", test_errors_name_the_place);
    g_test_add_func("/json-stream/limits", test_limits);
    return g_test_run();
}
