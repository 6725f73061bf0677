#include "env/data/terms.h"

#include "env/data/porter.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WORD_CHARS = 255, /* Lucene cuts a longer word into pieces */
    MAX_UTF8_BYTES = 4,
    ZERO_WIDTH_SPACE = 0x200B,
    ZERO_WIDTH_JOINER = 0x200D,
};

typedef enum {
    SEPARATOR = 0,
    LETTER = 1 << 0,
    DIGIT = 1 << 1,
    KATAKANA = 1 << 2,
    UNDERSCORE = 1 << 3,
    IDEOGRAPH = 1 << 4,
    PICTOGRAPH = 1 << 5,
    MARK = 1 << 6, /* sticks to the character before it */
} Class;

typedef struct {
    gunichar first, last;
} Range;

static const Range PICTOGRAPHS[] = {
    {0xA9, 0xA9},       {0xAE, 0xAE},     {0x203C, 0x203C}, {0x2049, 0x2049}, {0x2122, 0x2122},
    {0x2139, 0x2139},   {0x2194, 0x2199}, {0x21A9, 0x21AA}, {0x231A, 0x231B}, {0x23E9, 0x23FA},
    {0x25AA, 0x25AB},   {0x25B6, 0x25B6}, {0x25C0, 0x25C0}, {0x25FB, 0x25FE}, {0x2600, 0x2605},
    {0x2607, 0x2612},   {0x2614, 0x2685}, {0x2690, 0x2705}, {0x2708, 0x2712}, {0x2714, 0x2714},
    {0x2716, 0x2716},   {0x271D, 0x271D}, {0x2721, 0x2721}, {0x2728, 0x2728}, {0x2733, 0x2734},
    {0x2744, 0x2744},   {0x2747, 0x2747}, {0x274C, 0x274C}, {0x274E, 0x274E}, {0x2753, 0x2755},
    {0x2757, 0x2757},   {0x2763, 0x2767}, {0x2795, 0x2797}, {0x27A1, 0x27A1}, {0x27B0, 0x27B0},
    {0x27BF, 0x27BF},   {0x2B05, 0x2B07}, {0x2B1B, 0x2B1C}, {0x2B50, 0x2B50}, {0x2B55, 0x2B55},
    {0x1F000, 0x1FAFF},
};

/* Sorted. */
static const char *const STOP_WORDS[] = {
    "a",   "an",    "and",  "are",   "as",    "at",   "be",   "but", "by",  "for",  "if",
    "in",  "into",  "is",   "it",    "no",    "not",  "of",   "on",  "or",  "such", "that",
    "the", "their", "then", "there", "these", "they", "this", "to",  "was", "will", "with",
};

static int compare_word(const void *word, const void *entry)
{
    return strcmp(word, *(const char *const *)entry);
}

bool hp_is_stop_word(const char *lowered_word)
{
    return bsearch(lowered_word, STOP_WORDS, G_N_ELEMENTS(STOP_WORDS), sizeof *STOP_WORDS,
                   compare_word);
}

static int compare_range(const void *character, const void *entry)
{
    gunichar c = *(const gunichar *)character;
    const Range *range = entry;
    return (c > range->last) - (c < range->first);
}

static Class classify_beyond_ascii(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);
    if (g_unichar_ismark(c) || (type == G_UNICODE_FORMAT && c != ZERO_WIDTH_SPACE) || c == 0xFF9E ||
        c == 0xFF9F || (c >= 0x1F3FB && c <= 0x1F3FF))
        return MARK;
    if (bsearch(&c, PICTOGRAPHS, G_N_ELEMENTS(PICTOGRAPHS), sizeof *PICTOGRAPHS, compare_range))
        return PICTOGRAPH;
    GUnicodeScript script = g_unichar_get_script(c);
    if (script == G_UNICODE_SCRIPT_HAN || script == G_UNICODE_SCRIPT_HIRAGANA)
        return IDEOGRAPH;
    if (script == G_UNICODE_SCRIPT_KATAKANA || c == 0x30FC || c == 0xFF70) /* long-vowel marks */
        return KATAKANA;
    if (g_unichar_isalpha(c) || type == G_UNICODE_LETTER_NUMBER || (c >= 0x24B6 && c <= 0x24E9))
        return LETTER;
    return type == G_UNICODE_DECIMAL_NUMBER ? DIGIT : SEPARATOR;
}

static Class classify(const char *at)
{
    if (*at & 0x80)
        return classify_beyond_ascii(g_utf8_get_char(at));
    if (g_ascii_isalpha(*at))
        return LETTER;
    if (g_ascii_isdigit(*at))
        return DIGIT;
    return *at == '_' ? UNDERSCORE : SEPARATOR;
}

/* The classes that this punctuation joins when it stands between two of a kind. */
static unsigned joined_by(gunichar c)
{
    if (c == '.' || c == '\'' || c == 0x2018 || c == 0x2019)
        return LETTER | DIGIT;
    if (c == ':' || c == 0xB7 || c == 0xFF1A)
        return LETTER;
    if (c == ',' || c == ';' || c == 0xFF0C || c == 0xFF1B || c == 0x2044)
        return DIGIT;
    return 0;
}

/* The classes that may directly follow this one in a word. */
static unsigned followers(Class class)
{
    if (class & (LETTER | DIGIT))
        return LETTER | DIGIT | UNDERSCORE;
    if (class == KATAKANA)
        return KATAKANA | UNDERSCORE;
    return class == UNDERSCORE ? LETTER | DIGIT | KATAKANA | UNDERSCORE : 0;
}

static const char *skip_with_marks(const char *at)
{
    do
        at = g_utf8_next_char(at);
    while ((*at & 0x80) && classify(at) == MARK);
    return at;
}

/* The end of the word that starts at `at`. */
static const char *word_end(const char *at)
{
    for (Class class = classify(at), next;; class = next) {
        at = skip_with_marks(at);
        next = classify(at);
        if (next & followers(class))
            continue;
        if (class == PICTOGRAPH && next == PICTOGRAPH &&
            g_utf8_get_char(g_utf8_prev_char(at)) == ZERO_WIDTH_JOINER)
            continue;
        if (!(joined_by(g_utf8_get_char(at)) & class) || classify(skip_with_marks(at)) != class)
            return at;
        at = skip_with_marks(at);
        next = class;
    }
}

static void encode(const gunichar *chars, size_t n_chars, char *text)
{
    for (size_t i = 0; i < n_chars; i++) {
        if (chars[i] < 0x80)
            *text++ = (char)chars[i];
        else
            text += g_unichar_to_utf8(chars[i], text);
    }
    *text = '\0';
}

/* Visits the term, if any, of the word at `at`, and returns how far that got towards `end`. */
static const char *visit_word(const char *at, const char *end, HpTermVisit *visit, void *context)
{
    gunichar chars[MAX_WORD_CHARS];
    size_t n = 0;
    unsigned classes = 0;
    for (; at < end && n < MAX_WORD_CHARS; at = g_utf8_next_char(at)) {
        classes |= classify(at);
        chars[n++] = *at & 0x80 ? g_unichar_tolower(g_utf8_get_char(at))
                                : (gunichar)(g_ascii_isupper(*at) ? *at | 0x20 : *at);
    }
    if (!(classes & ~(unsigned)(UNDERSCORE | MARK)))
        return at;
    if (n > 2 && chars[n - 1] == 's' && (chars[n - 2] == '\'' || chars[n - 2] == 0x2019))
        n -= 2;
    char term[MAX_WORD_CHARS * MAX_UTF8_BYTES + 1];
    encode(chars, n, term);
    if (!hp_is_stop_word(term)) {
        encode(chars, hp_porter_stem(chars, n), term);
        visit(term, context);
    }
    return at;
}

void hp_terms_visit(const char *text, HpTermVisit *visit, void *context)
{
    while (*text) {
        if (!(classify(text) & ~(unsigned)MARK)) {
            text = g_utf8_next_char(text);
            continue;
        }
        for (const char *end = word_end(text); text < end;)
            text = visit_word(text, end, visit, context);
    }
}

static void collect(const char *term, void *builder)
{
    g_strv_builder_add(builder, term);
}

char **hp_terms_new(const char *text)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    hp_terms_visit(text, collect, builder);
    return g_strv_builder_end(builder);
}

/* ---- Plain terms ---- */

/* Korean has spaces, but its particles cling to the word before them. */
bool hp_is_unspaced(gunichar character)
{
    if (character < 0x80 || !g_unichar_isalpha(character))
        return false;
    switch (g_unichar_get_script(character)) {
    case G_UNICODE_SCRIPT_HAN:
    case G_UNICODE_SCRIPT_HIRAGANA:
    case G_UNICODE_SCRIPT_KATAKANA:
    case G_UNICODE_SCRIPT_HANGUL:
    case G_UNICODE_SCRIPT_THAI:
    case G_UNICODE_SCRIPT_LAO:
    case G_UNICODE_SCRIPT_KHMER:
    case G_UNICODE_SCRIPT_MYANMAR:
        return true;
    default:
        return character == 0x30FC; /* the long-vowel mark */
    }
}

/* Soft hyphens, joiners and marks of direction are left out. */
static char *folded_dup(const char *text)
{
    if (g_str_is_ascii(text))
        return g_ascii_strdown(text, -1);
    g_autoptr(GString) visible = g_string_new(NULL);
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        if (c == ZERO_WIDTH_SPACE || g_unichar_type(c) != G_UNICODE_FORMAT)
            g_string_append_unichar(visible, c);
    }
    g_autofree char *composed = g_utf8_normalize(visible->str, -1, G_NORMALIZE_NFKC);
    return g_utf8_casefold(composed, -1);
}

static bool is_plain_word_part(const char *at)
{
    gunichar c = g_utf8_get_char(at);
    return c < 0x80 ? g_ascii_isalnum(*at)
                    : g_unichar_ismark(c) || (g_unichar_isalnum(c) && !hp_is_unspaced(c));
}

static void visit_range(char *start, char *end, HpTermVisit *visit, void *context)
{
    char after = *end;
    *end = '\0';
    visit(start, context);
    *end = after;
}

void hp_plain_terms_visit(const char *text, HpTermVisit *visit, void *context)
{
    g_autofree char *folded = folded_dup(text);
    char *unspaced_before = NULL;
    for (char *start = folded, *end = NULL; *start; start = end) {
        bool is_unspaced = hp_is_unspaced(g_utf8_get_char(start));
        bool is_word = !is_unspaced && is_plain_word_part(start);
        end = g_utf8_next_char(start);
        while (is_unspaced ? g_unichar_ismark(g_utf8_get_char(end))
                           : is_word && is_plain_word_part(end))
            end = g_utf8_next_char(end);
        if (is_unspaced && unspaced_before)
            visit_range(unspaced_before, end, visit, context);
        if (is_unspaced || is_word)
            visit_range(start, end, visit, context);
        unspaced_before = is_unspaced ? start : NULL;
    }
}
