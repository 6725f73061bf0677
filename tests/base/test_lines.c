/* JSON lines as people save them, and past their limits. */
#include "base/lines.h"
#include "support/files.h"
#include "support/support.h"

static bool collect(void *objects, const GString *line, G_GNUC_UNUSED size_t number, GError **error)
{
    return json_array_append_new(objects, hp_line_parse(line, error)) == 0;
}

static json_t *read_text(const char *text, GError **error)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "a.jsonl", NULL);
    hp_test_write(folder, "a.jsonl", text);
    g_autoptr(json_t) objects = json_array();
    return hp_lines_read_file(path, collect, objects, error) ? g_steal_pointer(&objects) : NULL;
}

static void test_saved_forms(void)
{
    static const char *const forms[] = {
        "{\"a\": 0.0001}\n{}\n",
        "\xef\xbb\xbf{\"a\": 1e-4}\r\n{}",
        "\xef\xbb\xbf\r\n \t\n {\"a\": 1.0E-4} \n\n\xef\xbb\xbf{}\r\n\r\n",
    };
    g_autoptr(json_t) expected = json_pack("[{sf}{}]", "a", 0.0001);
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autoptr(json_t) objects = read_text(forms[i], NULL);
        g_assert_true(json_equal(objects, expected));
    }
}

static void test_refusals(void)
{
    g_autofree char *lists = g_strnfill(1000000, '[');
    g_autofree char *deep = g_strconcat("{}\n{\"a\":", lists, NULL);
    const char *const cases[][2] = {
        {deep, "a.jsonl, line 2: column 2053: maximum parsing depth"},
        {"{}\r{}\r", "line 1: its lines end in CR"},
        {"\xff\xfe{", "line 1: this is UTF-16"},
        {"\r\n{\"a\": \"caf\xe9\"}", "line 2: column 10: unable to decode byte 0xe9"},
        {"{\"a\": 1e999}", "real number overflow"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(read_text(cases[i][0], &error));
        hp_test_assert_says(error, cases[i][1]);
    }
}

/* A search for NaN that began again at each quote would outlast the test's time limit. */
static void test_cut_inside_a_long_text(void)
{
    g_autoptr(GString) text = g_string_new("{\"a\": \"");
    while (text->len < 4000000)
        g_string_append(text, "\\\"quoted\\\" ");
    g_autoptr(GError) error = NULL;
    g_assert_null(read_text(text->str, &error));
    hp_test_assert_says(error, "premature end of input");
}

static void test_endless_line(void)
{
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_lines_read_file("/dev/zero", collect, NULL, &error));
    hp_test_assert_says(error, "line 1: a line may hold at most 8388608 bytes");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/lines/saved-forms", test_saved_forms);
    g_test_add_func("/lines/refusals", test_refusals);
    g_test_add_func("/lines/cut-inside-a-long-text", test_cut_inside_a_long_text);
    g_test_add_func("/lines/endless-line", test_endless_line);
    return g_test_run();
}
