/* Finds a template's syntax, by comparing what it writes for some calls with what each row does. */
#include "chat/syntax/table.h"

#include <string.h>

static void put_call(GString *out, const HpCallSyntax *syntax, const json_t *call)
{
    const HpCallLayout *layout = syntax->layout;
    const json_t *function = json_object_get(call, "function");
    const json_t *name = json_object_get(function, "name");
    g_autofree char *quoted = hp_notation_text_dup(&hp_json_notation, name);
    g_autofree char *arguments =
        hp_notation_text_dup(syntax->arguments, json_object_get(function, "arguments"));
    const char *id = syntax->before_id ? hp_json_get_string(call, "id") : NULL;
    g_autofree char *id_text =
        id ? g_strconcat(syntax->before_id, id, syntax->after_id, NULL) : g_strdup("");
    bool is_id_last = layout->family == HP_CALLS_JSON_LIST;
    g_string_append_printf(out, "%s%s%s%s%s%s%s", layout->before_name,
                           layout->quotes_name ? quoted : json_string_value(name),
                           is_id_last ? "" : id_text, layout->after_name, arguments,
                           is_id_last ? id_text : "", layout->after_arguments);
}

char *hp_call_syntax_text_dup(const HpCallSyntax *syntax, const json_t *calls)
{
    const HpCallLayout *layout = syntax->layout;
    GString *out = g_string_new(NULL);
    size_t n_calls = json_array_size(calls);
    for (size_t i = 0; i < n_calls; i++) {
        if (i > 0 && layout->comma)
            g_string_append(out, layout->comma);
        else
            g_string_append_printf(out, "%s%s%s", i > 0 && syntax->between ? syntax->between : "",
                                   layout->open, syntax->start);
        put_call(out, syntax, json_array_get(calls, i));
        if (i + 1 == n_calls || !layout->comma)
            g_string_append(out, syntax->close);
    }
    return g_string_free(out, FALSE);
}

/* Mistral's templates want ids of nine letters and digits. */
json_t *hp_call_syntax_probe_new(size_t n_calls)
{
    json_t *calls = json_array();
    for (size_t i = 0; i < n_calls; i++) {
        json_t *arguments =
            json_pack("{s:s, s:b, s:n, s:[i, b, s], s:{s:b}}", "text", "it's\nso", "flag", true,
                      "nothing", "list", 1, false, "x", "object", "key", true);
        json_array_append_new(calls, json_pack("{s:s, s:s, s:{s:s, s:o}}", "id",
                                               i ? "probe0002" : "probe0001", "type", "function",
                                               "function", "name", i ? "second" : "first",
                                               "arguments", arguments));
    }
    return json_pack("{s:s, s:s, s:o}", "role", "assistant", "content", "", "tool_calls", calls);
}

static bool reads_back(const HpCallSyntax *syntax, const char *text, const json_t *calls)
{
    g_autoptr(json_t) message = hp_call_syntax_parse(syntax, text, NULL);
    const json_t *read = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (!json_equal(json_object_get(json_array_get(read, i), "function"),
                        json_object_get(json_array_get(calls, i), "function")))
            return false;
    return read && json_array_size(read) == json_array_size(calls);
}

const HpCallSyntax *hp_call_syntax_find(const char *text, const json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    const HpCallSyntax *best = NULL, *syntax = NULL;
    size_t best_length = 0;
    for (size_t i = 0; (syntax = hp_call_syntax_at(i)); i++) {
        if (!reads_back(syntax, text, calls))
            continue;
        /* One row's spelling may hold another's. */
        g_autofree char *spelt = hp_call_syntax_text_dup(syntax, calls);
        size_t length = strstr(text, spelt) ? strlen(spelt) : 0;
        if (!best || length > best_length) {
            best = syntax;
            best_length = length;
        }
    }
    return best;
}
