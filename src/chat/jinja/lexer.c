/* Cuts a template into tokens. */
#include "chat/jinja/lexer.h"

#include <errno.h>

Lexer lexer_new(Context *cx, const char *source)
{
    size_t size = strnlen(source, MAX_SOURCE_BYTES + 1);
    if (size > MAX_SOURCE_BYTES)
        fail_limit(cx, "the template has more than %d MiB", MAX_SOURCE_BYTES >> 20);
    const char *invalid;
    if (!g_utf8_validate_len(source, size, &invalid)) {
        for (const char *at = source; at < invalid; at++)
            cx->line += *at == '\n';
        fail(cx, "the template is not UTF-8");
    }
    /* Jinja makes all line breaks \n, and drops one from the end. */
    char *copy = arena_allocate(cx, size + 1), *end = copy;
    for (const char *at = source; *at; at++)
        if (at[0] != '\r' || at[1] != '\n')
            *end++ = *at == '\r' ? '\n' : *at;
    end -= end > copy && end[-1] == '\n';
    *end = '\0';
    return (Lexer){cx, copy, copy, copy, 1, T_END, 0};
}

static void count_lines(Lexer *lexer)
{
    for (; lexer->counted < lexer->at; lexer->counted++)
        lexer->line += *lexer->counted == '\n';
    lexer->cx->line = lexer->line;
}

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static const char *past_spaces(const char *at)
{
    while (char_is_space(g_utf8_get_char(at)))
        at = g_utf8_next_char(at);
    return at;
}

static Token take(Lexer *lexer, TokenKind kind, size_t size_bytes)
{
    lexer->at += size_bytes;
    return (Token){kind, lexer->line, string_value(lexer->at - size_bytes, size_bytes, TRUSTED)};
}

/* ---- Literals ---- */

static const char *past_digits(const char *at)
{
    while (g_ascii_isdigit(at[0]) || (at[0] == '_' && g_ascii_isdigit(at[1])))
        at++;
    return at;
}

/* Where the float at `start` ends, or NULL if it is an integer, as the 0 of list.0.1 is. */
static const char *float_end(const char *start)
{
    const char *integer_end = past_digits(start), *at = integer_end;
    if (at[0] == '.' && g_ascii_isdigit(at[1]))
        at = past_digits(at + 1);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        at = g_ascii_isdigit(*exponent) ? past_digits(exponent) : at;
    }
    return at > integer_end && start[-1] != '.' ? at : NULL;
}

static Token read_number(Lexer *lexer)
{
    const char *start = lexer->at, *end = float_end(start);
    char prefix = start[0] == '0' ? g_ascii_tolower(start[1]) : '\0';
    unsigned base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    bool is_float = end;
    if (base != 10) {
        start += 2;
        end = start + strspn(start, "0123456789abcdefABCDEF_");
    } else if (!is_float) {
        end = *start == '0' ? start + strspn(start, "0") : past_digits(start);
    }
    char *digits = arena_allocate(lexer->cx, end - start + 1), *next = digits, *rest;
    for (; start < end; start++)
        if (*start != '_')
            *next++ = *start;
    *next = '\0';
    lexer->at = end;
    if (is_float)
        return (Token){T_NUMBER, lexer->line, float_value(g_ascii_strtod(digits, NULL))};
    errno = 0;
    int64_t integer = g_ascii_strtoll(digits, &rest, base);
    if (*rest || !*digits)
        fail(lexer->cx, "a number is malformed");
    if (errno)
        fail_unsupported(lexer->cx, "an integer past 64 bits is not supported");
    return (Token){T_NUMBER, lexer->line, int_value(integer, TRUSTED)};
}

/* The code of an octal escape, or of \x, \u or \U. *at is just past the backslash. */
static gunichar read_code(Context *cx, const char **at)
{
    char letter = **at;
    gunichar code = 0;
    if (g_ascii_isdigit(letter)) {
        for (int i = 0; i < 3 && **at >= '0' && **at <= '7'; i++)
            code = 8 * code + (*(*at)++ - '0');
    } else {
        ++*at;
        for (int n = letter == 'x' ? 2 : letter == 'u' ? 4 : 8; n > 0; n--) {
            if (!g_ascii_isxdigit(**at))
                fail(cx, "a \\%c escape has too few digits", letter);
            code = 16 * code + g_ascii_xdigit_value(*(*at)++);
        }
    }
    if (!code || !g_unichar_validate(code))
        fail_unsupported(cx, "the character U+%04X is not supported", code);
    return code;
}

/* Writes what the escape after a backslash means, which is never longer than the escape. */
static char *unescape(Context *cx, const char **at, char *out)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = strchr(letters, **at);
    if (**at == 'N' || (**at & 0x80))
        fail_unsupported(cx, "the escape '\\%.*s' is not supported",
                         (int)(g_utf8_next_char(*at) - *at), *at);
    if (strchr("01234567xuU", **at))
        return out + g_unichar_to_utf8(read_code(cx, at), out);
    if (letter)
        *out++ = meanings[letter - letters];
    else if (**at != '\n')
        *out++ = '\\'; /* Python keeps an unknown escape as it is */
    *at += letter || **at == '\n';
    return out;
}

static Token read_string(Lexer *lexer)
{
    const char *start = lexer->at + 1, *end = start;
    for (; *end != *lexer->at; end += end[0] == '\\' && end[1] ? 2 : 1)
        if (!*end)
            fail(lexer->cx, "a string is not closed");
    char *bytes = arena_allocate(lexer->cx, end - start + 1), *out = bytes;
    for (const char *at = start; at < end;) {
        if (*at++ == '\\')
            out = unescape(lexer->cx, &at, out);
        else
            *out++ = at[-1];
    }
    *out = '\0';
    lexer->at = end + 1;
    return (Token){T_STRING, lexer->line, string_value(bytes, out - bytes, TRUSTED)};
}

/* ---- Inside a tag ---- */

/* Past the closer at `at` and the white space that it drops, or NULL if it is not there. */
static const char *past_closer(const char *at, const char *closer)
{
    bool is_output = closer[0] == '}';
    if (at[0] == '-' && starts_with(at + 1, closer))
        return past_spaces(at + 3);
    if (at[0] == '+' && starts_with(at + 1, closer) && !is_output)
        return at + 3;
    if (starts_with(at, closer))
        return at + 2 + (at[2] == '\n' && !is_output);
    return NULL;
}

static Token read_sign(Lexer *lexer)
{
    const char *at = lexer->at;
    if ((strchr("*/", at[0]) && at[1] == at[0]) || (strchr("=!<>", at[0]) && at[1] == '='))
        return take(lexer, T_SIGN, 2);
    if (!strchr("+-*/%~[](){}<>=.:|,", *at))
        fail(lexer->cx, "unexpected '%.*s'", (int)(g_utf8_next_char(at) - at), at);
    if (strchr("[({", *at))
        lexer->n_open_brackets++;
    else if (strchr("])}", *at) && lexer->n_open_brackets)
        lexer->n_open_brackets--;
    return take(lexer, T_SIGN, 1);
}

static Token next_in_tag(Lexer *lexer)
{
    lexer->at = past_spaces(lexer->at);
    count_lines(lexer);
    const char *at = lexer->at;
    if (!*at)
        return take(lexer, T_END, 0);
    const char *after = past_closer(at, lexer->closer == T_TAG_END ? "%}" : "}}");
    if (after && !lexer->n_open_brackets) {
        Token token = take(lexer, lexer->closer, *at == '-' || *at == '+' ? 3 : 2);
        lexer->at = after;
        lexer->closer = T_END;
        return token;
    }
    if (g_ascii_isdigit(*at))
        return read_number(lexer);
    if (*at == '"' || *at == '\'')
        return read_string(lexer);
    while (*at == '_' || g_unichar_isalnum(g_utf8_get_char(at)))
        at = g_utf8_next_char(at);
    return at > lexer->at ? take(lexer, T_NAME, at - lexer->at) : read_sign(lexer);
}

/* ---- Between tags ---- */

static const char *past_opener(const char *opener)
{
    return opener + 2 + (opener[2] == '-' || opener[2] == '+');
}

/* Takes the text up to `opener`, less the white space that it drops. */
static Token take_text(Lexer *lexer, const char *opener)
{
    Token token = take(lexer, T_TEXT, opener - lexer->at);
    if (!*opener || opener[2] == '+' || (opener[1] == '{' && opener[2] != '-'))
        return token;
    Value stripped = text_strip(lexer->cx, token.value, UNSET, RIGHT);
    const char *start = token.value.bytes, *spaces = start + stripped.size;
    const char *line_break = memrchr(spaces, '\n', opener - spaces);
    if (opener[2] == '-')
        token.value = stripped;
    else if (line_break)
        token.value.size = line_break + 1 - start;
    else if (!stripped.size && (start == lexer->source || start[-1] == '\n'))
        token.value.size = 0;
    return token;
}

/* Where the closer is, if the tag at `opener` holds only `word`. Else NULL. */
static const char *closer_after_word(const char *opener, const char *word)
{
    const char *at = past_spaces(past_opener(opener));
    if (opener[1] != '%' || !starts_with(at, word))
        return NULL;
    at = past_spaces(at + strlen(word));
    return past_closer(at, "%}") ? at : NULL;
}

static const char *find_opener(const char *at, const char *second_bytes)
{
    while (*at && !(at[0] == '{' && at[1] && strchr(second_bytes, at[1])))
        at++;
    return at;
}

static Token read_raw(Lexer *lexer, const char *closer)
{
    lexer->at = *closer == '%' ? closer + 2 : past_closer(closer, "%}");
    const char *opener = find_opener(lexer->at, "%");
    while (*opener && !closer_after_word(opener, "endraw"))
        opener = find_opener(opener + 1, "%");
    if (!*opener)
        fail(lexer->cx, "'raw' has no 'endraw'");
    Token token = take_text(lexer, opener);
    lexer->at = past_closer(closer_after_word(opener, "endraw"), "%}");
    return token;
}

static void skip_comment(Lexer *lexer)
{
    const char *at = past_opener(lexer->at);
    while (*at && !past_closer(at, "#}"))
        at++;
    if (!*at)
        fail(lexer->cx, "a comment is not closed");
    lexer->at = past_closer(at, "#}");
}

Token lexer_next(Lexer *lexer)
{
    if (lexer->closer != T_END)
        return next_in_tag(lexer);
    for (;;) {
        count_lines(lexer);
        const char *opener = find_opener(lexer->at, "{%#"), *raw_closer;
        if (opener > lexer->at)
            return take_text(lexer, opener);
        if (!*opener)
            return take(lexer, T_END, 0);
        if (opener[1] == '#') {
            skip_comment(lexer);
        } else if ((raw_closer = closer_after_word(opener, "raw"))) {
            return read_raw(lexer, raw_closer);
        } else {
            bool is_tag = opener[1] == '%';
            lexer->closer = is_tag ? T_TAG_END : T_OUTPUT_END;
            return take(lexer, is_tag ? T_TAG_BEGIN : T_OUTPUT_BEGIN, past_opener(opener) - opener);
        }
    }
}
