/* Addresses, and which key goes where. Nothing is sent. */
#include "net/hosted/address.h"
#include "support/files.h"

#include <string.h>

static const struct Case {
    const char *name, *spec;
    const char *url, *model, *key; /* a NULL url for an address that is refused */
    const char *fields;
} cases[] = {
    {"openai", "https://api.openai.com/v1#gpt", "https://api.openai.com/v1/chat/completions", "gpt",
     .key = "sk-openai"},
    {"no-path", "http://localhost:8080", "http://localhost:8080/v1/chat/completions", NULL,
     .key = NULL},
    {"whole-path", "http://[::1]/a/chat/completions/#org/m:7b", "http://[::1]/a/chat/completions",
     "org/m:7b", .key = NULL},
    {"loopback-when-asked", "http://127.0.0.1:1#m,key=OPENAI_API_KEY",
     "http://127.0.0.1:1/v1/chat/completions", "m", .key = "sk-openai"},
    {"other-port", "https://api.openai.com:8443#m",
     "https://api.openai.com:8443/v1/chat/completions", "m", .key = NULL},
    {"fields",
     "https://example.org#m,temperature=0.6,stop=[\"a\",\"b\"],key=OTHER,a.b=false,a.c=7up,d=null",
     "https://example.org/v1/chat/completions", "m", "sk-other",
     "{'temperature': 0.6, 'stop': ['a', 'b'], 'a': {'b': false, 'c': '7up'}, 'd': null}"},
    {"key-as-field", .spec = "https://example.org/v1#m,api_key=sk-secret"},
    {"reserved-field", .spec = "https://example.org/v1#m,stream=true"},
    {"no-field", .spec = "https://example.org/v1#m,"},
    {"stranger", "https://example.org/v1/#m", "https://example.org/v1/chat/completions", "m",
     .key = NULL},
    {"look-alike", "https://api.openai.com.example.org#m",
     "https://api.openai.com.example.org/v1/chat/completions", "m", .key = NULL},
    {"unseen-character", "https://\ufeffapi.openai.com#m",
     "https://\ufeffapi.openai.com/v1/chat/completions", "m", .key = NULL},
    {"unencrypted", "http://api.openai.com#m", "http://api.openai.com/v1/chat/completions", "m",
     .key = NULL},
    {"named-key", "https://example.org/v1#m,key=OTHER", "https://example.org/v1/chat/completions",
     "m", .key = "sk-other"},
    {"key-alone", "https://example.org/v1#key=OTHER", "https://example.org/v1/chat/completions",
     NULL, .key = "sk-other"},
    {"key-itself", .spec = "https://example.org/v1#m,key=sk-secret"},
    {"key-as-part", .spec = "https://example.org/v1#m,sk-secret"},
    {"key-in-query", .spec = "https://example.org/v1?key=sk-secret#m"},
    {"password", .spec = "https://me:sk-secret@example.org/v1#m"},
    {"key-with-a-header", .spec = "https://example.org/v1#m,key=FORGED"},
    {"no-host", .spec = "http:///v1"},
};

static void check(const void *data)
{
    const struct Case *c = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(HpAddress) address = hp_address_new(c->spec, &error);
    if (!c->url) {
        g_assert_error(error, HP_ERROR, HP_ERROR_USAGE);
        g_assert_null(strstr(error->message, "secret"));
        return;
    }
    g_assert_no_error(error);
    g_assert_cmpstr(address->url, ==, c->url);
    g_assert_cmpstr(address->model, ==, c->model);
    g_assert_cmpstr(address->key, ==, c->key);
    g_autoptr(json_t) fields = hp_test_json(c->fields ? c->fields : "{}");
    g_assert_true(json_equal(address->fields, fields));
}

int main(int argc, char **argv)
{
    g_setenv("OPENAI_API_KEY", "sk-openai", TRUE);
    g_setenv("OTHER", " sk-other\r\n", TRUE);
    g_setenv("FORGED", "sk-secret\r\nHost: elsewhere", TRUE);
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = g_strconcat("/address/", cases[i].name, NULL);
        g_test_add_data_func(path, &cases[i], check);
    }
    return g_test_run();
}
