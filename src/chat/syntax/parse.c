/* Reads a reply in a syntax. A reader of a block moves `at` past what it has read, even if it then
 * fails, and the search for calls goes on from there. So the work is linear in the text, and a call
 * that is quoted in a broken one is not carried out. */
#include "chat/calls.h"
#include "chat/syntax/bare_argument.h"
#include "chat/syntax/literal.h"
#include "chat/syntax/table.h"

#include <string.h>

typedef struct {
    const HpCallSyntax *syntax;
    const json_t *tools;
    const char *at;
    json_t *calls; /* of the block */
} Parser;

static bool skip(Parser *parser, const char *text)
{
    return hp_literal_skip(&parser->at, text);
}

/* A name stops at markup, and at the bracket that any syntax puts after it. */
static size_t measure_name(const char *text)
{
    size_t length = 0;
    while ((guchar)text[length] >= ' ' && !strchr("<>[]{}()", text[length]))
        length++;
    return length;
}

static char *read_name(Parser *parser)
{
    if (!skip(parser, parser->syntax->layout->before_name) || !skip(parser, ""))
        return NULL;
    size_t length = measure_name(parser->at);
    parser->at += length;
    return length ? g_strchomp(g_strndup(parser->at - length, length)) : NULL;
}

static bool add_call(Parser *parser, const char *name, json_t *arguments)
{
    if (!name || !*name || !json_is_object(arguments))
        return false;
    json_array_append_new(parser->calls,
                          json_pack("{s:s, s:{s:s, s:O}}", "type", "function", "function", "name",
                                    name, "arguments", arguments));
    return true;
}

/* ---- A call of each family ---- */

/* What stands between a parameter's tags. A value that starts on a line of its own ends with one.
 */
static char *read_tagged_value(Parser *parser)
{
    bool has_own_line = *parser->at == '\n';
    const char *close = parser->syntax->arguments->object->after_value + !has_own_line;
    const char *start = parser->at + has_own_line, *end = strstr(parser->at, close);
    parser->at = end ? end + strlen(close) : start + strlen(start);
    return end ? g_strndup(start, end > start ? (size_t)(end - start) : 0) : NULL;
}

static bool read_tagged_call(Parser *parser)
{
    const HpObjectNotation *tags = parser->syntax->arguments->object;
    g_autofree char *name = read_name(parser);
    if (!name || !skip(parser, parser->syntax->layout->after_name))
        return false;
    const json_t *schema = hp_tools_find_schema(parser->tools, name);
    g_autoptr(json_t) arguments = json_object();
    while (!skip(parser, tags->close)) {
        g_autofree char *key = hp_literal_key_dup(&parser->at, tags);
        g_autofree char *text = key ? read_tagged_value(parser) : NULL;
        if (!text)
            return false;
        json_object_set_new(arguments, key, hp_bare_argument_new(text, key, schema));
    }
    return add_call(parser, name, arguments);
}

static bool read_json_call(Parser *parser)
{
    g_autoptr(json_t) call = hp_literal_read(&parser->at, &hp_json_notation);
    bool is_llama = parser->syntax->layout->family == HP_CALLS_BARE_JSON;
    return add_call(parser, hp_json_get_string(call, "name"),
                    json_object_get(call, is_llama ? "parameters" : "arguments"));
}

static bool read_named_call(Parser *parser)
{
    const HpCallLayout *layout = parser->syntax->layout;
    g_autofree char *name = read_name(parser);
    if (name && layout->family == HP_CALLS_NAMED_JSON && skip(parser, "[CALL_ID]"))
        parser->at += measure_name(parser->at);
    if (!name || !skip(parser, layout->after_name))
        return false;
    g_autoptr(json_t) arguments = hp_literal_read(&parser->at, parser->syntax->arguments);
    return add_call(parser, name, arguments);
}

/* Whether the text goes on with another argument, another call or the end of the list. */
static bool follows_argument(const char *text, const HpCallSyntax *syntax)
{
    bool ends_call = *text == ')';
    text += ends_call;
    const char *ahead = text;
    if (ends_call && hp_literal_skip(&ahead, "]"))
        return true;
    if (*text++ != ',')
        return false;
    if (!ends_call) {
        g_autofree char *key = hp_literal_key_dup(&text, syntax->arguments->object);
        return key != NULL;
    }
    return text[measure_name(text)] == '(';
}

/* Where a template escapes nothing, only what follows a quote tells whether it ends the string. */
static json_t *read_keyword_value(Parser *parser)
{
    skip(parser, "");
    char quote = *parser->at;
    if (!parser->syntax->arguments->member->string->followers || (quote != '\'' && quote != '"'))
        return hp_literal_read(&parser->at, &hp_json_notation);
    const char *start = parser->at + 1, *end = strchr(start, quote);
    while (end && !follows_argument(end + 1, parser->syntax))
        end = strchr(end + 1, quote);
    parser->at = end ? end + 1 : start + strlen(start);
    return end ? json_stringn(start, (size_t)(end - start)) : NULL;
}

static bool read_python_call(Parser *parser)
{
    g_autofree char *name = read_name(parser);
    if (!name || !skip(parser, "("))
        return false;
    g_autoptr(json_t) arguments = json_object();
    for (bool may_go_on = true; !skip(parser, ")"); may_go_on = skip(parser, ",")) {
        g_autofree char *key =
            may_go_on ? hp_literal_key_dup(&parser->at, parser->syntax->arguments->object) : NULL;
        json_t *value = key ? read_keyword_value(parser) : NULL;
        if (!value)
            return false;
        json_object_set_new(arguments, key, value);
    }
    return add_call(parser, name, arguments);
}

/* ---- Replies ---- */

/* `at` is past the block's opening marker. */
static bool read_block(Parser *parser)
{
    static bool (*const read_call[])(Parser *) = {
        [HP_CALLS_TAGS] = read_tagged_call,      [HP_CALLS_JSON_LIST] = read_json_call,
        [HP_CALLS_NAMED_JSON] = read_named_call, [HP_CALLS_GEMMA] = read_named_call,
        [HP_CALLS_PYTHON] = read_python_call,
    };
    const HpCallSyntax *syntax = parser->syntax;
    const char *close = syntax->close;
    if (!skip(parser, syntax->start))
        return false;
    do {
        if (!read_call[syntax->layout->family](parser))
            return false;
    } while (syntax->layout->comma && skip(parser, syntax->layout->comma));
    /* White space may stand between the bracket that ends a list and the marker after it. */
    bool is_list = *close == ']';
    if (is_list && !skip(parser, "]"))
        return false;
    close += is_list;
    return !*close || skip(parser, close);
}

json_t *hp_python_calls_new(const char *text)
{
    const HpCallSyntax *syntax = NULL;
    for (size_t i = 0; !syntax || syntax->layout->family != HP_CALLS_PYTHON; i++)
        syntax = hp_call_syntax_at(i);
    g_autoptr(json_t) calls = json_array(), functions = json_array();
    Parser parser = {syntax, NULL, text, calls};
    if (!skip(&parser, "["))
        return NULL;
    for (bool may_go_on = true; !skip(&parser, "]"); may_go_on = skip(&parser, ","))
        if (!may_go_on || !read_python_call(&parser))
            return NULL;
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_array_append(functions, json_object_get(json_array_get(calls, i), "function"));
    return skip(&parser, "") && !*parser.at ? g_steal_pointer(&functions) : NULL;
}

/* Adds the calls to a list, and returns the rest of the text. */
static char *content_dup(const HpCallSyntax *syntax, const char *text, const json_t *tools,
                         json_t *calls)
{
    const char *open = syntax->layout->open;
    GString *content = g_string_new(NULL);
    for (const char *marker = NULL; (marker = strstr(text, open));) {
        g_autoptr(json_t) block = json_array();
        Parser parser = {syntax, tools, marker + strlen(open), block};
        bool is_whole = read_block(&parser);
        g_string_append_len(content, text, (is_whole ? marker : parser.at) - text);
        if (is_whole)
            json_array_extend(calls, block);
        text = parser.at;
    }
    return g_string_free(g_string_append(content, text), FALSE);
}

static json_t *message_new(char *content, json_t *calls)
{
    json_t *message = hp_json_message_new("assistant", g_strstrip(content));
    if (json_array_size(calls) > 0)
        json_object_set(message, "tool_calls", calls);
    return message;
}

static json_t *bare_message_new(const HpCallSyntax *syntax, char *text)
{
    g_autoptr(json_t) calls = json_array();
    Parser parser = {syntax, NULL, text, calls};
    skip(&parser, syntax->layout->preamble);
    bool is_call = read_json_call(&parser) && skip(&parser, "") && !*parser.at;
    return is_call ? message_new(text + strlen(text), calls) : message_new(text, NULL);
}

json_t *hp_call_syntax_parse(const HpCallSyntax *syntax, const char *text, const json_t *tools)
{
    const HpCallLayout *layout = syntax->layout;
    if (layout->family == HP_CALLS_HERMES)
        return hp_reply_parse(text);
    g_autofree char *valid = g_strchomp(g_utf8_make_valid(text, -1));
    if (layout->family == HP_CALLS_BARE_JSON)
        return bare_message_new(syntax, valid);
    g_autoptr(json_t) calls = json_array(), around = json_array();
    g_autofree char *content = content_dup(syntax, valid, tools, calls);
    if (json_array_size(calls) == 0)
        return message_new(valid, NULL);
    if (layout->end && g_str_has_suffix(content, layout->end))
        content[strlen(content) - strlen(layout->end)] = '\0';
    /* What stood around a call may join into another, which a second reading would carry out. */
    g_free(content_dup(syntax, content, tools, around));
    return json_array_size(around) > 0 ? message_new(valid, NULL) : message_new(content, calls);
}

static bool may_start_with(const char *text, size_t size, const char *marker)
{
    return memcmp(text, marker, MIN(size, strlen(marker))) == 0;
}

size_t hp_call_syntax_count_content(const HpCallSyntax *syntax, const char *text, size_t size)
{
    const HpCallLayout *layout = syntax->layout;
    size_t at = 0;
    if (layout->family != HP_CALLS_BARE_JSON) {
        while (at < size && !may_start_with(text + at, size - at, layout->open))
            at++;
        return at;
    }
    while (at < size && g_ascii_isspace(text[at]))
        at++;
    bool may_be_call = may_start_with(text + at, size - at, "{") ||
                       may_start_with(text + at, size - at, layout->preamble);
    return may_be_call ? 0 : size;
}
