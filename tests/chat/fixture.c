#include "fixture.h"

#include "support/support.h"

static char *fixture_path(const char *name)
{
    g_autofree char *relative = g_strdup_printf("tests/fixtures/text/%s.json", name);
    return hp_test_source_path(relative);
}

json_t *fixture_json(const char *name)
{
    g_autofree char *path = fixture_path(name);
    g_autoptr(GError) error = NULL;
    json_t *value = hp_json_load(path, 0, &error);
    g_assert_no_error(error);
    return value;
}

HpTokenizer *fixture_tokenizer(const char *name)
{
    g_autofree char *path = fixture_path(name);
    g_autoptr(GError) error = NULL;
    HpTokenizer *tokenizer = hp_tokenizer_load(path, &error);
    g_assert_no_error(error);
    return tokenizer;
}

GArray *ids_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(int32_t));
}

void assert_same_ids(const GArray *actual, const GArray *expected)
{
    for (guint i = 0; i < MIN(actual->len, expected->len); i++)
        g_assert_cmpint(g_array_index(actual, int32_t, i), ==, g_array_index(expected, int32_t, i));
    g_assert_cmpuint(actual->len, ==, expected->len);
}

size_t count_id(const GArray *ids, int32_t id)
{
    size_t n = 0;
    for (guint i = 0; i < ids->len; i++)
        n += g_array_index(ids, int32_t, i) == id;
    return n;
}
