/* Parsing JSON that other programs wrote. Python and JavaScript write some things that jansson
 * refuses, so a text that it refuses is rewritten without them and parsed once more. */
#include "base/json.h"

#include <errno.h>
#include <string.h>

/* Unicode keeps U+FDD0 for a program's inner use, so no text that is exchanged starts with it. */
#define BIG_INTEGER_MARK "\xef\xb7\x90"
#define DIGITS "0123456789"

enum { ESCAPE_BYTES = sizeof "\\u0000" - 1 };

const char *hp_json_get_big_integer(const json_t *value)
{
    const char *text = json_string_value(value);
    if (!text || !g_str_has_prefix(text, BIG_INTEGER_MARK))
        return NULL;
    const char *number = text + strlen(BIG_INTEGER_MARK), *digits = number + (*number == '-');
    return *digits > '0' && !digits[strspn(digits, DIGITS)] ? number : NULL;
}

/* The UTF-16 code unit of the \uXXXX at `at`; -1 if something else stands there. */
static int escaped_unit(const char *at)
{
    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    int unit = 0;
    for (size_t i = 2; i < ESCAPE_BYTES; i++) {
        if (!g_ascii_isxdigit(at[i]))
            return -1;
        unit = unit * 16 + g_ascii_xdigit_value(at[i]);
    }
    return unit;
}

static bool is_high_surrogate(int unit)
{
    return unit >= 0xD800 && unit <= 0xDBFF;
}

static bool is_low_surrogate(int unit)
{
    return unit >= 0xDC00 && unit <= 0xDFFF;
}

/* This and the next copy one token from `at`, and return where it ends. */
static const char *mend_string(const char *at, unsigned flags, GString *out)
{
    g_string_append_c(out, *at++);
    while (*at && *at != '"') {
        int unit = escaped_unit(at);
        size_t n = *at == '\\' ? 1 + (at[1] != '\0') : strcspn(at, "\"\\");
        if (is_high_surrogate(unit) && is_low_surrogate(escaped_unit(at + ESCAPE_BYTES))) {
            n = 2 * ESCAPE_BYTES;
        } else if (is_high_surrogate(unit) || is_low_surrogate(unit) ||
                   (unit == 0 && (flags & HP_JSON_PYTHON))) {
            g_string_append(out, "\\ufffd");
            at += ESCAPE_BYTES;
            continue;
        }
        g_string_append_len(out, at, (gssize)n);
        at += n;
    }
    g_string_append_len(out, at, *at == '"');
    return at + (*at == '"');
}

static bool is_big_integer(const char *word)
{
    char *end = NULL;
    errno = 0;
    g_ascii_strtoll(word, &end, 10);
    return errno == ERANGE && !*end && *word != '+' && word[*word == '-'] != '0';
}

static const char *mend_word(const char *at, unsigned flags, GString *out)
{
    static const char *const not_finite[] = {"NaN", "Infinity", "-Infinity", NULL};
    size_t n = MAX(strcspn(at, "\"{}[],: \t\r\n"), 1);
    g_autofree char *word = g_strndup(at, n);
    if ((flags & HP_JSON_PYTHON) && g_strv_contains(not_finite, word))
        g_string_append(out, "null");
    else if (!is_big_integer(word))
        g_string_append(out, word);
    else if (flags & HP_JSON_EXACT)
        g_string_append_printf(out, "\"" BIG_INTEGER_MARK "%s\"", word);
    else
        g_string_append_printf(out, "%s.0", word);
    return at + n;
}

/* A raw NUL and what follows it are kept, for jansson to refuse. */
static GString *mended_new(const char *text, size_t size_bytes, unsigned flags)
{
    g_autofree char *ended = g_strndup(text, size_bytes);
    GString *out = g_string_sized_new(size_bytes);
    const char *at = ended;
    while (*at)
        at = *at == '"' ? mend_string(at, flags, out) : mend_word(at, flags, out);
    size_t n_read = (size_t)(at - ended);
    return g_string_append_len(out, text + n_read, (gssize)(size_bytes - n_read));
}

json_t *hp_json_parse_with(const char *text, size_t size_bytes, unsigned flags, GError **error)
{
    size_t decoding = flags & HP_JSON_ANY ? JSON_DECODE_ANY : 0;
    json_error_t fault;
    json_t *value = json_loadb(text, size_bytes, decoding, &fault);
    if (value)
        return value;
    g_autoptr(GString) mended = mended_new(text, size_bytes, flags);
    value = json_loadb(mended->str, mended->len, decoding, &fault);
    if (value)
        return value;
    g_autofree char *cause = g_utf8_make_valid(fault.text, -1);
    if (fault.line > 1)
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "column %d of its line %d: %s", fault.column,
                    fault.line, cause);
    else
        g_set_error(error, HP_ERROR, HP_ERROR_INPUT, "column %d: %s", fault.column, cause);
    return NULL;
}

json_t *hp_json_parse(const char *text, size_t size_bytes, GError **error)
{
    return hp_json_parse_with(text, size_bytes, 0, error);
}

/* The length of the object that starts the text, by its brackets. It gives up, with 0, at the first
 * byte that JSON can't have there, so that trying many places in a long text stays cheap. */
static size_t measure_object(const char *text)
{
    size_t depth = 0;
    for (const char *at = text; *at; at++) {
        if (*at == '"') {
            for (at++; *at != '"'; at += 1 + (*at == '\\' && at[1]))
                if ((guchar)*at < ' ')
                    return 0;
        } else if (*at == '{') {
            depth++;
        } else if (*at == '}') {
            if (depth <= 1)
                return depth ? (size_t)(at + 1 - text) : 0;
            depth--;
        } else if (!strchr(" \t\r\n", *at) &&
                   (!depth || !strchr(DIGITS "+-.,:[]Eaeflnrstu", *at))) {
            return 0;
        }
    }
    return 0;
}

json_t *hp_json_parse_leading(const char *text, unsigned flags, const char **end)
{
    size_t size_bytes = measure_object(text);
    *end = text + size_bytes;
    return size_bytes ? hp_json_parse_with(text, size_bytes, flags, NULL) : NULL;
}
