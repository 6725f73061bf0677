#include "base/invisible.h"

#include <glib.h>
#include <stdbool.h>

enum { ZERO_WIDTH_NON_JOINER = 0x200C, ZERO_WIDTH_JOINER = 0x200D };

/* Emoji, and scripts such as Persian, are written with joiners between their characters. */
static bool is_invisible(gunichar letter, gunichar previous)
{
    if (letter == ZERO_WIDTH_NON_JOINER || letter == ZERO_WIDTH_JOINER)
        return previous < 0x80 || !g_unichar_isgraph(previous);
    GUnicodeType type = g_unichar_type(letter);
    return (type == G_UNICODE_CONTROL && letter != '\n' && letter != '\t') ||
           type == G_UNICODE_FORMAT || type == G_UNICODE_LINE_SEPARATOR ||
           type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

static void append_spelt(GString *out, gunichar letter)
{
    g_string_append_printf(out,
                           letter <= 0xFF     ? "\\x%02x"
                           : letter <= 0xFFFF ? "\\u%04x"
                                              : "\\U%08x",
                           letter);
}

static void append_json_escape(GString *out, gunichar letter)
{
    g_autofree gunichar2 *units = g_ucs4_to_utf16(&letter, 1, NULL, NULL, NULL);
    for (const gunichar2 *unit = units; *unit; unit++)
        g_string_append_printf(out, "\\u%04x", *unit);
}

static char *replaced_dup(const char *text, void (*append)(GString *, gunichar))
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(NULL);
    gunichar previous = 0;
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar letter = g_utf8_get_char(at);
        if (is_invisible(letter, previous))
            append(out, letter);
        else
            g_string_append_unichar(out, letter);
        previous = letter;
    }
    return g_string_free(out, FALSE);
}

char *hp_invisible_spell_dup(const char *text)
{
    return replaced_dup(text, append_spelt);
}

char *hp_invisible_escape_json_dup(const char *json)
{
    return replaced_dup(json, append_json_escape);
}
