#include "env/searchqa/answer.h"

#include "base/spaces.h"
#include "env/data/terms.h"

#include <string.h>

char *hp_qa_one_line_dup(const char *text)
{
    GString *line = g_string_new(NULL);
    bool follows_space = false;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        if (!hp_is_python_space(c) && follows_space && line->len)
            g_string_append_c(line, ' ');
        follows_space = hp_is_python_space(c);
        if (!follows_space)
            g_string_append_unichar(line, c);
    }
    return g_string_free(line, FALSE);
}

static void blank_articles(char *text)
{
    while (*text) {
        char *end = text;
        while (g_unichar_isalnum(g_utf8_get_char(end)))
            end = g_utf8_next_char(end);
        size_t n = (size_t)(end - text);
        if (n && (!strncmp(text, "an", n) || (n == 3 && !strncmp(text, "the", n))))
            memset(text, ' ', n);
        text = n ? end : g_utf8_next_char(text);
    }
}

char *hp_qa_normal_dup(const char *text)
{
    g_autofree char *lower = g_utf8_strdown(text, -1);
    char *kept = lower;
    for (const char *at = lower; *at; at++)
        if (!g_ascii_ispunct(*at))
            *kept++ = *at;
    *kept = '\0';
    blank_articles(lower);
    return hp_qa_one_line_dup(lower);
}

bool hp_qa_is_right(const char *answer, char *const *golden)
{
    g_autofree char *given = hp_qa_normal_dup(answer);
    for (; *given && *golden; golden++) {
        g_autofree char *wanted = hp_qa_normal_dup(*golden);
        if (g_str_equal(given, wanted))
            return true;
    }
    return false;
}

bool hp_qa_words_part(const char *text, const char *at)
{
    if (at == text || !*at)
        return true;
    gunichar before = g_utf8_get_char(g_utf8_prev_char(at)), after = g_utf8_get_char(at);
    bool ends_word = !g_unichar_isalnum(before) && !g_unichar_ismark(before);
    return !g_unichar_ismark(after) && (ends_word || !g_unichar_isalnum(after) ||
                                        hp_is_unspaced(before) || hp_is_unspaced(after));
}

bool hp_qa_holds_answer(const char *text, char *const *golden)
{
    g_autofree char *normal = hp_qa_normal_dup(text);
    for (; *golden; golden++) {
        g_autofree char *wanted = hp_qa_normal_dup(*golden);
        for (const char *at = normal; *wanted && (at = strstr(at, wanted)); at++)
            if (hp_qa_words_part(normal, at) && hp_qa_words_part(normal, at + strlen(wanted)))
                return true;
    }
    return false;
}
