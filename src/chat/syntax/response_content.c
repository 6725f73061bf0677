#include "chat/syntax/response_content.h"

#include "base/spaces.h"
#include "chat/syntax/pattern.h"
#include "chat/syntax/response_casts.h"
#include "chat/syntax/table.h"

#include <string.h>

enum { MAX_DEPTH = 8, STEPS_PER_VALUE = 64 };

typedef json_t *Parse(const HpContentParser *parser, const char *text, long long *steps_left);

struct HpContentParser {
    Parse *parse;
    const json_t *arguments;
    HpPattern *tag;
    HpContentParser *value; /* NULL keeps a value's text */
    GHashTable *by_capture; /* what a tag's group captures -> the parser of its value */
};

bool hp_response_check_keys(const json_t *object, const char *list, GError **error)
{
    static const char letters[] = {
        [JSON_OBJECT] = 'o', [JSON_ARRAY] = 'a', [JSON_STRING] = 's', [JSON_INTEGER] = 'i',
        [JSON_REAL] = 'r',   [JSON_TRUE] = 'b',  [JSON_FALSE] = 'b',  [JSON_NULL] = 'n'};
    if (object && !json_is_object(object)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "it must be an object");
        return false;
    }
    g_autofree char *spaced = g_strconcat(" ", list, " ", NULL);
    json_t *members = (json_t *)object;
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at)) {
        const char *key = json_object_iter_key(at);
        g_autofree char *entry = g_strconcat(" ", key, ":", NULL);
        const char *found = strstr(spaced, entry), *types = found ? found + strlen(entry) : "";
        if (memchr(types, letters[json_typeof(json_object_iter_value(at))], strcspn(types, " ")))
            continue;
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT,
                    found ? "\"%s\" has the wrong type" : "the key \"%s\" is not supported", key);
        return false;
    }
    return true;
}

/* ---- Plain values ---- */

static const char *get_text(const HpContentParser *parser, const char *key, const char *otherwise)
{
    const char *text = hp_json_get_string(parser->arguments, key);
    return text ? text : otherwise;
}

static char *text_dup(const HpContentParser *parser, const char *text)
{
    bool strips = !json_is_false(json_object_get(parser->arguments, "strip"));
    return strips ? hp_python_stripped_dup(text) : g_strdup(text);
}

static json_t *parse_text(const HpContentParser *parser, const char *text,
                          G_GNUC_UNUSED long long *steps_left)
{
    g_autofree char *stripped = text_dup(parser, text);
    return json_string(stripped);
}

static json_t *parse_int(G_GNUC_UNUSED const HpContentParser *parser, const char *text,
                         G_GNUC_UNUSED long long *steps_left)
{
    return hp_python_int_new(text);
}

static json_t *parse_float(G_GNUC_UNUSED const HpContentParser *parser, const char *text,
                           G_GNUC_UNUSED long long *steps_left)
{
    return hp_python_float_new(text);
}

static json_t *parse_bool(const HpContentParser *parser, const char *text,
                          G_GNUC_UNUSED long long *steps_left)
{
    g_autofree char *word = text_dup(parser, text);
    return json_boolean(!g_ascii_strcasecmp(word, "true") || g_str_equal(word, "1"));
}

/* ---- JSON, perhaps with bare keys and other quotes ---- */

static void put_quoted(GString *out, const char *text, size_t length)
{
    g_autoptr(json_t) string = json_stringn(text, length);
    g_autofree char *quoted = hp_notation_text_dup(&hp_json_notation, string);
    g_string_append(out, quoted);
}

/* This and the next two copy a token to `out` as JSON, and return where it ends. They return `at`
 * if there is no such token. */
static const char *copy_delimited(const char *at, const json_t *delimiters, GString *out,
                                  long long *steps_left)
{
    for (size_t i = 0; i < json_array_size(delimiters) && --*steps_left >= 0; i++) {
        const json_t *pair = json_array_get(delimiters, i), *open = json_array_get(pair, 0);
        if (strncmp(at, json_string_value(open), json_string_length(open)) != 0)
            continue;
        const char *close = json_string_value(json_array_get(pair, 1));
        const char *start = at + json_string_length(open), *end = strstr(start, close);
        if (end) {
            put_quoted(out, start, (size_t)(end - start));
            return end + strlen(close);
        }
        *steps_left -= (long long)strlen(start);
    }
    return at;
}

static const char *copy_string(const char *at, GString *out)
{
    if (*at != '"')
        return at;
    const char *end = at + 1;
    while (*end && *end != '"')
        end += 1 + (*end == '\\' && end[1]);
    end += *end == '"';
    g_string_append_len(out, at, end - at);
    return end;
}

/* With the brace or comma before it. */
static const char *copy_bare_key(const char *at, GString *out)
{
    if (*at != '{' && *at != ',')
        return at;
    const char *start = at + 1 + strspn(at + 1, " \t\r\n"), *end = start;
    while (*end == '_' || g_unichar_isalnum(g_utf8_get_char(end)))
        end = g_utf8_next_char(end);
    if (end == start || end[strspn(end, " \t\r\n")] != ':')
        return at;
    put_quoted(g_string_append_c(out, *at), start, (size_t)(end - start));
    return end;
}

static json_t *parse_json(const HpContentParser *parser, const char *text, long long *steps_left)
{
    const json_t *delimiters = json_object_get(parser->arguments, "string_delims");
    bool has_bare_keys = json_is_true(json_object_get(parser->arguments, "unquoted_keys"));
    g_autoptr(GString) json = g_string_new(NULL);
    for (const char *at = text, *end = NULL; *at; at = end) {
        end = copy_delimited(at, delimiters, json, steps_left);
        end = end == at ? copy_string(at, json) : end;
        end = end == at && has_bare_keys ? copy_bare_key(at, json) : end;
        if (end == at)
            g_string_append_c(json, *end++);
    }
    json_t *value = hp_json_parse_with(json->str, json->len, HP_JSON_ANY | HP_JSON_EXACT, NULL);
    bool allows_text = json_is_true(json_object_get(parser->arguments, "allow_non_json"));
    return !value && allows_text ? parse_text(parser, text, steps_left) : value;
}

/* ---- Objects ---- */

static json_t *parse_member(const HpContentParser *parser, const char *text, long long *steps_left)
{
    return parser ? hp_content_parse(parser, text, steps_left) : json_string(text);
}

/* `merged` has the keys whose values have become lists of their duplicates. */
static bool add_tag(const HpContentParser *parser, const json_t *groups, json_t *object,
                    json_t *merged, long long *steps_left)
{
    const char *key = hp_json_get_string(groups, "key"),
               *text = hp_json_get_string(groups, "value");
    const char *group =
        hp_json_get_string(json_object_get(parser->arguments, "value_parser_by"), "group");
    const char *capture = group ? hp_json_get_string(groups, group) : NULL;
    const HpContentParser *own = capture ? g_hash_table_lookup(parser->by_capture, capture) : NULL;
    json_t *value =
        key ? parse_member(own ? own : parser->value, text ? text : "", steps_left) : NULL;
    if (!value)
        return false;
    json_t *earlier = json_object_get(object, key);
    if (!earlier || !json_is_true(json_object_get(parser->arguments, "merge_duplicates")))
        json_object_set_new(object, key, value);
    else if (json_object_get(merged, key))
        json_array_append_new(earlier, value);
    else if (json_object_set_new(object, key, json_pack("[Oo]", earlier, value)) == 0)
        json_object_set_new(merged, key, json_true());
    return true;
}

static json_t *parse_tags(const HpContentParser *parser, const char *text, long long *steps_left)
{
    g_autoptr(json_t) object = json_object(), merged = json_object();
    for (size_t from = 0, size = strlen(text); from <= size;) {
        HpPatternMatch match = hp_pattern_search(parser->tag, text, size, from, steps_left);
        g_autoptr(json_t) groups = match.groups;
        if (!groups)
            break;
        if (!add_tag(parser, groups, object, merged, steps_left))
            return NULL;
        from = match.end > match.start ? match.end
                                       : (size_t)(g_utf8_next_char(text + match.end) - text);
    }
    return g_steal_pointer(&object);
}

static json_t *parse_lines(const HpContentParser *parser, const char *text, long long *steps_left)
{
    g_autoptr(json_t) object = json_object();
    g_auto(GStrv) lines = g_strsplit(text, get_text(parser, "line_sep", "\n"), -1);
    for (size_t i = 0; lines[i]; i++) {
        g_autofree char *line = text_dup(parser, lines[i]);
        g_auto(GStrv) sides = g_strsplit(line, get_text(parser, "kv_sep", ":"), 2);
        if (g_strv_length(sides) < 2)
            continue;
        g_autofree char *key = text_dup(parser, sides[0]), *spelt = text_dup(parser, sides[1]);
        if (json_object_set_new(object, key, parse_member(parser->value, spelt, steps_left)) != 0)
            return NULL;
    }
    return g_steal_pointer(&object);
}

static json_t *parse_call_list(G_GNUC_UNUSED const HpContentParser *parser, const char *text,
                               G_GNUC_UNUSED long long *steps_left)
{
    return hp_python_calls_new(text);
}

json_t *hp_content_parse(const HpContentParser *parser, const char *text, long long *steps_left)
{
    *steps_left -= STEPS_PER_VALUE + (long long)strlen(text);
    return *steps_left < 0 ? NULL : parser->parse(parser, text, steps_left);
}

void hp_content_cast_calls(const HpContentParser *parser, json_t *calls, const json_t *tools)
{
    /* There, the reply itself says how to read each value. */
    if (!parser->by_capture)
        hp_calls_cast(calls, tools,
                      parser->parse == parse_json || parser->parse == parse_call_list);
}

/* ---- Compiling ---- */

static HpContentParser *parser_new(const json_t *name, const json_t *arguments, int depth,
                                   GError **error);

static HpContentParser *inner_parser_new(const json_t *spec, int depth, GError **error)
{
    if (!hp_response_check_keys(spec, "name:s args:o", error))
        return NULL;
    return parser_new(json_object_get(spec, "name"), json_object_get(spec, "args"), depth + 1,
                      error);
}

static bool refuse(GError **error, const char *cause)
{
    g_set_error_literal(error, HP_ERROR, HP_ERROR_INPUT, cause);
    return false;
}

static bool check_separators(const HpContentParser *parser, GError **error)
{
    const json_t *delimiters = json_object_get(parser->arguments, "string_delims");
    for (size_t i = 0; i < json_array_size(delimiters); i++) {
        const json_t *pair = json_array_get(delimiters, i);
        if (json_array_size(pair) != 2 || !json_string_length(json_array_get(pair, 0)) ||
            !json_string_length(json_array_get(pair, 1)))
            return refuse(error, "\"string_delims\" must list pairs of texts");
    }
    return (*get_text(parser, "line_sep", "\n") && *get_text(parser, "kv_sep", ":")) ||
           refuse(error, "\"line_sep\" and \"kv_sep\" can't be empty");
}

static bool compile_tags(HpContentParser *parser, int depth, GError **error)
{
    parser->tag = hp_pattern_new(get_text(parser, "tag_pattern", ""), error);
    if (!parser->tag)
        return false;
    if (!hp_pattern_has_group(parser->tag, "key"))
        return refuse(error, "\"tag_pattern\" must have a group named key");
    const json_t *by = hp_json_get_given(parser->arguments, "value_parser_by");
    if (!by)
        return true;
    const char *group = hp_json_get_string(by, "group");
    json_t *specs = json_object_get(by, "parsers");
    if (!group || !json_is_object(specs) || !hp_pattern_has_group(parser->tag, group))
        return refuse(error,
                      "\"value_parser_by\" must have \"parsers\", and a \"group\" of the pattern");
    parser->by_capture = g_hash_table_new_full(g_str_hash, g_str_equal, NULL,
                                               (GDestroyNotify)hp_content_parser_free);
    for (void *at = json_object_iter(specs); at; at = json_object_iter_next(specs, at)) {
        HpContentParser *own = inner_parser_new(json_object_iter_value(at), depth, error);
        if (!own)
            return false;
        g_hash_table_insert(parser->by_capture, (void *)json_object_iter_key(at), own);
    }
    return true;
}

static bool compile(HpContentParser *parser, const char *name, int depth, GError **error)
{
    static const struct {
        const char *name;
        Parse *parse;
        const char *keys;
    } kinds[] = {
        {"text", parse_text, "strip:b"},
        {"int", parse_int, "strip:b"},
        {"float", parse_float, "strip:b"},
        {"bool", parse_bool, "strip:b"},
        {"json", parse_json, "strip:b string_delims:a unquoted_keys:b allow_non_json:b"},
        {"xml-inline", parse_tags,
         "tag_pattern:s value_parser:on value_parser_by:on merge_duplicates:b"},
        {"kv-lines", parse_lines, "strip:b line_sep:s kv_sep:s value_parser:on"},
        {"python-call-list", parse_call_list, ""},
    };
    size_t i = 0;
    while (i < G_N_ELEMENTS(kinds) && !g_str_equal(kinds[i].name, name))
        i++;
    if (i == G_N_ELEMENTS(kinds)) {
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "the parser \"%s\" is not supported", name);
        return false;
    }
    if (depth > MAX_DEPTH)
        return refuse(error, "parsers are nested too deeply");
    parser->parse = kinds[i].parse;
    if (!hp_response_check_keys(parser->arguments, kinds[i].keys, error) ||
        !check_separators(parser, error) ||
        (parser->parse == parse_tags && !compile_tags(parser, depth, error)))
        return false;
    const json_t *value = hp_json_get_given(parser->arguments, "value_parser");
    parser->value = value ? inner_parser_new(value, depth, error) : NULL;
    return !value || parser->value;
}

static HpContentParser *parser_new(const json_t *name, const json_t *arguments, int depth,
                                   GError **error)
{
    HpContentParser *parser = g_new0(HpContentParser, 1);
    parser->arguments = arguments;
    if (!compile(parser, name ? json_string_value(name) : "text", depth, error))
        g_clear_pointer(&parser, hp_content_parser_free);
    return parser;
}

HpContentParser *hp_content_parser_new(const json_t *name, const json_t *arguments, GError **error)
{
    return parser_new(name, arguments, 0, error);
}

void hp_content_parser_free(HpContentParser *parser)
{
    if (!parser)
        return;
    hp_pattern_free(parser->tag);
    hp_content_parser_free(parser->value);
    g_clear_pointer(&parser->by_capture, g_hash_table_unref);
    g_free(parser);
}
