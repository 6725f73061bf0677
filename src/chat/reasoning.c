#include "chat/reasoning.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define SPACES " \t\r\n"

char *hp_reasoning_trim_dup(const char *text, size_t size)
{
    if (strspn(text, SPACES) >= size)
        return NULL;
    const char *start = text + strspn(text, "\r\n"), *end = text + size;
    while (end[-1] == '\n' || end[-1] == '\r')
        end--;
    return g_strndup(start, (gsize)(end - start));
}

const char *hp_reasoning_split(const char *text, const char *open, const char *close,
                               char **reasoning)
{
    *reasoning = NULL;
    const char *start = text + strspn(text, SPACES), *end = strstr(text, close);
    bool is_opened = g_str_has_prefix(start, open);
    /* Tags further into a text are something that it talks about. */
    if (!is_opened && (!end || g_strstr_len(text, end - text, open)))
        return text;
    start = is_opened ? start + strlen(open) : text;
    end = strstr(start, close);
    const char *answer = end ? end + strlen(close) : start + strlen(start);
    *reasoning = hp_reasoning_trim_dup(start, (size_t)((end ? end : answer) - start));
    return answer + strspn(answer, "\r\n");
}
