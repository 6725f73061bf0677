/* A tokenizer's normaliser. No supported step deletes text or writes ASCII, so none can turn a
 * message into a tag that chat.c would have escaped. */
#include "chat/normalizer.h"

#include "chat/nfc.h"

#include <string.h>

bool hp_step_replaces(const json_t *step, const char *kind, const char *pattern,
                      const char *content)
{
    return g_strcmp0(hp_json_get_string(step, "type"), "Replace") == 0 &&
           g_strcmp0(hp_json_get_string(json_object_get(step, "pattern"), kind), pattern) == 0 &&
           g_strcmp0(hp_json_get_string(step, "content"), content) == 0;
}

bool hp_step_refuse(const char *stage, const json_t *step, GError **error)
{
    g_autofree char *whole = json_dumps(step, JSON_ENCODE_ANY);
    g_autofree char *start = g_strndup(whole ? whole : "null", 200);
    g_autofree char *shown = g_utf8_make_valid(start, -1);
    return hp_fail(error, HP_ERROR_UNSUPPORTED, "the %s %s is not supported", stage, shown);
}

static bool read_step(const json_t *step, HpNormalizer *out, GError **error)
{
    const char *type = hp_json_get_string(step, "type");
    const json_t *steps = json_object_get(step, "normalizers");
    bool has_prefix = out->prepends || out->doubles_leading_space;
    if (g_strcmp0(type, "Sequence") == 0 && json_is_array(steps)) {
        for (size_t i = 0; i < json_array_size(steps); i++)
            if (!read_step(json_array_get(steps, i), out, error))
                return false;
    } else if (g_strcmp0(type, "NFC") == 0) {
        out->nfc = true;
    } else if (hp_step_replaces(step, "String", " ", HP_METASPACE)) {
        out->replaces_spaces = true;
    } else if (!has_prefix && g_strcmp0(type, "Prepend") == 0 &&
               g_strcmp0(hp_json_get_string(step, "prepend"), HP_METASPACE) == 0) {
        out->prepends = true;
    } else if (!has_prefix && out->replaces_spaces &&
               hp_step_replaces(step, "Regex", "\\A" HP_METASPACE, HP_METASPACE HP_METASPACE)) {
        out->doubles_leading_space = true;
    } else {
        return hp_step_refuse("normalizer", step, error);
    }
    return true;
}

bool hp_normalizer_read(const json_t *description, HpNormalizer *out, GError **error)
{
    *out = (HpNormalizer){0};
    return !description || json_is_null(description) || read_step(description, out, error);
}

bool hp_normalizer_is_identity(const HpNormalizer *normalizer)
{
    return !normalizer->nfc && !normalizer->replaces_spaces && !normalizer->prepends;
}

void hp_append_metaspaced(GString *out, const char *text, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++) {
        if (text[i] == ' ')
            g_string_append(out, HP_METASPACE);
        else
            g_string_append_c(out, text[i]);
    }
}

void hp_normalizer_apply(const HpNormalizer *normalizer, const char *text, size_t size_bytes,
                         bool is_start, GString *out)
{
    g_autofree char *composed = normalizer->nfc ? hp_nfc_dup(text, size_bytes) : NULL;
    const char *normal = composed ? composed : text;
    size_t size = composed ? strlen(composed) : size_bytes;
    if (size == 0)
        return;
    bool starts_with_space = *normal == ' ' || g_str_has_prefix(normal, HP_METASPACE);
    if (is_start &&
        (normalizer->prepends || (normalizer->doubles_leading_space && starts_with_space)))
        g_string_append(out, HP_METASPACE);
    if (normalizer->replaces_spaces)
        hp_append_metaspaced(out, normal, size);
    else
        g_string_append_len(out, normal, (gssize)size);
}
