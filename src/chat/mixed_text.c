/* Text in which each byte is either trusted or plain. */
#include "chat/mixed_text.h"

#include <string.h>

enum { FIRST_SIZE_BYTES = 255 }; /* most turns then need no reallocation */

HpMixedText hp_mixed_text_new(void)
{
    return (HpMixedText){g_string_sized_new(FIRST_SIZE_BYTES),
                         g_string_sized_new(FIRST_SIZE_BYTES)};
}

void hp_mixed_text_clear(HpMixedText *text)
{
    g_string_free(text->bytes, TRUE);
    g_string_free(text->is_trusted, TRUE);
}

void hp_mixed_text_empty(HpMixedText *text)
{
    g_string_truncate(text->bytes, 0);
    g_string_truncate(text->is_trusted, 0);
}

void hp_mixed_text_append(HpMixedText *text, const char *more, bool is_trusted)
{
    g_autofree char *repaired =
        g_utf8_validate(more, -1, NULL) ? NULL : g_utf8_make_valid(more, -1);
    g_string_append(text->bytes, repaired ? repaired : more);
    hp_mixed_text_mark(text, is_trusted);
}

void hp_mixed_text_mark(HpMixedText *text, bool is_trusted)
{
    size_t n_marked = text->is_trusted->len;
    g_string_set_size(text->is_trusted, text->bytes->len);
    memset(text->is_trusted->str + n_marked, is_trusted, text->bytes->len - n_marked);
}

void hp_mixed_text_truncate(HpMixedText *text, size_t size_bytes)
{
    g_string_truncate(text->bytes, size_bytes);
    g_string_truncate(text->is_trusted, size_bytes);
}

HpMixedText hp_mixed_text_slice(const HpMixedText *text, size_t start, size_t end)
{
    return (HpMixedText){g_string_new_len(text->bytes->str + start, (gssize)(end - start)),
                         g_string_new_len(text->is_trusted->str + start, (gssize)(end - start))};
}

gssize hp_mixed_text_find_trusted(const HpMixedText *text, size_t start, const char *markup)
{
    const char *bytes = text->bytes->str, *end = bytes + text->bytes->len;
    size_t size = strlen(markup);
    for (const char *at = bytes + start; (at = memmem(at, (size_t)(end - at), markup, size)); at++)
        if (!memchr(text->is_trusted->str + (at - bytes), false, size))
            return at - bytes;
    return -1;
}
