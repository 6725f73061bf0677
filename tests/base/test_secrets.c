/* Which environment variables are secret, and how their values are masked. */
#include "base/child.h"
#include "base/secrets.h"
#include "support/files.h"

static const struct Case {
    const char *name, *value;
    const char *text, *masked; /* a NULL text is the value, and a NULL result the text */
} cases[] = {
    {"SHOP_KEY", "sk-12345678", "401 for ?key=sk-12345678.", "401 for ?key=[secret:SHOP_KEY]."},
    {"LONGER_KEY", "sk-12345678-more", NULL, "[secret:LONGER_KEY]"},
    {"PGPASSWORD", "p@ss w/rd+1", "?p=p%40ss%20w%2Frd%2B1", "?p=[secret:PGPASSWORD:url]"},
    {"my_token_2", "say \"open\"", "say \\\"open\\\"", "[secret:my_token_2:json]"},
    {"AWS_SECRET_ACCESS_KEY", "abc/def+ghi\n", "abc/def+ghi", "[secret:AWS_SECRET_ACCESS_KEY]"},
    {"DATABASE_URL", "postgres://me:hunter2hunter2@db/shop", NULL,
     "postgres://me:[secret:DATABASE_URL:password]@db/shop"},
    {"LOCAL_API_KEY", "anything", NULL, NULL},
    {"SHORT_KEY", "1234", NULL, NULL},
    {"HF_TOKEN_PATH", "/no/such/token", NULL, NULL},
    {"GOOGLE_APPLICATION_CREDENTIALS", "/dev/null", NULL, NULL},
    {"TOKENIZERS_PARALLELISM", "false-or-true", NULL, NULL},
    {"GIT_AUTHOR_EMAIL", "me@example.org", NULL, NULL},
};

static void check_case(gconstpointer data)
{
    const struct Case *c = data;
    const char *text = c->text ? c->text : c->value;
    g_autofree char *masked = hp_secrets_mask_dup(text);
    g_assert_cmpstr(masked, ==, c->masked ? c->masked : text);
    g_autofree char *again = hp_secrets_mask_dup(masked), *whole = hp_secrets_unmask_dup(masked);
    g_assert_cmpstr(again, ==, masked);
    g_assert_cmpstr(whole, ==, text);
}

static void test_json_is_copied(void)
{
    g_autoptr(json_t) value = hp_test_json("{'a': [1, {'b': 'sk-12345678'}]}");
    g_autoptr(json_t) before = json_deep_copy(value), masked = hp_secrets_mask_json_new(value);
    g_autoptr(json_t) expected = hp_test_json("{'a': [1, {'b': '[secret:SHOP_KEY]'}]}");
    g_assert_true(json_equal(masked, expected));
    g_assert_true(json_equal(value, before));
}

static void test_unset_variable_is_named(void)
{
    g_autofree char *setting = hp_secrets_unmask_dup("exec:shop --key [secret:GONE_KEY:url]");
    g_autoptr(GError) error = NULL;
    g_assert_false(hp_secrets_check_unmasked(setting, &error));
    hp_test_assert_says(error, "$GONE_KEY,");
}

/* The tail of 2,000 bytes would begin inside the key. */
static void test_tail_splits_no_secret(void)
{
    const char *argv[] = {"sh", "-c", "printf '%s%1992s' $SHOP_KEY . >&2", NULL};
    g_autoptr(HpChild) child = hp_child_start(&(HpChildSetup){.argv = argv}, NULL);
    g_assert_true(hp_child_wait(child, hp_deadline_in(60), NULL, NULL));
    g_autofree char *errors = hp_child_errors_dup(child);
    g_assert_true(g_str_has_prefix(errors, "HOP_KEY] "));
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        g_setenv(cases[i].name, cases[i].value, TRUE);
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/secrets/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], check_case);
    }
    g_test_add_func("/secrets/json-is-copied", test_json_is_copied);
    g_test_add_func("/secrets/unset-variable-is-named", test_unset_variable_is_named);
    g_test_add_func("/secrets/tail-splits-no-secret", test_tail_splits_no_secret);
    return g_test_run();
}
