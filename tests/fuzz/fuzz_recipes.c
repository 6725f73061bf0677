/* Settings: recipes, overrides, and the addresses and arguments within them. Nothing that they name
 * is opened. */
#include "fuzz.h"

#include "env/argument.h"
#include "env/browser/origin.h"
#include "env/browser/settings.h"
#include "env/webshop/settings.h"
#include "net/hosted/address.h"
#include "recipe/recipe.h"

#include <curl/curl.h>

#define BOM "\xef\xbb\xbf"

static void assert_in_range(const HpKey *key, const void *settings)
{
    const void *field = (const char *)settings + key->offset;
    if (key->type == HP_KEY_REAL && key->default_text)
        g_assert_true(*(double *)field >= key->min && *(double *)field <= key->max);
    if (key->type == HP_KEY_COUNT && key->default_text)
        g_assert_true(*(size_t *)field >= key->min && *(size_t *)field <= key->max);
}

/* What a run would store, or NULL. */
static json_t *settings_new(GPtrArray *entries, const char *place)
{
    g_auto(HpRecipe) recipe = {0};
    GError *error = NULL;
    if (!hp_fuzz_outcome(hp_recipe_read(&recipe, entries, &error), &error, place) ||
        !hp_fuzz_outcome(hp_recipe_check(&recipe, place, &error), &error, place))
        return NULL;
    for (size_t i = 0; hp_recipe_key_at(i)->group != HP_KEYS_STAGE; i++)
        assert_in_range(&hp_recipe_key_at(i)->key, &recipe);
    HpKey key;
    for (size_t i = 0; recipe.n_stages && hp_method_key_at(recipe.stages->method, i, &key); i++)
        assert_in_range(&key, recipe.stages);
    g_strfreev(hp_recipe_list_ignored(&recipe));
    return hp_recipe_settings_new(&recipe);
}

static json_t *file_settings_new(const char *text, size_t size_bytes)
{
    const char *path = hp_fuzz_write("recipe.yaml", text, size_bytes);
    g_autoptr(GPtrArray) entries = hp_entries_new();
    GError *error = NULL;
    bool is_read = hp_fuzz_outcome(hp_entries_read_yaml(entries, path, &error), &error, path);
    return is_read ? settings_new(entries, path) : NULL;
}

/* A recipe means the same as Windows saves it, and as a run stores it. */
static bool check_recipe(const char *text, size_t size_bytes)
{
    g_autoptr(json_t) settings = file_settings_new(text, size_bytes);
    if (strlen(text) == size_bytes && !strchr(text, '\r') && (guchar)*text < 0x80) {
        g_autoptr(GString) saved = g_string_new(text);
        g_string_replace(g_string_prepend(saved, BOM "\n"), "\n", "\r\n", 0);
        g_autoptr(json_t) same = file_settings_new(saved->str, saved->len);
        hp_fuzz_assert_same(same, settings);
    }
    if (!settings)
        return false;
    g_autoptr(GPtrArray) stored = hp_entries_new();
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at))
        hp_entries_set(stored, json_object_iter_key(at),
                       json_string_value(json_object_iter_value(at)), "run");
    g_autoptr(json_t) resumed = settings_new(stored, "run");
    hp_fuzz_assert_same(resumed, settings);
    return true;
}

static void add_recipes(GPtrArray *seeds)
{
    hp_fuzz_add_file(seeds, "recipes/quickstart.yaml");
}

/* One on each line. What is set is stored, unless its stage's method has no use for it. */
static bool check_overrides(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_auto(GStrv) overrides = g_strsplit(text, "\n", 32);
    g_autoptr(GPtrArray) entries = hp_entries_new();
    GError *error = NULL;
    if (!hp_fuzz_outcome(hp_entries_override(entries, overrides, &error), &error, NULL))
        return false;
    g_autoptr(json_t) settings = settings_new(entries, "");
    for (char **line = overrides; settings && *line; line++) {
        g_auto(GStrv) parts = g_strsplit(*line, "=", 2);
        g_autofree char *absolute =
            hp_value_absolute_dup(hp_setting_find_key(parts[0])->type, parts[1]);
        if (json_object_get(settings, parts[0]) || !g_str_has_prefix(parts[0], "stages."))
            g_assert_cmpstr(hp_json_get_string(settings, parts[0]), ==, absolute);
    }
    return settings;
}

/* The key goes unasked only to OpenAI, and into no message. */
static bool check_address(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    if (!hp_is_hosted(text))
        return false;
    const char *key = strstr(text, "key=");
    if (key && (strstr(key + 1, "key=") || !g_str_has_prefix(key, "key=FUZZ")))
        return false; /* it could name a real variable */
    g_setenv("OPENAI_API_KEY", "unasked-\x7e", true);
    g_setenv("FUZZ_KEY", " named-\x7e\n", true);
    GError *error = NULL;
    g_autoptr(HpAddress) address = hp_address_new(text, &error);
    g_assert_true(!error || strchr(text, '\x7e') || !strchr(error->message, '\x7e'));
    if (!hp_fuzz_outcome(address, &error, NULL))
        return false;
    g_assert_true(g_str_has_suffix(address->url, "/chat/completions"));
    g_assert_null(strpbrk(address->url, "?#"));
    /* As libcurl, which sends the key, reads the host. */
    CURLU *url = curl_url();
    char *host = NULL;
    if (curl_url_set(url, CURLUPART_URL, address->url, 0) == CURLUE_OK)
        curl_url_get(url, CURLUPART_HOST, &host, 0);
    if (host && g_strcmp0(address->key, "unasked-\x7e") == 0)
        g_assert_cmpint(g_ascii_strcasecmp(host, "api.openai.com"), ==, 0);
    curl_free(host);
    curl_url_cleanup(url);
    return true;
}

static bool check_origin(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autofree char *origin = hp_origin_dup(text);
    if (!origin)
        return false;
    g_autofree char *again = hp_origin_dup(origin);
    g_assert_cmpstr(again, ==, origin);
    g_assert_null(strpbrk(origin, "*;,@ \\"));
    if (hp_origin_is_loopback(origin))
        g_assert_true(g_regex_match_simple("//(localhost|\\[::1\\]|127\\.[0-9.]+):", origin, 0, 0));
    return true;
}

/* Each of the three readers of PATH,NAME=VALUE,... keeps its bounds, and gives the text's start. */
static bool check_argument(const char *text, G_GNUC_UNUSED size_t size_bytes)
{
    g_autofree char *argument = g_strconcat(hp_fuzz_folder(), "/none/", text, NULL);
    size_t count = 1;
    double number = 1;
    bool choice = false;
    g_autofree char *secret = NULL;
    const HpArgumentSetting table[] = {{"results", .count = &count, .low = 1, .high = 100},
                                       {"b", .number = &number, .low = 0, .high = 1},
                                       {"pages", .choice = &choice, .words = {"full", "short"}},
                                       {"server", .text = &secret},
                                       {0}};
    GError *error = NULL;
    g_autofree char *path = hp_argument_read(&(HpEnvOps){.name = "env"}, argument, table, &error);
    g_assert_true(!hp_fuzz_outcome(path, &error, "env: ") || g_str_has_prefix(argument, path));
    g_assert_true(count >= 1 && count <= 100 && number >= 0 && number <= 1);

    HpShopSettings shop;
    g_autofree char *shop_path = hp_shop_settings_read(argument, &shop, &error);
    if (hp_fuzz_outcome(shop_path, &error, "webshop: "))
        g_assert_true(g_str_has_prefix(argument, shop_path) && shop.ranking.k1 > 0 &&
                      shop.ranking.b <= 1 && shop.layout.results_per_page >= 1);

    g_auto(HpWebSettings) web = {0};
    const char *const names[] = {"results", "b", NULL};
    if (hp_fuzz_outcome(hp_web_settings_read(&web, argument, names, "", &error), &error, NULL))
        g_assert_true(g_str_has_prefix(argument, web.path));
    return path || shop_path;
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"recipe", check_recipe,
     HP_SEEDS("model: a/b\nenv: 'household:hard' # why\nseed: 3\nstyle: react\nstages:\n"
              "  - method: sft\n    steps: 2\n    lr: 1e-4\n  - {method: grpo}\n",
              "---\nmodel: >-\n  a\n  b\nstages: [{method: dpo, data: &d x.jsonl}]\n...\n"),
     add_recipes},
    {"overrides", check_overrides,
     .seeds = HP_SEEDS("model=m\nenv=a=b\nstages.0.method=agentq\nstages.0.steps=3\nthreads=1\n"
                       "stages.1.method=sft\nstages.1.lr=1E-4\nconstrain=False")},
    {"address", check_address,
     .seeds = HP_SEEDS("https://api.openai.com/v1/#gpt", "HTTP://[::1]:80#m,key=FUZZ_KEY",
                       "http://localhost:8000/a/chat/completions", "https://example.org#a/b")},
    {"origin", check_origin,
     .seeds = HP_SEEDS("https://Example.org\\@a/?b#c", "http://127.0.0.1:80/", "http://[::1]")},
    {"environment-argument", check_argument,
     .seeds = HP_SEEDS("a,b,results=3,b=1e-4,pages=short", "a, server = http://b",
                       "a,reward=fixed,k1=2,values=4")},
    {0},
};
