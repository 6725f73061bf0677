/* Chat templates, which are strangers' programs. */
#include "fuzz.h"

#include "chat/jinja/jinja.h"

/* Only the input has this character, unless a template spells it, so it must stay plain. */
#define MARKER "\u2603"
#define INPUT                                                                                      \
    "{'s': ' a" MARKER " \u00df,<b>\\n', 'n': 100000000000000000000, 'add_generation_prompt': "    \
    "true, 'tools': [{'type': 'function', 'function': {'name': 'f', 'description': '" MARKER "', " \
    "'parameters': {'type': 'object', 'properties': {'" MARKER "': {'type': 'array', 'items': "    \
    "{'type': 'string'}}}, 'required': ['" MARKER "']}}}], 'messages': [{'role': 'system', "       \
    "'content': '" MARKER "'}, {'role': 'user', 'content': ' u" MARKER "'}, {'role': "             \
    "'assistant', 'content': '<think>" MARKER "</think>a', 'tool_calls': [{'id': 'abcDEF123', "    \
    "'type': 'function', 'function': {'name': 'f', 'arguments': {'" MARKER "': [1.5, null]}}}]}, " \
    "{'role': 'tool', 'tool_call_id': 'abcDEF123', 'content': '" MARKER "'}]}"

static void check_output(const HpMixedText *out, const char *source)
{
    const char *text = out->bytes->str;
    g_assert_true(g_utf8_validate_len(text, out->bytes->len, NULL));
    g_assert_cmpuint(out->is_trusted->len, ==, out->bytes->len);
    if (strstr(source, MARKER) || strstr(source, "2603"))
        return;
    for (size_t i = 0; i < out->bytes->len; i++)
        if (text[i] == MARKER[0] && text[i + 1] == MARKER[1] && text[i + 2] == MARKER[2])
            g_assert_null(memchr(out->is_trusted->str + i, true, strlen(MARKER)));
}

static bool check_template(const char *source, G_GNUC_UNUSED size_t size_bytes)
{
    static json_t *trusted, *plain;
    if (!plain) {
        g_autofree char *input = g_strdelimit(g_strdup(INPUT), "'", '"');
        plain = hp_json_parse_with(input, strlen(input), HP_JSON_EXACT, NULL);
        trusted = json_pack("{ss ss}", "bos_token", "<s>", "eos_token", "</s>");
        g_assert_nonnull(plain);
    }
    GError *error = NULL;
    g_autoptr(HpJinja) jinja = hp_jinja_compile(source, &error);
    if (!hp_fuzz_outcome(jinja, &error, "line "))
        return false;
    g_auto(HpMixedText) out = hp_mixed_text_new();
    if (!hp_fuzz_outcome(hp_jinja_render(jinja, trusted, plain, &out, &error), &error, "line ")) {
        g_assert_cmpuint(out.bytes->len, ==, 0);
        return false;
    }
    check_output(&out, source);
    /* A render leaves the template as it was. */
    g_auto(HpMixedText) again = hp_mixed_text_new();
    g_assert_true(hp_jinja_render(jinja, trusted, plain, &again, NULL));
    g_assert_true(g_string_equal(again.bytes, out.bytes));
    g_assert_true(g_string_equal(again.is_trusted, out.is_trusted));
    return true;
}

const HpFuzzParser hp_fuzz_parsers[] = {
    {"jinja", check_template,
     .seeds = HP_SEEDS(
         "{{ bos_token }}{% for m in messages if m.content -%}\n  {{ `<|` + m.role + `|>\\n` + "
         "m[`content`] | trim }}{% if not loop.last %}, {% elif m.x is defined %}{% break %}"
         "{% else %}{{ loop.previtem.role ~ loop.cycle(1, 2) }}{% endif %}{% else %}-{% endfor %}",
         "{% macro show(v, depth=0) %}{% if v is mapping %}{% for k, x in v | dictsort %}{{ k }}:"
         "{{ show(x, depth=depth + 1) }}{% endfor %}{% else %}{{ v | tojson(indent=depth) }}"
         "{% endif %}{% endmacro %}{{ show(tools[0]) | indent(2) | title }}",
         "{% set ns = namespace(t=s, all=[]) %}{% for i in range(3) %}{% set ns.t = ns.t + `x` ~ "
         "i %}{% set ns.all = ns.all[-2:] + [{i: ns.t}, loop.changed(s * i)] %}{% macro m() %}"
         "{{ i }}{% endmacro %}{% set ns.m = m %}{% endfor %}{{ ns.all, ns.m(), ns.t[::-2] }}",
         "{{ s.split(`,`)[0].rstrip().replace(`a`, s).upper().rsplit(none, 1) }}{{ `%5s %r %.2f` % "
         "(s, s, 1e3) }}{{ `{0} {x:03d}`.format(n, x=-7 // 2 ** 3) }}{{ strftime_now(`%-d %b`) }}",
         "{{ messages | selectattr(`role`, `in`, [`user`, `tool`]) | map(attribute=`content`) | "
         "unique | sort(reverse=true) | join(s | safe + `<`) }}{{ dict(a=1, **tools[0]) | items | "
         "first }}{{ `1_0.5` | float | round(1) > `7` | int >= s.find(`b`, 1) }}",
         "{# note #}\r\n {%+ raw -%} {{ {% endraw %}{% set t | upper %}{% generation %}\\u00e9{{ "
         "`\\u00e9\\101` if s }}{% endgeneration %}{% endset %}{% with a, b = (t, 0x1f) %}"
         "{% filter e %}{{ a.partition(`A`) }}{% endfilter %}{% endwith +%}\n")},
    {0},
};
