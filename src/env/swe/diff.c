#include "env/swe/diff.h"

#include <stdlib.h>
#include <string.h>

enum { OLD_PATH = 1, NEW_PATH, FIRST_LINE, N_LINES, HEADING };

static void clear_hunk(void *data)
{
    HpHunk *hunk = data;
    g_free(hunk->path);
    g_free(hunk->heading);
}

/* Git puts an unusual name in C's quotes. */
static char *path_dup(const GMatchInfo *match)
{
    g_autofree char *name = g_match_info_fetch(match, OLD_PATH);
    if (g_str_has_prefix(name, "/dev/null")) {
        g_free(name);
        name = g_match_info_fetch(match, NEW_PATH);
    }
    name[strcspn(name, "\t\r")] = '\0';
    bool is_quoted = g_regex_match_simple("\\A\"(?:[^\"\\\\]++|\\\\.)*+\"\\z", name, 0, 0);
    if (is_quoted)
        name[strlen(name) - 1] = '\0';
    const char *slash = strchr(name, '/'), *path = slash ? slash + 1 : name;
    return is_quoted ? g_strcompress(path) : g_strdup(path);
}

static unsigned fetch_number(const GMatchInfo *match, int group, unsigned fallback)
{
    g_autofree char *digits = g_match_info_fetch(match, group);
    return digits && *digits ? (unsigned)strtoul(digits, NULL, 10) : fallback;
}

GArray *hp_diff_hunks_new(const char *diff)
{
    g_autoptr(GRegex) regex =
        g_regex_new("^(?:--- (.*)\n\\+\\+\\+ (.*)\n)?@@ -(\\d+)(?:,(\\d+))? \\S+ @@(.*)",
                    G_REGEX_MULTILINE | G_REGEX_NEWLINE_LF, 0, NULL);
    GArray *hunks = g_array_new(FALSE, FALSE, sizeof(HpHunk));
    g_array_set_clear_func(hunks, clear_hunk);
    g_autoptr(GMatchInfo) match = NULL;
    for (bool found = g_regex_match(regex, diff, 0, &match); found;
         found = g_match_info_next(match, NULL)) {
        int start = -1;
        g_match_info_fetch_pos(match, OLD_PATH, &start, NULL);
        if (start < 0 && !hunks->len)
            continue;
        char *heading = g_match_info_fetch(match, HEADING);
        HpHunk hunk = {start < 0 ? g_strdup(g_array_index(hunks, HpHunk, hunks->len - 1).path)
                                 : path_dup(match),
                       fetch_number(match, FIRST_LINE, 0), fetch_number(match, N_LINES, 1),
                       g_strstrip(heading)};
        g_array_append_val(hunks, hunk);
    }
    return hunks;
}

char **hp_diff_paths_new(const char *diff)
{
    g_autoptr(GArray) hunks = hp_diff_hunks_new(diff);
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    for (unsigned i = 0; i < hunks->len; i++) {
        const HpHunk *hunk = &g_array_index(hunks, HpHunk, i);
        if (i == 0 || !g_str_equal(hunk->path, hunk[-1].path))
            g_strv_builder_add(paths, hunk->path);
    }
    return g_strv_builder_end(paths);
}
