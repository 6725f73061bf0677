#include "env/swe/report.h"

#include <stdbool.h>
#include <string.h>

#define STATUS_LETTERS "PXSF"

struct HpSweReport {
    /* Names -> HpTestStatus: as the driver gave them, and as SWE-bench's log parsers change them.
     */
    GHashTable *tests, *aliases;
};

static void note_take(GHashTable *table, char *name, HpTestStatus status)
{
    int earlier = GPOINTER_TO_INT(g_hash_table_lookup(table, name));
    g_hash_table_insert(table, name, GINT_TO_POINTER(MAX(earlier, (int)status)));
}

/* "test_a[/long/path/file]" becomes "test_a[/file]". NULL for any other name. */
static char *without_folders_dup(const char *name)
{
    const char *parameter = strchr(name, '[');
    if (!parameter || parameter[1] != '/' || parameter[2] == '/' || strchr(parameter, '*'))
        return NULL;
    return g_strdup_printf("%.*s[%s", (int)(parameter - name), name, strrchr(parameter, '/'));
}

/* Python 3.11 began to repeat a method after its class, as in "test_a (m.C.test_a)". */
static char *without_repeat_dup(const char *name)
{
    g_autofree char *repeat = g_strdup_printf(".%.*s)", (int)strcspn(name, " "), name);
    return g_str_has_suffix(name, repeat)
               ? g_strdup_printf("%.*s)", (int)(strlen(name) - strlen(repeat)), name)
               : NULL;
}

static char *with_numbered_buttons_dup(const char *name)
{
    GString *numbered = g_string_new(name);
    guint n_changes = g_string_replace(numbered, "MouseButton.LEFT", "1", 0) +
                      g_string_replace(numbered, "MouseButton.RIGHT", "3", 0);
    return g_string_free(numbered, n_changes == 0);
}

static void add_result(HpSweReport *report, const char *name, HpTestStatus status)
{
    note_take(report->tests, g_strdup(name), status);
    /* The parsers for pytest stop at a space. */
    g_autofree char *word = g_strndup(name, strstr(name, "::") ? strcspn(name, " ") : strlen(name));
    char *aliases[] = {g_strdup(word), without_folders_dup(word), without_repeat_dup(name),
                       with_numbered_buttons_dup(word)};
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++)
        if (aliases[i])
            note_take(report->aliases, aliases[i], status);
}

HpSweReport *hp_swe_report_new(const char *output)
{
    HpSweReport *report = g_new(HpSweReport, 1);
    *report = (HpSweReport){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_autofree char *lines = g_strdup(output);
    char *rest = lines;
    const char *key = strsep(&rest, "\n");
    for (char *line = NULL; *key && (line = strsep(&rest, "\n"));) {
        const char *result = g_str_has_prefix(g_strchomp(line), key) ? line + strlen(key) : "";
        size_t status =
            result[0] == ' ' ? strcspn(STATUS_LETTERS, (char[]){result[1], 0}) : HP_TEST_MISSING;
        if (status < HP_TEST_MISSING && result[2] == ' ')
            add_result(report, result + 3, (HpTestStatus)status);
    }
    return report;
}

void hp_swe_report_free(HpSweReport *report)
{
    if (!report)
        return;
    g_hash_table_unref(report->tests);
    g_hash_table_unref(report->aliases);
    g_free(report);
}

static bool is_cut_in_a_parameter(const char *name)
{
    int depth = 0;
    for (; *name; name++)
        depth += (*name == '[') - (*name == ']');
    return depth > 0;
}

HpTestStatus hp_swe_report_get(const HpSweReport *report, const char *name)
{
    void *status = NULL;
    if (g_hash_table_lookup_extended(report->tests, name, NULL, &status) ||
        g_hash_table_lookup_extended(report->aliases, name, NULL, &status))
        return (HpTestStatus)GPOINTER_TO_INT(status);
    int worst = -1;
    GHashTableIter tests;
    g_hash_table_iter_init(&tests, report->tests);
    bool is_prefix = is_cut_in_a_parameter(name);
    for (void *test = NULL; is_prefix && g_hash_table_iter_next(&tests, &test, &status);)
        if (g_str_has_prefix(test, name))
            worst = MAX(worst, GPOINTER_TO_INT(status));
    return worst < 0 ? HP_TEST_MISSING : (HpTestStatus)worst;
}

size_t hp_swe_report_count(const HpSweReport *report, const char *part, HpTestStatus status)
{
    size_t n_tests = 0;
    GHashTableIter tests;
    g_hash_table_iter_init(&tests, report->tests);
    for (void *test = NULL, *own = NULL; g_hash_table_iter_next(&tests, &test, &own);)
        n_tests += strstr(test, part) && GPOINTER_TO_INT(own) == (int)status;
    return n_tests;
}
