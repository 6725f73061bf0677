#include "base/spaces.h"

#include <string.h>

bool hp_is_python_space(gunichar c)
{
    return g_unichar_isspace(c) || c == '\v' || (c >= 0x1C && c <= 0x1F) || c == 0x85;
}

char *hp_python_stripped_dup(const char *text)
{
    while (hp_is_python_space(g_utf8_get_char(text)))
        text = g_utf8_next_char(text);
    const char *end = text + strlen(text);
    while (end > text && hp_is_python_space(g_utf8_get_char(g_utf8_prev_char(end))))
        end = g_utf8_prev_char(end);
    return g_strndup(text, (size_t)(end - text));
}
