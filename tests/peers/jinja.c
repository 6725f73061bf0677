/* Usage: jinja
 * Each line of input is {"templates", "inputs"}, and each input is {"trusted", "plain"}. For each
 * template and each input, it prints a line: {"text", "trusted"} or {"error", "code"}. "trusted"
 * is the text with a NUL in place of each run of plain bytes. */
#include "chat/jinja/jinja.h"

#include <stdio.h>
#include <stdlib.h>

static json_t *trusted_part_new(const HpMixedText *text)
{
    g_autoptr(GString) part = g_string_new(NULL);
    const char *is_trusted = text->is_trusted->str;
    for (size_t i = 0; i < text->bytes->len; i++)
        if (is_trusted[i] || i == 0 || is_trusted[i - 1])
            g_string_append_c(part, is_trusted[i] ? text->bytes->str[i] : '\0');
    return json_stringn(part->str, part->len);
}

static json_t *failure_new(const GError *error)
{
    const char *code = error->code == HP_ERROR_UNSUPPORTED ? "unsupported"
                       : error->code == HP_ERROR_LIMIT     ? "limit"
                                                           : "input";
    return json_pack("{ss ss}", "error", error->message, "code", code);
}

static json_t *result_new(const HpJinja *jinja, const json_t *input)
{
    g_auto(HpMixedText) text = hp_mixed_text_new();
    g_autoptr(GError) error = NULL;
    if (!hp_jinja_render(jinja, json_object_get(input, "trusted"), json_object_get(input, "plain"),
                         &text, &error))
        return failure_new(error);
    return json_pack("{ss% so}", "text", text.bytes->str, text.bytes->len, "trusted",
                     trusted_part_new(&text));
}

static void print_results(const char *source, const json_t *inputs)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(HpJinja) jinja = hp_jinja_compile(source, &error);
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        g_autoptr(json_t) result =
            jinja ? result_new(jinja, json_array_get(inputs, i)) : failure_new(error);
        g_assert_nonnull(result);
        g_autofree char *line = json_dumps(result, 0);
        puts(line);
    }
}

int main(void)
{
    g_autofree char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        g_autoptr(json_t) job = hp_json_parse_with(line, size, HP_JSON_EXACT, NULL);
        g_assert_nonnull(job);
        const json_t *templates = json_object_get(job, "templates");
        for (size_t i = 0; i < json_array_size(templates); i++)
            print_results(json_string_value(json_array_get(templates, i)),
                          json_object_get(job, "inputs"));
    }
    return 0;
}
