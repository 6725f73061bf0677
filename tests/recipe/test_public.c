/* What is withheld from all that may be shared. */
#include "base/child.h"
#include "recipe/public.h"
#include "support/files.h"

/* In the public form, $ stands for "<withheld:DIGEST>". A NULL one is the value itself. */
static const struct Case {
    const char *name, *key, *value, *public;
} settings[] = {
    {"hub-name", "model", "org/base", NULL},
    {"folder", "model", "/home/a b/base/", "$/base"},
    {"run", "from", "/home/me/runs/warm@0", "$/warm@0"},
    {"data", "stages.1.data", "/srv/logs.jsonl", "$/logs.jsonl"},
    {"later-key", "a_later_key", "/srv/x", "$/x"},
    {"plain-url", "teacher", "https://api.example/v1#gpt", NULL},
    {"url-path", "teacher", "https://gate.example/t0ken/v1#gpt", "https://gate.example/$#gpt"},
    {"url-fields", "judge", "http://h:1/v1#gpt,key=K,user=me", "http://h:1/v1#gpt,$"},
    {"url-key-alone", "judge", "http://h/v1#key=K", "http://h/v1#,$"},
    {"served-path", "model", "http://h/v1#/models/qwen", "http://h/v1#$/qwen"},
    {"generated", "env", "household:easy", NULL},
    {"command", "env", "exec:shop", "exec:$"},
    {"trained-command", "trained.env", "exec:cd '/home/me' || exit; shop a,b=c", "exec:$"},
    {"files", "env", "webshop:/data/shop,pages=short", "webshop:$/shop,pages=short"},
    {"server", "env", "openenv:https://me:pw@h/t0ken,action=say,reset.user=me",
     "openenv:https://h/$,action=say,$"},
    {"server-without-scheme", "env", "openenv:h:1/t0ken", "openenv:$"},
    {"linked", "env", "mine:t0ken,api_key=abc,root=/srv/x", "mine:$,$,$"},
    {"rubric", "rubric_text", "See /srv/rules/all.md, and/or 1/2/3.",
     "See $/all.md, and/or 1/2/3."},
};

static const struct Case fields[] = {
    {"error-output", "error", "exited with status 1" HP_CHILD_ERRORS_HEADING "Traceback",
     "exited with status 1"},
    {"url-in-message", "faults", "401 for https://h/api?key=abc: no.", "401 for https://h/$: no."},
    {"path-in-message", "error", "swe:/srv/a/b.jsonl:3: bad (\"/home/me/x.py\")",
     "swe:$/b.jsonl:3: bad (\"$/x.py\")"},
    {"markup-in-message", "error", "wrote </b></i> and /go", NULL},
    {"out", "out", "/home/me/my runs/a", "$/a"},
    {"task-that-is-a-file", "task", "/home/me/tasks/1.json", "$/1.json"},
    {"task", "task", "GET /api/users", NULL},
    {"observation", "observation", "cat /etc/os-release at https://h/a?b", NULL},
};

static void assert_form(const char *public, const struct Case *c)
{
    g_autoptr(GRegex) withheld = g_regex_new("<withheld:[0-9a-f]{8}>", 0, 0, NULL);
    g_autofree char *form = g_regex_replace_literal(withheld, public, -1, 0, "$", 0, NULL);
    g_assert_cmpstr(form, ==, c->public ? c->public : c->value);
}

static void check_setting(gconstpointer data)
{
    const struct Case *c = data;
    g_autofree char *public = hp_public_setting_dup(c->key, c->value);
    assert_form(public, c);
    g_autofree char *again = hp_public_setting_dup(c->key, public);
    g_assert_cmpstr(again, ==, public);
    g_autoptr(json_t) result = json_pack("[{s:{s:s}}]", "settings", c->key, c->value);
    g_autoptr(json_t) shared = hp_public_json_new(result);
    g_assert_cmpstr(
        hp_json_get_string(json_object_get(json_array_get(shared, 0), "settings"), c->key), ==,
        public);
}

static void check_field(gconstpointer data)
{
    const struct Case *c = data;
    g_autoptr(json_t) result = json_pack("{s:s}", c->key, c->value);
    g_autoptr(json_t) public = hp_public_json_new(result), again = hp_public_json_new(public);
    assert_form(hp_json_get_string(public, c->key), c);
    g_assert_true(json_equal(again, public));
}

static void test_secret_is_withheld_whole(void)
{
    g_autofree char *public = hp_public_value_dup(HP_KEY_SECRET, "hunter2");
    g_assert_cmpstr(public, ==, "<withheld>");
}

static void test_values_stay_apart(void)
{
    static const char *const pairs[][3] = {
        {"env", "exec:shop 1", "exec:shop 2"},
        {"stages.0.tools", "/a/tools.json", "/b/tools.json"},
        {"teacher", "http://h/a#m", "http://h/b#m"},
        {"teacher", "http://h#m,top_p=1", "http://h#m,top_p=0.5"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        g_autofree char *first = hp_public_setting_dup(pairs[i][0], pairs[i][1]);
        g_autofree char *second = hp_public_setting_dup(pairs[i][0], pairs[i][2]);
        g_assert_cmpstr(first, !=, second);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autofree char *path = g_strconcat("/public/setting/", settings[i].name, NULL);
        g_test_add_data_func(path, &settings[i], check_setting);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        g_autofree char *path = g_strconcat("/public/field/", fields[i].name, NULL);
        g_test_add_data_func(path, &fields[i], check_field);
    }
    g_test_add_func("/public/secret-is-withheld-whole", test_secret_is_withheld_whole);
    g_test_add_func("/public/values-stay-apart", test_values_stay_apart);
    return g_test_run();
}
