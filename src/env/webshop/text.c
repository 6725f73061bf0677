#include "env/webshop/text.h"

#include <stdbool.h>
#include <string.h>

char *hp_shop_lower_dup(const char *text)
{
    /* Only for speed: a catalogue is gigabytes, nearly all of it ASCII. */
    return g_str_is_ascii(text) ? g_ascii_strdown(text, -1) : g_utf8_strdown(text, -1);
}

char *hp_shop_number_dup(double value)
{
    enum { MAX_PLACES = 40, MAX_WHOLE_DIGITS = 310 };
    char text[MAX_WHOLE_DIGITS + MAX_PLACES + 2], format[16];
    for (int places = 1; places <= MAX_PLACES; places++) {
        g_snprintf(format, sizeof format, "%%.%df", places);
        if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, format, value), NULL) == value)
            break;
    }
    return g_strdup(text);
}
