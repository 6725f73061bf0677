/* Stripping, splitting, replacing and changing case, as Python's str does them. */
#include "chat/jinja/text.h"

enum { CAPITAL_SIGMA = 0x3A3, SMALL_SIGMA = 0x3C3, FINAL_SIGMA = 0x3C2 };

static bool is_line_break(gunichar c)
{
    return (c >= '\n' && c <= '\r') || (c >= 0x1C && c <= 0x1E) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

bool char_is_space(gunichar c)
{
    if (c > ' ' && c < 0x85)
        return false;
    return c == ' ' || c == '\t' || c == 0x1F || is_line_break(c) || c == 0xA0 || c == 0x1680 ||
           (c >= 0x2000 && c <= 0x200A) || c == 0x202F || c == 0x205F || c == 0x3000;
}

static bool is_stripped(Context *cx, Value text, size_t at, Value chars)
{
    spend(cx, 1);
    if (!is_given(chars))
        return char_is_space(text_char_at(text, at));
    return text_find(cx, chars, text_slice(text, at, text_next(text, at)), 0) != NOT_FOUND;
}

Value text_strip(Context *cx, Value text, Value chars, Sides sides)
{
    if (is_given(chars))
        value_need_string(cx, chars);
    size_t start = 0, end = text.size;
    while ((sides & LEFT) && start < end && is_stripped(cx, text, start, chars))
        start = text_next(text, start);
    while ((sides & RIGHT) && start < end && is_stripped(cx, text, text_previous(text, end), chars))
        end = text_previous(text, end);
    return text_slice(text, start, end);
}

/* ---- Splitting ---- */

/* Takes a word from one side of *text, which has no white space on that side. */
static Value take_word(Context *cx, Value *text, Sides from)
{
    Value all = *text;
    size_t at = from == LEFT ? 0 : all.size;
    while (from == LEFT && at < all.size && !char_is_space(text_char_at(all, at)))
        at = text_next(all, at);
    while (from == RIGHT && at > 0 && !char_is_space(text_char_at(all, text_previous(all, at))))
        at = text_previous(all, at);
    Value before = text_slice(all, 0, at), after = text_slice(all, at, all.size);
    Value word = from == LEFT ? before : after;
    spend_on_scan(cx, word.size);
    *text = text_strip(cx, from == LEFT ? after : before, UNSET, from);
    return word;
}

static Value split_at_spaces(Context *cx, Value text, int64_t max_splits, Sides from)
{
    Value parts = EMPTY_LIST;
    text = text_strip(cx, text, UNSET, from);
    while (text.size && parts.size != max_splits)
        list_append(cx, &parts, take_word(cx, &text, from));
    if (text.size)
        list_append(cx, &parts, text);
    return parts;
}

static Value split_at(Context *cx, Value text, Value separator, int64_t max_splits, Sides from)
{
    if (!value_need_string(cx, separator).size)
        fail(cx, "the separator is empty");
    Value parts = EMPTY_LIST;
    while (parts.size != max_splits) {
        size_t at =
            from == LEFT ? text_find(cx, text, separator, 0) : text_find_last(cx, text, separator);
        if (at == NOT_FOUND)
            break;
        Value before = text_slice(text, 0, at);
        Value after = text_slice(text, at + separator.size, text.size);
        list_append(cx, &parts, from == LEFT ? before : after);
        text = from == LEFT ? after : before;
    }
    list_append(cx, &parts, text);
    return parts;
}

Value text_split(Context *cx, Value text, Value separator, int64_t max_splits, Sides from)
{
    Value parts = is_given(separator) ? split_at(cx, text, separator, max_splits, from)
                                      : split_at_spaces(cx, text, max_splits, from);
    for (size_t i = 0; from == RIGHT && i < parts.size / 2; i++) {
        Value part = parts.items[i];
        parts.items[i] = parts.items[parts.size - 1 - i];
        parts.items[parts.size - 1 - i] = part;
    }
    return parts;
}

Value text_split_lines(Context *cx, Value text, bool keeps_ends)
{
    spend_on_scan(cx, text.size);
    Value lines = EMPTY_LIST;
    size_t start = 0;
    for (size_t at = 0, next; at < text.size; at = next) {
        next = text_next(text, at);
        if (!is_line_break(text_char_at(text, at)))
            continue;
        next += text.bytes[at] == '\r' && next < text.size && text.bytes[next] == '\n';
        list_append(cx, &lines, text_slice(text, start, keeps_ends ? next : at));
        start = next;
    }
    if (start < text.size)
        list_append(cx, &lines, text_slice(text, start, text.size));
    return lines;
}

/* ---- Replacing ---- */

Value text_replace(Context *cx, Value text, Value old, Value replacement, int64_t max_count)
{
    Value result = EMPTY_STRING;
    size_t copied = 0, from = 0;
    for (int64_t n = 0; n != max_count && from <= text.size; n++) {
        size_t at = text_find(cx, text, old, from);
        if (at == NOT_FOUND)
            break;
        text_append(cx, &result, text_slice(text, copied, at));
        text_append(cx, &result, replacement);
        copied = at + old.size;
        from = old.size ? copied : text_next(text, at);
    }
    Value rest = text_slice(text, copied, text.size);
    rest.flags &= ~IS_MARKUP;
    if (!result.size)
        return rest;
    text_append(cx, &result, rest);
    return result;
}

Value text_escape(Context *cx, Value text)
{
    static const char *const entities[128] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    if (text.flags & IS_MARKUP)
        return text;
    spend_on_scan(cx, text.size);
    Value result = EMPTY_STRING;
    size_t copied = 0;
    for (size_t at = 0; at < text.size; at++) {
        guchar byte = text.bytes[at];
        if (byte >= G_N_ELEMENTS(entities) || !entities[byte])
            continue;
        text_append(cx, &result, text_slice(text, copied, at));
        text_append_plain(cx, &result, entities[byte]);
        copied = at + 1;
    }
    text_append(cx, &result, text_slice(text, copied, text.size));
    result.flags |= IS_MARKUP;
    return result;
}

/* ---- Case ---- */

static bool is_cased(gunichar c)
{
    return g_unichar_islower(c) || g_unichar_isupper(c) || g_unichar_istitle(c);
}

static void append_in_case(Context *cx, Value *result, Value text, size_t at, Case wanted)
{
    gunichar c = text_char_at(text, at);
    Mark mark = text_mark_at(text, at);
    size_t next = text_next(text, at);
    if (c < 0x80) {
        text_append_char(cx, result, wanted == LOWER ? g_ascii_tolower(c) : g_ascii_toupper(c),
                         mark);
    } else if (c == CAPITAL_SIGMA && wanted == LOWER) {
        bool ends_word = at > 0 && is_cased(text_char_at(text, text_previous(text, at))) &&
                         !(next < text.size && is_cased(text_char_at(text, next)));
        text_append_char(cx, result, ends_word ? FINAL_SIGMA : SMALL_SIGMA, mark);
    } else if (wanted == CAPITALIZED && g_unichar_istitle(g_unichar_totitle(c))) {
        text_append_char(cx, result, g_unichar_totitle(c), mark);
    } else {
        /* One character may become several, as ß becomes SS, or Ss at the start of a word. */
        spend(cx, 16);
        char *changed =
            (wanted == LOWER ? g_utf8_strdown : g_utf8_strup)(text.bytes + at, next - at);
        char bytes[32];
        g_strlcpy(bytes, changed, sizeof bytes);
        g_free(changed);
        for (char *each = bytes + 1; wanted == CAPITALIZED && *each; each++)
            *each = g_ascii_tolower(*each);
        text_append(cx, result, string_value(bytes, strlen(bytes), mark));
    }
}

static Case case_at(Value text, size_t at, Case wanted)
{
    if (wanted == LOWER || wanted == UPPER)
        return wanted;
    gunichar before = at ? text_char_at(text, text_previous(text, at)) : ' ';
    if (wanted == CAPITALIZED)
        return at ? LOWER : CAPITALIZED;
    if (wanted == PYTHON_TITLE)
        return is_cased(before) ? LOWER : CAPITALIZED;
    bool is_opening = before && before < 0x80 && strchr("-({[<", (int)before);
    return is_opening || char_is_space(before) ? UPPER : LOWER;
}

Value text_change_case(Context *cx, Value text, Case wanted)
{
    Value result = EMPTY_STRING;
    for (size_t at = 0; at < text.size; at = text_next(text, at))
        append_in_case(cx, &result, text, at, case_at(text, at, wanted));
    result.flags |= text.flags & IS_MARKUP;
    return result;
}

bool text_has_case(Context *cx, Value text, Case wanted)
{
    spend(cx, text.size);
    bool has_letters = false;
    for (size_t at = 0; at < text.size; at = text_next(text, at)) {
        gunichar c = text_char_at(text, at);
        if (is_cased(c) && !(wanted == LOWER ? g_unichar_islower(c) : g_unichar_isupper(c)))
            return false;
        has_letters |= is_cased(c);
    }
    return has_letters;
}
