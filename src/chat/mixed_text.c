/* Text in which each byte is either trusted or plain. */
#include "chat/mixed_text.h"

#include <string.h>

HpMixedText hp_mixed_text_new(void)
{
    return (HpMixedText){g_string_new(NULL), g_string_new(NULL)};
}

void hp_mixed_text_clear(HpMixedText *text)
{
    g_string_free(text->bytes, TRUE);
    g_string_free(text->is_trusted, TRUE);
}

void hp_mixed_text_append(HpMixedText *text, const char *more, gssize size_bytes, bool is_trusted)
{
    g_autofree char *valid = g_utf8_make_valid(more, size_bytes);
    g_string_append(text->bytes, valid);
    hp_mixed_text_mark(text, is_trusted);
}

void hp_mixed_text_mark(HpMixedText *text, bool is_trusted)
{
    size_t n_marked = text->is_trusted->len;
    g_string_set_size(text->is_trusted, text->bytes->len);
    memset(text->is_trusted->str + n_marked, is_trusted, text->bytes->len - n_marked);
}
