#include "env/swe/expert.h"

#include "env/swe/diff.h"

#include <string.h>

/* One word of bash, on one line. */
static char *quoted_dup(const char *text)
{
    if (g_regex_match_simple("\\A[A-Za-z0-9_./-]+\\z", text, G_REGEX_RAW, 0))
        return g_strdup(text);
    bool is_utf8 = g_utf8_validate(text, -1, NULL);
    GString *word = g_string_new("$'");
    for (const char *at = text; *at; at++) {
        if (*at == '\n')
            g_string_append(word, "\\n");
        else if (g_ascii_iscntrl(*at) || (!is_utf8 && !g_ascii_isprint(*at)))
            g_string_append_printf(word, "\\x%02x", (unsigned char)*at);
        else
            g_string_append_printf(word, "%s%c", strchr("\\'", *at) ? "\\" : "", *at);
    }
    g_string_append_c(word, '\'');
    if (!strchr(word->str, '\\'))
        g_string_erase(word, 0, 1);
    return g_string_free(word, FALSE);
}

static void add_look_take(char **looks, char *look)
{
    size_t n = g_strv_length(looks);
    if (n < HP_SWE_MAX_LOOKS && !g_strv_contains((const char **)looks, look))
        looks[n] = look;
    else
        g_free(look);
}

char **hp_swe_looks_new(const char *patch)
{
    g_autoptr(GArray) hunks = hp_diff_hunks_new(patch);
    char **looks = g_new0(char *, HP_SWE_MAX_LOOKS + 1);
    for (unsigned i = 0; i < hunks->len; i++) {
        const HpHunk *hunk = &g_array_index(hunks, HpHunk, i);
        g_autofree char *path = quoted_dup(hunk->path);
        g_autofree char *name = g_strndup(hunk->heading, strcspn(hunk->heading, "("));
        g_autofree char *pattern = quoted_dup(name);
        if (g_ascii_isalpha(*name))
            add_look_take(looks, g_strdup_printf("grep -nF %s %s", pattern, path));
        if (hunk->n_lines)
            add_look_take(looks, g_strdup_printf("sed -n %u,%up %s", hunk->first_line,
                                                 hunk->first_line + hunk->n_lines - 1, path));
    }
    return looks;
}

char *hp_swe_fix_dup(const char *patch, bool resets)
{
    /* A here-string puts the last newline back. */
    g_autofree char *lines = g_strndup(patch, strlen(patch) - g_str_has_suffix(patch, "\n"));
    g_autofree char *word = quoted_dup(lines);
    return g_strconcat(
        resets ? "git reset -q --hard $(git rev-list --max-parents=0 HEAD); git clean -fdq; " : "",
        "git apply <<< ", word, NULL);
}
