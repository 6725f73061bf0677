/* Unicode normalisation form C, as the tokenizers library computes it. */
#include "chat/nfc.h"

#include <glib.h>
#include <stdbool.h>

/* GLib's cost is quadratic in the length of what it is given, so it gets one letter and its marks
 * at a time, and no more marks than this. Unicode's stream-safe text allows 30. */
enum { MAX_CLUSTER_BYTES = 1024 };

/* The library normalises by Unicode 9, where these later marks and composites are inert. */
static const struct {
    gunichar first, last;
} inert[] = {
    {0x07FD, 0x07FD},   {0x0897, 0x089F},   {0x08CA, 0x08D3},   {0x09FE, 0x09FE},
    {0x0C3C, 0x0C3C},   {0x0D3B, 0x0D3C},   {0x0EBA, 0x0EBA},   {0x1715, 0x1715},
    {0x1ABF, 0x1AFF},   {0x1DF6, 0x1DFA},   {0xA82C, 0xA82C},   {0x105C0, 0x105F3},
    {0x10D24, 0x10D6D}, {0x10EAB, 0x10F85}, {0x11070, 0x11070}, {0x1133B, 0x1133B},
    {0x11380, 0x113FF}, {0x1145E, 0x1145E}, {0x11839, 0x11A99}, {0x11D42, 0x11F42},
    {0x16100, 0x1613F}, {0x16D40, 0x16D7F}, {0x16FF0, 0x16FF1}, {0x1E08F, 0x1E6FF},
};

static bool is_inert(gunichar c)
{
    for (size_t i = 0; i < G_N_ELEMENTS(inert) && c >= inert[i].first; i++)
        if (c <= inert[i].last)
            return true;
    return false;
}

/* Whether normalising may join or swap `c` with what comes before it. */
static bool attaches(gunichar c)
{
    bool is_hangul_vowel_or_final = c >= 0x1161 && c <= 0x11C2;
    return (g_unichar_ismark(c) || is_hangul_vowel_or_final) && !is_inert(c);
}

char *hp_nfc_dup(const char *text, size_t size_bytes)
{
    GString *result = g_string_sized_new(size_bytes);
    for (const char *limit = text + size_bytes; text < limit;) {
        bool fixed = is_inert(g_utf8_get_char(text));
        const char *end = g_utf8_next_char(text);
        while (!fixed && end < limit && end - text < MAX_CLUSTER_BYTES &&
               attaches(g_utf8_get_char(end)))
            end = g_utf8_next_char(end);
        if (fixed || end - text == 1) {
            g_string_append_len(result, text, end - text);
        } else {
            g_autofree char *cluster = g_utf8_normalize(text, end - text, G_NORMALIZE_NFC);
            g_string_append(result, cluster);
        }
        text = end;
    }
    return g_string_free(result, FALSE);
}
