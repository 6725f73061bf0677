#include "fixture.h"

#include "support/files.h"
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

HpTokenizer *tokenizer_from(const json_t *description, GError **error)
{
    g_autofree char *folder = hp_test_scratch_dir();
    g_autofree char *path = g_build_filename(folder, "tokenizer.json", NULL);
    g_assert_true(hp_json_save(description, path, NULL));
    return hp_tokenizer_load(path, error);
}

void add_token(json_t *description, const char *token)
{
    json_t *entry = hp_test_json(token), *list = json_object_get(description, "added_tokens");
    const json_t *vocab = json_object_get(json_object_get(description, "model"), "vocab");
    json_int_t next = (json_int_t)json_object_size(vocab);
    for (size_t i = 0; i < json_array_size(list); i++)
        next = MAX(next, json_integer_value(json_object_get(json_array_get(list, i), "id")) + 1);
    const json_t *listed = json_object_get(vocab, hp_json_get_string(entry, "content"));
    json_object_set_new(entry, "id", json_integer(listed ? json_integer_value(listed) : next));
    json_array_append_new(list, entry);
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
