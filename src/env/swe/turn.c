#include "env/swe/turn.h"

#include <string.h>

#define FENCE "```"

/* What follows the opening line of a block, or NULL if `fence` starts none. */
static const char *block_body(const char *fence)
{
    const char *label = fence + strlen(FENCE);
    if (g_str_has_prefix(label, "mswea_bash_command"))
        label += strlen("mswea_bash_command");
    else if (g_str_has_prefix(label, "bash"))
        label += strlen("bash");
    else
        return NULL;
    label += strspn(label, " \t\r");
    return *label == '\n' ? label + 1 : NULL;
}

char *hp_swe_command_dup(const char *reply, size_t *n_blocks)
{
    g_autofree char *text = g_strdup(reply);
    *n_blocks = 0;
    if (!strchr(g_strstrip(text), '\n'))
        return *text && !g_str_has_prefix(text, FENCE) ? g_steal_pointer(&text) : NULL;
    const char *first = NULL, *end = NULL;
    for (const char *at = text; (at = strstr(at, FENCE));) {
        const char *body = block_body(at);
        const char *closing = body ? strstr(body - 1, "\n" FENCE) : NULL;
        if (body && !closing)
            break;
        if (closing && ++*n_blocks == 1) {
            first = body;
            end = MAX(body, closing - (closing[-1] == '\r'));
        }
        at = closing ? closing + 1 + strlen(FENCE) : at + 1;
    }
    return *n_blocks == 1 ? g_strndup(first, (size_t)(end - first)) : NULL;
}

bool hp_swe_is_submission(int status, const GString *output)
{
    const char *text = output->str + strspn(output->str, " \t\r\n");
    g_autofree char *line = g_strndup(text, strcspn(text, "\n"));
    return status == 0 && g_str_equal(g_strchomp(line), HP_SWE_MARKER);
}

char *hp_swe_observation_dup(const char *exception, int status, const GString *output,
                             size_t max_chars)
{
    GString *shown = g_string_new(NULL);
    if (exception)
        g_string_append_printf(shown, "<exception>%s</exception>\n", exception);
    g_string_append_printf(shown, "<returncode>%d</returncode>\n", status);
    g_autofree char *text = g_utf8_make_valid(output->str, (gssize)output->len);
    long n_chars = g_utf8_strlen(text, -1), half = (long)max_chars / 2;
    if (n_chars < (long)max_chars)
        g_string_append_printf(shown, "<output>\n%s</output>", text);
    else
        g_string_append_printf(
            shown,
            "<warning>The output is too long, so its middle is left out.</warning>\n"
            "<output_head>\n%.*s\n</output_head>\n"
            "<elided_chars>%ld</elided_chars>\n"
            "<output_tail>\n%s\n</output_tail>",
            (int)(g_utf8_offset_to_pointer(text, half) - text), text, n_chars - 2 * half,
            g_utf8_offset_to_pointer(text, n_chars - half));
    return g_string_free(shown, FALSE);
}
