#include "report/html.h"

#include "recipe/public.h"

#include <stdio.h>
#include <sys/stat.h>

/* How page.html begins, in every version. */
#define SIGNATURE "<!doctype html>\n<!-- hairpin report -->\n"
#define DATA "@DATA@"

/* The build makes these of the files in report/page/. */
extern const char hp_report_markup[], hp_report_style[], hp_report_script[];

/* Puts the text in place of @NAME@, and its digest, which the page's policy asks for, in place of
 * @NAME_SHA256@. */
static void fill(GString *page, const char *name, const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size = sizeof digest;
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size);
    g_autofree char *encoded = g_base64_encode(digest, size);
    g_autofree char *digest_mark = g_strdup_printf("@%s_SHA256@", name);
    g_autofree char *text_mark = g_strdup_printf("@%s@", name);
    g_string_replace(page, digest_mark, encoded, 1);
    g_string_replace(page, text_mark, text, 1);
}

static GString *page_new(void)
{
    GString *page = g_string_new(hp_report_markup);
    g_assert(g_str_has_prefix(page->str, SIGNATURE));
    fill(page, "STYLE", hp_report_style);
    fill(page, "SCRIPT", hp_report_script);
    return page;
}

GString *hp_report_head_new(void)
{
    GString *page = page_new();
    return g_string_truncate(page, (size_t)(strstr(page->str, DATA) - page->str));
}

char *hp_report_tail_dup(void)
{
    g_autoptr(GString) page = page_new();
    return g_strdup(strstr(page->str, DATA) + strlen(DATA));
}

/* Within a script element, only "<" can begin anything but text. */
static int append_escaped(const char *json, size_t size_bytes, void *text)
{
    const char *end = json + size_bytes;
    for (const char *at = NULL; (at = memchr(json, '<', (size_t)(end - json))); json = at + 1)
        g_string_append(g_string_append_len(text, json, at - json), "\\u003c");
    g_string_append_len(text, json, end - json);
    return 0;
}

void hp_report_append_json(GString *text, const json_t *value)
{
    g_autoptr(json_t) public = hp_public_json_new(value);
    json_dump_callback(public, append_escaped, text, JSON_COMPACT | JSON_REAL_PRECISION(7));
}

static bool is_report(const char *path)
{
    char start[sizeof SIGNATURE] = "";
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    size_t n_read = fread(start, 1, strlen(SIGNATURE), file);
    fclose(file);
    return n_read > 0 && g_str_equal(start, SIGNATURE);
}

bool hp_report_check_path(const char *path, GError **error)
{
    struct stat status;
    if (lstat(path, &status) != 0 && !g_str_has_suffix(path, "/"))
        return true;
    if (g_str_has_suffix(path, "/") || !S_ISREG(status.st_mode))
        return hp_fail(error, HP_ERROR_USAGE, "%s is not a plain file: name one with --out", path);
    return status.st_size == 0 || is_report(path) ||
           hp_fail(error, HP_ERROR_USAGE,
                   "%s exists, and is not a report: remove it, or name another file with --out",
                   path);
}
