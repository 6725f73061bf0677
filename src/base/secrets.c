#include "base/secrets.h"

#include <pthread.h>
#include <string.h>

#define MASK_OPEN "[secret:"
#define SECRET_NAME                                                                                \
    "(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?\\d*(_|$)|"                         \
    "(^|_)(AUTH|AUTHORIZATION|BEARER|COOKIE|DSN|PASS|PAT|WEBHOOK)(_|$)|_PWD$"
/* Such a variable only says where a secret is kept, as SSH_AUTH_SOCK and HF_TOKEN_PATH do. */
#define PLACE_NAME "_(PATH|FILE|DIR|SOCK|NAME|TYPE)$"

enum { MIN_SECRET_BYTES = 8, MAX_WORD_BYTES = 15 };

typedef struct {
    char *value, *mask;
} Secret;

static GArray *secrets; /* the longest value first, since one may hold another */

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

bool hp_is_secret_name(const char *name)
{
    return matches(SECRET_NAME, name) && !matches(PLACE_NAME, name);
}

bool hp_is_placeholder(const char *key)
{
    size_t length = strlen(key);
    return length < MIN_SECRET_BYTES ||
           (length <= MAX_WORD_BYTES && strspn(key, G_CSET_a_2_z G_CSET_A_2_Z) == length);
}

/* ---- Reading the variables ---- */

static void add_spelling(const char *value, const char *name, const char *spelling)
{
    Secret secret = {g_strdup(value), g_strconcat(MASK_OPEN, name, spelling, "]", NULL)};
    g_array_append_val(secrets, secret);
}

static void add_secret(const char *value, const char *name)
{
    if (hp_is_placeholder(value) || !g_utf8_validate(value, -1, NULL))
        return;
    g_autofree char *in_url = g_uri_escape_string(value, NULL, FALSE);
    g_autoptr(json_t) string = json_string(value);
    g_autofree char *quoted = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    g_autofree char *in_json = g_strndup(quoted + 1, strlen(quoted) - 2);
    add_spelling(value, name, "");
    if (!g_str_equal(in_url, value))
        add_spelling(in_url, name, ":url");
    if (!g_str_equal(in_json, value))
        add_spelling(in_json, name, ":json");
}

static void read_variable(const char *name)
{
    /* A mask must be safe inside a JSON string, whatever names the process was given. */
    if (name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")])
        return;
    g_autofree char *value = g_strstrip(g_strdup(g_getenv(name)));
    bool is_place = g_path_is_absolute(value) && g_file_test(value, G_FILE_TEST_EXISTS);
    if (hp_is_secret_name(name) && !is_place && !g_getenv(value))
        add_secret(value, name);
    g_autofree char *password = NULL;
    g_uri_split_with_user(value, G_URI_FLAGS_HAS_PASSWORD, NULL, NULL, &password, NULL, NULL, NULL,
                          NULL, NULL, NULL, NULL);
    g_autofree char *part = g_strconcat(name, ":password", NULL);
    if (password)
        add_secret(password, part);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int longest_first(const void *a, const void *b)
{
    size_t first = strlen(((const Secret *)a)->value), second = strlen(((const Secret *)b)->value);
    return (first < second) - (first > second);
}

/* In order of name, so that a value which two variables share always gets the same mask. */
static void read_variables(void)
{
    secrets = g_array_new(FALSE, FALSE, sizeof(Secret));
    g_auto(GStrv) names = g_listenv();
    qsort(names, g_strv_length(names), sizeof *names, by_name);
    for (char **name = names; *name; name++)
        read_variable(*name);
    g_array_sort(secrets, longest_first);
}

static size_t count_secrets(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_variables);
    return secrets->len;
}

/* ---- Masking ---- */

bool hp_secrets_occur(const char *text)
{
    for (size_t i = 0; i < count_secrets(); i++)
        if (strstr(text, g_array_index(secrets, Secret, i).value))
            return true;
    return false;
}

char *hp_secrets_mask_dup(const char *text)
{
    GString *masked = g_string_new(text);
    for (size_t i = 0; i < count_secrets(); i++) {
        const Secret *secret = &g_array_index(secrets, Secret, i);
        g_string_replace(masked, secret->value, secret->mask, 0);
    }
    return g_string_free(masked, FALSE);
}

static void mask_within(json_t *value)
{
    if (json_is_string(value) && hp_secrets_occur(json_string_value(value))) {
        g_autofree char *masked = hp_secrets_mask_dup(json_string_value(value));
        json_string_set(value, masked);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        mask_within(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        mask_within(json_object_iter_value(at));
}

static bool occur_within(json_t *value)
{
    bool found = json_is_string(value) && hp_secrets_occur(json_string_value(value));
    for (size_t i = 0; !found && i < json_array_size(value); i++)
        found = occur_within(json_array_get(value, i));
    for (void *at = json_object_iter(value); !found && at; at = json_object_iter_next(value, at))
        found = occur_within(json_object_iter_value(at));
    return found;
}

json_t *hp_secrets_mask_json_new(const json_t *value)
{
    if (count_secrets() == 0 || !occur_within((json_t *)value))
        return json_incref((json_t *)value);
    json_t *copy = json_deep_copy(value);
    mask_within(copy);
    return copy;
}

char *hp_secrets_unmask_dup(const char *setting)
{
    GString *whole = g_string_new(setting);
    for (size_t i = 0; strstr(whole->str, MASK_OPEN) && i < count_secrets(); i++) {
        const Secret *secret = &g_array_index(secrets, Secret, i);
        g_string_replace(whole, secret->mask, secret->value, 0);
    }
    return g_string_free(whole, FALSE);
}

bool hp_secrets_check_unmasked(const char *setting, GError **error)
{
    const char *mask = strstr(setting, MASK_OPEN);
    if (!mask)
        return true;
    const char *name = mask + strlen(MASK_OPEN);
    return hp_fail(
        error, HP_ERROR_USAGE,
        "a setting held the value of $%.*s, which a run doesn't store: set that variable",
        (int)strcspn(name, ":]"), name);
}
