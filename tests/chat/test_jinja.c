/* What jinja2 can't judge: marks, errors and limits. tests/peers compares the text with its own. */
#include "chat/jinja/jinja.h"

#include <pthread.h>
#include <string.h>

#define INPUT                                                                                      \
    "{\"s\": \" a<b> \", \"n\": 7, \"d\": {\"k\": [\"v\", null]}, \"tools\": [1], \"messages\": [" \
    "{\"role\": \"user\", \"content\": \"user\"}, {\"role\": \"end\", \"content\": \"c\"}]}"

/* The text, with each run of plain bytes in « ». */
static char *shown_dup(const HpMixedText *text)
{
    g_assert_cmpuint(text->is_trusted->len, ==, text->bytes->len);
    GString *shown = g_string_new(NULL);
    bool was_trusted = true;
    for (size_t i = 0; i < text->bytes->len; i++) {
        if (text->is_trusted->str[i] != was_trusted)
            g_string_append(shown, was_trusted ? "«" : "»");
        was_trusted = text->is_trusted->str[i];
        g_string_append_c(shown, text->bytes->str[i]);
    }
    return g_string_free(g_string_append(shown, was_trusted ? "" : "»"), FALSE);
}

static bool render(const char *source, const json_t *plain, HpMixedText *out, GError **error)
{
    g_autoptr(json_t) trusted = json_pack("{ss}", "bos_token", "<s>");
    g_autoptr(HpJinja) jinja = hp_jinja_compile(source, error);
    return jinja && hp_jinja_render(jinja, trusted, plain, out, error);
}

/* ---- Marks ---- */

static const struct Text {
    const char *name, *source, *expected;
} texts[] = {
    {"sum", "{{ bos_token + s + '<e>' }}", "<s>« a<b> »<e>"},
    {"stored-sum", "{% set t = '<' ~ s ~ '>' %}{{ t }}{{ t + t }}",
     "<« a<b> »><« a<b> »><« a<b> »>"},
    {"roles", "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}",
     "<user>«user»<«end»>«c»"},
    {"roles-among-items", "{{ messages[0].values() | join }}", "user«user»"},
    {"slices", "{{ ('xy' + s)[1:4] }}{{ ('xy' + s)[3::-1] }}{{ s[1] }}", "y« aa »yx«a»"},
    {"strip", "{{ (' x' + s) | trim }}", "x« a<b>»"},
    {"split", "{{ ('x' + s + 'y').split('<') | join('+') }}", "x« a»+«b> »y"},
    {"replace", "{{ s.replace('<', '[') }}{{ 'x-y' | replace('-', s) }}", "« a»[«b> »x« a<b> »y"},
    {"case", "{{ ('x' + s) | upper }}", "X« A<B> »"},
    {"percent", "{{ '<%s>%d' % (s, n) }}{{ s % () }}", "<« a<b> »>«7 a<b> »"},
    {"format", "{{ '<{}>'.format(s) }}{{ (s + '{}').format('x') }}", "<« a<b> »>« a<b> »x"},
    {"repr", "{{ d }}{{ ['x'] | string }}", "«{'k': ['v', None]}['»x«']»"},
    {"tojson", "{{ {'x': d} | tojson(separators=('<', '>')) }}",
     "«{\"»x«\">{\"k\">[\"v\"<null]}}»"},
    {"keys", "{% for k in d %}<{{ k }}>{% endfor %}", "<«k»>"},
    {"numbers", "<{{ n }}><{{ n + 1 }}><{{ 1 + 1 }}>", "<«7»><«8»><2>"},
    {"macro", "{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(m(s)) | trim }}", "<<« a<b> »>>"},
    {"set-block", "{% set t %}<{{ s }}>{% endset %}{{ t[:3] }}", "<« a»"},
    {"time", "{{ strftime_now('%a %d %b %Y %H:%M' + s) }}", "Fri 26 Jul 2024 00:00« a<b> »"},
    {"prelude",
     "{% macro strftime_now(f) %}then{% endmacro %}{% set ns = namespace(all=[]) %}"
     "{% for m in messages %}{% set ns.all = ns.all + [dict(m, content='<' + m.content)] %}"
     "{% endfor %}{% set messages = ns.all %}{% set tools = none %}"
     "{% macro last() %}{{ messages[-1].content }}{{ strftime_now('%d') }}{% endmacro %}"
     "{{ last() }}{{ 'tools' if tools }}",
     "<«c»then"},
};

static void test_text(const void *data)
{
    const struct Text *c = data;
    g_autoptr(json_t) plain = json_loads(INPUT, 0, NULL);
    g_auto(HpMixedText) out = hp_mixed_text_new();
    g_autoptr(GError) error = NULL;
    render(c->source, plain, &out, &error);
    g_assert_no_error(error);
    g_autofree char *shown = shown_dup(&out);
    g_assert_cmpstr(shown, ==, c->expected);
}

/* ---- Errors ---- */

#define MANY_TIMES(body)                                                                           \
    "{% for i in range(99999) %}{% for j in range(99999) %}" body "{% endfor %}{% endfor %}"
#define NESTED_LIST(count, item)                                                                   \
    "{% set ns = namespace(a=1) %}{% for i in range(" count ") %}{% set ns.a = " item " %}"        \
    "{% endfor %}"

static const struct Failure {
    const char *name, *source;
    HpErrorCode code;
    const char *message; /* its start */
} failures[] = {
    {"raised", "a\n{{ raise_exception('No ' ~ n) }}", HP_ERROR_INPUT, "line 2: No 7"},
    {"undefined", "\r\n\n{{ d.x.y }}", HP_ERROR_INPUT, "line 3: 'x' is undefined"},
    {"in-macro", "{% macro m() %}\n{{ 1 + s }}{% endmacro %}\n{{ m() }}", HP_ERROR_INPUT,
     "line 2: + can't be applied to an integer and a string"},
    {"syntax", "{# a\n #}{{ 'b\n' +\n}}", HP_ERROR_INPUT, "line 4: expected an expression"},
    {"open-block", "{% if s %}\n{% endfor %}", HP_ERROR_INPUT, "line 2: expected 'endif'"},
    {"not-utf-8", "\n\xff", HP_ERROR_INPUT, "line 2: the template is not UTF-8"},
    {"change", "{{ tools.append(1) }}", HP_ERROR_INPUT, "line 1: the method 'append' would change"},
    {"tag", "\n{% include 'a' %}", HP_ERROR_UNSUPPORTED, "line 2: the tag 'include' is not"},
    {"filter", "\n{{ s | wordwrap }}", HP_ERROR_UNSUPPORTED, "line 2: the filter 'wordwrap' is"},
    {"test", "{% if s %}\n{{ s is filter }}{% endif %}", HP_ERROR_UNSUPPORTED,
     "line 2: the test 'filter' is"},
    {"method", "\n{{ s.zfill(9) }}", HP_ERROR_UNSUPPORTED, "line 2: the method 'zfill' is"},
    {"overflow", "{{ n ** 99 }}", HP_ERROR_UNSUPPORTED, "line 1: computing with an integer past"},

    {"steps", MANY_TIMES(""), HP_ERROR_LIMIT, "line 1: the template takes more than 20 million"},
    {"searching", "{% set t = 'a' * 99999 %}" MANY_TIMES("{% set u = t + 'b' in t + t %}"),
     HP_ERROR_LIMIT, "line 1: the template takes more"},
    {"output", "{% set t = s * 999 %}" MANY_TIMES("{{ t }}"), HP_ERROR_LIMIT,
     "line 1: the template writes more than 4 MiB"},
    {"memory", "{% set ns = namespace(t=s) %}" MANY_TIMES("{% set ns.t = ns.t + ns.t %}"),
     HP_ERROR_LIMIT, "line 1: the template needs more than 64 MiB"},
    {"recursion", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", HP_ERROR_LIMIT,
     "line 1: macros or data are nested"},
    {"deep-repr", NESTED_LIST("999", "[ns.a]") "{{ ns.a }}", HP_ERROR_LIMIT, "line 1: macros or"},
    {"deep-json", NESTED_LIST("999", "{1: ns.a}") "{{ ns.a | tojson }}", HP_ERROR_LIMIT,
     "line 1: macros or"},
    {"deep-order", NESTED_LIST("999", "[ns.a]") "{{ ns.a < [ns.a] }}", HP_ERROR_LIMIT,
     "line 1: macros or"},
    {"deep-map", "{{ [s] | map(*['map'] * 999) }}", HP_ERROR_LIMIT, "line 1: macros or"},
};

static void assert_fails(const char *source, HpErrorCode code, const char *message)
{
    g_autoptr(json_t) plain = json_loads(INPUT, 0, NULL);
    g_auto(HpMixedText) out = hp_mixed_text_new();
    hp_mixed_text_append(&out, "before", false);
    g_autoptr(GError) error = NULL;
    g_assert_false(render(source, plain, &out, &error));
    g_assert_error(error, HP_ERROR, (int)code);
    g_autofree char *start = g_strndup(error->message, strlen(message)), *shown = shown_dup(&out);
    g_assert_cmpstr(start, ==, message);
    g_assert_cmpstr(shown, ==, "«before»");
}

static void *check_failure(void *data)
{
    const struct Failure *c = data;
    assert_fails(c->source, c->code, c->message);
    return NULL;
}

/* On a small stack, which the deepest recursion must fit. */
static void test_failure(const void *data)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    g_assert_cmpint(pthread_create(&thread, &attributes, check_failure, (void *)data), ==, 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static char *repeated_dup(const char *start, const char *piece, size_t n, const char *end)
{
    GString *text = g_string_new(start);
    while (n--)
        g_string_append(text, piece);
    return g_string_free(g_string_append(text, end), FALSE);
}

static void test_long_sources(void)
{
    static const char *const openings[] = {"(",    "[",  "{1:", "-",
                                           "not ", "s[", "s(",  "1 if 1 else "};
    for (size_t i = 0; i < G_N_ELEMENTS(openings); i++) {
        g_autofree char *source = repeated_dup("{{ ", openings[i], 9999, "");
        assert_fails(source, HP_ERROR_LIMIT, "line 1: tags or brackets are nested");
    }
    g_autofree char *tags = repeated_dup("", "{% if 1 %}", 9999, "");
    assert_fails(tags, HP_ERROR_LIMIT, "line 1: tags or brackets are nested");
    g_autofree char *chain = repeated_dup("{{ s", "|trim", 9999, "}}");
    assert_fails(chain, HP_ERROR_LIMIT, "line 1: macros or data are nested");
    g_autofree char *big = repeated_dup("a", "12345678", 1 << 17, "");
    assert_fails(big, HP_ERROR_LIMIT, "line 1: the template has more than 1 MiB");
}

/* ---- Real use stays within the limits ---- */

/* Twice the base limit of output, gathered in ways that would take quadratic memory if each sum
 * were a copy, or if a loop's passes kept their memory. */
static void test_long_conversation(void)
{
    enum { N_MESSAGES = 2000, CONTENT_BYTES = 4200 };
    g_autofree char *content = g_strnfill(CONTENT_BYTES, 'x');
    g_autoptr(json_t) plain = json_pack("{s[]}", "messages");
    for (int i = 0; i < N_MESSAGES; i++)
        json_array_append_new(json_object_get(plain, "messages"),
                              hp_json_message_new("user", content));
    g_auto(HpMixedText) out = hp_mixed_text_new();
    g_autoptr(GError) error = NULL;
    render("{% set ns = namespace(text='', all=[]) %}{% for m in messages %}"
           "{% set ns.text = ns.text + '<' + m.content + '>' %}{% set ns.all = ns.all + [m] %}"
           "{% for i in range(9) %}{% set unused = m.content + 'y' %}{% endfor %}"
           "{% endfor %}{{ ns.text }}{{ ns.all | length }}",
           plain, &out, &error);
    g_assert_no_error(error);
    g_autofree char *turn = g_strconcat("<«", content, "»>", NULL), *shown = shown_dup(&out);
    g_autofree char *expected = repeated_dup("", turn, N_MESSAGES, "«2000»");
    g_assert_true(g_str_equal(shown, expected));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *path = g_strconcat("/jinja/marks/", texts[i].name, NULL);
        g_test_add_data_func(path, &texts[i], test_text);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(failures); i++) {
        g_autofree char *path = g_strconcat("/jinja/fails/", failures[i].name, NULL);
        g_test_add_data_func(path, &failures[i], test_failure);
    }
    g_test_add_func("/jinja/long-sources", test_long_sources);
    g_test_add_func("/jinja/long-conversation", test_long_conversation);
    return g_test_run();
}
