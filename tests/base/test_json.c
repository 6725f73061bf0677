/* JSON files as people save them, and strings that are not UTF-8. */
#include "base/json.h"
#include "support/files.h"
#include "support/support.h"

static json_t *load_text(const char *text, GError **error)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "a.json", NULL);
    hp_test_write(folder, "a.json", text);
    return hp_json_load(path, 0, error);
}

static void test_saved_forms(void)
{
    static const char *const forms[] = {"{\"a\":\"é\"}",
                                        "\xef\xbb\xbf{\r\n\t\"a\": \"\\u00e9\"\r\n}\r\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autoptr(json_t) value = load_text(forms[i], NULL);
        g_assert_cmpstr(hp_json_get_string(value, "a"), ==, "é");
    }
}

static void test_errors_name_the_place(void)
{
    static const char *const cases[][2] = {
        {"", "a.json:1: "},
        {"{\n\"a\": 1,\n}", "a.json:3: "},
        {"{\n\"a\": \"caf\xe9\"}", "a.json:2: unable to decode byte 0xe9"},
        {"[]", "a.json: expected a JSON object"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(load_text(cases[i][0], &error));
        hp_test_assert_says(error, cases[i][1]);
    }
}

static void test_half_a_character_is_saved(void)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "a.json", NULL);
    g_autoptr(json_t) value = json_pack("{so}", "a", hp_json_string_new("caf\xc3"));
    g_assert_true(hp_json_save(value, path, NULL));
    g_autoptr(json_t) loaded = hp_json_load(path, 0, NULL);
    g_assert_cmpstr(hp_json_get_string(loaded, "a"), ==, "caf\ufffd");
}

static void test_what_jansson_refuses(void)
{
    static const char *const cases[][2] = {
        {"[\"a\\ud83d\"]", "['a\\ufffd']"},
        {"[\"\\ude00\\ud83d\\ud83d\\ude00\\\\ud83d\"]",
         "['\\ufffd\\ufffd\\ud83d\\ude00\\\\ud83d']"},
        {"[99999999999999999999, 3, \"99999999999999999999\"]",
         "[1e20, 3, '99999999999999999999']"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) value = hp_json_parse(cases[i][0], strlen(cases[i][0]), NULL);
        g_autoptr(json_t) expected = hp_test_json(cases[i][1]);
        g_assert_true(json_equal(value, expected));
    }
    g_assert_null(hp_json_parse("[NaN]", strlen("[NaN]"), NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/json/saved-forms", test_saved_forms);
    g_test_add_func("/json/errors-name-the-place", test_errors_name_the_place);
    g_test_add_func("/json/half-a-character-is-saved", test_half_a_character_is_saved);
    g_test_add_func("/json/what-jansson-refuses", test_what_jansson_refuses);
    return g_test_run();
}
