/* Characters that could command a terminal, or hide or reorder text. */
#include "base/invisible.h"
#include "base/json.h"

#define OVERRIDE "\xe2\x80\xae"
#define JOINER "\xe2\x80\x8d"

static const struct Case {
    const char *name, *text, *spelt;
} cases[] = {
    {"plain", "a\tb\n好 שלום", "a\tb\n好 שלום"},
    {"controls", "\x1b[2J\r\x7f\xc2\x9b", "\\x1b[2J\\x0d\\x7f\\x9b"},
    // NOLINTNEXTLINE(misc-misleading-bidirectional): they are what is tested
    {"bidi", OVERRIDE "\xe2\x81\xa6\xe2\x80\x8f\xd8\x9c", "\\u202e\\u2066\\u200f\\u061c"},
    {"zero-width", "a\xe2\x80\x8b\xef\xbb\xbf\xc2\xad", "a\\u200b\\ufeff\\xad"},
    {"separators", "\xe2\x80\xa8\xe2\x80\xa9", "\\u2028\\u2029"},
    {"tags", "\xf3\xa0\x81\x81", "\\U000e0041"},
    {"joiner-in-emoji", "👩" JOINER "💻", "👩" JOINER "💻"},
    {"joiner-in-a-word", "x" JOINER JOINER "y", "x\\u200d\\u200dy"},
};

static void check_case(gconstpointer data)
{
    const struct Case *c = data;
    g_autofree char *spelt = hp_invisible_spell_dup(c->text);
    g_assert_cmpstr(spelt, ==, c->spelt);

    g_autoptr(json_t) value = json_pack("[s]", c->text);
    g_autofree char *json = json_dumps(value, 0), *escaped = hp_invisible_escape_json_dup(json);
    g_autoptr(json_t) read = json_loads(escaped, 0, NULL);
    g_assert_true(json_equal(read, value));
    g_autofree char *shown = hp_invisible_spell_dup(escaped);
    g_assert_cmpstr(shown, ==, escaped);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/invisible/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], check_case);
    }
    return g_test_run();
}
