#include "chat/syntax/literal.h"

#include <string.h>

#define SPACE " \t\r\n"

enum { MAX_DEPTH = 100 };

bool hp_literal_skip(const char **at, const char *text)
{
    *at += strspn(*at, SPACE);
    text += strspn(text, SPACE);
    size_t length = strlen(text);
    while (length > 0 && strchr(SPACE, text[length - 1]))
        length--;
    if (strncmp(*at, text, length) != 0)
        return false;
    *at += length;
    return true;
}

/* ---- Strings ---- */

/* 0, which no string may hold, if the digits are not there. */
static gunichar read_hex(const char **at, int n_digits)
{
    gunichar code = 0;
    for (int i = 0; i < n_digits; i++, (*at)++) {
        if (!g_ascii_isxdigit(**at))
            return 0;
        code = code << 4 | (gunichar)g_ascii_xdigit_value(**at);
    }
    return code;
}

/* *at is past the backslash. As in Python, an unknown escape keeps it. */
static bool read_escape(const char **at, GString *out)
{
    static const char letters[] = "\\'\"/abfnrtv", bytes[] = "\\'\"/\a\b\f\n\r\t\v";
    char letter = **at;
    if (!letter || !strchr("xuU", letter)) {
        const char *known = letter ? strchr(letters, letter) : NULL;
        g_string_append_c(out, known ? bytes[known - letters] : '\\');
        *at += known != NULL;
        return true;
    }
    (*at)++;
    gunichar code = read_hex(at, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    if (code >= 0xD800 && code <= 0xDBFF && strncmp(*at, "\\u", 2) == 0) {
        *at += 2;
        gunichar low = read_hex(at, 4);
        code =
            low >= 0xDC00 && low <= 0xDFFF ? 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00) : 0;
    }
    if (!code || !g_unichar_validate(code))
        return false;
    g_string_append_unichar(out, code);
    return true;
}

static json_t *read_escaped_string(const char **at)
{
    g_autoptr(GString) out = g_string_new(NULL);
    char quote = *(*at)++;
    while (**at && **at != quote) {
        char byte = *(*at)++;
        if (byte != '\\')
            g_string_append_c(out, byte);
        else if (!read_escape(at, out))
            return NULL;
    }
    if (!**at)
        return NULL;
    (*at)++;
    return json_stringn(out->str, out->len);
}

/* *at is past what opens it. */
static json_t *read_raw_string(const char **at, const char *close)
{
    const char *start = *at, *end = strstr(start, close);
    *at = end ? end + strlen(close) : start + strlen(start);
    return end ? json_stringn(start, (size_t)(end - start)) : NULL;
}

static bool skip_raw_opening(const char **at, const HpStringNotation *string)
{
    return hp_literal_skip(at, "") && string->escaping == HP_ESCAPE_NONE && string->open &&
           !string->followers && hp_literal_skip(at, string->open);
}

/* ---- Other values ---- */

char *hp_literal_key_dup(const char **at, const HpObjectNotation *object)
{
    if (!hp_literal_skip(at, object->key_open))
        return NULL;
    const char *start = *at;
    while (hp_notation_allows_in_key(object, **at, *at == start))
        (*at)++;
    size_t length = (size_t)(*at - start);
    char close[] = {object->key_close, '\0'};
    return length > 0 && hp_literal_skip(at, close) ? g_strndup(start, length) : NULL;
}

static json_t *read_value(const char **at, const HpNotation *notation, int depth);

/* With its colon. */
static char *read_key(const char **at, const HpNotation *notation, int depth)
{
    const char *ahead = *at;
    bool is_quoted = skip_raw_opening(&ahead, notation->string) || *ahead == '"';
    if (notation->object->key_close && !is_quoted)
        return hp_literal_key_dup(at, notation->object);
    g_autoptr(json_t) key = read_value(at, notation, depth);
    return json_is_string(key) && hp_literal_skip(at, ":") ? g_strdup(json_string_value(key))
                                                           : NULL;
}

/* *at is past the opening bracket. Takes the array or object, which is empty. */
static json_t *read_members_take(const char **at, json_t *empty, const HpNotation *notation,
                                 int depth)
{
    g_autoptr(json_t) whole = empty;
    bool is_object = json_is_object(whole);
    const char *close = is_object ? "}" : "]";
    for (bool may_go_on = true; !hp_literal_skip(at, close); may_go_on = hp_literal_skip(at, ",")) {
        if (!may_go_on || depth == MAX_DEPTH)
            return NULL;
        g_autofree char *key = is_object ? read_key(at, notation, depth + 1) : NULL;
        json_t *value = is_object && !key ? NULL : read_value(at, notation, depth + 1);
        if (!value)
            return NULL;
        if (is_object)
            json_object_set_new(whole, key, value);
        else
            json_array_append_new(whole, value);
    }
    return g_steal_pointer(&whole);
}

static json_t *read_value(const char **at, const HpNotation *notation, int depth)
{
    if (skip_raw_opening(at, notation->string))
        return read_raw_string(at, notation->string->close);
    if (**at == '"' || **at == '\'')
        return read_escaped_string(at);
    if (hp_literal_skip(at, "{"))
        return read_members_take(at, json_object(), notation, depth);
    if (hp_literal_skip(at, "["))
        return read_members_take(at, json_array(), notation, depth);
    if (hp_literal_skip(at, "true") || hp_literal_skip(at, "True"))
        return json_true();
    if (hp_literal_skip(at, "false") || hp_literal_skip(at, "False"))
        return json_false();
    if (hp_literal_skip(at, "null") || hp_literal_skip(at, "None"))
        return json_null();
    const char *number = *at;
    *at += strspn(number, "0123456789+-.eE");
    return hp_json_parse_with(number, (size_t)(*at - number), HP_JSON_ANY | HP_JSON_EXACT, NULL);
}

json_t *hp_literal_read(const char **at, const HpNotation *notation)
{
    return read_value(at, notation, 0);
}

json_t *hp_literal_parse(const char *text)
{
    g_autoptr(json_t) value = hp_literal_read(&text, &hp_json_notation);
    return hp_literal_skip(&text, "") && !*text ? g_steal_pointer(&value) : NULL;
}
