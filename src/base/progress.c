#include "base/progress.h"

#include "base/cluster.h"
#include "base/invisible.h"
#include "base/secrets.h"

#include <sys/ioctl.h>
#include <unistd.h>

void hp_print_text(FILE *stream, const char *prefix, const char *text)
{
    g_autofree char *trimmed = g_strchomp(hp_secrets_mask_dup(text));
    g_autofree char *spelt = hp_invisible_spell_dup(trimmed);
    g_autofree char *lead = hp_invisible_spell_dup(prefix);
    g_autoptr(GString) shown = g_string_new(lead);
    for (const char *at = spelt; *at; at++) {
        g_string_append_c(shown, *at);
        if (at[0] == '\n' && at[1] != '\n')
            g_string_append_printf(shown, "%*s", (int)strlen(lead), "");
    }
    fprintf(stream, "%s\n", shown->str);
}

/* ---- The status line ---- */

enum { LIVE_INTERVAL_US = 100 * 1000, PLAIN_INTERVAL_US = 30 * G_USEC_PER_SEC };

static struct {
    bool drawn;
    gint64 shown_us;
} line;

bool hp_progress_is_live(void)
{
    return isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

bool hp_progress_is_due(void)
{
    return g_get_monotonic_time() - line.shown_us >
           (hp_progress_is_live() ? LIVE_INTERVAL_US : PLAIN_INTERVAL_US);
}

void hp_progress_show(const char *progress)
{
    if (!hp_is_leader())
        return;
    g_autofree char *text = hp_invisible_spell_dup(progress);
    struct winsize size = {0};
    line.shown_us = g_get_monotonic_time();
    line.drawn = hp_progress_is_live();
    if (!line.drawn) {
        fprintf(stderr, "%s\n", text);
        return;
    }
    /* A line that wrapped could not be wiped. */
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", (size.ws_col ? size.ws_col : 80) - 1, text);
}

void hp_progress_clear(void)
{
    if (line.drawn)
        fputs("\r\033[K", stderr);
    line.drawn = false;
}

void hp_progress_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    hp_progress_clear();
    if (hp_is_leader())
        hp_print_text(stderr, "", text);
}

void hp_progress_restart(void)
{
    line.shown_us = hp_progress_is_live() ? 0 : g_get_monotonic_time();
}

/* ---- Downloads ---- */

static void report_download(G_GNUC_UNUSED void *data, const char *file, uint64_t done_bytes,
                            uint64_t total_bytes)
{
    static const char bar[] = "====================";
    int width = (int)strlen(bar);
    g_autofree char *done = g_format_size(done_bytes), *total = g_format_size(total_bytes);
    if (total_bytes > 0 && done_bytes == total_bytes) {
        hp_progress_note("downloaded %s (%s)", file, total);
    } else if (hp_progress_is_due()) {
        int filled = total_bytes ? (int)(done_bytes * (uint64_t)width / total_bytes) : 0;
        g_autofree char *text = g_strdup_printf("%s [%-*.*s] %s of %s", file, width, filled, bar,
                                                done, total_bytes ? total : "?");
        hp_progress_show(text);
    }
}

HpProgress hp_progress_download(void)
{
    return (HpProgress){.report = report_download};
}
